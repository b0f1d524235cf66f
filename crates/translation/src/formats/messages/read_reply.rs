//! Reads Messages replies and streams.

use std::borrow::Cow;

use switchyard_protocol::json::{Document, Node, Outline, TextBuilder, Writer};
use switchyard_protocol::{
    AggLlmResponse, Block, ErrorKind, Fold, LlmError, LlmResponseChunk as Chunk,
    ProviderExtensions, RawJson, ReplyStart, Stop, StopReason, Text, ToolCall,
};

use super::FORMAT;
use super::read_blocks::block;
use super::usage::Counts;
use crate::EventReader;
use crate::formats::openai_citations::read_citation;
use crate::formats::replies::{fold, mark_program_call};
use crate::formats::{errors, opaque, read_name, read_signature};

/// Past this many, the oldest block counts as ended.
const MAX_OPEN_BLOCKS: usize = 256;

pub(super) fn whole(body: Node<'_>) -> Result<AggLlmResponse, LlmError> {
    errors::reported(body)?;
    body.required::<Node>("content").and_then(Node::array).map_err(errors::unreadable)?;
    let (mut reader, mut chunks) = (MessageReader::default(), Vec::new());
    reader.start(body, &mut chunks);
    chunks.push(Chunk::Stop(Box::new(read_stop(body).unwrap_or_default())));
    let mut reply = fold(&chunks)?;
    body.mark_read("type");
    body.mark_read("role");
    reply.extensions = body.unread(&FORMAT);
    Ok(reply)
}

#[derive(Default)]
pub(super) struct MessageReader {
    next_index: usize,
    /// The blocks that have not ended, each with the provider's index. Some servers interleave them.
    open: Vec<(Option<u64>, Open)>,
    counts: Counts,
    /// A reply that came whole in its first event has its reason there.
    early_stop: Option<Stop>,
    has_stopped: bool,
}

enum Open {
    Known {
        index: usize,
        citations: Vec<RawJson>,
    },
    /// A block that only this format can carry, which is handed on once it is whole.
    Opaque {
        start: RawJson,
        members: Vec<(String, TextBuilder)>,
    },
}

impl EventReader for MessageReader {
    fn read(&mut self, event: Node<'_>, out: &mut Vec<Chunk>) -> Result<(), LlmError> {
        let member = |name| event.required::<Node>(name).map_err(errors::unreadable);
        match &*type_of(event, &["content_block_delta"]) {
            "content_block_delta" => self.read_delta(event.find("index"), member("delta")?, out)?,
            "content_block_start" => {
                let block = member("content_block")?;
                self.counts.note_block(block);
                self.start_block(event.find("index"), block, true, out)
            }
            "content_block_stop" => {
                let number = event.find("index");
                self.end_blocks(|open, _| number.is_none() || open == number, out);
            }
            "message_start" => {
                self.start(member("message")?, out);
                self.early_stop = read_stop(member("message")?);
            }
            "message_delta" => {
                self.end_blocks(|_, _| true, out);
                if let Some(counts) = event.get("usage") {
                    let usage = self.counts.update(counts, event.peek("delta"));
                    out.push(Chunk::Usage(Box::new(usage)));
                }
                let stop = event.get("delta").and_then(read_stop);
                self.has_stopped |= stop.is_some();
                out.extend(stop.map(|stop| Chunk::Stop(Box::new(stop))));
            }
            "message_stop" => {
                if !self.has_stopped {
                    out.push(Chunk::Stop(Box::new(
                        self.early_stop.take().ok_or_else(LlmError::cut_stream)?,
                    )));
                }
                out.push(Chunk::End);
            }
            "error" => return Err(errors::read(event.get("error").unwrap_or(event), None)),
            _ => errors::reported(event)?,
        }
        Ok(())
    }

    fn is_unchanged_by_delta(&self) -> bool {
        true
    }

    fn is_error(&self, event: Node<'_>) -> bool {
        event.peek("type").is_some_and(|kind| kind.is("error"))
    }
}

