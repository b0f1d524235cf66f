//! Writes a Responses request.

use std::cell::LazyCell;

use switchyard_protocol::json::Writer;
use switchyard_protocol::{
    Block, BlockKind, CallKind, LlmRequest, Media, MediaSource, Message, Role, Text, Tool,
    ToolChoice, ToolKind, ToolResult,
};

use super::{FORMAT, write_items};
use crate::Rules;
use crate::formats::{ITEM, LIST, STRING, Unknown, only_text, openai, plain_text};

const ENCRYPTED_REASONING: &str = "reasoning.encrypted_content";

pub(super) fn request(request: &LlmRequest, rules: &Rules, out: &mut Writer<'_>) {
    let unknown = Unknown::of(&request.extensions, &FORMAT);
    let opening = request.instruction.as_ref();
    let is_translated = request.preservation.source() != Some(&FORMAT);
    // JSON mode is refused unless `input` itself asks for JSON.
    let asks_for_json =
        is_translated && request.output.format.as_ref().is_some_and(|it| it.schema.is_none());
    let is_plain = !asks_for_json
        && opening
            .is_some_and(|opening| opening.content.iter().all(|block| plain_text(block).is_some()));
    out.optional("model", request.model.as_ref());
    if let Some(opening) = opening
        && is_plain
    {
        out.member(
            "instructions",
            Text::join(opening.content.iter().filter_map(plain_text), "\n\n"),
        );
    }
    out.array_member("input", |out| {
        if let Some(opening) = opening
            && !is_plain
        {
            message_item(opening.role, &opening.content, Unknown(None), out);
        }
        request.messages.iter().for_each(|message| items(message, out));
    });
    if !request.tools.is_empty() {
        tools(&request.tools, out);
    }
    if let Some(choice) = &request.tool_choice {
        tool_choice(choice, &request.tools, out);
    }
    out.optional("parallel_tool_calls", request.parallel_tool_calls);
    settings(request, rules, unknown, out);

    if !is_translated {
        out.optional("store", request.service.store);
    } else {
        // Other formats' callers send the whole conversation each time, and do not expect the
        // provider to keep it.
        out.member("store", false);
        out.optional("include", rules.encrypted_reasoning.then_some(&[ENCRYPTED_REASONING][..]));
    }
    let include = unknown.get("include").filter(|_| !rules.encrypted_reasoning);
    if let Some(asked) = include.and_then(|asked| asked.document().ok()) {
        let kept = asked.root().items().filter(|item| !item.is(ENCRYPTED_REASONING));
        let kept: Vec<_> = kept.map(|item| item.raw()).collect();
        out.optional("include", Some(&kept[..]).filter(|kept| !kept.is_empty()));
    }
    let replaced = [
        ("include", include.is_some()),
        ("tool_choice", request.tool_choice.is_some()),
        ("service_tier", request.service.tier.is_some()),
    ];
    unknown.write_except_replaced(replaced, out);
}

fn settings(request: &LlmRequest, rules: &Rules, unknown: Unknown<'_>, out: &mut Writer<'_>) {
    out.optional("max_output_tokens", request.output.max_tokens.filter(|limit| *limit > 0));
    out.object_member_if_filled("prompt_cache_options", |out| {
        out.optional("prewarm", (request.output.max_tokens == Some(0)).then_some(true));
        unknown.write_within("prompt_cache_options", out);
    });
    if let Some(sampling) = &request.sampling_params {
        out.optional("temperature", sampling.temperature);
        out.optional("top_p", sampling.top_p);
        out.optional("top_k", sampling.top_k);
    }
    out.object_member_if_filled("reasoning", |out| {
        out.optional("effort", request.reasoning.effort.as_ref().map(|effort| effort.as_str()));
        let given = unknown.0.into_iter().flat_map(|own| own.members(Some("reasoning")));
        let is_visible = request.reasoning.visible == Some(true);
        let mut has_summary = false;
        for (name, value) in given.filter(|(name, value)| {
            *name != "summary" || is_visible != matches!(value.as_bytes(), b"\"none\"" | b"null")
        }) {
            has_summary |= *name == "summary";
            out.entry(name, value);
        }
        out.optional("summary", (is_visible && !has_summary).then_some("auto"));
    });
    out.object_member_if_filled("text", |out| {
        if let Some(format) = &request.output.format {
            out.object_member("format", |out| {
                out.member(
                    "type",
                    if format.schema.is_some() { "json_schema" } else { "json_object" },
                );
                if format.schema.is_some() {
                    openai::write_schema(format, out);
                }
                Unknown::of(&format.extensions, &FORMAT).write(out);
            });
        }
        out.optional("verbosity", request.output.verbosity.as_ref());
        unknown.write_within("text", out);
    });
    out.optional("previous_response_id", request.continuation.previous_response.as_ref());
    out.optional("conversation", request.continuation.conversation.as_ref());
    openai::write_service(&request.service, rules, unknown, out);
    out.optional("stream", request.stream.then_some(true));
}

