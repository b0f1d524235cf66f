//! A judge that rates how likely the efficient model is to solve a task.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use switchyard_protocol::{RawJson, Request};

use super::{Judge, NoVerdict, VerdictConfig, transcript};
use crate::algorithms::ClassifyTrigger;
use crate::algorithms::config::{ConfigError, ensure, ensure_fraction};
use crate::algorithms::tier::{Tier, Tiers};
use crate::{Decision, Driver};

const PROMPT: &str = include_str!("rating.txt");

/// The members come in the order in which the judge is to think.
const SCHEMA: &str = r#"{"type": "object", "additionalProperties": false,
"required": ["crux", "primary_rule", "capability_boundary", "p_solve"],
"properties": {"crux": {"type": "string"},
"primary_rule": {"type": "string", "enum":
["SUP-1", "SUP-2", "SUP-3", "SUP-4", "SUP-5", "UNC-1", "UNC-2", "LIM-1", "LIM-2", "none"]},
"capability_boundary": {"type": "string", "enum":
["supported", "uncertain", "unsupported", "unmatched"]},
"p_solve": {"type": "number"}}}"#;

/// Each boundary, its rules, and the steps by which it raises the threshold.
const BOUNDARIES: &[(&str, &[&str], f64)] = &[
    ("supported", &["SUP-1", "SUP-2", "SUP-3", "SUP-4", "SUP-5"], 0.0),
    ("uncertain", &["UNC-1", "UNC-2"], 1.0),
    ("unmatched", &["none"], 1.0),
    ("unsupported", &["LIM-1", "LIM-2"], 2.0),
];

/// How a judge's rating of the task picks a tier.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RatingConfig {
    /// The efficient model answers if its chance of success is at least this. From 0 to 1.
    pub base_threshold: f64,
    /// Added to the threshold once for a doubtful task, and twice for a known weakness.
    #[serde(default)]
    pub threshold_step: f64,
    /// When the judge is asked. A `stage_router` asks whenever its signals are unclear.
    #[serde(default)]
    pub classify_trigger: ClassifyTrigger,
    /// Knows a conversation that has no session id by its first user message.
    #[serde(default)]
    pub message_hash_fallback: bool,
    /// Shows the judge this many recent messages, and not just the user's first and latest.
    pub recent_turn_window: Option<usize>,
}

impl RatingConfig {
    /// The defaults, with this threshold.
    pub fn new(base_threshold: f64) -> Self {
        Self {
            base_threshold,
            threshold_step: 0.0,
            classify_trigger: ClassifyTrigger::default(),
            message_hash_fallback: false,
            recent_turn_window: None,
        }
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
}

impl JudgeConfig {
    /// The judge `target`.
    pub fn new(target: impl Into<String>, rating: RatingConfig) -> Self {
        Self { target: target.into(), rating, verdict: VerdictConfig::default() }
    }
}

#[derive(Debug)]
pub(crate) struct Rater {
    judge: Judge,
    base_threshold: f64,
    threshold_step: f64,
    window: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Verdict {
    crux: String,
    primary_rule: String,
    capability_boundary: String,
    p_solve: f64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Rating {
    score: f64,
    threshold: f64,
    rule: &'static str,
}

impl Rating {
    pub(crate) fn tier(self) -> Tier {
        if self.score + f64::EPSILON >= self.threshold { Tier::Efficient } else { Tier::Capable }
    }
}

impl Rater {
    pub(crate) fn new(config: JudgeConfig) -> Result<Self, ConfigError> {
        let RatingConfig { base_threshold, threshold_step, recent_turn_window, .. } = config.rating;
        ensure_fraction("base_threshold", base_threshold)?;
        ensure(
            threshold_step >= 0.0 && base_threshold + 2.0 * threshold_step <= 1.0 + f64::EPSILON,
            "threshold_step",
            "must not be negative, and two steps must not take `base_threshold` past 1",
        )?;
        let schema = RawJson::parse(SCHEMA).expect("the schema is JSON");
        let schema = ("CapabilityClassifierDecision", schema);
        let judge = Judge::structured(vec![config.target.into()], &config.verdict, PROMPT, schema)?;
        let judge = judge.with_samples([
            json!({"crux": "-", "primary_rule": "SUP-1", "capability_boundary": "supported", "p_solve": 1}),
            json!({"crux": "-", "primary_rule": "LIM-1", "capability_boundary": "unsupported", "p_solve": 0}),
        ]);
        Ok(Self { judge, base_threshold, threshold_step, window: recent_turn_window })
    }

    pub(crate) async fn rate(
        &self,
        driver: &Driver,
        request: &Request,
    ) -> Result<Rating, NoVerdict> {
        let shown = transcript::task(&request.llm_request, self.window);
        let verdict =
            self.judge.verdict(driver, request, shown, |json| Verdict::deserialize(json).ok());
        self.weigh(&verdict.await?).ok_or(NoVerdict::INVALID)
    }

    /// The decision that `rating` makes. Without a verdict, the tier is `otherwise`.
    pub(crate) fn decide(
        &self,
        tiers: &Tiers,
        rating: Result<Rating, NoVerdict>,
        otherwise: Tier,
    ) -> Decision {
        let decision = match rating {
            Ok(rating @ Rating { score, threshold, .. }) => {
                let reason = format!(
                    "the judge rates the efficient model at {score:.2}, and it needs {threshold:.2}"
                );
                tiers.pick(rating.tier(), "llm-classifier", reason)
            }
            Err(failure) => tiers.pick(otherwise, "fail_open", format!("the judge {failure}")),
        };
        self.explain(decision, rating)
    }

    /// Notes `rating` on `decision`.
    pub(crate) fn explain(
        &self,
        decision: Decision,
        rating: Result<Rating, NoVerdict>,
    ) -> Decision {
        let decision = self.judge.explain(decision, rating.err());
        let Ok(Rating { score, threshold, rule }) = rating else { return decision };
        let threshold = decision.evidence.number("threshold").unwrap_or(threshold);
        decision
            .with_evidence("score", score)
            .with_evidence("threshold", threshold)
            .with_evidence("rule", rule)
    }

    fn weigh(&self, verdict: &Verdict) -> Option<Rating> {
        let (_, rules, steps) =
            BOUNDARIES.iter().find(|(name, ..)| *name == verdict.capability_boundary)?;
        let rule = rules.iter().find(|rule| **rule == verdict.primary_rule)?;
        let is_sound = !verdict.crux.trim().is_empty() && (0.0..=1.0).contains(&verdict.p_solve);
        let threshold = self.base_threshold + steps * self.threshold_step;
        is_sound.then_some(Rating { score: verdict.p_solve, threshold, rule })
    }
}
