//! Writes the content blocks of a Converse request. Each is an object with exactly one member.

use switchyard_protocol::json::Writer;
use switchyard_protocol::{Block, BlockKind, Media, MediaSource, Text, ToolResult};

use super::FORMAT;
use crate::Rules;
use crate::formats::media::{essence, name_ending, starts_as_pdf};
use crate::formats::{object_arguments, own_signature};

const MAX_DOCUMENT_NAME_CHARS: usize = 180;
/// Bedrock refuses a message that has a document and no text.
const BESIDE_DOCUMENT: &str = "See the attached file.";
const DOCUMENT_FORMATS: [(&str, &str); 5] = [
    ("application/pdf", "pdf"),
    ("application/msword", "doc"),
    ("application/vnd.openxmlformats-officedocument.wordprocessingml.document", "docx"),
    ("application/vnd.ms-excel", "xls"),
    ("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", "xlsx"),
];

/// Writes all the blocks of one request.
pub(super) struct BlockWriter<'a> {
    rules: &'a Rules,
    documents: usize,
}

impl<'a> BlockWriter<'a> {
    pub(super) fn new(rules: &'a Rules) -> Self {
        Self { rules, documents: 0 }
    }

    /// Writes the blocks of one message, each followed by its cache point.
    pub(super) fn write_all<'b>(
        &mut self,
        blocks: impl Iterator<Item = &'b Block>,
        out: &mut Writer<'_>,
    ) {
        let (mut has_text, mut has_document) = (false, false);
        for block in blocks {
            has_text |= block.as_text().is_some();
            has_document |= matches!(block.kind, BlockKind::Document(_));
            self.write(block, out);
            if self.ends_cached_prefix(block) {
                cache_point(out);
            }
        }
        if has_document && !has_text {
            out.object_item(|out| out.member("text", BESIDE_DOCUMENT));
        }
    }

    fn ends_cached_prefix(&self, block: &Block) -> bool {
        match &block.kind {
            // A result cannot hold a cache point, so one within it goes after it.
            BlockKind::ToolResult(result) => {
                self.rules.cache_markers_on_tools
                    && (block.cache.is_some() || result.content.iter().any(|it| it.cache.is_some()))
            }
            // Bedrock refuses one straight after a document that it reads as text.
            BlockKind::Document(document) => {
                block.cache.is_some() && document_format(document) == "pdf"
            }
            _ => block.cache.is_some(),
        }
    }

    fn write(&mut self, block: &Block, out: &mut Writer<'_>) {
        match &block.kind {
            BlockKind::Text(text) | BlockKind::Refusal(text) => {
                out.object_item(|out| out.member("text", text));
            }
            BlockKind::Reasoning(text) => {
                tagged("reasoningContent", out, |out| reasoning(block, text, out));
            }
            BlockKind::ToolCall(call) => tagged("toolUse", out, |out| {
                out.member("toolUseId", &call.id);
                out.member("name", &call.name);
                out.member("input", object_arguments(call));
            }),
            BlockKind::ToolResult(result) => {
                tagged("toolResult", out, |out| self.result(result, out))
            }
            BlockKind::Image(image) => tagged("image", out, |out| {
                let media_type = image.media_type.as_ref().map(essence).unwrap_or_default();
                out.member("format", media_type.strip_prefix("image/").unwrap_or("png"));
                source(image, out);
            }),
            BlockKind::Document(document) => tagged("document", out, |out| {
                self.documents += 1;
                out.member("format", document_format(document));
                out.member("name", document_name(document, self.documents));
                source(document, out);
            }),
            _ => {}
        }
    }

    fn result(&mut self, result: &ToolResult, out: &mut Writer<'_>) {
        out.member("toolUseId", &result.call_id);
        out.array_member("content", |out| result.content.iter().for_each(|it| self.write(it, out)));
        out.optional("status", result.is_error.then_some("error"));
    }
}

pub(super) fn cache_point(out: &mut Writer<'_>) {
    tagged("cachePoint", out, |out| out.member("type", "default"));
}

fn tagged(kind: &'static str, out: &mut Writer<'_>, members: impl FnOnce(&mut Writer<'_>)) {
    out.object_item(|out| out.object_member(kind, members));
}

fn reasoning(block: &Block, text: &Text, out: &mut Writer<'_>) {
    match own_signature(block, &FORMAT) {
        Some(signature) if signature.redacted => out.member("redactedContent", &signature.value),
        signature => out.object_member("reasoningText", |out| {
            out.member("text", text);
            out.optional("signature", signature.map(|signature| &signature.value));
        }),
    }
}

fn source(media: &Media, out: &mut Writer<'_>) {
    out.object_member("source", |out| {
        if let MediaSource::Base64(data) = &media.source {
            out.member("bytes", data);
        }
    });
}

/// A format that Bedrock does not know is sent by its file's ending, so that the refusal names it.
fn document_format(document: &Media) -> String {
    let media_type = document.media_type.as_ref().map(essence).unwrap_or_default();
    match DOCUMENT_FORMATS.iter().find(|(known, _)| *known == media_type) {
        Some((_, format)) => (*format).to_owned(),
        None if starts_as_pdf(document) => "pdf".to_owned(),
        None => name_ending(document).unwrap_or_else(|| "pdf".to_owned()),
    }
}

/// A name has only letters, digits, single spaces and `_-()[]`, and no two in a request are alike.
fn document_name(document: &Media, number: usize) -> String {
    let given = document.name.as_ref().map(Text::to_str).unwrap_or_default();
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-()[]".contains(c);
    let words: Vec<_> = given.split(|c| !is_allowed(c)).filter(|word| !word.is_empty()).collect();
    let name = if words.is_empty() { "document".to_owned() } else { words.join(" ") };
    format!("{} ({number})", name[..name.len().min(MAX_DOCUMENT_NAME_CHARS)].trim_end())
}
