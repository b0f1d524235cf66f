//! Writes a Responses stream. Codex builds its history from the event that ends each item, and
//! OpenAI's SDK from the last event, so all content is kept and written again.

use switchyard_protocol::json::{Node, TextBuilder, Writer};
use switchyard_protocol::{
    Block, BlockKind, CallKind, ErrorKind, Fold, LlmError, LlmResponseChunk as Chunk, StopReason,
    Text, Usage,
};

use super::write_items::summary_part;
use super::write_reply::{Head, Status, joins, write_annotation, write_item, write_part};
use crate::formats::openai_citations::Citations;
use crate::formats::openai_error::Failure;
use crate::{Caller, EventWriter, FormatTraits, Frames};

pub(super) struct ResponseWriter {
    is_codex: bool,
    head: Head,
    events: Events,
    done: Vec<Block>,
    open: Option<Open>,
    usage: Option<Usage>,
    kept_bytes: usize,
    has_opened: bool,
    has_failed: bool,
    /// The provider's own error was replayed, and Codex will wait for `response.failed`.
    replayed_error: Option<LlmError>,
}

struct Open {
    item: Block,
    /// The block that the item began as, which decides what may join it.
    first: Block,
    text: TextBuilder,
    citations: Citations,
    /// The provider's own events opened this message, and its block has yet to start.
    awaits_block: bool,
}

#[derive(Default)]
struct Events {
    sequence_number: u64,
}

impl Events {
    #[inline]
    fn write(
        &mut self,
        kind: &'static str,
        out: &mut Frames<'_>,
        members: impl FnOnce(&mut Writer<'_>),
    ) {
        out.event(Some(kind), |out| {
            out.member("type", kind);
            out.member("sequence_number", self.sequence_number);
            members(out);
            self.sequence_number = self.sequence_number.saturating_add(1);
        });
    }

    /// Writes an event about the contents of `item`, which lies at `place`.
    #[inline]
    fn within(
        &mut self,
        kind: &'static str,
        item: &Block,
        place: usize,
        out: &mut Frames<'_>,
        members: impl FnOnce(&mut Writer<'_>),
    ) {
        self.write(kind, out, |out| {
            out.optional("item_id", item.item_id.as_ref());
            out.member("output_index", place);
            match item.kind {
                BlockKind::Reasoning(_) => out.member("summary_index", 0_u64),
                BlockKind::ToolCall(_) => {}
                _ => out.member("content_index", 0_u64),
            }
            members(out);
        });
    }

    fn item(
        &mut self,
        kind: &'static str,
        item: &Block,
        place: usize,
        status: &'static str,
        out: &mut Frames<'_>,
    ) {
        self.write(kind, out, |out| {
            out.member("output_index", place);
            match &item.kind {
                BlockKind::Opaque(opaque) => out.member("item", opaque.raw()),
                _ => out.object_member("item", |out| write_item(item, status, out)),
            }
        });
    }
}

impl ResponseWriter {
    pub(super) fn new(caller: &Caller, traits: &FormatTraits) -> Self {
        let (mut id, mut model, mut created) = (None, None, None);
        caller.complete(traits, &mut id, &mut model, &mut created);
        Self {
            is_codex: caller.is_codex,
            head: Head::new(&id, &model, created),
            events: Events::default(),
            done: Vec::new(),
            open: None,
            usage: None,
            kept_bytes: 0,
            has_opened: false,
            has_failed: false,
            replayed_error: None,
        }
    }

    fn response(
        &mut self,
        kind: &'static str,
        status: &Status<'_>,
        is_cut: bool,
        out: &mut Frames<'_>,
    ) {
        let usage = self.usage.as_ref().filter(|_| !matches!(status, Status::InProgress));
        self.events.write(kind, out, |out| {
            out.object_member("response", |out| {
                self.head.write(status, &self.done, is_cut, usage, out)
            })
        });
    }

    fn open_response(&mut self, out: &mut Frames<'_>) {
        if !std::mem::replace(&mut self.has_opened, true) {
            self.response("response.created", &Status::InProgress, false, out);
            self.response("response.in_progress", &Status::InProgress, false, out);
        }
    }

    fn start_block(&mut self, index: usize, block: &Block, out: &mut Frames<'_>) {
        let Some(item) = self.head.item(index, block, self.is_codex) else { return };
        if let Some(open) = &mut self.open
            && std::mem::take(&mut open.awaits_block)
            && matches!(item.kind, BlockKind::Text(_) | BlockKind::Refusal(_))
        {
            (open.item.kind, open.item.phase) = (item.kind, item.phase);
            return;
        }
        if self.open.as_ref().is_some_and(|open| joins(&open.first, block)) {
            return;
        }
        self.end_item(out);
        let (mut announced, place) = (item.clone(), self.done.len());
        (announced.signature, announced.extensions) = (None, None);
        self.events.item("response.output_item.added", &announced, place, "in_progress", out);
        if matches!(item.kind, BlockKind::Text(_) | BlockKind::Refusal(_)) {
            self.events.within("response.content_part.added", &item, place, out, |out| {
                out.object_member("part", |out| write_part(&item, out))
            });
        }
        self.kept_bytes += size_of::<Block>();
        self.open = Some(Open {
            item,
            first: block.clone(),
            text: TextBuilder::default(),
            citations: Citations::default(),
            awaits_block: false,
        });
    }

    /// A message's block starts with its first words, after the events that announce it. If `last`
    /// is one of those, the caller has the message already, and must not get it a second time.
    fn adopt_announced_message(&mut self, last: Node<'_>, out: &mut Frames<'_>) {
        let has_type = |node: Option<Node<'_>>, name: &str| {
            node.and_then(|node| node.peek("type")).is_some_and(|kind| kind.is(name))
        };
        let (item, part) = (last.peek("item"), last.peek("part"));
        let has_part = has_type(Some(last), "response.content_part.added")
            && (has_type(part, "output_text") || has_type(part, "refusal"));
        let has_item =
            has_type(Some(last), "response.output_item.added") && has_type(item, "message");
        if self.open.is_some() || !(has_part || has_item) {
            return;
        }
        let mut block = Block::text(Text::default());
        block.item_id = last.find("item_id").or_else(|| item?.find("id"));
        self.start_block(self.done.len(), &block, &mut Frames { out: out.out, is_muted: true });
        let Some(open) = &mut self.open else { return };
        open.awaits_block = true;
        if !has_part {
            self.events.within(
                "response.content_part.added",
                &open.item,
                self.done.len(),
                out,
                |out| out.object_member("part", |out| write_part(&open.item, out)),
            );
        }
    }

    #[inline]
    fn delta(&mut self, text: &Text, out: &mut Frames<'_>) {
        let Some(Open { item, text: kept, citations, .. }) = &mut self.open else { return };
        let place = self.done.len();
        let kind = match &item.kind {
            BlockKind::Text(_) => {
                citations.add_text(text);
                Some("response.output_text.delta")
            }
            BlockKind::Refusal(_) => Some("response.refusal.delta"),
            BlockKind::Reasoning(_) => {
                if kept.is_empty() {
                    let part = |out: &mut Writer<'_>| {
                        out.object_member("part", |out| summary_part(&Text::default(), out))
                    };
                    self.events.within(
                        "response.reasoning_summary_part.added",
                        item,
                        place,
                        out,
                        part,
                    );
                }
                Some("response.reasoning_summary_text.delta")
            }
            BlockKind::ToolCall(call) if call.kind == CallKind::Freeform => {
                Some("response.custom_tool_call_input.delta")
            }
            BlockKind::ToolCall(call) if call.kind == CallKind::Function => {
                Some("response.function_call_arguments.delta")
            }
            _ => None,
        };
        if let Some(kind) = kind {
            self.events.within(kind, item, place, out, |out| {
                out.member("delta", text);
                if item.as_text().is_some() {
                    out.array_member("logprobs", |_| {});
                }
            });
        }
        self.kept_bytes += text.escaped().len();
        if self.kept_bytes <= Fold::MAX_BYTES {
            kept.push(text);
        }
    }

