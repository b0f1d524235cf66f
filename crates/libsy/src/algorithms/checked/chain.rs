//! The `checked` route: each target in turn, until a reply passes.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use switchyard_protocol::{
    AggLlmResponse, LlmError, Message, ModelId, Request, Response, Role, StopReason,
};

use super::feedback::note_to_replace;
use super::fit;
use super::hold::Hold;
use super::take_over::held_by;
use crate::algorithms::config::{ConfigError, RouteTable, TargetMention, ensure, ensure_distinct};
use crate::algorithms::draft::{Draft, Unanswered};
use crate::algorithms::intent::is_background;
use crate::{Algorithm, CheckInput, Decision, Driver, Verdict, async_trait};

/// Tries each target in turn, until a reply is whole, fits the request's schemas and passes the
/// route's `check`. The last target's reply is served in any case.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct CheckedConfig {
    /// Two or more targets, in the order of trying.
    pub targets: Vec<String>,
}

impl CheckedConfig {
    /// Tries `targets` in this order.
    pub fn new(targets: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { targets: targets.into_iter().map(Into::into).collect() }
    }
}

/// Tries a cheap target first, and moves on to the next when its reply fails a check.
///
/// ```
/// use std::sync::Arc;
///
/// use switchyard_libsy::algorithms::{Checked, CheckedConfig};
/// use switchyard_libsy::{Algorithm, RunContext, Verdict};
///
/// let route = Arc::new(Checked::new(CheckedConfig::new(["small", "big"]))?);
/// let context = RunContext::default().with_check(|input| async move {
///     match input.text.trim().parse::<f64>() {
///         Ok(_) => Verdict::Pass,
///         Err(_) => Verdict::Fail { feedback: "The answer must be one number.".into() },
///     }
/// });
/// let steps = route.run_stream_with(Default::default(), context);
/// # Ok::<(), switchyard_libsy::algorithms::ConfigError>(())
/// ```
#[derive(Debug)]
pub struct Checked {
    targets: Vec<ModelId>,
}

/// What was found of one reply.
enum Finding {
    /// It failed a check that costs nothing. The words continue "the reply".
    Flaw(&'static str),
    Verdict(Verdict),
    /// It is sound, and there is no check or the turn goes on.
    Unchecked,
}

impl Checked {
    /// Checks `config`, and builds the algorithm. A check of your own goes in the
    /// [`RunContext`](crate::RunContext::with_check).
    pub fn new(config: CheckedConfig) -> Result<Self, ConfigError> {
        let CheckedConfig { targets } = config;
        ensure(targets.len() >= 2, "targets", "must list two or more, in the order of trying")?;
        ensure_distinct("targets", &targets)?;
        Ok(Self { targets: targets.into_iter().map(Into::into).collect() })
    }

    async fn try_in_turn(
        &self,
        driver: &Driver,
        request: &Request,
        hold: &Hold<'_>,
    ) -> Result<Response, LlmError> {
        let held = hold.target().await;
        let targets: Vec<_> = self.targets.iter().filter(|it| driver.qualifies(it)).collect();
        let first = targets.iter().position(|target| Some(*target) == held.as_ref());
        // Why the next target is asked, unless it is the first of all.
        let mut handed_over = first.map(|at| held_by(targets[at]));
        let mut asked = request.clone();
        for pair in targets[first.unwrap_or(0)..].windows(2) {
            let (target, next) = (pair[0], pair[1]);
            let draft = match Draft::attempt(driver, &asked, target).await {
                Ok(draft) => draft,
                Err(error) => {
                    handed_over = Some(fall_back(target, next, error)?);
                    continue;
                }
            };
            let finding = self.examine(driver, request, target, &draft.reply).await;
            if finding.accepts() {
                return Ok(draft.serve(driver, finding.served_by(target, handed_over)));
            }
            hold.give_to(next).await;
            // Without new feedback, the next target still gets that of an earlier reply.
            asked = finding.retry(request, &draft.reply).unwrap_or(asked);
            handed_over = Some(draft.discard(finding.escalate(target, next)));
        }
        // Without a hold or an earlier target, required labels have left only this one.
        let decision = handed_over.unwrap_or_else(|| {
            let only = targets.last().copied().unwrap_or(&self.targets[0]);
            Decision::new(only.clone(), "no other target has the required labels")
                .with_evidence("source", "check")
        });
        self.answer_in_any_case(driver, request, asked, decision).await
    }

    /// Serves the reply to `asked` whatever the check says. It is checked for the record alone.
    async fn answer_in_any_case(
        &self,
        driver: &Driver,
        request: &Request,
        asked: Request,
        decision: Decision,
    ) -> Result<Response, LlmError> {
        if driver.check().is_none() || is_upkeep(request) {
            return driver.answer(asked, decision).await;
        }
        let draft = Draft::decided(driver, asked, &decision).await?;
        let finding = self.examine(driver, request, draft.model(), &draft.reply).await;
        Ok(draft.serve(driver, finding.served_by(&decision.model.clone(), Some(decision))))
    }

