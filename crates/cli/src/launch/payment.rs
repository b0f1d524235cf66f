//! What a budget and a subscription mean for a launch.

use std::collections::BTreeSet;
use std::fmt;
use std::process::Command;

use anyhow::ensure;
use serde::Serialize;
use switchyard_server::{BudgetUse, Gateway, Route};

use super::agents::Agent;
use crate::pipe;

/// Claude Code would use either in place of its login.
const KEY_VARIABLES: [&str; 2] = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"];

/// Has the `command` of `agent` use its own login, if a subscription pays for a model of `route`.
pub(super) fn keep_login(command: &mut Command, agent: Agent, route: &Route) -> anyhow::Result<()> {
    if subscribed_models(route).next().is_none() {
        return Ok(());
    }
    ensure!(
        matches!(agent, Agent::Claude),
        "a Claude subscription is for Claude Code alone; use `launch claude`, or an API key in place of `--subscription`"
    );
    for name in KEY_VARIABLES {
        command.env_remove(name);
    }
    Ok(())
}

/// The agent is about to take the screen, so this is the last chance to say it.
pub(super) async fn warn_of_low_budget(gateway: &Gateway) {
    if let Some(budget) = gateway.budget_use().await.filter(|budget| budget.is_low) {
        let outlook = match budget.is_spent() {
            true => "Only models that cost nothing will answer, unless you raise `--budget`.",
            false => "Requests go to the cheaper model, if there is one.",
        };
        pipe::tell(format_args!("warning: {budget} {outlook}"));
    }
}

/// The part of the summary that says who paid.
#[derive(Default, Serialize)]
pub(super) struct Payment {
    #[serde(skip_serializing_if = "Option::is_none")]
    budget: Option<BudgetUse>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    subscription_models: BTreeSet<String>,
}

impl Payment {
    pub(super) async fn of(gateway: &Gateway, route: &Route) -> Self {
        let subscription_models = subscribed_models(route).collect();
        Self { budget: gateway.budget_use().await, subscription_models }
    }
}

impl fmt::Display for Payment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for model in &self.subscription_models {
            writeln!(f, "Calls to {model} are on your subscription, and count as $0.")?;
        }
        match &self.budget {
            Some(budget) => writeln!(f, "{budget}"),
            None => Ok(()),
        }
    }
}

fn subscribed_models(route: &Route) -> impl Iterator<Item = String> {
    let upstreams = route.client().deployments();
    upstreams.filter(|it| it.provider().is_subscription()).map(|it| it.config().id.to_string())
}
