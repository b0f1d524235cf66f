//! Writes Messages replies and streams.

use switchyard_protocol::json::Writer;
use switchyard_protocol::{
    AggLlmResponse, Block, BlockKind, LlmResponseChunk as Chunk, ReplyStart, Stop, StopReason,
    Text, Usage,
};

use super::write_request::{block, block_members};
use super::{FORMAT, write_error};
use crate::formats::{Unknown, is_refusal, own_signature};
use crate::{EventWriter, Frames};

pub(super) fn whole(reply: &AggLlmResponse, out: &mut Writer<'_>) {
    write_head(&reply.id, &reply.model, out);
    out.array_member("content", |out| reply.content.iter().for_each(|each| block(each, out)));
    write_stop(&reply.stop, reply.content.iter().any(is_refusal), out);
    write_usage(&reply.usage.unwrap_or_default(), out);
    Unknown::of(&reply.extensions, &FORMAT).write(out);
}

fn write_head(id: &Option<String>, model: &Option<String>, out: &mut Writer<'_>) {
    out.member("id", id);
    out.member("type", "message");
    out.member("role", "assistant");
    out.member("model", model);
}

fn write_stop(stop: &Stop, has_declined: bool, out: &mut Writer<'_>) {
    out.member(
        "stop_reason",
        match stop.reason {
            StopReason::ToolUse => "tool_use",
            StopReason::StopSequence if stop.sequence.is_some() => "stop_sequence",
            StopReason::MaxTokens => "max_tokens",
            StopReason::ContextWindow => "model_context_window_exceeded",
            StopReason::ContentFilter => "refusal",
            StopReason::Paused => "pause_turn",
            StopReason::BrokenSchema => "schema_enforcement_failed",
            _ if has_declined => "refusal",
            _ => "end_turn",
        },
    );
    out.member("stop_sequence", &stop.sequence);
    if let Some(explanation) = &stop.explanation {
        out.object_member("stop_details", |out| {
            out.member("type", "refusal");
            out.member("explanation", explanation);
        });
    }
}

fn write_usage(usage: &Usage, out: &mut Writer<'_>) {
    out.object_member("usage", |out| {
        out.member("input_tokens", usage.uncached_input_tokens());
        out.member("cache_read_input_tokens", usage.cached_input_tokens.unwrap_or(0));
        out.member("cache_creation_input_tokens", usage.cache_write_tokens.unwrap_or(0));
        out.member("output_tokens", usage.output_tokens.unwrap_or(0));
        if let Some(tokens) = usage.reasoning_tokens {
            out.object_member("output_tokens_details", |out| out.member("thinking_tokens", tokens));
        }
    });
}

#[derive(Default)]
pub(super) struct MessageWriter {
    usage: Usage,
    /// The number of blocks that have ended, which is the index of the open one.
    index: usize,
    open: Option<Open>,
    has_declined: bool,
}

enum Open {
    Plain,
    /// The signature goes last, and once, because a second one would replace it.
    Thinking(Option<Text>),
    Call(Arguments),
}

/// Anthropic's SDK fails on arguments that are not the start of a JSON object, even on white space.
#[derive(PartialEq)]
enum Arguments {
    Awaited,
    Flowing,
    NotAnObject,
}

