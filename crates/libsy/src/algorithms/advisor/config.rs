//! The settings of an advisor route.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Advisor;
use crate::Algorithm;
use crate::algorithms::config::{ConfigError, RouteTable, TargetMention};

/// The executor answers. At chosen turns an advisor reads the reply first, and may send it back
/// once with advice that the caller never sees.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct AdvisorConfig {
    /// The target that answers.
    pub executor_target: String,
    /// The target that reviews.
    pub advisor_target: String,
    /// When and how it reviews.
    #[serde(flatten)]
    pub review: ReviewConfig,
}

impl AdvisorConfig {
    /// Has `advisor` review `executor`.
    pub fn new(executor: &str, advisor: &str) -> Self {
        let review = ReviewConfig::default();
        Self { executor_target: executor.into(), advisor_target: advisor.into(), review }
    }
}

/// When and how an advisor reviews.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ReviewConfig {
    /// Which replies are reviewed.
    pub gate_trigger: GateTrigger,
    /// The regular expression of the `pattern` trigger.
    pub gate_trigger_pattern: Option<String>,
    /// The `no_tool_call` trigger waits for this many tool results.
    pub gate_min_tool_results: usize,
    /// Also reviews once when a conversation has this many replies. 0 is off.
    pub gate_stall_turns: usize,
    /// The most reviews in one conversation. After them, replies stream straight through.
    pub max_reviews: u64,
    /// The most tokens that the advisor may write.
    pub advisor_max_tokens: u64,
    /// The advisor's temperature.
    pub advisor_temperature: Option<f64>,
    /// How long to wait for the advisor, in milliseconds.
    pub advisor_timeout_ms: u64,
    /// The most characters that the advisor sees of the conversation, and of the reply.
    pub transcript_max_chars: usize,
    /// Serves the reply if the advisor cannot be reached. Otherwise the request fails.
    pub fail_open: bool,
    /// The advisor's instructions, in place of the built-in ones.
    pub reviewer_system_prompt: Option<String>,
    /// What the executor reads ahead of the advice, in place of the built-in words.
    pub redo_feedback_prefix: Option<String>,
}

impl Default for ReviewConfig {
    fn default() -> Self {
        Self {
            gate_trigger: GateTrigger::NoToolCall,
            gate_trigger_pattern: None,
            gate_min_tool_results: 0,
            gate_stall_turns: 0,
            max_reviews: 1,
            advisor_max_tokens: 2048,
            advisor_temperature: None,
            advisor_timeout_ms: 60_000,
            transcript_max_chars: 200_000,
            fail_open: true,
            reviewer_system_prompt: None,
            redo_feedback_prefix: None,
        }
    }
}

/// Which replies an advisor reviews.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum GateTrigger {
    /// Those that call no tool, which is how an agent ends its work.
    NoToolCall,
    /// Those whose text matches `gate_trigger_pattern`.
    Pattern,
}

impl RouteTable for AdvisorConfig {
    fn mentions(&self) -> Vec<TargetMention> {
        vec![
            TargetMention::answer(&["executor_target"], &self.executor_target),
            TargetMention::judge(&["advisor_target"], &self.advisor_target),
        ]
    }

    fn build(self) -> Result<Arc<dyn Algorithm>, ConfigError> {
        Ok(Arc::new(Advisor::new(self)?))
    }
}
