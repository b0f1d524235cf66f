//! Tries each target as an agent would use it, and says what to do about a failure.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use clap::builder::styling::AnsiColor;
use futures_util::{StreamExt, stream};
use serde::Serialize;
use switchyard_llm_client::{Discovered, LlmClient, Upstream};
use switchyard_protocol::{ErrorKind, LlmError};
use switchyard_server::Config;
use switchyard_translation::Diagnostic;

use super::conversation::{Conversation, Needs};
use crate::findings::{self, WindowNeed};
use crate::printable;

const AT_ONCE: usize = 8;
const NO_TOOLS_HINT: &str = "an agent needs a model that takes tools; if no agent uses this one, give its routes `tool_calling = false`";

#[derive(Serialize)]
pub(super) struct TargetCheck {
    target: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    deployment: Option<String>,
    model: String,
    base_url: String,
    #[serde(flatten)]
    outcome: Outcome,
    /// What the server said of the model.
    discovered: Option<Discovered>,
    /// What was changed in the requests so that the server would take them.
    diagnostics: Vec<Diagnostic>,
    called_tool: Option<bool>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
enum Outcome {
    Ok { milliseconds: u128 },
    Skipped { message: &'static str },
    Failed { kind: ErrorKind, message: String, hint: String },
}

/// Tries each target that a route uses, once, and each of its deployments by itself.
pub(super) async fn try_all(config: &Config, timeout: Duration) -> Vec<TargetCheck> {
    let mut targets = BTreeMap::new();
    for route in config.routes() {
        let client = route.client();
        for upstream in client.deployments() {
            let name = upstream.name();
            let (.., needs) =
                targets.entry(upstream.full_name()).or_insert((client, upstream, Needs::default()));
            // A judge gets none of the caller's tools and settings.
            if client.answering().any(|it| it.name() == name) {
                needs.tools |= route.takes_tools();
                needs.thinking |= route.takes_reasoning();
            }
        }
    }
    let checks = targets.into_values().map(|(client, upstream, needs)| {
        try_one(client, upstream, config.discovered(upstream), needs, timeout)
    });
    stream::iter(checks).buffered(AT_ONCE).collect().await
}

async fn try_one(
    client: &LlmClient,
    upstream: &Upstream,
    found: Option<&Discovered>,
    needs: Needs,
    timeout: Duration,
) -> TargetCheck {
    let client = client.only(upstream);
    let mut conversation = Conversation::new(&client, upstream, timeout);
    let outcome = match upstream.provider().forwarded_family() {
        Some(_) => Outcome::Skipped { message: "it takes each caller's own key" },
        None if upstream.is_wildcard() => {
            Outcome::Skipped { message: "each caller names its model" }
        }
        None => {
            let lacks_tools = found.is_some_and(|found| found.facts.tools == Some(false));
            converse(&mut conversation, upstream, needs, lacks_tools).await
        }
    };
    let Conversation { diagnostics, called_tool, .. } = conversation;
    let mut warnings = Vec::new();
    // Only an agent needs a large window, and no agent works without tools.
    if needs.tools {
        warnings.extend(findings::window_warning(upstream, found, WindowNeed::ANY_AGENT));
    }
    if called_tool == Some(false) && matches!(outcome, Outcome::Ok { .. }) {
        warnings.push("the model did not call the tool that it was asked to call, so an agent may get nothing done with it.".to_owned());
    }
    TargetCheck {
        target: upstream.name().to_string(),
        deployment: upstream.deployment_name().map(str::to_owned),
        model: upstream.config().id.to_string(),
        base_url: upstream.provider().base_url(),
        outcome,
        discovered: found.cloned(),
        diagnostics,
        called_tool,
        warnings,
    }
}

/// `lacks_tools` is what the server claims. If the model calls a tool anyway, the check passes.
async fn converse(
    conversation: &mut Conversation<'_>,
    upstream: &Upstream,
    needs: Needs,
    lacks_tools: bool,
) -> Outcome {
    let started = Instant::now();
    match conversation.run(needs).await {
        Ok(()) if lacks_tools && conversation.called_tool == Some(false) => {
            let message =
                "the server says that the model is not made for tools, and it called none";
            failed(&LlmError::new(ErrorKind::Unsupported, message), NO_TOOLS_HINT.to_owned())
        }
        Ok(()) => Outcome::Ok { milliseconds: started.elapsed().as_millis() },
        Err(error) => diagnose(conversation, upstream, needs, error).await,
    }
}

/// Asks for less, to find the part of the request that `error` is about.
async fn diagnose(
    conversation: &mut Conversation<'_>,
    upstream: &Upstream,
    needs: Needs,
    mut error: LlmError,
) -> Outcome {
    let is_first_turn = conversation.called_tool.is_none();
    match error.kind() {
        // OpenRouter answers 404 if no provider of a model takes tools.
        ErrorKind::InvalidRequest | ErrorKind::Unsupported | ErrorKind::NotFound
            if is_first_turn && needs.tools =>
        {
            let without_tools = conversation.run(Needs { tools: false, ..needs }).await;
            if without_tools.is_ok() {
                let hint = format!("the same request works without tools, but {NO_TOOLS_HINT}");
                return failed(&error, hint);
            }
        }
        // A web page looks like a stream that ended early.
        ErrorKind::Transport if is_first_turn => match conversation.ask_without_streaming().await {
            Ok(()) => {
                let hint = "a request that is not streamed works, but agents stream; check any proxy in front of the server";
                return failed(&error, hint.to_owned());
            }
            Err(plain) if plain.kind() == ErrorKind::Decode => error = plain,
            Err(_) => {}
        },
        _ => {}
    }
    failed(&error, hint(&error, upstream))
}

fn failed(error: &LlmError, hint: String) -> Outcome {
    Outcome::Failed { kind: error.kind(), message: error.message().to_owned(), hint }
}

fn hint(error: &LlmError, upstream: &Upstream) -> String {
    let (client, model) = (upstream.provider().name(), &upstream.config().id);
    let format = upstream.provider().format();
    let login = match upstream.provider().cloud() {
        Some("azure") => Some("az login"),
        Some("bedrock") => Some("aws sso login"),
        Some("vertex") => Some("gcloud auth application-default login"),
        _ => None,
    };
    if let (Some(login), Some("no_credentials")) = (login, error.code()) {
        return format!("log in, as with `{login}`, or give `{client}` an API key");
    }
    match error.kind() {
        ErrorKind::Permission if login.is_some() => {
            format!(
                "give the account at `{client}` access to `{model}`, and the permission to call it"
            )
        }
        ErrorKind::Authentication => format!("the key for `{client}` is missing, wrong or revoked"),
        ErrorKind::Permission => format!("the key for `{client}` may not use `{model}`"),
        ErrorKind::NotFound => format!(
            "check that the server has a model named `{model}` and speaks `{format}`, and the address's path, which often ends in `/v1`"
        ),
        ErrorKind::OutOfCredit => format!("add credit to the account at `{client}`"),
        ErrorKind::RateLimited => "the key works, but is over its rate limit".into(),
        ErrorKind::Overloaded | ErrorKind::Provider => "the server is in trouble; try later".into(),
        ErrorKind::Timeout => "a model that is loading may need a longer `--timeout`".into(),
        ErrorKind::Transport => {
            "check that the server runs, its address, `http` or `https`, and any proxy".into()
        }
        ErrorKind::Decode => {
            format!("this is no reply in the format `{format}`; check the address and the format")
        }
        _ => format!("check the name `{model}`, and the target's profile and settings"),
    }
}

impl TargetCheck {
    pub(super) fn has_failed(&self) -> bool {
        matches!(self.outcome, Outcome::Failed { .. })
    }
}

impl fmt::Display for TargetCheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = Vec::new();
        let (word, colour, detail) = match &self.outcome {
            Outcome::Ok { milliseconds } if self.warnings.is_empty() => {
                ("ok", AnsiColor::Green, format!(", {milliseconds} ms"))
            }
            Outcome::Ok { milliseconds } => {
                ("ok", AnsiColor::Yellow, format!(", {milliseconds} ms, with a warning"))
            }
            Outcome::Skipped { message } => ("skipped", AnsiColor::Yellow, format!(": {message}")),
            Outcome::Failed { message, hint, .. } => {
                lines.extend([
                    format!("{:.400}", Vec::from_iter(message.lines()).join(" ")),
                    format!("help: {hint}"),
                ]);
                ("failed", AnsiColor::Red, String::new())
            }
        };
        let found = self.discovered.as_ref();
        lines.extend(found.map(|found| format!("server: {}", findings::describe(found))));
        if !self.diagnostics.is_empty() {
            let changes: Vec<_> = self.diagnostics.iter().map(ToString::to_string).collect();
            lines.push(format!("changed: {}", changes.join(", ")));
        }
        lines.extend(self.warnings.iter().map(|warning| format!("warning: {warning}")));
        let (style, Self { target, model, base_url, .. }) = (colour.on_default().bold(), self);
        let deployment = self.deployment.as_ref().map(|it| format!("/{it}")).unwrap_or_default();
        write!(f, "{style}{word:7}{style:#} {target}{deployment}: {model} at {base_url}{detail}")?;
        for line in lines {
            write!(f, "\n{:8}{}", "", printable::line(&line))?;
        }
        Ok(())
    }
}
