//! Writes a Messages request.

use switchyard_protocol::json::{Node, Writer};
use switchyard_protocol::{
    Block, BlockKind, CacheMarker, LlmRequest, Media, MediaSource, Message, ReasoningMode, Role,
    ServiceTier, Text, Tool, ToolKind, ToolMode,
};

use super::{BINDING_BETA, FORMAT};
use crate::Rules;
use crate::formats::{
    ITEM, LIST, PDF, STRING, Unknown, object_arguments, only_text, own_signature,
};

const CONTEXT_MANAGEMENT: &str = "context_management";
const WEB_SEARCH: &str = "web_search";

pub(super) fn request(request: &LlmRequest, rules: &Rules, out: &mut Writer<'_>) {
    let unknown = Unknown::of(&request.extensions, &FORMAT);
    out.optional("model", request.model.as_ref());
    out.optional("max_tokens", request.output.max_tokens);
    if let Some(opening) = &request.instruction {
        content(
            "system",
            &opening.content,
            Unknown::of(&opening.extensions, &FORMAT).is_spelled(STRING),
            out,
        );
    }
    out.array_member("messages", |out| {
        request.messages.iter().for_each(|turn| out.object_item(|out| message(turn, out)))
    });
    if !request.tools.is_empty() {
        out.array_member("tools", |out| {
            request.tools.iter().for_each(|offered| out.object_item(|out| tool(offered, out)))
        });
    }
    let has_choice = tool_choice(request, out);
    thinking(request, rules, unknown, out);
    settings(request, unknown, out);
    let has_context_edits = context_edits_without_thinking(request, rules, unknown, out);
    let replaced = [
        (CONTEXT_MANAGEMENT, has_context_edits),
        ("tool_choice", has_choice),
        ("thinking", request.reasoning.mode.is_some()),
        ("service_tier", request.service.tier.is_some()),
    ];
    unknown.write_except_replaced(replaced, out);
}

/// Whether the request asks that reasoning from a changed conversation be dropped, and not refused.
pub(super) fn binds_thinking(request: &LlmRequest, rules: &Rules) -> bool {
    let thinks = request.reasoning.mode.is_some_and(|mode| mode != ReasoningMode::Off);
    rules.prefix_binding && thinks && request.preservation.source() != Some(&FORMAT)
}

/// Writes how Claude is to reason, for a format that hands such members to the model as they are.
pub(in crate::formats) fn write_reasoning_settings(
    request: &LlmRequest,
    rules: &Rules,
    out: &mut Writer<'_>,
) {
    thinking(request, rules, Unknown(None), out);
    if let Some(effort) = &request.reasoning.effort {
        out.object_member("output_config", |out| out.member("effort", effort.as_str()));
    }
    out.optional("anthropic_beta", binds_thinking(request, rules).then_some(&[BINDING_BETA][..]));
}

fn message(message: &Message, out: &mut Writer<'_>) {
    let unknown = Unknown::of(&message.extensions, &FORMAT);
    out.member(
        "role",
        match message.role {
            Role::Assistant => "assistant",
            role if role.instructs() => "system",
            _ => "user",
        },
    );
    // The block that shows a message's settings to other formats is not content here.
    let shown = message
        .content
        .iter()
        .position(|block| Unknown::of(&block.extensions, &FORMAT).is_spelled(ITEM));
    match shown {
        Some(at) => content(
            "content",
            &[&message.content[..at], &message.content[at + 1..]].concat(),
            unknown.is_spelled(STRING),
            out,
        ),
        None => content("content", &message.content, unknown.is_spelled(STRING), out),
    }
    out.optional("clear_at", message.one_turn.then_some("next_user_message"));
    unknown.write(out);
}

fn content(member: &'static str, blocks: &[Block], as_string: bool, out: &mut Writer<'_>) {
    match only_text(blocks).filter(|_| as_string) {
        Some(text) => out.member(member, text),
        None => out.array_member(member, |out| blocks.iter().for_each(|each| block(each, out))),
    }
}

/// Writes `block` as an element, if this format has a place for it.
pub(super) fn block(block: &Block, out: &mut Writer<'_>) {
    match &block.kind {
        BlockKind::Opaque(opaque) if *opaque.format() == FORMAT => out.item(opaque.raw()),
        BlockKind::Opaque(_) | BlockKind::Settings(_) | BlockKind::Audio(_) => {}
        _ => out.object_item(|out| block_members(block, out)),
    }
}