/// Writes each run of content parts as a message, and every other block as an item of its own.
fn items(message: &Message, out: &mut Writer<'_>) {
    let is_part = |block: &Block| match block.kind {
        BlockKind::ToolCall(_) | BlockKind::ToolResult(_) | BlockKind::Reasoning(_) => false,
        _ => !Unknown::of(&block.extensions, &FORMAT).is_spelled(ITEM),
    };
    let mut unknown = Unknown::of(&message.extensions, &FORMAT);
    if message.content.is_empty() {
        message_item(message.role, &[], unknown, out);
    }
    for run in message.content.chunk_by(|a, b| is_part(a) && is_part(b)) {
        match &run[0].kind {
            _ if is_part(&run[0]) => {
                message_item(message.role, run, std::mem::replace(&mut unknown, Unknown(None)), out)
            }
            BlockKind::Opaque(whole) => out.item(whole.raw()),
            _ => out.object_item(|out| item(&run[0], out)),
        }
    }
}

fn message_item(role: Role, parts: &[Block], unknown: Unknown<'_>, out: &mut Writer<'_>) {
    out.object_item(|out| {
        out.member("type", "message");
        out.member("role", openai::role_name(role));
        match only_text(parts).filter(|_| unknown.is_spelled(STRING)) {
            Some(text) => out.member("content", text),
            None => out.array_member("content", |out| {
                parts.iter().for_each(|block| part(block, role, out))
            }),
        }
        out.optional("phase", parts.iter().find_map(|block| block.phase.as_ref()));
        unknown.write(out);
    });
}

fn item(block: &Block, out: &mut Writer<'_>) {
    let unknown = Unknown::of(&block.extensions, &FORMAT);
    match &block.kind {
        BlockKind::Reasoning(text) => write_items::reasoning(block, text, out),
        BlockKind::ToolCall(call) => {
            write_items::call(call, out);
            unknown.write(out);
        }
        BlockKind::ToolResult(result) => {
            output(result, unknown, out);
            unknown.write(out);
        }
        _ => {}
    }
    out.optional("id", block.item_id.as_ref());
}

fn output(result: &ToolResult, unknown: Unknown<'_>, out: &mut Writer<'_>) {
    out.member(
        "type",
        if result.kind == CallKind::Freeform {
            "custom_tool_call_output"
        } else {
            "function_call_output"
        },
    );
    out.optional("call_id", Some(&result.call_id).filter(|id| !id.is_empty()));
    match only_text(&result.content).filter(|_| !unknown.is_spelled(LIST)) {
        Some(text) => out.member("output", text),
        None if result.content.is_empty() => out.member("output", ""),
        None => out.array_member("output", |out| {
            result.content.iter().for_each(|block| part(block, Role::Tool, out))
        }),
    }
}

