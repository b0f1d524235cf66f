//! The engine's methods for what a request refers to, in the host's store or at a provider.

use bytes::Bytes;
use switchyard_protocol::{AggLlmResponse, Block, BlockKind, LlmRequest, Message, Role};

use crate::{Memory, Pinned, Recall, StoredItem, Target, TranslationEngine, formats, memory};

impl TranslationEngine {
    /// The keys to look up in the caller's store before `request` is routed to one of `targets`.
    pub fn references(&self, request: &LlmRequest, targets: &[&Target]) -> Vec<String> {
        let Some(codec) = self.source_codec(request) else { return Vec::new() };
        memory::references(request, codec.traits(), targets)
    }

    /// Completes `request` with the entries that were `found` under its
    /// [`references`](Self::references), and says if one provider has to answer it.
    ///
    /// Each reply is then stored with its whole conversation, so that one look-up finds it.
    /// [`start_recall`](Self::start_recall) stores each turn once.
    pub fn recall(&self, request: &mut LlmRequest, found: &[(String, Bytes)]) -> Option<Pinned> {
        Recall::at_once(request, found)
    }

    /// Begins to look up what `request` refers to, before it is routed to one of `targets`.
    pub fn start_recall(&self, request: &LlmRequest, targets: &[&Target]) -> Recall {
        let stores_replies =
            self.source_codec(request).is_some_and(|it| it.traits().stores_replies);
        Recall::new(request, self.references(request, targets), stores_replies)
    }

    /// The entry from which a later request goes on, if the host has put `reply` together itself and
    /// the format of `request` lets callers refer to it.
    #[doc(hidden)]
    pub fn remember_reply(&self, request: &LlmRequest, reply: AggLlmResponse) -> Option<Memory> {
        let traits = self.source_codec(request)?.traits();
        let id =
            reply.id.filter(|_| traits.stores_replies && request.service.store != Some(false))?;
        let turns =
            [&request.messages[..], &[Message::new(Role::Assistant, reply.content)]].concat();
        Some(memory::Entry::Messages(turns).at(memory::reference_key(&id)))
    }

    /// Tells a caller that the stored reply `id` is deleted.
    #[doc(hidden)]
    pub fn encode_deletion(&self, id: &str) -> Bytes {
        formats::deletion(id)
    }

    /// The item at a provider that `block` is a copy of, if the block is opaque and has an id.
    #[doc(hidden)]
    pub fn stored_item(&self, block: &Block) -> Option<StoredItem> {
        let BlockKind::Opaque(opaque) = &block.kind else { return None };
        self.codec(opaque.format()).ok()?.stored_item(opaque.raw().document().ok()?.root())
    }
}