pub(super) fn block_members(block: &Block, out: &mut Writer<'_>) {
    let unknown = Unknown::of(&block.extensions, &FORMAT);
    match &block.kind {
        BlockKind::Text(text) | BlockKind::Refusal(text) => {
            out.member("type", "text");
            out.member("text", text);
        }
        BlockKind::Reasoning(text) => match own_signature(block, &FORMAT) {
            Some(signature) if signature.redacted => {
                out.member("type", "redacted_thinking");
                out.member("data", &signature.value);
            }
            signature => {
                out.member("type", "thinking");
                out.member("thinking", text);
                out.member(
                    "signature",
                    signature.map(|signature| signature.value.clone()).unwrap_or_default(),
                );
            }
        },
        BlockKind::ToolCall(call) => {
            out.member("type", "tool_use");
            out.member("id", &call.id);
            out.member("name", &call.name);
            out.member("input", object_arguments(call));
        }
        BlockKind::ToolResult(result) => {
            out.member("type", "tool_result");
            out.member("tool_use_id", &result.call_id);
            if !result.content.is_empty() {
                content("content", &result.content, !unknown.is_spelled(LIST), out);
            }
            out.optional("is_error", result.is_error.then_some(true));
        }
        BlockKind::Image(image) => media("image", image, unknown, out),
        BlockKind::Document(document) => {
            media("document", document, unknown, out);
            out.optional("title", document.name.as_ref());
        }
        BlockKind::ToolReference(name) => {
            out.member("type", "tool_reference");
            out.member("tool_name", name);
        }
        _ => {}
    }
    marker(&block.cache, out);
    unknown.write(out);
}

fn media(kind: &'static str, media: &Media, unknown: Unknown<'_>, out: &mut Writer<'_>) {
    out.member("type", kind);
    out.object_member("source", |out| {
        match &media.source {
            MediaSource::Base64(data) => {
                out.member("type", "base64");
                out.member("media_type", media.media_type.as_ref().unwrap_or(&PDF.into()));
                out.member("data", data);
            }
            MediaSource::FileId(id) => {
                out.member("type", "file");
                out.member("file_id", id);
            }
            MediaSource::Url(url) => {
                out.member("type", "url");
                out.member("url", url);
            }
            _ => {}
        }
        unknown.write_within("source", out);
    });
}

#[inline]
fn marker(marker: &Option<CacheMarker>, out: &mut Writer<'_>) {
    if let Some(marker) = marker {
        let unknown = Unknown::of(&marker.extensions, &FORMAT);
        out.object_member("cache_control", |out| {
            out.optional("type", unknown.get("type").is_none().then_some("ephemeral"));
            unknown.write(out);
        });
    }
}

fn is_foreign_search(tool: &Tool) -> bool {
    tool.kind == ToolKind::WebSearch && Unknown::of(&tool.extensions, &FORMAT).get("type").is_none()
}

fn tool(tool: &Tool, out: &mut Writer<'_>) {
    let unknown = Unknown::of(&tool.extensions, &FORMAT);
    if tool.kind == ToolKind::Function {
        out.member("name", &tool.name);
        out.optional("description", tool.description.as_ref());
        out.optional("input_schema", tool.parameters.as_ref());
        out.optional("strict", tool.strict);
        out.optional("input_examples", tool.examples.as_ref());
    } else if is_foreign_search(tool) {
        out.member("type", "web_search_20250305");
        out.member("name", WEB_SEARCH);
    }
    if let Some(limits) = &tool.web_search {
        out.optional(
            "allowed_domains",
            Some(&limits.allowed_domains[..]).filter(|domains| !domains.is_empty()),
        );
        out.optional(
            "blocked_domains",
            Some(&limits.blocked_domains[..]).filter(|domains| !domains.is_empty()),
        );
        if let Some(location) =
            limits.location.as_ref().and_then(|location| location.document().ok())
        {
            out.object_member("user_location", |out| {
                out.optional(
                    "type",
                    location.root().peek("type").is_none().then_some("approximate"),
                );
                location
                    .root()
                    .members()
                    .for_each(|(name, value)| out.entry(name.raw(), value.raw()));
            });
        }
    }
    out.optional("defer_loading", tool.deferred.then_some(true));
    marker(&tool.cache, out);
    unknown.write(out);
}

