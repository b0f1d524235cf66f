//! What a model charges.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use switchyard_protocol::Usage;

/// A model's prices, in dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Price {
    /// Prompt tokens that are not cached.
    pub input: f64,
    /// Reply tokens, reasoning included.
    pub output: f64,
    /// Prompt tokens that are read from the cache. Defaults to `input`.
    pub cached_input: Option<f64>,
    /// Prompt tokens that are written to the cache. Defaults to `input`.
    pub cache_write: Option<f64>,
    /// The surcharge on a call with a long prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub long_prompt: Option<LongPrompt>,
}

/// The surcharge on a call with a long prompt. It applies to all of the call's tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LongPrompt {
    /// The most prompt tokens that go at the usual prices.
    pub above: u64,
    /// What the three prices of prompt tokens are multiplied by.
    pub input_factor: f64,
    /// What the price of reply tokens is multiplied by.
    pub output_factor: f64,
}

impl Price {
    /// How long Anthropic and OpenAI keep an idle prompt in their caches, unless asked for more.
    pub const CACHE_LIFETIME: Duration = Duration::from_secs(300);

    /// Prices with no discount or surcharge.
    pub fn new(input: f64, output: f64) -> Self {
        Self { input, output, cached_input: None, cache_write: None, long_prompt: None }
    }

    /// Whether every number is finite, and none is negative.
    pub fn is_valid(&self) -> bool {
        let factors =
            self.long_prompt.iter().flat_map(|long| [long.input_factor, long.output_factor]);
        let cache = self.cached_input.into_iter().chain(self.cache_write);
        let mut numbers = [self.input, self.output].into_iter().chain(cache).chain(factors);
        numbers.all(|number| number.is_finite() && number >= 0.0)
    }

    /// The cost of one call's `usage`, in dollars.
    pub fn cost(&self, usage: &Usage) -> f64 {
        let at = |price: f64, tokens: Option<u64>| price * tokens.unwrap_or(0) as f64;
        let prompt = at(self.input, Some(usage.uncached_input_tokens()))
            + at(self.cached_input.unwrap_or(self.input), usage.cached_input_tokens)
            + at(self.cache_write.unwrap_or(self.input), usage.cache_write_tokens);
        let (input_factor, output_factor) = self
            .long_prompt
            .filter(|long| usage.input_tokens > Some(long.above))
            .map_or((1.0, 1.0), |long| (long.input_factor, long.output_factor));
        (prompt * input_factor + at(self.output, usage.output_tokens) * output_factor) / 1e6
    }
}
