//! The weak model works until a judge finds it stuck.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use switchyard_protocol::{
    AggLlmResponse, LlmError, LlmRequest, Message, ModelId, RawJson, Request, Response, Role,
};

use super::deescalation::{DeescalationConfig, StrongPhase, StrongTurn};
use crate::algorithms::config::{ConfigError, RouteTable, TargetMention, ensure_at_least};
use crate::algorithms::draft::{Draft, Unanswered};
use crate::algorithms::judge::{Judge, NoVerdict, ResponseFormatType, VerdictConfig, transcript};
use crate::algorithms::memory::{HOUR, Memory, Owner};
use crate::algorithms::tier::{Tier, Tiers};
use crate::{Algorithm, Decision, Driver, async_trait};

const PROMPT: &str = include_str!("escalation.txt");
const SCHEMA: &str = r#"{"type": "object", "additionalProperties": false,
"required": ["escalate", "reason"],
"properties": {"escalate": {"type": "boolean"}, "reason": {"type": "string"}}}"#;

/// With de-escalation, what the judge is told of the reply that it reads.
const OF_WEAK_REPLY: &str = "The newest reply is the weak model's. Here a takeover lasts only until \
    the hard part is over.";
const OF_STRONG_REPLY: &str = "The newest reply is the strong model's, which took over earlier. Set \
    \"escalate\" to true while the trouble is unsolved or the next steps are as hard, and to false if \
    what remains is routine work that the weak model can do.";

/// The most characters that the judge is shown: of the instructions, of each opening message, of
/// all opening messages, and in all.
const INSTRUCTION_CHARS: usize = 1_000;
const OPENING_MESSAGE_CHARS: usize = 4_000;
const OPENING_CHARS: usize = 9_000;
const DIGEST_CHARS: usize = 18_000;

/// The weak model answers, and a judge reads each reply before the caller does. Once the judge has
/// objected often enough in a row, the strong model has the rest of the conversation, or with
/// `escalation.deescalation` the hard part of it.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct EscalationConfig {
    /// The target that judges.
    pub classifier_target: String,
    /// The target that takes over.
    pub strong_target: String,
    /// The target that starts.
    pub weak_target: String,
    /// What the judge sees, and how often it has to object.
    #[serde(default)]
    pub escalation: EscalationRules,
    /// How the judge is asked.
    #[serde(flatten)]
    pub verdict: VerdictConfig,
}

impl EscalationConfig {
    /// Has `judge` watch `weak`, and hand over to `strong`.
    pub fn new(judge: &str, strong: &str, weak: &str) -> Self {
        Self {
            classifier_target: judge.into(),
            strong_target: strong.into(),
            weak_target: weak.into(),
            escalation: EscalationRules::default(),
            verdict: VerdictConfig::default(),
        }
    }
}

/// What an escalation judge sees, and how often it has to object.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct EscalationRules {
    /// The objections in a row that it takes. More than 1 needs a session id.
    pub confirmations: u64,
    /// The recent messages that the judge sees.
    pub recent_turn_window: usize,
    /// The most characters that it sees of each. At least 50.
    pub window_message_chars: usize,
    /// Gives the conversation back to the weak model once the hard part is over. Needs a session id.
    pub deescalation: Option<DeescalationConfig>,
}

impl Default for EscalationRules {
    fn default() -> Self {
        Self {
            confirmations: 2,
            recent_turn_window: 28,
            window_message_chars: 500,
            deescalation: None,
        }
    }
}

impl EscalationRules {
    fn check(&self) -> Result<(), ConfigError> {
        ensure_at_least("confirmations", self.confirmations, 1)?;
        ensure_at_least("recent_turn_window", self.recent_turn_window as u64, 1)?;
        ensure_at_least("window_message_chars", self.window_message_chars as u64, 50)?;
        let deescalation = self.deescalation.as_ref().map_or(Ok(()), DeescalationConfig::check);
        deescalation.map_err(|error| error.within("deescalation"))
    }
}

/// Moves a conversation to the strong model once a judge finds the weak one stuck.
#[derive(Debug)]
pub struct EscalationClassifier {
    tiers: Tiers,
    judge: Judge,
    rules: EscalationRules,
    /// Whether the verdict's shape is checked here, since with `json_object` the provider does not.
    checks_shape: bool,
}

/// One request, with what is remembered of its conversation.
struct Turn<'a> {
    driver: &'a Driver,
    request: &'a Request,
    /// The judge's objections in a row.
    streak: Memory<'a, u64>,
    /// Present with de-escalation.
    phase: Option<StrongPhase<'a>>,
}

