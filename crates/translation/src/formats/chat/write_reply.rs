//! Writes Chat replies and streams.

use std::mem::take;

use switchyard_protocol::json::{Node, Writer};
use switchyard_protocol::{
    AggLlmResponse, Block, BlockKind, CallKind, Citation, LlmResponseChunk as Chunk, RawJson,
    ReplyStart, StopReason, Text, Usage,
};

use super::read_reply::IMAGES;
use super::write_request::{
    arguments_name, details, kind_name, write_call, write_details, write_function, write_reasoning,
};
use super::{FORMAT, LEGACY, REASONING, USAGE};
use crate::formats::Unknown;
use crate::formats::images::as_generated_image;
use crate::formats::openai_citations::{Citations, write_citation};
use crate::formats::openai_error::Failure;
use crate::{Caller, EventWriter, Frames};

pub(super) fn whole(reply: &AggLlmResponse, caller: &Caller, out: &mut Writer<'_>) {
    let is_legacy = is_legacy(caller);
    out.optional("id", reply.id.as_ref());
    out.member("object", "chat.completion");
    out.optional("created", reply.created);
    out.optional("model", reply.model.as_ref());
    out.array_member("choices", |out| {
        out.object_item(|out| {
            out.member("index", 0_u64);
            out.object_member("message", |out| message(&reply.content, is_legacy, out));
            out.member("logprobs", ());
            out.member("finish_reason", finish_reason(reply.stop.reason, is_legacy));
        });
    });
    if let Some(usage) = &reply.usage {
        USAGE.write(usage, out);
    }
    Unknown::of(&reply.extensions, &FORMAT).write(out);
}

fn message(blocks: &[Block], is_legacy: bool, out: &mut Writer<'_>) {
    let joined = |pick: fn(&Block) -> Option<&Text>| {
        Some(Text::join(blocks.iter().filter_map(pick), "")).filter(|text| !text.is_empty())
    };
    let calls = || blocks.iter().filter_map(|block| Some((block, block.as_tool_call()?)));
    let refusal =
        joined(
            |block| if let BlockKind::Refusal(words) = &block.kind { Some(words) } else { None },
        );
    let says_nothing = calls().next().is_none() && refusal.is_none();
    out.member("role", "assistant");
    out.member("content", joined(Block::as_text).or(says_nothing.then(Text::default)));
    out.member("refusal", refusal);
    write_reasoning(blocks, Some(REASONING[0]), out);
    write_annotations(&Citations::of(blocks.iter()), out);
    let images: Vec<_> = blocks.iter().filter_map(own_image).collect();
    out.optional(IMAGES, (!images.is_empty()).then_some(&images[..]));
    match calls().next() {
        Some((_, call)) if is_legacy => {
            out.object_member("function_call", |out| write_function(call, out))
        }
        Some(_) => out.array_member("tool_calls", |out| {
            calls().for_each(|(block, call)| out.object_item(|out| write_call(block, call, out)))
        }),
        None => {}
    }
}

fn own_image(block: &Block) -> Option<&RawJson> {
    let image = as_generated_image(block)?;
    (*image.format() == FORMAT).then(|| image.raw())
}

fn write_annotations(citations: &[Citation], out: &mut Writer<'_>) {
    if !citations.is_empty() {
        out.array_member("annotations", |out| {
            for citation in citations {
                out.object_item(|out| {
                    out.member("type", "url_citation");
                    out.object_member("url_citation", |out| write_citation(citation, out));
                });
            }
        });
    }
}

fn is_legacy(caller: &Caller) -> bool {
    caller.spellings.iter().any(|spelling| spelling == LEGACY)
}

fn finish_reason(reason: StopReason, is_legacy: bool) -> &'static str {
    match reason {
        StopReason::ToolUse if is_legacy => "function_call",
        StopReason::ToolUse => "tool_calls",
        StopReason::ContentFilter => "content_filter",
        reason if reason.is_cut_short() => "length",
        _ => "stop",
    }
}

#[derive(Default)]
pub(super) struct ChunkWriter {
    is_legacy: bool,
    wants_usage: bool,
    head: Head,
    /// The usage that the caller has not been told yet.
    usage: Option<Usage>,
    calls: usize,
    call_kind: CallKind,
    reasoning: Option<Block>,
    /// Lists go out once, with the finish, because OpenAI's SDK cannot join them.
    details: Vec<RawJson>,
    citations: Citations,
}

/// The members that every chunk repeats.
#[derive(Default)]
struct Head {
    id: Text,
    model: Text,
    created: u64,
}

impl ChunkWriter {
    pub(super) fn new(caller: &Caller) -> Self {
        Self { is_legacy: is_legacy(caller), wants_usage: caller.wants_usage, ..Self::default() }
    }