    fn take_item(&mut self) -> Option<Block> {
        let Open { mut item, mut text, mut citations, .. } = self.open.take()?;
        citations.end_block();
        item.set_streamed(text.finish());
        item.citations = citations.placed;
        Some(item)
    }

    fn end_item(&mut self, out: &mut Frames<'_>) {
        let Some(item) = self.take_item() else { return };
        let place = self.done.len();
        let mut event = |kind, members: &dyn Fn(&mut Writer<'_>)| {
            self.events.within(kind, &item, place, out, members)
        };
        let part = |out: &mut Writer<'_>| out.object_member("part", |out| write_part(&item, out));
        match &item.kind {
            BlockKind::Text(text) => {
                for (number, citation) in item.citations.iter().enumerate() {
                    event("response.output_text.annotation.added", &|out| {
                        out.member("annotation_index", number);
                        out.object_member("annotation", |out| write_annotation(citation, out));
                    });
                }
                event("response.output_text.done", &|out| {
                    out.member("text", text);
                    out.array_member("logprobs", |_| {});
                });
                event("response.content_part.done", &part);
            }
            BlockKind::Refusal(words) => {
                event("response.refusal.done", &|out| out.member("refusal", words));
                event("response.content_part.done", &part);
            }
            BlockKind::Reasoning(text) if !text.is_empty() => {
                event("response.reasoning_summary_text.done", &|out| out.member("text", text));
                event("response.reasoning_summary_part.done", &|out| {
                    out.object_member("part", |out| summary_part(text, out))
                });
            }
            BlockKind::ToolCall(call) if call.kind == CallKind::Freeform => {
                event("response.custom_tool_call_input.done", &|out| {
                    out.member("input", call.arguments.to_text())
                });
            }
            BlockKind::ToolCall(call) if call.kind == CallKind::Function => {
                event("response.function_call_arguments.done", &|out| {
                    out.member("name", &call.name);
                    out.member("arguments", call.arguments.to_text());
                })
            }
            _ => {}
        }
        self.events.item("response.output_item.done", &item, place, "completed", out);
        self.done.push(item);
    }

