//! Writes the parts that requests and replies share.

use switchyard_protocol::json::Writer;
use switchyard_protocol::{Block, BlockKind, Media, MediaSource, Text, ToolCall};

use super::FORMAT;
use super::protobuf::{self, FILE_DATA, FUNCTION_CALL, INLINE_DATA, THOUGHT_SIGNATURE};
use super::read_parts::type_by_ending;
use super::signatures::{self, SIGNED_THOUGHT, Waiting};
use crate::formats::{PDF, Unknown, object_arguments, own_signature};

/// Writes `block` as an element, if it is no result and this format has a place for it.
/// `has_id` says whether a call goes with its id.
#[inline]
pub(super) fn part(
    block: &Block,
    has_id: &dyn Fn(&ToolCall) -> bool,
    waiting: &mut Waiting,
    out: &mut Writer<'_>,
) {
    let (unknown, own) = (Unknown::of(&block.extensions, &FORMAT), own_signature(block, &FORMAT));
    let signature = match &block.kind {
        BlockKind::Text(_) | BlockKind::Refusal(_) | BlockKind::ToolCall(_) => waiting.take(own),
        BlockKind::Reasoning(text) if !unknown.is_spelled(SIGNED_THOUGHT) => {
            own.into_iter().for_each(|signature| waiting.add(signature));
            if text.is_empty() {
                return;
            }
            None
        }
        BlockKind::Opaque(opaque) if *opaque.format() != FORMAT => return,
        BlockKind::ToolResult(_) | BlockKind::ToolReference(_) | BlockKind::Settings(_) => return,
        _ => own.map(|signature| signatures::spelled(&signature.value)),
    };
    out.object_item(|out| {
        match &block.kind {
            BlockKind::Text(text) | BlockKind::Refusal(text) => out.member("text", text),
            BlockKind::Reasoning(text) => thought(text, out),
            BlockKind::ToolCall(call) => function_call(call, has_id(call), unknown, out),
            BlockKind::Image(image) => media(image, "image/jpeg", unknown, out),
            BlockKind::Document(document) => media(document, PDF, unknown, out),
            BlockKind::Audio(audio) => media(audio, "audio/mpeg", unknown, out),
            BlockKind::Opaque(it) => protobuf::write_members(it.raw(), &THOUGHT_SIGNATURE, out),
            _ => {}
        }
        out.optional(THOUGHT_SIGNATURE[0], signature);
        unknown.write(out);
    });
}

/// Writes an empty text that holds the signatures for which no part has come, if there are any.
pub(super) fn closing_part(waiting: &mut Waiting, out: &mut Writer<'_>) {
    if let Some(signature) = waiting.take(None) {
        out.object_item(|out| {
            out.member("text", "");
            out.member(THOUGHT_SIGNATURE[0], signature);
        });
    }
}

pub(super) fn thought(text: &Text, out: &mut Writer<'_>) {
    out.member("text", text);
    out.member("thought", true);
}

#[inline]
fn function_call(call: &ToolCall, has_id: bool, unknown: Unknown<'_>, out: &mut Writer<'_>) {
    out.object_member(FUNCTION_CALL[0], |out| {
        out.optional("id", has_id.then_some(&call.id));
        out.member("name", &call.name);
        out.member("args", object_arguments(call));
        protobuf::write_within(unknown, FUNCTION_CALL, &[], out);
    });
}

/// Gemini needs a type, so media without one is taken to have the `usual` one.
fn media(media: &Media, usual: &str, unknown: Unknown<'_>, out: &mut Writer<'_>) {
    let (name, member, value, guessed) = match &media.source {
        MediaSource::Base64(data) => (INLINE_DATA, "data", data, None),
        MediaSource::Url(url) | MediaSource::FileId(url) => {
            (FILE_DATA, "fileUri", url, type_by_ending(url))
        }
        _ => return,
    };
    let media_type = media.media_type.clone().unwrap_or_else(|| guessed.unwrap_or(usual).into());
    out.object_member(name[0], |out| {
        out.member("mimeType", media_type);
        out.member(member, value);
        protobuf::write_within(unknown, name, &[], out);
    });
}