impl MessageReader {
    fn start(&mut self, message: Node<'_>, out: &mut Vec<Chunk>) {
        let mut start = ReplyStart::default();
        (start.id, start.model) = (message.find("id"), message.find("model"));
        for block in message.find_list("content") {
            self.counts.note_block(block);
        }
        start.usage = message.get("usage").map(|counts| self.counts.update(counts, Some(message)));
        out.push(Chunk::Start(Box::new(start)));
        for node in message.find_list("content") {
            self.start_block(None, node, false, out);
            self.end_blocks(|_, _| true, out);
        }
    }

    fn start_block(
        &mut self,
        number: Option<u64>,
        node: Node<'_>,
        has_deltas: bool,
        out: &mut Vec<Chunk>,
    ) {
        if self.open.len() == MAX_OPEN_BLOCKS {
            let (_, oldest) = self.open.remove(0);
            self.end_block(oldest, out);
        }
        // An opaque block is handed on when it ends, and has to keep its place.
        self.end_blocks(|open, block| open == number || matches!(block, Open::Opaque { .. }), out);
        let is_known = |block: &Block| {
            block.as_text().or(block.as_reasoning()).is_some() || block.as_tool_call().is_some()
        };
        let Some(mut block) = block(node).ok().filter(is_known).or_else(|| loose_call(node)) else {
            self.open.push((number, Open::Opaque { start: node.raw(), members: Vec::new() }));
            return;
        };
        // A call starts with a placeholder, unless it comes whole.
        let is_placeholder =
            |input: Node<'_>| input.is_object() && input.members().next().is_none();
        if has_deltas && node.peek("input").is_some_and(is_placeholder) {
            block.set_streamed(Text::default());
        }
        mark_program_call(&mut block, node, &FORMAT);
        block.citations = node
            .find_list("citations")
            .filter_map(read_citation)
            .map(|citation| *citation)
            .collect();
        self.open.push((number, Open::Known { index: self.next_index, citations: Vec::new() }));
        self.push_block(block, out);
    }

    fn push_block(&mut self, block: Block, out: &mut Vec<Chunk>) {
        out.push(Chunk::BlockStart { index: self.next_index, block: Box::new(block) });
        self.next_index += 1;
    }

    #[inline]
    fn read_delta(
        &mut self,
        number: Option<u64>,
        delta: Node<'_>,
        out: &mut Vec<Chunk>,
    ) -> Result<(), LlmError> {
        let place = self.open.iter().rposition(|(open, _)| *open == number);
        let place = place.unwrap_or(self.open.len().saturating_sub(1));
        let (index, citations) = match self.open.get_mut(place).map(|(_, block)| block) {
            Some(Open::Known { index, citations }) => (*index, citations),
            Some(Open::Opaque { members, .. }) => return add_to_opaque(delta, members),
            None => {
                return Err(LlmError::new(
                    ErrorKind::Decode,
                    "the provider sent a delta outside any block",
                ));
            }
        };
        let text = |name| delta.find::<Text>(name).filter(|text| !text.is_empty());
        out.extend(match &*type_of(delta, &["text_delta", "thinking_delta", "input_json_delta"]) {
            "text_delta" => text("text").map(|text| Chunk::TextDelta { index, text }),
            "thinking_delta" => text("thinking").map(|text| Chunk::ReasoningDelta { index, text }),
            "input_json_delta" => {
                text("partial_json").map(|text| Chunk::ArgumentsDelta { index, text })
            }
            "signature_delta" => read_signature(&FORMAT, text("signature"))
                .map(|signature| Chunk::Signature { index, signature }),
            "citations_delta" => delta.get("citation").and_then(|citation| {
                citations.extend((citations.len() < 1024).then(|| citation.raw().detached()));
                Some(Chunk::Citation { index, citation: read_citation(citation)? })
            }),
            _ => None,
        });
        Ok(())
    }

    fn end_blocks(&mut self, has_ended: impl Fn(Option<u64>, &Open) -> bool, out: &mut Vec<Chunk>) {
        while let Some(place) = self.open.iter().position(|(number, open)| has_ended(*number, open))
        {
            let (_, open) = self.open.remove(place);
            self.end_block(open, out);
        }
    }