impl EscalationClassifier {
    /// Checks `config`, and builds the algorithm.
    pub fn new(config: EscalationConfig) -> Result<Self, ConfigError> {
        config.escalation.check().map_err(|error| error.within("escalation"))?;
        let schema = ("EscalationVerdict", RawJson::parse(SCHEMA).expect("the schema is JSON"));
        let judges = vec![config.classifier_target.into()];
        let samples = [false, true].map(|escalate| json!({"escalate": escalate, "reason": "-"}));
        Ok(Self {
            tiers: Tiers::new(&config.strong_target, &config.weak_target),
            judge: Judge::structured(judges, &config.verdict, PROMPT, schema)?
                .with_samples(samples),
            rules: config.escalation,
            checks_shape: config.verdict.response_format_type == ResponseFormatType::JsonObject,
        })
    }

    /// The decision, and the draft if that is the answer.
    async fn decide(&self, turn: &Turn<'_>) -> Result<(Decision, Option<Draft>), LlmError> {
        let Turn { streak, phase, .. } = turn;
        let needed = self.rules.confirmations;
        if streak.recall().await >= needed {
            let Some(phase) = phase else { return Ok((self.latched(), None)) };
            match phase.begin_turn().await {
                StrongTurn::Unjudged => return Ok((self.latched(), None)),
                StrongTurn::Judged => return self.judge_strong(turn, phase).await,
                StrongTurn::PastTheLimit => streak.update(|streak| *streak = 0).await,
            }
        }
        if let Some(phase) = phase
            && phase.cools_down().await
        {
            let reason = "the strong model has had its turns, so the weak one works unjudged";
            let decision = self.tiers.pick(Tier::Efficient, "escalation", reason);
            return Ok((decision.with_evidence("verdict", "cooldown"), None));
        }
        self.judge_weak(turn).await
    }

    fn latched(&self) -> Decision {
        let reason = "the conversation was escalated earlier";
        self.tiers.pick(Tier::Capable, "escalation", reason).with_evidence("verdict", "latched")
    }

    /// The strong model's reply is served in any case. The verdict is about the next request.
    async fn judge_strong(
        &self,
        turn: &Turn<'_>,
        phase: &StrongPhase<'_>,
    ) -> Result<(Decision, Option<Draft>), LlmError> {
        let &Turn { driver, request, ref streak, .. } = turn;
        let mut decision = self.latched();
        let draft = Draft::decided(driver, request.clone(), &decision).await?;
        if *draft.model() != self.tiers.capable {
            phase.releases(false).await;
            return Ok((decision, Some(draft)));
        }
        let shown = self.digest(&request.llm_request, &draft.reply, Some(OF_STRONG_REPLY));
        let is_needed = self.judge.verdict(driver, request, shown, |json| self.read(json)).await;
        if phase.releases(is_needed == Ok(false)).await {
            streak.update(|streak| *streak = 0).await;
            decision.reason =
                "the hard part is over, so the weak model has the next request".into();
            decision = decision.with_evidence("verdict", "deescalate");
        }
        Ok((self.judge.explain(decision, is_needed.err()), Some(draft)))
    }

    async fn judge_weak(&self, turn: &Turn<'_>) -> Result<(Decision, Option<Draft>), LlmError> {
        let &Turn { driver, request, ref streak, .. } = turn;
        let phase = turn.phase.as_ref();
        let needed = self.rules.confirmations;
        let draft = match Draft::attempt(driver, request, &self.tiers.efficient).await {
            Ok(draft) => draft,
            Err(error) => return Ok((self.fall_back(error)?, None)),
        };
        let shown = self.digest(&request.llm_request, &draft.reply, phase.map(|_| OF_WEAK_REPLY));
        let objects = self.judge.verdict(driver, request, shown, |json| self.read(json)).await;
        let count = streak.update(|streak| {
            // Another request may have escalated while this one was judged.
            if *streak < needed {
                *streak = objects.map_or(*streak, |objects| if objects { *streak + 1 } else { 0 });
            }
            *streak
        });
        let count = count.await;
        if let Some(phase) = phase.filter(|_| count >= needed) {
            phase.start().await;
        }
        let decision = self.judge.explain(self.decision(objects, count), objects.err());
        let decision = decision.with_evidence("streak", count as f64);
        Ok(if count >= needed { (draft.discard(decision), None) } else { (decision, Some(draft)) })
    }

    fn decision(&self, objects: Result<bool, NoVerdict>, streak: u64) -> Decision {
        let needed = self.rules.confirmations;
        if streak >= needed {
            let reason = "the judge finds the weak model stuck";
            let decision = self.tiers.pick(Tier::Capable, "escalation", reason);
            return decision.with_evidence("verdict", "escalate");
        }
        let stay = |source, reason| self.tiers.pick_alone(Tier::Efficient, source, reason);
        match objects {
            Ok(true) => stay("escalation", format!("objection {streak} of {needed} by the judge"))
                .with_evidence("verdict", "pending"),
            Ok(false) => stay("escalation", "the judge sees progress".into())
                .with_evidence("verdict", "continue"),
            Err(failure) => stay("fail_open", format!("the judge {failure}")),
        }
    }