    fn stop(&mut self, reason: StopReason, out: &mut Frames<'_>) {
        // Codex runs whatever call it sees end, so one that was cut short is only listed.
        let is_cut = self.open.as_ref().is_some_and(|open| open.item.as_tool_call().is_some());
        if !is_cut {
            self.end_item(out);
        } else if let Some(item) = self.take_item() {
            self.done.push(item);
        }
        let status = Status::of(reason, self.is_codex);
        let kind = if matches!(status, Status::Incomplete(_)) {
            "response.incomplete"
        } else {
            "response.completed"
        };
        self.response(kind, &status, is_cut, out);
    }

    /// OpenAI's SDK raises only for a nested error, and Codex reads only `response.failed`.
    fn fail(&mut self, error: &LlmError, out: &mut Frames<'_>) {
        self.open_response(out);
        let failure = Failure::of(error);
        self.events.write("error", out, |out| {
            out.member("code", failure.code);
            out.member("message", &*failure.message);
            out.member("param", failure.param);
            failure.write(out);
        });
        self.write_failed(error, out);
        self.has_failed = true;
    }

    /// Codex retries any code that it does not know, and reads a delay out of the message.
    fn write_failed(&mut self, error: &LlmError, out: &mut Frames<'_>) {
        let failure = Failure::of(error);
        let code = match error.kind() {
            ErrorKind::ContextOverflow
            | ErrorKind::OutOfCredit
            | ErrorKind::RateLimited
            | ErrorKind::Overloaded => failure.code,
            // Codex takes this one as final too, and has its own message for it.
            _ if failure.code == Some("cyber_policy") => failure.code,
            _ => (failure.status < 500 && failure.status != 408).then_some("invalid_prompt"),
        };
        let wait = error
            .retry_after()
            .map(|wait| format!(" Please try again in {}s.", wait.as_secs_f64().ceil()));
        let message = format!("{}{}", failure.message, wait.unwrap_or_default());
        self.response(
            "response.failed",
            &Status::Failed { code: code.unwrap_or("server_error"), message: &message },
            false,
            out,
        );
    }
}

impl EventWriter for ResponseWriter {
    fn write(&mut self, chunk: &Chunk, out: &mut Frames<'_>) {
        if self.kept_bytes > Fold::MAX_BYTES && !out.is_muted() && !self.has_failed {
            self.fail(&LlmError::oversized_reply(), out);
        }
        match (chunk, &mut self.open) {
            _ if self.has_failed => {}
            (Chunk::Start(start), _) => {
                (self.head, self.usage) =
                    (Head::new(&start.id, &start.model, start.created), start.usage.or(self.usage));
                self.open_response(out);
            }
            (Chunk::BlockStart { index, block }, _) => self.start_block(*index, block, out),
            (Chunk::Citation { citation, .. }, Some(open)) => open.citations.add(citation),
            (Chunk::Signature { signature, .. }, Some(open)) => {
                open.item.signature = Some(signature.clone())
            }
            (Chunk::Extensions { extensions, .. }, Some(open)) => {
                open.item.extensions = Some(extensions.clone())
            }
            (Chunk::BlockEnd { .. }, Some(open)) if joins(&open.first, &open.first) => {
                open.citations.end_block()
            }
            (Chunk::BlockEnd { .. }, _) => self.end_item(out),
            (Chunk::Usage(usage), _) => self.usage = Some(**usage),
            (Chunk::Stop(stop), _) => self.stop(stop.reason, out),
            (Chunk::Error(error), _) if out.is_muted() => self.replayed_error = Some(error.clone()),
            (Chunk::Error(error), _) => self.fail(error, out),
            _ => {
                if let Some(text) = chunk.delta() {
                    self.delta(text, out);
                }
            }
        }
    }

    /// OpenAI's SDK refuses any event before `response.created`, and Codex does not count comments.
    fn keep_alive(&mut self, out: &mut Frames<'_>) {
        match self.has_opened || self.is_codex {
            true => out.event(Some("keepalive"), |out| out.member("type", "keepalive")),
            false => out.comment("keep-alive"),
        }
    }

    fn resume(&mut self, last: Node<'_>, out: &mut Frames<'_>) {
        self.events.sequence_number =
            last.find::<u64>("sequence_number").map_or(0, |number| number.saturating_add(1));
        self.adopt_announced_message(last, out);
        let has_failed = last.peek("type").is_some_and(|kind| kind.is("response.failed"));
        if let Some(error) = self.replayed_error.take()
            && !has_failed
        {
            self.write_failed(&error, out);
        }
    }
}