    async fn examine(
        &self,
        driver: &Driver,
        request: &Request,
        target: &ModelId,
        reply: &AggLlmResponse,
    ) -> Finding {
        if let Some(flaw) = fit::flaw(&request.llm_request, reply) {
            return Finding::Flaw(flaw);
        }
        let goes_on = matches!(reply.stop.reason, StopReason::ToolUse | StopReason::Paused)
            || reply.tool_calls().next().is_some();
        let Some(check) = driver.check().filter(|_| !goes_on) else {
            return Finding::Unchecked;
        };
        let input = CheckInput::new(target.clone(), request.llm_request.clone(), reply.clone());
        Finding::Verdict(check(input).await)
    }
}

impl Finding {
    fn accepts(&self) -> bool {
        matches!(self, Self::Unchecked | Self::Verdict(Verdict::Pass))
    }

    fn name(&self) -> &'static str {
        match self {
            Self::Flaw(_) => "flawed",
            Self::Verdict(verdict) => verdict.name(),
            Self::Unchecked => "unchecked",
        }
    }

    /// Says what was found of `reply`, which is how the sentence names it.
    fn describe(&self, reply: &str) -> String {
        match self {
            Self::Flaw(flaw) => format!("{reply} {flaw}"),
            Self::Unchecked => format!("{reply} is whole and fits the request"),
            Self::Verdict(Verdict::Pass) => format!("{reply} passed the check"),
            Self::Verdict(Verdict::Fail { .. }) => format!("{reply} failed the check"),
            Self::Verdict(Verdict::Broken { cause, .. }) => {
                format!("the check of {reply} is broken: {cause}")
            }
        }
    }

    /// The decision to serve the reply of `target`, which had the work by `handed_over`.
    fn served_by(&self, target: &ModelId, handed_over: Option<Decision>) -> Decision {
        let decision = match handed_over {
            None => Decision::new(target.clone(), self.describe("its reply"))
                .with_evidence("source", "check"),
            Some(decision) if matches!(self, Self::Unchecked) => decision,
            Some(mut decision) => {
                decision.reason =
                    format!("{}; {}", decision.reason, self.describe("this reply")).into();
                decision
            }
        };
        decision.with_evidence("check", self.name())
    }

    fn escalate(&self, from: &ModelId, to: &ModelId) -> Decision {
        Decision::new(to.clone(), self.describe(&format!("{from}'s reply")))
            .with_evidence("source", "check")
            .with_evidence("escalated_on", self.name())
    }

    /// `request` with the failed `reply` and the check's feedback, if the check has judged it.
    fn retry(&self, request: &Request, reply: &AggLlmResponse) -> Option<Request> {
        let feedback = match self {
            Self::Verdict(Verdict::Fail { feedback }) => feedback,
            Self::Verdict(Verdict::Broken { feedback, .. }) if !feedback.is_empty() => feedback,
            _ => return None,
        };
        let mut asked = request.clone();
        let (messages, text) = (&mut asked.llm_request.messages, reply.joined_text());
        // A reply that continues the caller's own opening words needs those to come last.
        let opening = messages.pop_if(|last| last.role == Role::Assistant);
        if !text.is_blank() {
            messages.push(Message::text(Role::Assistant, text));
        }
        asked.llm_request.append_note(note_to_replace(feedback));
        asked.llm_request.messages.extend(opening);
        Some(asked)
    }
}

/// An outage says nothing of the work, so it moves this one request and starts no hold.
fn fall_back(from: &ModelId, to: &ModelId, error: LlmError) -> Result<Decision, LlmError> {
    let unanswered = Unanswered::of(error)?;
    Ok(Decision::new(to.clone(), unanswered.reason(from.as_str()))
        .with_evidence("source", "fallback")
        .with_evidence("reason_code", unanswered.code()))
}

/// An agent's request for a title or a summary is not the work that the check is about.
fn is_upkeep(request: &Request) -> bool {
    request.metadata.as_ref().is_some_and(|it| it.session_id.is_some()) && is_background(request)
}

#[async_trait]
impl Algorithm for Checked {
    async fn route(&self, driver: &Driver, request: Request) -> Result<Response, LlmError> {
        if is_upkeep(&request) {
            let reason = "a title or a summary is not checked";
            let decision = Decision::new(self.targets[0].clone(), reason)
                .with_fallbacks(&self.targets)
                .with_evidence("source", "title");
            return driver.answer(request, decision).await;
        }
        let hold = Hold::of(driver, &request);
        let response = self.try_in_turn(driver, &request, &hold).await;
        hold.end_with(&request).await;
        response
    }

    async fn answer_with(
        &self,
        driver: &Driver,
        request: Request,
        decision: Decision,
    ) -> Result<Response, LlmError> {
        self.answer_in_any_case(driver, &request, request.clone(), decision).await
    }

    fn needs_drafts(&self) -> bool {
        true
    }

    fn name(&self) -> &str {
        "checked"
    }

    fn capable_target(&self) -> Option<&ModelId> {
        self.targets.last()
    }

    fn efficient_target(&self) -> Option<&ModelId> {
        self.targets.first()
    }
}

impl RouteTable for CheckedConfig {
    const TAKES_SUBAGENTS: bool = true;

    fn mentions(&self) -> Vec<TargetMention> {
        self.targets.iter().map(|target| TargetMention::answer(&["targets"], target)).collect()
    }

    fn build(self) -> Result<Arc<dyn Algorithm>, ConfigError> {
        Ok(Arc::new(Checked::new(self)?))
    }
}