    /// Gives this one turn to the strong model after the weak one's `error`, unless the strong model
    /// would fail in the same way.
    fn fall_back(&self, error: LlmError) -> Result<Decision, LlmError> {
        let unanswered = Unanswered::of(error)?;
        let decision =
            self.tiers.pick_alone(Tier::Capable, "fallback", unanswered.reason("the weak model"));
        Ok(decision.with_evidence("reason_code", unanswered.code()))
    }

    fn read(&self, verdict: &Value) -> Option<bool> {
        let is_exact = verdict.as_object()?.len() == 2 && verdict["reason"].is_string();
        if self.checks_shape && !is_exact {
            return None;
        }
        verdict["escalate"].as_bool()
    }

    /// The instructions, the task, and the recent messages up to and including `reply`.
    fn digest(&self, request: &LlmRequest, reply: &AggLlmResponse, whose: Option<&str>) -> String {
        let messages = request.conversation();
        let is_reply = |message: &&Message| message.role == Role::Assistant;
        let (opening, rest) =
            messages.split_at(messages.iter().take_while(|it| !is_reply(it)).count());
        let reply = Message::new(Role::Assistant, reply.content.clone());
        let recent = &rest[rest.len().saturating_sub(self.rules.recent_turn_window - 1)..];

        let task = opening.iter().filter(|message| message.role == Role::User);
        let mut lines = transcript::newest(task, OPENING_MESSAGE_CHARS, OPENING_CHARS);
        if request.instructions().next().is_some() {
            lines.insert(0, transcript::line("system", request.instructions(), INSTRUCTION_CHARS));
        }
        let room = DIGEST_CHARS - lines.iter().map(|line| line.chars().count()).sum::<usize>();
        let recent = recent.iter().chain([&reply]);
        let recent = transcript::newest(recent, self.rules.window_message_chars, room);
        lines.push(format!(
            "(Turn {} of the agent. The last {} of {} further messages follow.)",
            rest.iter().filter(is_reply).count() + 1,
            recent.len(),
            rest.len() + 1,
        ));
        lines.extend(recent);
        let question: Vec<_> =
            whose.into_iter().chain(["Reply with the verdict JSON only."]).collect();
        transcript::as_data(&lines.join("\n"), &question.join(" "))
    }
}

#[async_trait]
impl Algorithm for EscalationClassifier {
    async fn route(&self, driver: &Driver, request: Request) -> Result<Response, LlmError> {
        let streak = Memory::new(driver, "streak", Owner::session(&request), HOUR, &request);
        let phase = self.rules.deescalation.as_ref();
        let phase = phase.map(|rules| StrongPhase::of(driver, &request, rules));
        let turn = Turn { driver, request: &request, streak, phase };
        let outcome = self.decide(&turn).await;
        turn.streak.end_with(&request).await;
        if let Some(phase) = &turn.phase {
            phase.end_with(&request).await;
        }
        match outcome? {
            (decision, Some(draft)) => Ok(draft.serve(driver, decision)),
            (decision, None) => driver.answer(request, decision).await,
        }
    }

    fn name(&self) -> &str {
        super::NAME
    }

    fn needs_drafts(&self) -> bool {
        true
    }

    fn capable_target(&self) -> Option<&ModelId> {
        Some(&self.tiers.capable)
    }

    fn efficient_target(&self) -> Option<&ModelId> {
        Some(&self.tiers.efficient)
    }
}

impl RouteTable for EscalationConfig {
    fn mentions(&self) -> Vec<TargetMention> {
        vec![
            TargetMention::answer(&["strong_target"], &self.strong_target),
            TargetMention::answer(&["weak_target"], &self.weak_target),
            TargetMention::judge(&["classifier_target"], &self.classifier_target),
        ]
    }

    fn build(self) -> Result<Arc<dyn Algorithm>, ConfigError> {
        Ok(Arc::new(EscalationClassifier::new(self)?))
    }

    /// A file from before `mode` existed holds the capability mode's keys as well.
    fn drop_unused_keys(table: &mut Map<String, Value>) {
        let is_implied = !table.contains_key("mode");
        table.retain(|key, value| match key.as_str() {
            "base_threshold" | "threshold_step" | "recent_turn_window" => !is_implied,
            "message_hash_fallback" => !is_implied && *value != false,
            "classify_trigger" => *value != "every_request",
            _ => true,
        });
    }
}
