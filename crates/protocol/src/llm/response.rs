//! What a model answers.

use std::fmt;

use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use super::{Charges, block_serde, is_default};
use crate::json::Outline;
use crate::{
    Block, Fold, LlmError, LlmResponseStream, LlmResponseStreamEvent, PreservationMetadata,
    ProviderExtensions, Text, ToolCall,
};

/// A reply, whole or as it arrives.
#[allow(
    clippy::large_enum_variant,
    reason = "there is one for each model call, and users match on it"
)]
pub enum LlmResponse {
    /// The whole reply.
    Agg(AggLlmResponse),
    /// The reply's events.
    Stream(LlmResponseStream),
}

impl LlmResponse {
    /// The whole reply, once it has arrived.
    ///
    /// Bytes that could not be read fail with [`ErrorKind::Decode`](crate::ErrorKind::Decode), and
    /// a stream that was cut with [`ErrorKind::Transport`](crate::ErrorKind::Transport). An error
    /// that the provider reported has any other kind.
    pub async fn into_agg(self) -> Result<AggLlmResponse, LlmError> {
        match self {
            Self::Agg(reply) => Ok(reply),
            Self::Stream(mut events) => {
                let mut fold = Fold::default();
                while let Some(event) = events.next().await {
                    event.normalized().iter().try_for_each(|chunk| fold.push(chunk))?;
                }
                fold.finish()
            }
        }
    }

    /// The reply's events.
    pub fn into_stream(self) -> LlmResponseStream {
        match self {
            Self::Agg(reply) => {
                stream::iter(reply.into_chunks()).map(LlmResponseStreamEvent::from).boxed()
            }
            Self::Stream(events) => events,
        }
    }
}

impl From<AggLlmResponse> for LlmResponse {
    fn from(reply: AggLlmResponse) -> Self {
        Self::Agg(reply)
    }
}

impl fmt::Debug for LlmResponse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Agg(reply) => f.debug_tuple("Agg").field(reply).finish(),
            Self::Stream(_) => f.write_str("Stream(..)"),
        }
    }
}

/// A whole reply. Of several choices, it is the first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct AggLlmResponse {
    /// The reply's id.
    #[serde(skip_serializing_if = "is_default")]
    pub id: Option<String>,
    /// The model, as the provider names it.
    #[serde(skip_serializing_if = "is_default")]
    pub model: Option<String>,
    /// When it was made, in seconds since 1970.
    #[serde(skip_serializing_if = "is_default")]
    pub created: Option<u64>,
    /// What the model said, in order.
    #[serde(deserialize_with = "block_serde::content")]
    pub content: Vec<Block>,
    /// Why it stopped.
    pub stop: Stop,
    /// The tokens that it took.
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Option<Usage>,
    /// Unknown members.
    #[serde(skip_serializing_if = "is_default")]
    pub extensions: Option<ProviderExtensions>,
    /// Where the reply came from.
    #[serde(rename = "source", skip_serializing_if = "is_default")]
    pub preservation: PreservationMetadata<AggLlmResponse>,
}

/// A finished reply of one text block.
pub fn text_response(model: Option<String>, text: impl Into<Text>) -> AggLlmResponse {
    AggLlmResponse { model, content: vec![Block::text(text)], ..AggLlmResponse::default() }
}

impl AggLlmResponse {
    /// The text blocks, joined.
    pub fn joined_text(&self) -> Text {
        Text::join(self.content.iter().filter_map(Block::as_text), "")
    }

    /// The tool calls.
    pub fn tool_calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.content.iter().flat_map(Block::seen_through).filter_map(Block::as_tool_call)
    }

    /// The body that this was decoded from, if nothing has changed.
    pub fn untouched_body(&self) -> Option<&Outline> {
        self.preservation.body_if(|decoded| self.sent_fields() == decoded.sent_fields())
    }

    fn sent_fields(&self) -> impl PartialEq {
        let Self { id, model, created, content, stop, usage, extensions, preservation: _ } = self;
        (id, model, created, content, stop, usage, extensions)
    }
}