#[inline]
fn event(kind: &'static str, out: &mut Frames<'_>, members: impl FnOnce(&mut Writer<'_>)) {
    out.event(Some(kind), |out| {
        out.member("type", kind);
        members(out);
    });
}

impl MessageWriter {
    fn start(&mut self, start: &ReplyStart, out: &mut Frames<'_>) {
        self.usage = start.usage.unwrap_or(self.usage);
        event("message_start", out, |out| {
            out.object_member("message", |out| {
                write_head(&start.id, &start.model, out);
                out.array_member("content", |_| {});
                out.member("stop_reason", ());
                out.member("stop_sequence", ());
                write_usage(&self.usage, out);
            });
        });
    }

    fn start_block(&mut self, block: &Block, out: &mut Frames<'_>) {
        let mut block = block.clone();
        self.has_declined |= is_refusal(&block);
        self.open = match &block.kind {
            BlockKind::ToolCall(_) => Some(Open::Call(Arguments::Awaited)),
            BlockKind::Reasoning(_)
                if own_signature(&block, &FORMAT).is_some_and(|signed| signed.redacted) =>
            {
                Some(Open::Plain)
            }
            BlockKind::Reasoning(_) => {
                let signature =
                    own_signature(&block, &FORMAT).map(|signature| signature.value.clone());
                block.signature = None;
                Some(Open::Thinking(signature))
            }
            BlockKind::Text(_) | BlockKind::Refusal(_) => Some(Open::Plain),
            BlockKind::Opaque(opaque) if *opaque.format() == FORMAT => Some(Open::Plain),
            _ => return,
        };
        event("content_block_start", out, |out| {
            out.member("index", self.index);
            match &block.kind {
                BlockKind::Opaque(opaque) => out.member("content_block", opaque.raw()),
                _ => out.object_member("content_block", |out| block_members(&block, out)),
            }
        });
    }

    #[inline]
    fn delta(&self, kind: &'static str, member: &'static str, text: &Text, out: &mut Frames<'_>) {
        event("content_block_delta", out, |out| {
            out.member("index", self.index);
            out.object_member("delta", |out| {
                out.member("type", kind);
                out.member(member, text);
            });
        });
    }

    fn arguments(&mut self, text: &Text, out: &mut Frames<'_>) {
        let Some(Open::Call(state)) = &mut self.open else { return };
        if *state == Arguments::Awaited && !text.is_blank() {
            *state = if text.to_str().trim_start().starts_with('{') {
                Arguments::Flowing
            } else {
                Arguments::NotAnObject
            };
        }
        if *state == Arguments::Flowing {
            self.delta("input_json_delta", "partial_json", text, out);
        }
    }

    fn end_block(&mut self, out: &mut Frames<'_>) {
        let Some(open) = self.open.take() else { return };
        if let Open::Thinking(Some(signature)) = &open {
            self.delta("signature_delta", "signature", signature, out);
        }
        event("content_block_stop", out, |out| out.member("index", self.index));
        self.index += 1;
    }
}

impl EventWriter for MessageWriter {
    fn write(&mut self, chunk: &Chunk, out: &mut Frames<'_>) {
        match chunk {
            Chunk::TextDelta { text, .. } | Chunk::RefusalDelta { text, .. } => {
                self.delta("text_delta", "text", text, out)
            }
            Chunk::ReasoningDelta { text, .. } => {
                self.delta("thinking_delta", "thinking", text, out)
            }
            Chunk::ArgumentsDelta { text, .. } => self.arguments(text, out),
            Chunk::Start(start) => self.start(start, out),
            Chunk::BlockStart { block, .. } => self.start_block(block, out),
            Chunk::Signature { signature, .. } if signature.format == FORMAT => {
                if let Some(Open::Thinking(held)) = &mut self.open {
                    *held = (!out.is_muted()).then(|| signature.value.clone());
                }
            }
            Chunk::BlockEnd { .. } => self.end_block(out),
            Chunk::Usage(usage) => self.usage = **usage,
            Chunk::Stop(stop) => {
                self.end_block(out);
                event("message_delta", out, |out| {
                    out.object_member("delta", |out| write_stop(stop, self.has_declined, out));
                    write_usage(&self.usage, out);
                });
            }
            Chunk::End => event("message_stop", out, |_| {}),
            Chunk::Error(error) => event("error", out, |out| _ = write_error(error, out)),
            _ => {}
        }
    }

    fn keep_alive(&mut self, out: &mut Frames<'_>) {
        event("ping", out, |_| {});
    }
}