fn part(block: &Block, role: Role, out: &mut Writer<'_>) {
    if let BlockKind::Opaque(opaque) = &block.kind {
        return out.item(opaque.raw());
    }
    out.object_item(|out| {
        match &block.kind {
            BlockKind::Text(text) | BlockKind::ToolReference(text) => {
                out.member(
                    "type",
                    if role == Role::Assistant { "output_text" } else { "input_text" },
                );
                out.member("text", text);
            }
            BlockKind::Refusal(words) => {
                out.member("type", "refusal");
                out.member("refusal", words);
            }
            BlockKind::Image(image) => {
                media("input_image", "image_url", image, out);
                out.optional("detail", image.detail.as_ref());
            }
            BlockKind::Audio(audio) => media("input_audio", "audio_url", audio, out),
            BlockKind::Document(file) => {
                out.member("type", "input_file");
                openai::write_file(file, "file_url", out);
            }
            _ => {}
        }
        match role {
            // Only input parts can be cache breakpoints.
            Role::Assistant => Unknown::of(&block.extensions, &FORMAT).write(out),
            _ => openai::write_part_details(block, &FORMAT, out),
        }
    });
}

fn media(kind: &'static str, url_member: &'static str, media: &Media, out: &mut Writer<'_>) {
    out.member("type", kind);
    out.member(
        if matches!(media.source, MediaSource::FileId(_)) { "file_id" } else { url_member },
        openai::url(media),
    );
}

fn tools(tools: &[Tool], out: &mut Writer<'_>) {
    out.array_member("tools", |out| {
        tools.iter().for_each(|offered| out.object_item(|out| tool(offered, out)))
    });
}

fn kind_name(tool: &Tool) -> Option<&'static str> {
    match tool.kind {
        ToolKind::Function => Some("function"),
        ToolKind::Freeform => Some("custom"),
        ToolKind::Namespace => Some("namespace"),
        _ => None,
    }
}

fn tool(tool: &Tool, out: &mut Writer<'_>) {
    let unknown = Unknown::of(&tool.extensions, &FORMAT);
    if let Some(kind) = kind_name(tool) {
        out.member("type", kind);
        openai::write_tool_definition(tool, out);
        out.optional("defer_loading", tool.deferred.then_some(true));
    } else {
        out.optional("type", unknown.get("type").is_none().then_some("web_search"));
        out.optional("description", tool.description.as_ref());
        out.optional("parameters", tool.parameters.as_ref());
    }
    if tool.kind == ToolKind::Namespace {
        tools(&tool.tools, out);
    }
    if let Some(grammar) = &tool.grammar {
        out.object_member("format", |out| {
            out.member("type", "grammar");
            openai::write_grammar(grammar, out);
        });
    }
    if let Some(limits) = &tool.web_search {
        out.object_member_if_filled("filters", |out| {
            out.optional(
                "allowed_domains",
                Some(&limits.allowed_domains[..]).filter(|domains| !domains.is_empty()),
            );
            unknown.write_within("filters", out);
        });
        out.optional("user_location", limits.location.as_ref());
    }
    unknown.write(out);
}

fn tool_choice(choice: &ToolChoice, tools: &[Tool], out: &mut Writer<'_>) {
    // Backwards, so that the first of two tools with one name counts.
    let by_name: LazyCell<foldhash::HashMap<&Text, &Tool>, _> =
        LazyCell::new(|| tools.iter().rev().map(|tool| (&tool.name, tool)).collect());
    let named = |name: &Text, out: &mut Writer<'_>| match by_name
        .get(name)
        .copied()
        .map_or(Some("function"), kind_name)
    {
        Some(kind) => {
            out.member("type", kind);
            out.member("name", name);
        }
        None => out.member("type", name),
    };
    if choice.name.is_none() && choice.allowed.is_empty() {
        return out.member("tool_choice", openai::tool_mode_name(choice.mode));
    }
    out.object_member("tool_choice", |out| {
        match &choice.name {
            Some(name) => named(name, out),
            None => {
                out.member("type", "allowed_tools");
                out.member("mode", openai::tool_mode_name(choice.mode));
                out.array_member("tools", |out| {
                    choice.allowed.iter().for_each(|name| out.object_item(|out| named(name, out)))
                });
            }
        }
        Unknown::of(&choice.extensions, &FORMAT).write(out);
    });
}
