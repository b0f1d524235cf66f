//! Tells the user's own words from what an agent writes on the user's side.

use regex::Regex;
use switchyard_protocol::{Block, BlockKind, Message, Request, Role, Text};

use super::is_background;

/// Agents put context, notices and the output of commands in elements of these names.
const AGENT_ELEMENTS: &[&str] = &[
    // Claude Code, and the agents that follow it.
    "system-reminder",
    "local-command-caveat",
    "local-command-stdout",
    "local-command-stderr",
    "bash-input",
    "bash-stdout",
    "bash-stderr",
    "task-notification",
    "ide_opened_file",
    "ide_selection",
    // Codex.
    "environment_context",
    "user_instructions",
    "user_shell_command",
    "turn_aborted",
    "subagent_notification",
    "skill",
    // Gemini CLI.
    "session_context",
    "hook_context",
    "state_snapshot",
    // Qwen Code.
    "plan-mode-active",
    "background-tasks",
    // Cline.
    "environment_details",
];

/// A text that opens like this is the agent's from start to end.
const AGENT_OPENINGS: &[&str] = &[
    // Claude Code.
    "This session is being continued",
    "[Request interrupted",
    "[Image: ",
    "Base directory for this skill:",
    "Stop hook feedback:",
    "Tool loaded.",
    // Codex.
    "# AGENTS.md instructions",
    "Another language model started to solve this problem",
    // opencode.
    "Continue if you have next steps",
    // Qwen Code, which sends recent files and images again after a summary.
    "The following files were recently accessed before",
    "Recently accessed file (",
    RESTORED_IMAGES,
    // Our own note after a failed check.
    "[Switchyard] ",
];

/// Qwen Code ends a summary like this. Its start is the model's, and may be anything.
const END_OF_SUMMARY: &str = "do not re-introduce, do not greet the user again.";
/// Qwen Code puts these words before the images that it sends again.
const RESTORED_IMAGES: &str = "Recent visual snapshots preserved from before";

/// opencode passes on a tool's images in a message of their own, which opens with these words.
const TOOL_MEDIA: &str = "Attached media from tool result";

/// Whether `pattern` is found in the user's latest words. A title's or a summary's prompt has none.
pub(in crate::algorithms) fn user_says(request: &Request, pattern: &Regex) -> bool {
    let Some(latest) = request.llm_request.messages.iter().rfind(|it| user_speaks_in(it)) else {
        return false;
    };
    let mut texts = latest.content.iter().filter_map(Block::as_text);
    texts.any(|text| any_own_part(text, |part| pattern.is_match(part))) && !is_background(request)
}

/// The message that holds the user's latest words.
pub(in crate::algorithms) fn latest_words(messages: &[Message]) -> Option<usize> {
    messages.iter().rposition(user_speaks_in)
}

/// Where the user last spoke after the model had finished, or else 0. Words that interrupt the
/// model between its tool calls belong to the turn that they interrupt.
pub(in crate::algorithms) fn start_of_turn(conversation: &[Message]) -> usize {
    let mut end = conversation.len();
    while let Some(reply) = conversation[..end].iter().rposition(|it| it.role == Role::Assistant) {
        let after = &conversation[reply + 1..end];
        let is_finished = conversation[reply].tool_calls().next().is_none()
            && after.iter().all(|message| message.tool_results().next().is_none());
        if is_finished && after.iter().any(user_speaks_in) {
            return reply + 1;
        }
        end = reply;
    }
    0
}

fn user_speaks_in(message: &Message) -> bool {
    let first_text = message.content.first().and_then(Block::as_text);
    if message.role != Role::User || first_text.is_some_and(|text| text.starts_with(TOOL_MEDIA)) {
        return false;
    }
    let texts = || message.content.iter().filter_map(Block::as_text);
    let is_media = |block: &Block| {
        matches!(block.kind, BlockKind::Image(_) | BlockKind::Document(_) | BlockKind::Audio(_))
    };
    if texts().any(|text| any_own_part(text, |_| true)) {
        return true;
    }
    // Claude Code puts what a tool has read beside the tool's result.
    message.content.iter().any(is_media)
        && message.tool_results().next().is_none()
        && !texts().any(|text| text.starts_with(RESTORED_IMAGES))
}

/// Whether `holds` for a stretch of `text` that the user wrote.
fn any_own_part(text: &Text, holds: impl Fn(&str) -> bool) -> bool {
    if AGENT_OPENINGS.iter().any(|opening| text.starts_with(opening)) {
        return false;
    }
    let text = text.to_str();
    if text.ends_with(END_OF_SUMMARY) {
        return false;
    }
    let mut rest = Some(&*text);
    while let Some(text) = rest {
        let (own, after) = split_at_agent_element(text);
        if !own.trim().is_empty() && holds(own.trim()) {
            return true;
        }
        rest = after;
    }
    false
}

/// The text before the first of the agent's elements, and the text after it if there is one.
fn split_at_agent_element(text: &str) -> (&str, Option<&str>) {
    let first = text.match_indices('<').find_map(|(at, _)| {
        let opens = |name: &&&str| {
            text[at + 1..].strip_prefix(**name).is_some_and(|it| it.starts_with('>'))
        };
        Some((at, AGENT_ELEMENTS.iter().find(opens)?))
    });
    // A tag that is never closed was typed by the user.
    let around = first.and_then(|(at, name)| {
        let (_, after) = text[at..].split_once(&format!("</{name}>"))?;
        Some((&text[..at], Some(after)))
    });
    around.unwrap_or((text, None))
}
