//! Writes a response object, which is a whole reply and also opens and closes a stream.

use switchyard_protocol::json::Writer;
use switchyard_protocol::{AggLlmResponse, Block, BlockKind, StopReason, Text, Usage};

use super::{FORMAT, USAGE, mint_item_id, write_items};
use crate::Caller;
use crate::formats::Unknown;
use crate::formats::openai_citations::{Citations, write_citation};
use crate::formats::replies::is_whole;

pub(super) fn whole(reply: &AggLlmResponse, caller: &Caller, out: &mut Writer<'_>) {
    let head = Head::new(&reply.id, &reply.model, reply.created);
    let mut items: Vec<Block> = Vec::new();
    let mut index = 0;
    for run in reply.content.chunk_by(|a, b| b.as_text().is_some() && joins(a, b)) {
        let mut item = head.item(index, &run[0], caller.is_codex);
        if run[0].as_text().is_some()
            && let Some(item) = &mut item
        {
            item.set_streamed(Text::join(run.iter().filter_map(Block::as_text), ""));
            item.citations = Citations::of(run.iter());
        }
        items.extend(item);
        index += run.len();
    }
    let is_cut = reply.stop.reason.is_cut_short()
        && items.last().and_then(Block::as_tool_call).is_some_and(|call| !is_whole(call));
    let status = Status::of(reply.stop.reason, caller.is_codex);
    let unknown = Unknown::of(&reply.extensions, &FORMAT);
    head.write(&status, &items, is_cut, reply.usage.as_ref(), out);
    unknown.write_except(&["tools", "tool_choice", "parallel_tool_calls"], out);
}

/// Whether the text block `next` goes into the same message as `open`. Citations cut a sentence
/// into many blocks, which a caller would show as many messages.
pub(super) fn joins(open: &Block, next: &Block) -> bool {
    open.as_text().is_some()
        && next.as_text().is_some()
        && open.item_id.is_none()
        && next.item_id.is_none()
}

pub(super) enum Status<'a> {
    InProgress,
    Completed,
    /// Makes Codex ask again, which is what a paused turn needs.
    Paused,
    Incomplete(&'static str),
    Failed {
        code: &'a str,
        message: &'a str,
    },
}

impl Status<'_> {
    pub(super) fn of(reason: StopReason, is_codex: bool) -> Self {
        match reason {
            StopReason::Paused if is_codex => Self::Paused,
            StopReason::ContentFilter => Self::Incomplete("content_filter"),
            reason if reason.is_cut_short() => Self::Incomplete("max_output_tokens"),
            _ => Self::Completed,
        }
    }

    fn name(&self) -> &'static str {
        match self {
            Self::InProgress => "in_progress",
            Self::Completed | Self::Paused => "completed",
            Self::Incomplete(_) => "incomplete",
            Self::Failed { .. } => "failed",
        }
    }
}

pub(super) struct Head {
    id: String,
    model: String,
    created: u64,
}

impl Head {
    pub(super) fn new(id: &Option<String>, model: &Option<String>, created: Option<u64>) -> Self {
        Self {
            id: id.clone().unwrap_or_default(),
            model: model.clone().unwrap_or_default(),
            created: created.unwrap_or(0),
        }
    }

    /// The block at `index` as an output item with an id, if this format has a place for it.
    pub(super) fn item(&self, index: usize, block: &Block, is_codex: bool) -> Option<Block> {
        let mut item = block.clone();
        match &block.kind {
            // Codex drops a message with a refusal part.
            BlockKind::Refusal(words) if is_codex => item.kind = BlockKind::Text(words.clone()),
            BlockKind::Text(_)
            | BlockKind::Refusal(_)
            | BlockKind::Reasoning(_)
            | BlockKind::ToolCall(_) => {}
            BlockKind::Opaque(opaque) if *opaque.format() == FORMAT => {}
            _ => return None,
        }
        item.item_id.get_or_insert_with(|| mint_item_id(&self.id, index, block).into());
        Some(item)
    }

    /// `is_cut` says that the last item was cut short.
    pub(super) fn write(
        &self,
        status: &Status<'_>,
        items: &[Block],
        is_cut: bool,
        usage: Option<&Usage>,
        out: &mut Writer<'_>,
    ) {
        out.member("id", &self.id);
        out.member("object", "response");
        out.member("created_at", self.created);
        out.member("status", status.name());
        out.member("model", &self.model);
        match status {
            Status::Failed { code, message } => out.object_member("error", |out| {
                out.member("code", code);
                out.member("message", message);
            }),
            _ => out.member("error", ()),
        }
        match status {
            Status::Incomplete(reason) => {
                out.object_member("incomplete_details", |out| out.member("reason", reason))
            }
            _ => out.member("incomplete_details", ()),
        }
        out.optional("end_turn", matches!(status, Status::Paused).then_some(false));
        out.array_member("output", |out| {
            for (place, item) in items.iter().enumerate() {
                let status =
                    if is_cut && place + 1 == items.len() { "incomplete" } else { "completed" };
                match &item.kind {
                    BlockKind::Opaque(opaque) => out.item(opaque.raw()),
                    _ => out.object_item(|out| write_item(item, status, out)),
                }
            }
        });
        out.member("parallel_tool_calls", true);
        out.member("tool_choice", "auto");
        out.array_member("tools", |_| {});
        match usage {
            Some(usage) => USAGE.write(usage, out),
            None => out.member("usage", ()),
        }
    }
}

pub(super) fn write_item(item: &Block, status: &'static str, out: &mut Writer<'_>) {
    out.optional("id", item.item_id.as_ref());
    match &item.kind {
        BlockKind::Reasoning(text) => return write_items::reasoning(item, text, out),
        BlockKind::ToolCall(call) => write_items::call(call, out),
        _ => {
            out.member("type", "message");
            out.member("role", "assistant");
            out.optional("phase", item.phase.as_ref());
            out.array_member("content", |out| {
                if status != "in_progress" {
                    out.object_item(|out| write_part(item, out));
                }
            });
        }
    }
    out.member("status", status);
}

/// Writes the one part of a message.
pub(super) fn write_part(message: &Block, out: &mut Writer<'_>) {
    if let BlockKind::Refusal(words) = &message.kind {
        out.member("type", "refusal");
        return out.member("refusal", words);
    }
    out.member("type", "output_text");
    out.optional("text", message.as_text());
    out.array_member("annotations", |out| {
        message
            .citations
            .iter()
            .for_each(|citation| out.object_item(|out| write_annotation(citation, out)))
    });
    out.array_member("logprobs", |_| {});
}

pub(super) fn write_annotation(citation: &switchyard_protocol::Citation, out: &mut Writer<'_>) {
    out.member("type", "url_citation");
    write_citation(citation, out);
}