/// How a reply ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Stop {
    /// Why.
    pub reason: StopReason,
    /// The reason in the provider's words.
    #[serde(skip_serializing_if = "is_default")]
    pub raw_reason: Option<String>,
    /// The stop sequence that was met.
    #[serde(skip_serializing_if = "is_default")]
    pub sequence: Option<String>,
    /// What a safety filter said.
    #[serde(skip_serializing_if = "is_default")]
    pub explanation: Option<String>,
}

impl From<StopReason> for Stop {
    fn from(reason: StopReason) -> Self {
        Self { reason, ..Self::default() }
    }
}

/// Why a model stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StopReason {
    /// It finished.
    #[default]
    EndTurn,
    /// It met a stop sequence.
    StopSequence,
    /// It waits for tool results.
    ToolUse,
    /// It reached the output limit.
    MaxTokens,
    /// It filled the context window.
    ContextWindow,
    /// A safety filter stopped it.
    ContentFilter,
    /// The provider paused its own tool loop, and goes on if asked again.
    Paused,
    /// Its output broke the schema that it was held to, so its tool calls must not be run.
    BrokenSchema,
    /// It failed to write a reply, as with a malformed tool call. Only a caller of the provider's
    /// own format gets this, and any other an error.
    Failed,
}

impl StopReason {
    /// Whether the model was stopped before it had finished.
    pub fn is_cut_short(self) -> bool {
        matches!(self, Self::MaxTokens | Self::ContextWindow | Self::ContentFilter | Self::Paused)
    }
}

/// Token counts. Unknown is not zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Usage {
    /// The whole prompt, with what was read from the cache and written to it.
    #[serde(skip_serializing_if = "is_default")]
    pub input_tokens: Option<u64>,
    /// The part of the prompt that was read from the cache.
    #[serde(skip_serializing_if = "is_default")]
    pub cached_input_tokens: Option<u64>,
    /// The part of the prompt that was written to the cache.
    #[serde(skip_serializing_if = "is_default")]
    pub cache_write_tokens: Option<u64>,
    /// The whole reply, with its reasoning.
    #[serde(skip_serializing_if = "is_default")]
    pub output_tokens: Option<u64>,
    /// The part of the reply that was reasoning.
    #[serde(skip_serializing_if = "is_default")]
    pub reasoning_tokens: Option<u64>,
    /// What else the provider bills by.
    #[serde(skip_serializing_if = "is_default")]
    pub charges: Charges,
}

impl Usage {
    /// Counts of a prompt and a reply, with no details.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self {
            input_tokens: Some(input_tokens),
            output_tokens: Some(output_tokens),
            ..Self::default()
        }
    }

    /// The part of the prompt that was neither read from the cache nor written to it.
    pub fn uncached_input_tokens(&self) -> u64 {
        let cached = self
            .cached_input_tokens
            .unwrap_or(0)
            .saturating_add(self.cache_write_tokens.unwrap_or(0));
        self.input_tokens.unwrap_or(0).saturating_sub(cached)
    }

    /// Every token that is paid for: these counts, and those of further model runs within the call,
    /// such as a compaction or an advisor.
    pub fn with_iterations(mut self) -> Self {
        let charges = &mut self.charges;
        for runs in [&mut charges.own_iterations, &mut charges.other_iterations].map(std::mem::take)
        {
            if runs.count() == 0 {
                continue;
            }
            let more = runs.usage();
            for (sum, more) in [
                (&mut self.input_tokens, more.input_tokens),
                (&mut self.cached_input_tokens, more.cached_input_tokens),
                (&mut self.cache_write_tokens, more.cache_write_tokens),
                (&mut self.output_tokens, more.output_tokens),
            ] {
                *sum = Some(sum.unwrap_or(0).saturating_add(more.unwrap_or(0)));
            }
            let long = &mut self.charges.long_cache_write_tokens;
            *long = long.saturating_add(more.charges.long_cache_write_tokens);
        }
        self
    }

    /// The prompt and the reply together.
    pub fn total_tokens(&self) -> u64 {
        self.input_tokens.unwrap_or(0).saturating_add(self.output_tokens.unwrap_or(0))
    }
}
