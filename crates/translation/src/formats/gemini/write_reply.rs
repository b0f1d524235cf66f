//! Writes Gemini replies and streams.

use switchyard_protocol::json::{TextBuilder, Writer};
use switchyard_protocol::{
    AggLlmResponse, Block, BlockKind, Citation, LlmResponseChunk as Chunk, RawJson, Stop,
    StopReason, Usage,
};

use super::protobuf::{self, THOUGHT_SIGNATURE};
use super::read_reply::CANDIDATE;
use super::signatures::Waiting;
use super::write_parts::{closing_part, part, thought};
use super::{FORMAT, errors, usage};
use crate::formats::{Unknown, is_refusal, is_whole, own_signature};
use crate::{EventWriter, Frames};

const MAX_SOURCES: usize = 256;
const GROUNDING: &str = "groundingMetadata";

pub(super) fn whole(reply: &AggLlmResponse, out: &mut Writer<'_>) {
    let unknown = Unknown::of(&reply.extensions, &FORMAT);
    let parts = |out: &mut Writer<'_>| {
        let mut waiting = Waiting::default();
        // A call that was cut short has no arguments that a caller could read.
        for block in reply.content.iter().filter(|it| it.as_tool_call().is_none_or(is_whole)) {
            part(block, &|_| true, &mut waiting, out);
        }
        closing_part(&mut waiting, out);
    };
    candidate(out, parts, |out| {
        finish_reason(&reply.stop, reply.content.iter().any(is_refusal), out);
        match unknown.get(CANDIDATE) {
            Some(own) => protobuf::write_members(own, &[], out),
            None => sources(reply.content.iter().flat_map(|block| &block.citations), out),
        }
    });
    if let Some(counts) = &reply.usage {
        usage::write(counts, out);
    }
    out.optional("modelVersion", reply.model.as_ref());
    out.optional("responseId", reply.id.as_ref());
    unknown.write_except(&[CANDIDATE], out);
}

#[inline]
fn candidate(
    out: &mut Writer<'_>,
    parts: impl FnOnce(&mut Writer<'_>),
    more: impl FnOnce(&mut Writer<'_>),
) {
    out.array_member("candidates", |out| {
        out.object_item(|out| {
            out.object_member("content", |out| {
                out.member("role", "model");
                out.array_member("parts", parts);
            });
            out.member("index", 0_u64);
            more(out);
        });
    });
}

fn finish_reason(stop: &Stop, has_declined: bool, out: &mut Writer<'_>) {
    // Any other format's failure has become an error by now, so this one is in Gemini's words.
    let own_words = stop.raw_reason.as_deref().filter(|it| !it.contains(char::is_lowercase));
    out.member(
        "finishReason",
        match stop.reason {
            StopReason::Failed => own_words.unwrap_or("OTHER"),
            StopReason::ContentFilter => "SAFETY",
            reason if reason.is_cut_short() => "MAX_TOKENS",
            _ if has_declined => "SAFETY",
            _ => "STOP",
        },
    );
    out.optional("finishMessage", stop.explanation.as_ref());
}

fn sources<'a>(citations: impl Iterator<Item = &'a Citation>, out: &mut Writer<'_>) {
    let mut pages: Vec<&Citation> = Vec::new();
    for citation in citations.take(MAX_SOURCES) {
        if !pages.iter().any(|page| page.url == citation.url) {
            pages.push(citation);
        }
    }
    let write_page = |page: &Citation, out: &mut Writer<'_>| {
        out.object_member("web", |out| {
            out.member("uri", &page.url);
            out.member("title", &page.title);
        });
    };
    if !pages.is_empty() {
        out.object_member(GROUNDING, |out| {
            out.array_member("groundingChunks", |out| {
                pages.iter().for_each(|page| out.object_item(|out| write_page(page, out)));
            });
        });
    }
}

#[derive(Default)]
pub(super) struct ChunkWriter {
    /// The members that every chunk repeats.
    model: Option<RawJson>,
    id: Option<RawJson>,
    usage: Option<Usage>,
    /// A block that is written once it has ended: a call, which has to come whole, or reasoning,
    /// whose signature may still change.
    open: Option<(Block, TextBuilder)>,
    waiting: Waiting,
    citations: Vec<Citation>,
    has_declined: bool,
}