    fn end_block(&mut self, open: Open, out: &mut Vec<Chunk>) {
        match open {
            Open::Known { index, citations } => {
                if !citations.is_empty() {
                    let mut extensions = ProviderExtensions::new(FORMAT.clone());
                    extensions.insert("citations", Writer::value(&citations[..]));
                    out.push(Chunk::Extensions { index, extensions });
                }
                out.push(Chunk::BlockEnd { index });
            }
            Open::Opaque { start, members } => {
                let Some(whole) = complete(&start, members) else { return };
                let name = whole.root().find::<String>("type").unwrap_or_default();
                self.push_block(
                    block(whole.root())
                        .unwrap_or_else(|_| opaque(&FORMAT, &name, whole.root(), None)),
                    out,
                );
                out.push(Chunk::BlockEnd { index: self.next_index - 1 });
            }
        }
    }
}

/// A call from a server that leaves out its id or input, or gives the input as a string.
fn loose_call(node: Node<'_>) -> Option<Block> {
    node.peek("type").filter(|kind| kind.is("tool_use"))?;
    let input = node.get("input").map(|input| input.to().unwrap_or_else(|| input.raw().to_text()));
    let id = node.find::<Text>("id").unwrap_or_default();
    Some(ToolCall::new(id, node.find::<Text>("name")?, input.unwrap_or_default()).into())
}

/// Each string of a delta extends the block's member of the same name.
fn add_to_opaque(
    delta: Node<'_>,
    members: &mut Vec<(String, TextBuilder)>,
) -> Result<(), LlmError> {
    for (name, text) in delta
        .members()
        .filter_map(|(name, value)| Some((name.to::<String>()?, value.to::<Text>()?)))
    {
        match members.iter_mut().find(|(known, _)| *known == name) {
            _ if name == "type" => {}
            Some((_, earlier)) => earlier.push(&text),
            None => members.push((name, TextBuilder::from(&text))),
        }
        if members.len() > 32 || members.iter().any(|(_, text)| text.len() > Fold::MAX_BYTES) {
            return Err(LlmError::new(
                ErrorKind::Decode,
                "a block of the reply is larger than 64 MiB",
            ));
        }
    }
    Ok(())
}

fn complete(start: &RawJson, mut members: Vec<(String, TextBuilder)>) -> Option<Document> {
    let start = start.document().ok().filter(|start| start.root().is_object())?;
    let edits = members.iter_mut().filter_map(|(name, text)| match name.as_str() {
        "partial_json" => Some(("input", Some(RawJson::parse(text.finish().to_string()).ok()?))),
        name => Some((name, Some(Writer::value(text.finish())))),
    });
    Document::parse(Outline::new(&start).splice(&edits.collect::<Vec<_>>()).to_bytes()).ok()
}

fn read_stop(holder: Node<'_>) -> Option<Stop> {
    let (sequence, details) = (holder.find("stop_sequence"), holder.get("stop_details"));
    let reason: String = holder.find("stop_reason")?;
    let mut stop = Stop::from(match reason.as_str() {
        "tool_use" => StopReason::ToolUse,
        "stop_sequence" => StopReason::StopSequence,
        "max_tokens" => StopReason::MaxTokens,
        "model_context_window_exceeded" => StopReason::ContextWindow,
        "refusal" => StopReason::ContentFilter,
        "pause_turn" | "compaction" | "server_timeout" => StopReason::Paused,
        "schema_enforcement_failed" => StopReason::BrokenSchema,
        _ => StopReason::EndTurn,
    });
    (stop.sequence, stop.raw_reason) = (sequence, Some(reason));
    stop.explanation = details.and_then(|details| details.find("explanation"));
    Some(stop)
}

#[inline(always)]
fn type_of<'a>(node: Node<'a>, usual: &[&'static str]) -> Cow<'a, str> {
    node.get("type").and_then(|name| read_name(name, usual).ok()).unwrap_or_default()
}
