//! The counts of tokens that stats, metrics and the routing log report.

use serde::{Deserialize, Serialize};
use switchyard_llm_client::CallRecord;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Tokens {
    pub(super) prompt_tokens: u64,
    pub(super) cached_tokens: u64,
    pub(super) cache_creation_tokens: u64,
    pub(super) completion_tokens: u64,
    pub(super) reasoning_tokens: u64,
}

impl Tokens {
    pub(super) fn of(call: &CallRecord) -> Self {
        let usage = call.reported_usage().with_iterations();
        Self {
            prompt_tokens: usage.input_tokens.unwrap_or(0),
            cached_tokens: usage.cached_input_tokens.unwrap_or(0),
            cache_creation_tokens: usage.cache_write_tokens.unwrap_or(0),
            completion_tokens: usage.output_tokens.unwrap_or(0),
            reasoning_tokens: usage.reasoning_tokens.unwrap_or(0),
        }
    }

    /// Saturates, since a provider may report any count.
    pub(super) fn add(&mut self, more: Self) {
        self.prompt_tokens = self.prompt_tokens.saturating_add(more.prompt_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(more.cached_tokens);
        self.cache_creation_tokens =
            self.cache_creation_tokens.saturating_add(more.cache_creation_tokens);
        self.completion_tokens = self.completion_tokens.saturating_add(more.completion_tokens);
        self.reasoning_tokens = self.reasoning_tokens.saturating_add(more.reasoning_tokens);
    }

    pub(super) fn total(&self) -> u64 {
        self.prompt_tokens.saturating_add(self.completion_tokens)
    }
}