    fn start(&mut self, start: &ReplyStart, out: &mut Frames<'_>) {
        let text = |value: &Option<String>| value.as_deref().unwrap_or_default().into();
        self.head = Head {
            id: text(&start.id),
            model: text(&start.model),
            created: start.created.unwrap_or(0),
        };
        self.usage = self.usage.or(start.usage);
        self.delta(None, out, |out| {
            out.member("role", "assistant");
            out.member("content", "");
        });
    }

    #[inline]
    fn chunk(&self, out: &mut Frames<'_>, members: impl FnOnce(&mut Writer<'_>)) {
        out.event(None, |out| {
            out.member("id", &self.head.id);
            out.member("object", "chat.completion.chunk");
            out.member("created", self.head.created);
            out.member("model", &self.head.model);
            members(out);
        });
    }

    #[inline]
    fn delta(
        &self,
        finish_reason: Option<&str>,
        out: &mut Frames<'_>,
        members: impl FnOnce(&mut Writer<'_>),
    ) {
        self.chunk(out, |out| {
            out.array_member("choices", |out| {
                out.object_item(|out| {
                    out.member("index", 0_u64);
                    out.object_member("delta", members);
                    out.member("finish_reason", finish_reason);
                });
            });
        });
    }

    /// Writes part of the latest call. The legacy shape has room for the first call only.
    fn call_delta(
        &self,
        out: &mut Frames<'_>,
        function: impl FnOnce(&mut Writer<'_>),
        call: impl FnOnce(&mut Writer<'_>),
    ) {
        match self.is_legacy {
            true if self.calls > 1 => {}
            true => self.delta(None, out, |out| out.object_member("function_call", function)),
            false => self.delta(None, out, |out| {
                out.array_member("tool_calls", |out| {
                    out.object_item(|out| {
                        out.member("index", self.calls.saturating_sub(1));
                        call(out);
                    });
                });
            }),
        }
    }
}

impl EventWriter for ChunkWriter {
    fn write(&mut self, chunk: &Chunk, out: &mut Frames<'_>) {
        match chunk {
            _ if out.is_muted() && chunk.delta().is_some() => {}
            Chunk::Start(start) => self.start(start, out),
            Chunk::TextDelta { text, .. } => {
                self.citations.add_text(text);
                self.delta(None, out, |out| out.member("content", text));
            }
            Chunk::RefusalDelta { text, .. } => {
                self.delta(None, out, |out| out.member("refusal", text))
            }
            Chunk::ReasoningDelta { text, .. } => {
                self.delta(None, out, |out| out.member(REASONING[0], text))
            }
            Chunk::ArgumentsDelta { text, .. } => {
                let arguments =
                    |out: &mut Writer<'_>| out.member(arguments_name(self.call_kind), text);
                self.call_delta(out, arguments, |out| {
                    out.object_member(kind_name(self.call_kind == CallKind::Freeform), arguments)
                });
            }
            Chunk::BlockStart { block, .. } => match &block.kind {
                BlockKind::ToolCall(call) => {
                    (self.calls, self.call_kind) = (self.calls + 1, call.kind);
                    self.call_delta(
                        out,
                        |out| write_function(call, out),
                        |out| write_call(block, call, out),
                    );
                }
                BlockKind::Reasoning(_) => self.reasoning = Some((**block).clone()),
                _ => {
                    if let Some(image) = own_image(block) {
                        self.delta(None, out, |out| out.member(IMAGES, &[image][..]));
                    }
                }
            },
            Chunk::Signature { signature, .. } => {
                if let Some(open) = &mut self.reasoning {
                    open.signature = Some(signature.clone());
                }
            }
            Chunk::Extensions { extensions, .. } => {
                if let Some(open) = &mut self.reasoning {
                    open.extensions = Some(extensions.clone());
                }
            }
            Chunk::Citation { citation, .. } if !out.is_muted() => self.citations.add(citation),
            Chunk::BlockEnd { .. } => {
                if let Some(reasoning) = self.reasoning.take()
                    && !out.is_muted()
                {
                    self.details.extend(details(&reasoning));
                }
                self.citations.end_block();
            }
            Chunk::Usage(usage) => self.usage = (!out.is_muted()).then_some(**usage),
            Chunk::Stop(stop) => {
                let (details, citations) =
                    (take(&mut self.details), take(&mut self.citations.placed));
                self.delta(Some(finish_reason(stop.reason, self.is_legacy)), out, |out| {
                    write_details(&details, out);
                    write_annotations(&citations, out);
                });
            }
            Chunk::End => {
                if let Some(usage) = self.usage
                    && self.wants_usage
                {
                    self.chunk(out, |out| {
                        out.array_member("choices", |_| {});
                        USAGE.write(&usage, out);
                    });
                }
                out.marker("[DONE]");
            }
            Chunk::Error(error) => out.event(None, |out| Failure::of(error).write(out)),
            _ => {}
        }
    }

    fn withholds(&self, event: Node<'_>) -> bool {
        !self.wants_usage && event.find_list("choices").next().is_none()
    }
}
