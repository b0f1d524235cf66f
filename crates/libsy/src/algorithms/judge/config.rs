//! The settings of a judge that rates a task.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

#[cfg(feature = "custom-classifier")]
use super::Policy;
use super::{DecisionConfig, VerdictConfig};
use crate::algorithms::ClassifyTrigger;
use crate::algorithms::config::{ConfigError, Table, TargetMention, ensure, shape};

/// The keys that only a judge which rates the task in text reads.
pub(in crate::algorithms) const THRESHOLD_KEYS: [&str; 3] =
    ["base_threshold", "threshold_step", "unmatched_steps"];

/// How a judge's rating of the task picks a tier.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RatingConfig {
    /// The efficient model answers if its chance of success is at least this. From 0 to 1. A
    /// judge that rates the task in text needs this key.
    #[serde(default = "even_chance")]
    #[schemars(skip_serializing_if = "shape::has_no_default")]
    pub base_threshold: f64,
    /// Added to the threshold once for a doubtful task, and twice for a known weakness.
    #[serde(default)]
    pub threshold_step: f64,
    /// How many such steps a task adds that no rule of the judge's fits: 0, 1 or 2.
    #[serde(default = "one_step")]
    pub unmatched_steps: u64,
    /// Asks a decision model, which gives probabilities and writes no text. The table may be empty.
    pub decision: Option<DecisionConfig>,
    /// Routing goes on if the call to the judge fails. Otherwise the request fails.
    #[serde(default = "fails_open")]
    pub fail_open: bool,
    /// When the judge is asked. A `stage_router` asks whenever its signals are unclear.
    #[serde(default)]
    pub classify_trigger: ClassifyTrigger,
    /// Knows a conversation that has no session id by its first user message.
    #[serde(default)]
    pub message_hash_fallback: bool,
    /// Shows the judge this many recent messages, and not just the user's first and latest. A
    /// decision model sees 10 by default.
    pub recent_turn_window: Option<usize>,
}

fn even_chance() -> f64 {
    0.5
}

fn one_step() -> u64 {
    1
}

pub(in crate::algorithms) fn fails_open() -> bool {
    true
}

impl RatingConfig {
    /// The defaults, with this threshold.
    pub fn new(base_threshold: f64) -> Self {
        Self {
            base_threshold,
            threshold_step: 0.0,
            unmatched_steps: one_step(),
            decision: None,
            fail_open: fails_open(),
            classify_trigger: ClassifyTrigger::default(),
            message_hash_fallback: false,
            recent_turn_window: None,
        }
    }

    /// Refuses the keys that keep a verdict, for a judge that is asked at each unclear turn. `case`
    /// ends the sentence that says so.
    pub(in crate::algorithms) fn ensure_nothing_is_kept(
        &self,
        case: &str,
    ) -> Result<(), ConfigError> {
        let asks_each_time = self.classify_trigger == ClassifyTrigger::EveryRequest;
        ensure(asks_each_time, "classify_trigger", &format!("must be `every_request` {case}"))?;
        ensure(
            !self.message_hash_fallback,
            "message_hash_fallback",
            &format!("must be false {case}"),
        )
    }
}

/// A judge that rates the task.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct JudgeConfig {
    /// The target that judges.
    pub target: String,
    /// How its rating picks a tier.
    #[serde(flatten)]
    pub rating: RatingConfig,
    /// How the judge is asked.
    #[serde(flatten)]
    pub verdict: VerdictConfig,
    /// The kind of verdict. Only the judge of a `composite` route can be `custom`.
    pub mode: Option<JudgeMode>,
    /// In custom mode, the JSON Schema of the verdict, as a string.
    #[cfg(feature = "custom-classifier")]
    pub response_schema: Option<String>,
    /// In custom mode, where the verdict says `efficient` or `capable`.
    #[cfg(feature = "custom-classifier")]
    pub policy: Option<Policy>,
}

/// The kind of verdict that a judge gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum JudgeMode {
    /// How likely the efficient model is to solve the task.
    Capability,
    /// The name of a tier, by your own `prompt` and schema.
    #[cfg(feature = "custom-classifier")]
    Custom,
}

impl JudgeConfig {
    /// The judge `target`.
    pub fn new(target: impl Into<String>, rating: RatingConfig) -> Self {
        Self {
            target: target.into(),
            rating,
            verdict: VerdictConfig::default(),
            mode: None,
            #[cfg(feature = "custom-classifier")]
            response_schema: None,
            #[cfg(feature = "custom-classifier")]
            policy: None,
        }
    }

    pub(in crate::algorithms) fn is_custom(&self) -> bool {
        self.mode.is_some_and(|mode| mode != JudgeMode::Capability)
    }

    pub(in crate::algorithms) fn mention(&self) -> TargetMention {
        TargetMention::judge(&["target"], &self.target).deciding(self.rating.decision.is_some())
    }
}

/// The keys that the kind of judge in `table` needs and lacks, or has and does not read.
pub(in crate::algorithms) fn rating_key_mistakes(table: &Table) -> Vec<ConfigError> {
    if table.get("mode").is_some_and(|mode| mode == "custom") {
        let case = "with `mode = \"custom\"`";
        let mut found = shape::missing(table, &["prompt", "response_schema", "policy"]);
        found.extend(shape::unused(table, &[&THRESHOLD_KEYS[..], &["decision"]].concat(), case));
        if table.get("fail_open") == Some(&Value::Bool(false)) {
            found.push(ConfigError::new("fail_open", format!("must be true {case}")));
        }
        return found;
    }
    let mut found =
        shape::unused(table, &["response_schema", "policy"], "without `mode = \"custom\"`");
    if table.contains_key("decision") {
        let of_text = ["prompt", "response_format_type", "max_output_tokens"];
        let case = "with `decision`, which has its own `cutoff` and `instructions`";
        found.extend(shape::unused(table, &[THRESHOLD_KEYS, of_text].concat(), case));
    } else {
        found.extend(shape::missing(table, &["base_threshold"]));
    }
    found
}
