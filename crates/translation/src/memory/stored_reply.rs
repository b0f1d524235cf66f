//! Where a stored reply is, so that its caller can fetch or delete it by its id.
//!
//! An entry is `1` and then a [`StoredReply`] as JSON.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use switchyard_protocol::{AggLlmResponse, Stop, Usage};

use super::recall::read_turn;
use super::{Memory, Pinned, entry_id, key, read_version_1, reference_key, write_version_1};

const REPLY: &str = "reply/";

/// A reply that its caller has asked to have stored.
#[derive(Debug, Serialize, Deserialize)]
pub struct StoredReply {
    /// The provider that holds it, if one does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<Pinned>,
    /// Present if the host's store holds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    kept: Option<Kept>,
}

/// What the reply has beside its content, which is stored with its conversation.
#[derive(Debug, Serialize, Deserialize)]
struct Kept {
    model: Option<String>,
    created: Option<u64>,
    stop: Stop,
    usage: Option<Usage>,
    /// The entries that hold its turn and its items. The first is the turn.
    keys: Vec<String>,
}

impl StoredReply {
    pub(crate) fn held_by(holder: Pinned) -> Self {
        Self { holder: Some(holder), kept: None }
    }

    /// For `reply`, whose content is in `entries`.
    pub(crate) fn kept(reply: &AggLlmResponse, entries: &[Memory], holder: Option<Pinned>) -> Self {
        let kept = Kept {
            model: reply.model.clone(),
            created: reply.created,
            stop: reply.stop.clone(),
            usage: reply.usage,
            keys: entries.iter().map(|entry| entry.key.clone()).collect(),
        };
        Self { holder, kept: Some(kept) }
    }

    pub(crate) fn memory(&self, id: &str) -> Memory {
        write_version_1(Self::key(id), self)
    }

    /// The key of the reply `id` in its caller's store.
    pub fn key(id: &str) -> String {
        key(REPLY, entry_id(id))
    }

    /// Reads the entry at that key.
    pub fn read(value: &[u8]) -> Option<Self> {
        read_version_1(value)
    }

    /// The keys to look up for [`reply`](Self::reply). There are none if only a provider holds it.
    pub fn content_keys(&self, id: &str) -> Vec<String> {
        let turn = self.kept.as_ref().and_then(|kept| kept.keys.first());
        // A host that has put the reply together itself has replaced the entry under its id.
        turn.map(|turn| vec![reference_key(id), turn.clone()]).unwrap_or_default()
    }

    /// The reply, from the values that were `found` under its content keys.
    pub fn reply(&self, id: &str, found: &[Option<Bytes>]) -> Option<AggLlmResponse> {
        let Kept { model, created, stop, usage, .. } = self.kept.as_ref()?;
        let turn = found.iter().flatten().find_map(|value| read_turn(value)?.1.pop())?;
        let mut reply = AggLlmResponse::default();
        (reply.id, reply.model, reply.created) = (Some(id.to_owned()), model.clone(), *created);
        (reply.content, reply.stop, reply.usage) = (turn.content.to_vec(), stop.clone(), *usage);
        Some(reply)
    }

    /// Every key that holds a part of it. Its own comes last, so that a deletion can be repeated.
    pub fn all_keys(&self, id: &str) -> Vec<String> {
        let kept = self.kept.iter().flat_map(|kept| kept.keys.iter().cloned());
        kept.chain([reference_key(id), Self::key(id)]).collect()
    }
}
