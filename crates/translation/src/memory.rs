//! State that a caller cannot or will not carry. The host keeps it; this says what and under
//! which key.

mod chain;
mod recall;
mod stored_reply;

use std::fmt::Write;
use std::time::Duration;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use switchyard_protocol::{Block, BlockKind, LlmRequest, Message, Role, Text};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128, xxh3_128_with_seed};

pub(crate) use chain::Transcript;
pub use recall::{Recall, Recalled};
pub use stored_reply::StoredReply;

use crate::envelope::Envelope;
use crate::{FormatTraits, Target};

const VERSION_1: &[u8] = b"1";
const REFERENCE: &str = "reference/";
const TURN: &str = "turn/";
/// As long as OpenAI keeps a response.
const TTL: Duration = Duration::from_secs(30 * 24 * 3600);

/// An entry for the host's store, in the caller's scope.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Memory {
    /// Its key.
    pub key: String,
    /// Its contents, with their version.
    pub value: Bytes,
    /// How long to keep it.
    pub ttl: Duration,
}

/// The provider that holds what a request refers to. No other can answer it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pinned {
    /// The [origin](Target::origin) that holds it.
    pub origin: String,
    /// The model that answered there.
    pub model: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Entry {
    /// The reasoning envelopes of one turn.
    Envelopes(Vec<Text>),
    /// What a reference stands for, when its provider keeps nothing.
    Messages(Vec<Message>),
    HeldBy(Pinned),
}

impl Entry {
    pub(crate) fn at(&self, key: String) -> Memory {
        write_version_1(key, self)
    }

    fn read(value: &[u8]) -> Option<Self> {
        read_version_1(value)
    }
}

fn write_version_1(key: String, contents: &impl Serialize) -> Memory {
    let value = [VERSION_1, &serde_json::to_vec(contents).unwrap_or_default()].concat();
    Memory { key, value: value.into(), ttl: TTL }
}

fn read_version_1<T: DeserializeOwned>(value: &[u8]) -> Option<T> {
    serde_json::from_slice(value.strip_prefix(VERSION_1)?).ok()
}

/// The key of a reply, conversation or item. Hashed, because callers choose its length.
pub(crate) fn reference_key(id: &str) -> String {
    key(REFERENCE, entry_id(id))
}

fn entry_id(id: &str) -> u128 {
    xxh3_128(id.as_bytes())
}

fn key(kind: &str, id: u128) -> String {
    let mut key = String::with_capacity(kind.len() + 32);
    let _ = write!(key, "{kind}{id:032x}");
    key
}

/// Tells conversations apart, since some servers number their calls from zero in each.
pub(crate) fn conversation_seed(request: &LlmRequest) -> u64 {
    request
        .conversation()
        .first()
        .map_or(0, |first| xxh3_64(first.joined_text().to_str().as_bytes()))
}

/// The key of an assistant turn, which is known by its first call's id or else by its text.
pub(crate) fn turn_key(seed: u64, mark: &Text) -> String {
    key(TURN, xxh3_128_with_seed(mark.to_str().trim().as_bytes(), seed))
}

/// Whether the target wants a signature back with each turn's calls, which callers of its own
/// format may know nothing of.
pub(crate) fn signs_calls(target: &Target) -> bool {
    target.profile.rules(false).is_some_and(|rules| rules.placeholder_signature.is_some())
}

pub(crate) fn references(
    request: &LlmRequest,
    traits: &FormatTraits,
    targets: &[&Target],
) -> Vec<String> {
    let mut keys = Vec::new();
    if traits.stores_replies {
        keys.extend(reference_keys(request));
    }
    let has_kept = |target: &&Target| {
        Some(&target.format) != request.preservation.source() || signs_calls(target)
    };
    if traits.flat_turns && targets.iter().any(has_kept) {
        keys.extend(turn_keys(request));
    }
    keys
}

fn reference_keys(request: &LlmRequest) -> impl Iterator<Item = String> {
    let items = request.messages.iter().filter_map(referenced_item);
    continuation_ids(request).chain(items).map(|id| reference_key(&id.to_str()))
}

fn turn_keys(request: &LlmRequest) -> impl Iterator<Item = String> {
    let seed = conversation_seed(request);
    request.messages.iter().filter_map(move |message| unsigned_turn_key(seed, message))
}

fn continuation_ids(request: &LlmRequest) -> impl Iterator<Item = &Text> {
    request.continuation.previous_response.iter().chain(&request.continuation.conversation)
}

/// A reference is an opaque block that is nothing but an item's id.
fn referenced_item(message: &Message) -> Option<&Text> {
    match message.content.as_slice() {
        [Block { kind: BlockKind::Opaque(_), item_id, .. }] => item_id.as_ref(),
        _ => None,
    }
}

fn unsigned_turn_key(seed: u64, message: &Message) -> Option<String> {
    let is_signed = |block: &Block| {
        let is_call = block.as_tool_call().is_some();
        block.signature.as_ref().is_some_and(|signed| is_call || Envelope::wraps(&signed.value))
    };
    if message.role != Role::Assistant || message.content.iter().any(is_signed) {
        return None;
    }
    let first_call = message.tool_calls().next().map(|call| call.id.clone());
    Some(turn_key(seed, &first_call.unwrap_or_else(|| message.joined_text())))
}
