//! Hashes of the parts of a prompt, by which two turns are compared without keeping their text.

use std::hash::{Hash, Hasher};
use std::mem::discriminant;

use switchyard_protocol::{
    Block, BlockKind, Continuation, LlmRequest, MediaSource, Message, Role, Text, Tool,
};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// Several times what fits into the largest windows. Later messages are not compared.
const MOST_MESSAGES: usize = 16_384;

/// Leaves out what moves from turn to turn at no cost to the cache, such as cache markers.
pub(super) struct Fingerprint {
    pub(super) tools: u64,
    pub(super) instructions: u64,
    pub(super) settings: u64,
    /// Empty if the provider holds the earlier turns.
    pub(super) messages: Vec<u64>,
    /// Whether the model has spoken in this conversation.
    pub(super) has_history: bool,
}

impl Fingerprint {
    pub(super) fn of(request: &LlmRequest) -> Self {
        let is_continued = request.continuation != Continuation::default();
        let messages = if is_continued { &[] } else { request.conversation() };
        let instructions = request.instructions().filter(|block| !block.is_billing_line());
        // A deferred tool is no part of the prompt until a message refers to it.
        let tools = request.tools.iter().filter(|tool| !tool.deferred);
        Self {
            tools: tools.fold(Digest(0), Digest::tool).0,
            instructions: instructions.fold(Digest(0), Digest::block).0,
            settings: xxh3_64(&serde_json::to_vec(&request.reasoning).unwrap_or_default()),
            messages: messages.iter().take(MOST_MESSAGES).map(message).collect(),
            has_history: is_continued
                || messages.iter().any(|message| message.role == Role::Assistant),
        }
    }

    /// How many messages the two open with alike.
    pub(super) fn common_messages(&self, other: &Self) -> usize {
        self.messages.iter().zip(&other.messages).take_while(|(a, b)| a == b).count()
    }
}

fn message(message: &Message) -> u64 {
    message.content.iter().fold(Digest(0).value(message.role), Digest::block).0
}

/// A chain of hashes. Text goes in as it was received, so nothing is unescaped or copied.
#[derive(Clone, Copy, Default)]
pub(super) struct Digest(u64);

impl Digest {
    pub(super) fn value(mut self, value: impl Hash) -> Self {
        value.hash(&mut self);
        self
    }

    fn bytes(self, bytes: &[u8]) -> Self {
        // With a seed, each long input would first have a secret derived for it.
        Self(xxh3_64_with_seed(&xxh3_64(bytes).to_le_bytes(), self.0))
    }

    fn text(self, text: &Text) -> Self {
        self.bytes(text.escaped())
    }

    fn tool(self, tool: &Tool) -> Self {
        let described = tool.description.iter().fold(self.text(&tool.name), Self::text);
        let schema = tool.parameters.as_ref().map(|schema| schema.as_bytes());
        let grammar = tool.grammar.as_ref().map(|grammar| grammar.definition.escaped());
        let whole = schema.into_iter().chain(grammar).fold(described, Self::bytes);
        tool.tools.iter().fold(whole, Self::tool)
    }

    fn block(self, block: &Block) -> Self {
        let digest = self.value(discriminant(&block.kind));
        match &block.kind {
            BlockKind::Text(text)
            | BlockKind::Refusal(text)
            | BlockKind::Reasoning(text)
            | BlockKind::ToolReference(text) => digest.text(text),
            BlockKind::Image(media) | BlockKind::Document(media) | BlockKind::Audio(media) => {
                match &media.source {
                    MediaSource::Base64(text)
                    | MediaSource::Url(text)
                    | MediaSource::FileId(text) => digest.text(text),
                    _ => digest,
                }
            }
            BlockKind::ToolCall(call) => {
                digest.text(&call.id).text(&call.name).bytes(call.arguments.as_written())
            }
            BlockKind::ToolResult(result) => {
                result.content.iter().fold(digest.text(&result.call_id), Self::block)
            }
            BlockKind::Opaque(opaque) => digest.bytes(opaque.raw().as_bytes()),
            _ => digest,
        }
    }
}

impl Hasher for Digest {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = xxh3_64_with_seed(bytes, self.0);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
