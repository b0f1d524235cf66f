//! Recognises a conversation whose earlier turns an agent has just replaced with a summary.

use std::sync::LazyLock;

use memchr::memmem::{self, Finder};
use switchyard_protocol::{Block, BlockKind, Message, Request, Role};

use crate::Driver;
use crate::algorithms::memory::{DAY, Memory, Owner};

/// How many requests after a summary it takes the agent to find its way again.
const REQUESTS_AFTER_A_SUMMARY: usize = 3;

/// How Claude Code and Codex introduce a summary. Neither holds a character that JSON escapes.
static INTRODUCTIONS: LazyLock<[Finder<'static>; 2]> = LazyLock::new(|| {
    ["session is being continued", "Another language model started to solve this problem"]
        .map(Finder::new)
});
/// Claude Code says this in a summary that is followed by its last reply from before.
const KEPT_REPLY: &[u8] = b"most recent messages from before compaction";

/// opencode opens with this question, and gives the summary as the reply.
const OPENCODE_QUESTION: &str = "What did we do so far?";
/// It then resumes the work with these words.
const OPENCODE_RESUMPTION: &str = "Continue if you have next steps";

/// Gemini CLI and Qwen Code follow a summary with this reply, which they write themselves.
const ACKNOWLEDGEMENT: &str = "Got it. Thanks for the additional context!";
/// That reply is among this many messages, since only a description of the workspace comes first.
const OPENING_MESSAGES: usize = 4;

/// Whether this is one of the first requests after a summary. Each earlier one has left a reply.
pub(super) fn is_recent(conversation: &[Message]) -> bool {
    let (mut replies, mut is_in_reply) = (0, false);
    for (at, message) in conversation.iter().enumerate().rev() {
        if holds_summary(message) || (at == 1 && opens_with_summary(conversation)) {
            // A provider's summary is part of a reply, and the rest of that reply does not count.
            let is_one_older =
                is_in_reply && (message.role == Role::Assistant || keeps_a_reply(message));
            return replies - usize::from(is_one_older) < REQUESTS_AFTER_A_SUMMARY;
        }
        // In some formats one reply is several messages.
        if !message.role.instructs() {
            let is_reply = message.role == Role::Assistant;
            replies += usize::from(is_reply && !is_in_reply);
            is_in_reply = is_reply;
        }
        if replies > REQUESTS_AFTER_A_SUMMARY + 1 {
            break;
        }
    }
    false
}

/// The summary that opens `conversation`, if its agent keeps any number of earlier turns after it.
pub(in crate::algorithms) fn before_kept_turns(conversation: &[Message]) -> Option<&Message> {
    let is_acknowledgement = |message: &Message| {
        let text = message.content.first().and_then(Block::as_text);
        message.role == Role::Assistant && text.is_some_and(|it| it.starts_with(ACKNOWLEDGEMENT))
    };
    let at = conversation.iter().take(OPENING_MESSAGES).position(is_acknowledgement)?;
    conversation[..at].last()
}

/// Whether `request` is one of the first with such a `summary`. The history does not show which of its
/// replies were kept, so their number is stored when the summary is first seen.
pub(in crate::algorithms) async fn is_newly_seen(
    summary: &Message,
    driver: &Driver,
    request: &Request,
) -> bool {
    let starts_reply =
        |pair: &&[Message]| pair[0].role != Role::Assistant && pair[1].role == Role::Assistant;
    let replies = request.llm_request.messages.windows(2).filter(starts_reply).count();
    let owner = Owner::named(&[&summary.joined_text().to_str()]);
    let memory = Memory::<Option<usize>>::new(driver, "summary", Some(owner), DAY, request);
    let mut kept = memory.recall().await;
    if kept.is_none() {
        memory.update(|kept| *kept = kept.or(Some(replies))).await;
        // It is read back, or every request would count as the first while the store is down.
        kept = memory.recall().await;
    }
    let since = kept.and_then(|kept| replies.checked_sub(kept));
    since.is_some_and(|since| since < REQUESTS_AFTER_A_SUMMARY)
}

/// Only the user's side counts: a tool or a model may merely be quoting these words.
fn holds_summary(message: &Message) -> bool {
    message.content.iter().any(|block| match &block.kind {
        BlockKind::Text(text) if message.role == Role::User => {
            text.starts_with(OPENCODE_RESUMPTION)
                || INTRODUCTIONS.iter().any(|words| words.find(text.escaped()).is_some())
        }
        // A summary that the provider made.
        BlockKind::Opaque(opaque) => opaque.name().starts_with("compaction"),
        _ => false,
    })
}

fn opens_with_summary(conversation: &[Message]) -> bool {
    matches!(conversation, [question, reply, ..]
        if reply.role == Role::Assistant
            && question.blocks().filter_map(Block::as_text).any(|text| *text == OPENCODE_QUESTION))
}

fn keeps_a_reply(summary: &Message) -> bool {
    let mut texts = summary.blocks().filter_map(Block::as_text);
    texts.any(|text| memmem::find(text.escaped(), KEPT_REPLY).is_some())
}
