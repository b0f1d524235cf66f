//! Recognises a conversation whose earlier turns an agent has replaced with a summary.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use switchyard_protocol::{Block, BlockKind, Message, Role};

/// How Claude Code and Codex introduce a summary. Neither holds a character that JSON escapes.
static INTRODUCTIONS: LazyLock<[Finder<'static>; 2]> = LazyLock::new(|| {
    ["session is being continued", "Another language model started to solve this problem"]
        .map(Finder::new)
});

/// opencode opens with this question, and gives the summary as the reply.
const OPENCODE_QUESTION: &str = "What did we do so far?";
/// It then resumes the work with these words.
const OPENCODE_RESUMPTION: &str = "Continue if you have next steps";

/// Only the user's side counts: a tool or a model may merely be quoting these words.
pub(super) fn has_happened(conversation: &[Message]) -> bool {
    let opens_with_summary = matches!(conversation, [question, reply, ..]
        if reply.role == Role::Assistant
            && question.blocks().filter_map(Block::as_text).any(|text| *text == OPENCODE_QUESTION));
    let is_marked = |message: &Message| {
        message.content.iter().any(|block| match &block.kind {
            BlockKind::Text(text) if message.role == Role::User => {
                text.starts_with(OPENCODE_RESUMPTION)
                    || INTRODUCTIONS.iter().any(|words| words.find(text.escaped()).is_some())
            }
            // A summary that the provider made.
            BlockKind::Opaque(opaque) => opaque.name().starts_with("compaction"),
            _ => false,
        })
    };
    opens_with_summary || conversation.iter().any(is_marked)
}
