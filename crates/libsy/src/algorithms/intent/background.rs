//! Recognises the requests that an agent makes for itself: for a title, or for a summary.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};
use switchyard_protocol::{Block, LlmRequest, Request, Role, Text};

/// A prompt says what it is for at its start. Further on, it may quote the conversation.
const OPENING_BYTES: usize = 300;

/// These patterns read escaped text, so `[^.\\]` stays within one sentence and one line.
static TITLE: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"\byou are (a title generator|naming a coding session)",
        r"\b(generate|write|create|suggest)\b[^.\\]{0,60}\b(conversation|session|thread|chat|task) title\b",
        r"\btitle\b[^.\\]{0,80}\b(this|the|the following|a) (coding )?(conversation|session|thread|chat)\b",
        r"\bindicates a new conversation topic\b",
    ])
});
static SUMMARY: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"\bcontext (checkpoint compaction|summarization agent)\b",
        r"\b(summary of|summari[sz](es?|ing)|distilling)\b[^.\\]{0,30}\b(conversations?|chat history)\b",
    ])
});

/// Claude Code keeps its tools when it asks for a summary or a recap, so that the cache is kept.
const SUMMARIES_WITH_TOOLS: [&str; 3] = [
    "CRITICAL: Respond with TEXT ONLY",
    "Your task is to create a detailed summary of the conversation",
    "The user stepped away and is coming back",
];

/// Whether `request` asks for a title or a summary, or is other upkeep by an agent.
pub fn is_background(request: &Request) -> bool {
    let is_upkeep = request.metadata.as_ref().is_some_and(|it| {
        matches!(it.agent_kind.as_deref(), Some("compact" | "memory_consolidation" | "summary"))
    });
    let asks_with_tools =
        |text: &Text| SUMMARIES_WITH_TOOLS.iter().any(|opening| text.starts_with(opening));
    is_upkeep
        || is_title(request)
        || last_texts(&request.llm_request).any(asks_with_tools)
        || asks_without_tools(&request.llm_request, &SUMMARY)
}

/// Whether `request` asks for a conversation's title.
pub(in crate::algorithms) fn is_title(request: &Request) -> bool {
    request.metadata.as_ref().is_some_and(|it| it.agent_kind.as_deref() == Some("title"))
        || asks_without_tools(&request.llm_request, &TITLE)
}

fn asks_without_tools(request: &LlmRequest, pattern: &LazyLock<Regex>) -> bool {
    let mut prompts = request.instructions().filter_map(Block::as_text).chain(last_texts(request));
    let opens_so = |text: &Text| {
        let text = text.escaped();
        pattern.is_match(&text[..text.len().min(OPENING_BYTES)])
    };
    request.tools.is_empty() && prompts.any(opens_so) && !request.offers_tools()
}

/// The texts of the last message, if that is on the user's side.
fn last_texts(request: &LlmRequest) -> impl Iterator<Item = &Text> {
    let last = request.messages.iter().rfind(|message| !message.role.instructs());
    let last = last.filter(|message| message.role == Role::User);
    last.into_iter().flat_map(|message| message.blocks().filter_map(Block::as_text))
}

fn any_of(patterns: &[&str]) -> Regex {
    let pattern =
        RegexBuilder::new(&patterns.join("|")).case_insensitive(true).unicode(false).build();
    pattern.expect("the patterns are valid")
}
