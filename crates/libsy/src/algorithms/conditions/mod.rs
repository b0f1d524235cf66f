//! The `when` tables of a route, which pick a target ahead of its algorithm.

mod condition;
mod table;

use std::sync::Arc;

use switchyard_protocol::{LlmError, ModelId, Request, Response};

use self::condition::Condition;
pub use self::table::conditions_schema;
pub(super) use self::table::{KEY, read};
use super::intent::{is_background, prompt_tokens};
use crate::{Algorithm, Decision, Driver, async_trait};

/// One `when` table.
pub(super) struct Rule {
    conditions: Vec<Condition>,
    decision: Decision,
}

/// Lets the first rule that applies decide, and otherwise `algorithm`, whose name it keeps.
pub(super) struct Conditional {
    pub(super) rules: Vec<Rule>,
    pub(super) algorithm: Arc<dyn Algorithm>,
}

impl Rule {
    /// The targets that it may call, each with the key that names it.
    pub(super) fn targets(&self) -> impl Iterator<Item = (&'static str, &ModelId)> {
        let fallbacks = self.decision.fallbacks.iter().map(|target| ("fallbacks", target));
        [("target", &self.decision.model)].into_iter().chain(fallbacks)
    }

    /// The request headers that it reads.
    pub(super) fn headers(&self) -> impl Iterator<Item = &str> {
        self.conditions.iter().filter_map(|condition| match condition {
            Condition::Header { name, .. } => Some(name.as_str()),
            _ => None,
        })
    }

    /// Whether it applies to every prompt above some length.
    pub(super) fn takes_all_long_prompts(&self) -> bool {
        matches!(self.conditions[..], [Condition::PromptTokensAbove(_)])
    }

    /// Whether it may name the only target that can take a request, or that is allowed to see it.
    fn is_requirement(&self) -> bool {
        self.conditions.iter().any(|condition| match condition {
            Condition::Property { key, wanted, .. } => {
                *wanted && matches!(*key, "images" | "documents" | "web_search")
            }
            Condition::Header { .. } | Condition::PromptTokensAbove(_) => true,
            Condition::EffortAtLeast(_) | Condition::UserSays(_) => false,
        })
    }

    fn applies(&self, driver: &Driver, request: &Request) -> bool {
        // An agent answers an overflow by asking for a summary. If that overflowed too, the
        // conversation could not go on.
        self.conditions.iter().all(|condition| condition.holds(request))
            && !(is_background(request) && self.is_too_small(driver, request))
    }

    fn is_too_small(&self, driver: &Driver, request: &Request) -> bool {
        self.decision.candidates().all(|target| {
            let window = driver.target(target).and_then(|info| info.context_window);
            window.is_some_and(|window| prompt_tokens(&request.llm_request) > window)
        })
    }
}

#[async_trait]
impl Algorithm for Conditional {
    async fn route(&self, driver: &Driver, request: Request) -> Result<Response, LlmError> {
        match self.rules.iter().find(|rule| rule.applies(driver, &request)) {
            Some(rule) => driver.answer(request, rule.decision.clone()).await,
            None => self.algorithm.route(driver, request).await,
        }
    }

    async fn answer_with(
        &self,
        driver: &Driver,
        request: Request,
        decision: Decision,
    ) -> Result<Response, LlmError> {
        let is_binding = |rule: &&Rule| rule.is_requirement() && rule.applies(driver, &request);
        match self.rules.iter().find(is_binding) {
            Some(rule) => driver.answer(request, rule.decision.clone()).await,
            None => self.algorithm.answer_with(driver, request, decision).await,
        }
    }

    fn needs_drafts(&self) -> bool {
        self.algorithm.needs_drafts()
    }

    fn name(&self) -> &str {
        self.algorithm.name()
    }

    fn capable_target(&self) -> Option<&ModelId> {
        self.algorithm.capable_target()
    }

    fn efficient_target(&self) -> Option<&ModelId> {
        self.algorithm.efficient_target()
    }

    fn target_by_condition(&self, request: &Request) -> Option<&ModelId> {
        let holds = |rule: &&Rule| rule.conditions.iter().all(|condition| condition.holds(request));
        self.rules.iter().find(holds).map(|rule| &rule.decision.model)
    }
}