/// Returns whether one was written.
fn tool_choice(request: &LlmRequest, out: &mut Writer<'_>) -> bool {
    let choice = request.tool_choice.as_ref();
    if choice.is_none() && request.parallel_tool_calls != Some(false) {
        return false;
    }
    let (mode, name) = choice.map(|choice| (choice.mode, choice.name.as_ref())).unwrap_or_default();
    out.object_member("tool_choice", |out| {
        out.member(
            "type",
            match (mode, name) {
                (ToolMode::Auto, _) => "auto",
                (ToolMode::None, _) => "none",
                (ToolMode::Required, None) => "any",
                (ToolMode::Required, Some(_)) => "tool",
            },
        );
        let is_search = |name: &Text| {
            let name = name.to_str();
            request.tools.iter().any(|tool| tool.name == *name && is_foreign_search(tool))
        };
        match name.filter(|_| mode == ToolMode::Required) {
            Some(name) if is_search(name) => out.member("name", WEB_SEARCH),
            name => out.optional("name", name),
        }
        out.optional(
            "disable_parallel_tool_use",
            (request.parallel_tool_calls == Some(false) && mode != ToolMode::None).then_some(true),
        );
        if let Some(choice) = choice {
            Unknown::of(&choice.extensions, &FORMAT).write(out);
        }
    });
    true
}

fn thinking(request: &LlmRequest, rules: &Rules, unknown: Unknown<'_>, out: &mut Writer<'_>) {
    let Some(mode) = request.reasoning.mode else { return };
    out.object_member("thinking", |out| {
        out.member(
            "type",
            match mode {
                ReasoningMode::Off => return out.member("type", "disabled"),
                ReasoningMode::Budget => "enabled",
                ReasoningMode::BetweenTools => "between_tools",
                _ => "adaptive",
            },
        );
        out.optional("budget_tokens", request.reasoning.budget_tokens);
        out.optional(
            "display",
            request.reasoning.visible.map(|visible| if visible { "summarized" } else { "omitted" }),
        );
        if binds_thinking(request, rules) {
            out.object_member("block_binding", |out| {
                out.member("prefix_mismatch_behavior", "drop_block")
            });
        }
        unknown.write_within("thinking", out);
    });
}

/// Anthropic refuses to clear old thinking in a request that does not think, and the rules may
/// have turned it off. Returns whether the other edits were written in place of the caller's.
fn context_edits_without_thinking(
    request: &LlmRequest,
    rules: &Rules,
    unknown: Unknown<'_>,
    out: &mut Writer<'_>,
) -> bool {
    let thinks =
        request.reasoning.mode.map_or(rules.thinks_by_default, |it| it != ReasoningMode::Off);
    let given =
        unknown.get(CONTEXT_MANAGEMENT).filter(|_| !thinks && rules.thinking_modes.is_some());
    let Some(given) = given.and_then(|given| given.document().ok()) else { return false };
    let edits = || given.root().find_list("edits");
    let clears_thinking = |edit: &Node<'_>| {
        edit.find::<Text>("type").is_some_and(|kind| kind.starts_with("clear_thinking"))
    };
    if !edits().any(|edit| clears_thinking(&edit)) {
        return false;
    }
    let kept: Vec<_> = edits().filter(|edit| !clears_thinking(edit)).map(Node::raw).collect();
    out.object_member_if_filled(CONTEXT_MANAGEMENT, |out| {
        out.optional("edits", Some(&kept[..]).filter(|kept| !kept.is_empty()));
    });
    true
}

fn settings(request: &LlmRequest, unknown: Unknown<'_>, out: &mut Writer<'_>) {
    out.object_member_if_filled("output_config", |out| {
        out.optional("effort", request.reasoning.effort.as_ref().map(|effort| effort.as_str()));
        if let Some(format) =
            request.output.format.as_ref().filter(|format| format.schema.is_some())
        {
            out.object_member("format", |out| {
                out.member("type", "json_schema");
                out.optional("schema", format.schema.as_ref());
                Unknown::of(&format.extensions, &FORMAT).write(out);
            });
        }
        unknown.write_within("output_config", out);
    });
    if let Some(sampling) = &request.sampling_params {
        out.optional("temperature", sampling.temperature);
        out.optional("top_p", sampling.top_p);
        out.optional("top_k", sampling.top_k);
    }
    out.optional("stop_sequences", Some(&request.output.stop[..]).filter(|stop| !stop.is_empty()));
    out.object_member_if_filled("metadata", |out| {
        out.optional("user_id", request.service.end_user.as_ref());
        unknown.write_within("metadata", out);
    });
    out.optional(
        "service_tier",
        request
            .service
            .tier
            .map(|tier| if tier == ServiceTier::Auto { "auto" } else { "standard_only" }),
    );
    marker(&request.service.cache, out);
    out.optional("stream", request.stream.then_some(true));
}
