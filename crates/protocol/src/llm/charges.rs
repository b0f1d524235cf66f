//! What a provider bills by, beside the tokens of a prompt and its reply.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{LlmResponseChunk, Usage, is_default};

/// The spelling that marks a tool call as made by code that the provider runs.
#[doc(hidden)]
pub const PROGRAM_CALL: &str = "program_call";

/// What a provider bills by, beside the tokens of a prompt and its reply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Charges {
    /// The part of the cache writes that is kept for the provider's longer lifetime.
    #[serde(skip_serializing_if = "is_default")]
    pub long_cache_write_tokens: u32,
    /// That longer lifetime, if any tokens are kept for it.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "is_default")]
    pub long_cache_seconds: u32,
    /// The class of service, unless it was the standard one.
    #[serde(skip_serializing_if = "is_default")]
    pub service_tier: Option<BilledTier>,
    /// Whether the call was kept within a region.
    #[serde(skip_serializing_if = "is_default")]
    pub is_regional: bool,
    /// The web searches that the provider ran.
    #[serde(skip_serializing_if = "is_default")]
    pub web_searches: u16,
    /// The whole cost as the provider states it, in billionths of a dollar.
    #[serde(skip_serializing_if = "is_default")]
    pub reported_nano_usd: Option<u64>,
    /// Whether the provider charges nothing for the counted tokens, as for some refusals.
    #[serde(skip_serializing_if = "is_default")]
    pub is_waived: bool,
    /// The model that answered, if the provider fell back to another than was asked for.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "is_default")]
    pub fallback_model: Option<ShortModelId>,
    /// How many runs after the first the usage adds up, as in a loop of the provider's tools.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "is_default")]
    pub extra_prompts: u32,
    /// The answering model's work that the usage leaves out, such as a compaction.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "is_default")]
    pub own_iterations: Iterations,
    /// The work of another model, such as an advisor.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "is_default")]
    pub other_iterations: Iterations,
    /// The model of `other_iterations`.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "is_default")]
    pub other_model: Option<ShortModelId>,
}

impl LlmResponseChunk {
    /// Whether it tells of a call by the provider's code. No model has to read the prompt for such
    /// a reply, so counts of zero can be true.
    #[doc(hidden)]
    pub fn is_program_call(&self) -> bool {
        let spellings = match self {
            Self::BlockStart { block, .. } => block.extensions.as_ref().map(|it| it.spellings()),
            Self::Extensions { extensions, .. } => Some(extensions.spellings()),
            _ => None,
        };
        spellings.unwrap_or_default().iter().any(|spelling| spelling == PROGRAM_CALL)
    }
}

/// A class of service with a price of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BilledTier {
    /// Slower and cheaper: a flex or batch tier.
    Flex,
    /// Faster and dearer: fast mode, or a priority tier.
    Fast,
    /// Faster and dearer again.
    Ultrafast,
}

/// The tokens of further model runs within one call, added up.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Iterations {
    count: u32,
    input_tokens: u32,
    cached_input_tokens: u32,
    cache_write_tokens: u32,
    long_cache_write_tokens: u32,
    output_tokens: u32,
}

impl Iterations {
    /// Adds one run.
    pub fn add(&mut self, run: &Usage) {
        self.add_runs(1, run);
    }

    /// Adds each of `runs`.
    pub fn add_all(&mut self, runs: Self) {
        self.add_runs(runs.count, &runs.usage());
    }

    fn add_runs(&mut self, count: u32, run: &Usage) {
        for (sum, more) in [
            (&mut self.count, Some(count.into())),
            (&mut self.input_tokens, run.input_tokens),
            (&mut self.cached_input_tokens, run.cached_input_tokens),
            (&mut self.cache_write_tokens, run.cache_write_tokens),
            (&mut self.long_cache_write_tokens, Some(run.charges.long_cache_write_tokens.into())),
            (&mut self.output_tokens, run.output_tokens),
        ] {
            *sum = sum.saturating_add(more.unwrap_or(0).try_into().unwrap_or(u32::MAX));
        }
    }

    /// How many runs there were.
    pub fn count(&self) -> u32 {
        self.count
    }

    /// Their tokens together.
    pub fn usage(&self) -> Usage {
        let mut usage = Usage::new(self.input_tokens.into(), self.output_tokens.into());
        usage.cached_input_tokens = Some(self.cached_input_tokens.into());
        usage.cache_write_tokens = Some(self.cache_write_tokens.into());
        usage.charges.long_cache_write_tokens = self.long_cache_write_tokens;
        usage
    }
}

/// A model's id of up to 30 bytes, held in place so that [`Usage`] is `Copy`.
#[doc(hidden)]
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ShortModelId {
    length: u8,
    bytes: [u8; 30],
}

impl ShortModelId {
    /// `id`, unless it is too long.
    pub fn new(id: &str) -> Option<Self> {
        let mut bytes = [0; 30];
        bytes.get_mut(..id.len())?.copy_from_slice(id.as_bytes());
        Some(Self { length: id.len() as u8, bytes })
    }

    /// The id.
    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.bytes[..self.length.into()]).unwrap_or_default()
    }
}

impl fmt::Debug for ShortModelId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(out)
    }
}

impl TryFrom<String> for ShortModelId {
    type Error = &'static str;

    fn try_from(id: String) -> Result<Self, Self::Error> {
        Self::new(&id).ok_or("a model's id in the usage can have up to 30 bytes")
    }
}

impl From<ShortModelId> for String {
    fn from(id: ShortModelId) -> Self {
        id.as_str().to_owned()
    }
}