impl ChunkWriter {
    #[inline]
    fn chunk(&self, out: &mut Frames<'_>, members: impl FnOnce(&mut Writer<'_>)) {
        out.event(None, |out| {
            members(out);
            out.optional("modelVersion", self.model.as_ref());
            out.optional("responseId", self.id.as_ref());
        });
    }

    #[inline]
    fn one_part(&self, out: &mut Frames<'_>, members: impl FnOnce(&mut Writer<'_>)) {
        self.chunk(out, |out| candidate(out, |out| out.object_item(members), |_| {}));
    }

    fn end_block(&mut self, out: &mut Frames<'_>) {
        let Some((mut block, mut arguments)) = self.open.take() else { return };
        if block.as_reasoning().is_some() {
            return own_signature(&block, &FORMAT).into_iter().for_each(|it| self.waiting.add(it));
        }
        block.set_streamed(arguments.finish());
        let mut waiting = std::mem::take(&mut self.waiting);
        let parts = |out: &mut Writer<'_>| part(&block, &|_| true, &mut waiting, out);
        self.chunk(out, |out| candidate(out, parts, |_| {}));
        // What waits has gone out with the provider's own event.
        if !out.is_muted() {
            self.waiting = waiting;
        }
    }

    fn stop(&mut self, stop: &Stop, out: &mut Frames<'_>) {
        // A call that is still open was cut short.
        self.open.take_if(|(block, _)| block.as_tool_call().is_some());
        self.end_block(out);
        let signature = self.waiting.take(None);
        let last_part = |out: &mut Writer<'_>| {
            out.object_item(|out| {
                out.member("text", "");
                out.optional(THOUGHT_SIGNATURE[0], signature);
            });
        };
        self.chunk(out, |out| {
            candidate(out, last_part, |out| {
                finish_reason(stop, self.has_declined, out);
                sources(self.citations.iter(), out);
            });
            self.usage.iter().for_each(|counts| usage::write(counts, out));
        });
    }
}

impl EventWriter for ChunkWriter {
    fn write(&mut self, chunk: &Chunk, out: &mut Frames<'_>) {
        match chunk {
            Chunk::TextDelta { text, .. } | Chunk::RefusalDelta { text, .. } => {
                let signature = self.waiting.take(None);
                self.one_part(out, |out| {
                    out.member("text", text);
                    out.optional(THOUGHT_SIGNATURE[0], signature);
                });
            }
            Chunk::ReasoningDelta { text, .. } => self.one_part(out, |out| thought(text, out)),
            Chunk::ArgumentsDelta { text, .. } => {
                if let Some((_, arguments)) = &mut self.open {
                    arguments.push(text);
                }
            }
            Chunk::Start(start) => {
                self.model = start.model.as_ref().map(Writer::value);
                self.id = start.id.as_ref().map(Writer::value);
                self.usage = start.usage.or(self.usage);
            }
            Chunk::BlockStart { block, .. } => {
                self.has_declined |= is_refusal(block);
                let is_held = match &block.kind {
                    BlockKind::ToolCall(_) | BlockKind::Reasoning(_) => true,
                    BlockKind::Opaque(opaque) => *opaque.format() == FORMAT,
                    _ => false,
                };
                self.open = is_held.then(|| ((**block).clone(), TextBuilder::default()));
            }
            Chunk::Signature { signature, .. } => {
                if let Some((block, _)) = &mut self.open {
                    block.signature = Some(signature.clone());
                }
            }
            Chunk::Citation { citation, .. } if self.citations.len() < MAX_SOURCES => {
                self.citations.push((**citation).clone());
            }
            Chunk::BlockEnd { .. } => self.end_block(out),
            Chunk::Usage(usage) => self.usage = Some(**usage),
            Chunk::Stop(stop) => self.stop(stop, out),
            Chunk::Error(error) => out.event(None, |out| _ = errors::write(error, out)),
            _ => {}
        }
    }

    /// Python's SDK fails at a comment, and Gemini CLI loses all that follows one.
    fn keep_alive(&mut self, out: &mut Frames<'_>) {
        out.blank_line();
    }
}
