//! One thing that is true of a request, or is not.

use std::fmt;

use regex::Regex;
use switchyard_protocol::{Block, BlockKind, Effort, Request, Tool, ToolKind};

use crate::algorithms::intent::{prompt_tokens, stated_effort, user_says};

pub(super) enum Condition {
    /// The request has the property `key`, or lacks it if that is not `wanted`.
    Property {
        key: &'static str,
        has: fn(&Request) -> bool,
        wanted: bool,
    },
    EffortAtLeast(Effort),
    /// `name` is in lower case. Without a `value`, any will do.
    Header {
        name: String,
        value: Option<String>,
    },
    PromptTokensAbove(u64),
    UserSays(Regex),
}

impl Condition {
    pub(super) fn holds(&self, request: &Request) -> bool {
        let llm_request = &request.llm_request;
        match self {
            Self::Property { has, wanted, .. } => has(request) == *wanted,
            Self::EffortAtLeast(least) => match stated_effort(llm_request) {
                Some(effort) => effort >= least,
                None => llm_request
                    .reasoning
                    .budget_tokens
                    .is_some_and(|it| Effort::of_budget(it) >= *least),
            },
            Self::Header { name, value } => {
                let sent = request.metadata.as_ref().and_then(|it| it.headers.get(name));
                match (sent, value) {
                    (Some(sent), Some(value)) => {
                        sent.split(',').chain([&**sent]).any(|item| item.trim() == value)
                    }
                    (sent, _) => sent.is_some(),
                }
            }
            Self::PromptTokensAbove(tokens) => prompt_tokens(llm_request) > *tokens,
            Self::UserSays(pattern) => user_says(request, pattern),
        }
    }
}

/// How a reason names it. A header's value and a pattern are left out, since the caller reads this.
impl fmt::Display for Condition {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Property { key, wanted, .. } => write!(out, "{key} = {wanted}"),
            Self::EffortAtLeast(effort) => write!(out, "effort_at_least = {}", effort.as_str()),
            Self::Header { name, .. } => write!(out, "header {name}"),
            Self::PromptTokensAbove(tokens) => write!(out, "prompt_tokens_above = {tokens}"),
            Self::UserSays(_) => write!(out, "user_says"),
        }
    }
}

pub(super) fn has_images(request: &Request) -> bool {
    any_block(request, |kind| matches!(kind, BlockKind::Image(_)))
}

pub(super) fn has_documents(request: &Request) -> bool {
    any_block(request, |kind| match kind {
        BlockKind::Document(_) => true,
        // One whose content is given as text has no neutral form.
        BlockKind::Opaque(opaque) => *opaque.name() == "document",
        _ => false,
    })
}

pub(super) fn is_delegated(request: &Request) -> bool {
    request.metadata.as_ref().is_some_and(|metadata| metadata.is_delegated_work)
}

pub(super) fn offers_web_search(request: &Request) -> bool {
    fn searches(tools: &[Tool]) -> bool {
        tools.iter().any(|tool| tool.kind == ToolKind::WebSearch)
    }
    searches(&request.llm_request.tools)
        || any_block(
            request,
            |kind| matches!(kind, BlockKind::Settings(it) if searches(&it.add_tools)),
        )
}

/// Looks at every turn, and inside tool results.
fn any_block(request: &Request, is_wanted: fn(&BlockKind) -> bool) -> bool {
    request.llm_request.messages.iter().any(|message| any_among(&message.content, is_wanted))
}

fn any_among(blocks: &[Block], is_wanted: fn(&BlockKind) -> bool) -> bool {
    blocks.iter().any(|block| match &block.kind {
        kind if is_wanted(kind) => true,
        BlockKind::ToolResult(result) => any_among(&result.content, is_wanted),
        BlockKind::Opaque(opaque) => opaque.stand_in().is_some_and(|it| any_among(it, is_wanted)),
        _ => false,
    })
}
