//! Writes the items that Responses requests and replies share.

use switchyard_protocol::json::Writer;
use switchyard_protocol::{Block, CallKind, Text, ToolCall};

use super::FORMAT;
use super::read_items::reasoning_text;
use crate::formats::{Unknown, object_arguments, own_signature};

/// Writes the members of a call, apart from its item id and status.
pub(super) fn call(call: &ToolCall, out: &mut Writer<'_>) {
    let (kind, arguments) = match call.kind {
        CallKind::Freeform => ("custom_tool_call", "input"),
        CallKind::Search => ("tool_search_call", "arguments"),
        _ => ("function_call", "arguments"),
    };
    out.member("type", kind);
    out.member("call_id", &call.id);
    if call.kind == CallKind::Search {
        out.member("execution", "client");
        out.member(arguments, object_arguments(call));
    } else {
        out.member("name", &call.name);
        out.optional("namespace", call.namespace.as_ref());
        out.member(arguments, call.arguments.to_text());
    }
}

/// Writes the members of a reasoning item, apart from its id.
pub(super) fn reasoning(block: &Block, text: &Text, out: &mut Writer<'_>) {
    let unknown = Unknown::of(&block.extensions, &FORMAT);
    let [content, summary] = ["content", "summary"]
        .map(|name| unknown.get(name).and_then(|parts| parts.document().ok()));
    let as_it_came = reasoning_text(
        content.as_ref().map(|parts| parts.root()),
        summary.as_ref().map(|parts| parts.root()),
    );
    // An envelope for unsigned reasoning leaves the text to these parts.
    let parts_hold = as_it_came == *text || text.is_empty();
    out.member("type", "reasoning");
    if !parts_hold || summary.is_none() {
        out.array_member("summary", |out| {
            if !text.is_empty() && !parts_hold {
                out.object_item(|out| summary_part(text, out));
            }
        });
    }
    out.optional(
        "encrypted_content",
        own_signature(block, &FORMAT).map(|signature| &signature.value),
    );
    unknown.write_except(if parts_hold { &[] } else { &["summary", "content"] }, out);
}

pub(super) fn summary_part(text: &Text, out: &mut Writer<'_>) {
    out.member("type", "summary_text");
    out.member("text", text);
}
