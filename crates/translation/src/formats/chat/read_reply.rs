//! Reads Chat replies and streams, with the habits of every known server at once.

mod details;
mod repeats;

use std::borrow::Cow;
use std::collections::HashMap;
use std::mem::take;

use switchyard_protocol::json::Node;
use switchyard_protocol::{
    AggLlmResponse, Arguments, Block, BlockKind, CallKind, ErrorKind, Fold, LlmError,
    LlmResponseChunk as Chunk, ProviderExtensions, ReplyStart, Signature, Stop, StopReason, Text,
    ToolCall,
};

use self::details::Details;
use self::repeats::StreamedArguments;
use super::read_request::arguments;
use super::{DETAILS, FORMAT, REASONING, USAGE, call_signature};
use crate::EventReader;
use crate::formats::images::mark_generated_image;
use crate::formats::openai_citations::read_citation;
use crate::formats::replies::fold;
use crate::formats::{errors, note_spelling, opaque, read_signature};

const MAX_CALLS: usize = 4096;
/// The finish reasons that are errors. Only the model's own failures count as billed.
const SERVER_FAILURES: [&str; 5] =
    ["error", "network_error", "insufficient_system_resource", "abort", "aborted"];
const MODEL_FAILURES: [&str; 2] = ["function_call_filter", "malformed_function_call"];
/// Where OpenRouter and others put the images that a model generated.
pub(super) const IMAGES: &str = "images";

pub(super) fn whole(body: Node<'_>) -> Result<AggLlmResponse, LlmError> {
    let (mut reader, mut chunks) =
        (ChunkReader { is_whole: true, ..ChunkReader::default() }, Vec::new());
    reader.read(body, &mut chunks)?;
    if !reader.has_choice {
        return Err(errors::unreadable(body.missing("choices[0]")));
    }
    reader.read_done(&mut chunks);
    let mut reply = fold(&chunks)?;
    body.mark_read("object");
    reply.extensions = body.unread(&FORMAT);
    Ok(reply)
}

#[derive(Default)]
pub(super) struct ChunkReader {
    /// This is a whole reply, in which each entry of `tool_calls` is a call of its own.
    is_whole: bool,
    has_started: bool,
    has_choice: bool,
    has_stopped: bool,
    /// The last delta had no list or object, such as a call, from which something may have been kept.
    is_delta_flat: bool,
    next_index: usize,
    open_text: Option<OpenText>,
    last_text: Option<usize>,
    details: Details,
    calls: Vec<Call>,
    /// The latest call with each of the provider's indexes.
    numbered: HashMap<u64, usize>,
    held_bytes: usize,
}

/// The text-like block that is open.
#[derive(Clone, Copy)]
struct OpenText {
    index: usize,
    kind: TextKind,
}

#[derive(Clone, Copy, PartialEq)]
enum TextKind {
    Text,
    Refusal,
    /// With the member that it came in.
    Reasoning(&'static str),
}

#[derive(Default)]
struct Call {
    id: Text,
    name: Text,
    kind: CallKind,
    signature: Option<Box<Signature>>,
    arguments: StreamedArguments,
    /// Set once the call has started, which waits for its whole name.
    index: Option<usize>,
    has_ended: bool,
}

impl EventReader for ChunkReader {
    fn read(&mut self, event: Node<'_>, out: &mut Vec<Chunk>) -> Result<(), LlmError> {
        // Nearly every event lacks all of these, and one pass over its members is enough to see that.
        let has_more_than_choices = event
            .members()
            .any(|(name, _)| name.is("usage") || name.is("x_groq") || errors::may_hold_error(name));
        if has_more_than_choices {
            errors::reported(event)?;
        }
        let is_first =
            |choice: &Node<'_>| choice.find::<u64>("index").is_none_or(|index| index == 0);
        let choice = event.find_list("choices").find(is_first);
        if let Some(choice) = choice {
            self.start(event, out);
            self.read_choice(choice, out)
                .map_err(|error| with_billed_usage(error, choice, event))?;
            if !has_more_than_choices {
                return Ok(());
            }
        }
        let groq = event.peek("x_groq");
        if let Some(usage) = USAGE.read(event).or_else(|| USAGE.read(groq?)) {
            out.push(Chunk::Usage(Box::new(usage)));
        }
        if choice.is_none() && event.peek("object").is_some_and(|kind| kind.is("error")) {
            return Err(errors::read(event, None));
        }
        groq.map_or(Ok(()), errors::reported)
    }

    fn is_unchanged_by_delta(&self) -> bool {
        self.is_delta_flat
    }

    fn is_error(&self, event: Node<'_>) -> bool {
        errors::reported(event).is_err()
    }

    /// Some servers give no reason, and say with this marker that they have finished.
    fn read_done(&mut self, out: &mut Vec<Chunk>) {
        if self.has_choice {
            self.end_blocks(out);
            out.extend((!self.has_stopped).then(|| Chunk::Stop(Box::default())));
            out.push(Chunk::End);
        }
    }
}

impl ChunkReader {
    #[inline]
    fn start(&mut self, event: Node<'_>, out: &mut Vec<Chunk>) {
        self.has_choice = true;
        if !std::mem::replace(&mut self.has_started, true) {
            let mut start = ReplyStart::default();
            start.id = event.find("id").filter(|id: &String| !id.is_empty());
            start.model = event.find("model").filter(|model: &String| !model.is_empty());
            start.created = event.find("created").filter(|created| *created > 0);
            out.push(Chunk::Start(Box::new(start)));
        }
    }

    #[inline]
    fn read_choice(&mut self, choice: Node<'_>, out: &mut Vec<Chunk>) -> Result<(), LlmError> {
        let delta = choice.get(if self.is_whole { "message" } else { "delta" });
        let mut values = delta.into_iter().flat_map(Node::members).map(|(_, value)| value);
        self.is_delta_flat = !values.any(|value| value.is_array() || value.is_object());
        match delta {
            // Nearly every event of a stream is a piece of text and nothing else.
            Some(delta) => match delta
                .members()
                .next()
                .filter(|(name, _)| name.is("content") && delta.members().nth(1).is_none())
            {
                Some((_, content)) => self.read_content(content, out),
                None => self.read_delta(delta, out)?,
            },
            None if self.is_whole => {
                errors::reported(choice)?;
                return Err(errors::unreadable(choice.missing("message")));
            }
            None => {}
        }
        errors::reported(choice)?;
        let Some(reason) =
            choice.find::<Cow<str>>("finish_reason").filter(|reason| !reason.is_empty())
        else {
            return Ok(());
        };
        let mut stop = Stop::from(match interruption(&reason)? {
            Some(reason) => reason,
            // Some servers send an empty entry in `tool_calls` with every piece of text.
            None if self.calls.iter().any(|call| !call.name.is_empty()) => StopReason::ToolUse,
            None => StopReason::EndTurn,
        });
        stop.sequence = choice
            .find("stop_reason")
            .filter(|_| stop.reason == StopReason::EndTurn && reason == "stop");
        stop.reason = if stop.sequence.is_some() { StopReason::StopSequence } else { stop.reason };
        stop.raw_reason = Some(reason.into_owned());
        // A freeform call has no JSON that could be incomplete, so one that was cut short is marked
        // by not ending it.
        if let Some(last) =
            self.calls.last_mut().filter(|last| stop.reason.is_cut_short() && last.index.is_some())
        {
            last.has_ended = true;
        }
        self.end_blocks(out);
        self.has_stopped = true;
        out.push(Chunk::Stop(Box::new(stop)));
        Ok(())
    }

    fn read_delta(&mut self, delta: Node<'_>, out: &mut Vec<Chunk>) -> Result<(), LlmError> {
        let spoken = |name| delta.find::<Text>(name).filter(|text| !text.is_empty());
        // A server that fills both members puts the same text in each.
        let mut reasoning =
            REASONING.into_iter().find_map(|member| Some((member, spoken(member)?)));
        let detailed = delta
            .find_list(DETAILS)
            .filter_map(|detail| self.details.add(detail))
            .collect::<Vec<_>>();
        reasoning = reasoning
            .or_else(|| (!detailed.is_empty()).then(|| (REASONING[1], Text::join(&detailed, ""))));
        if let Some((member, text)) = reasoning {
            self.add_text(TextKind::Reasoning(member), text, out);
        }
        if let Some(content) = delta.get("content") {
            self.read_content(content, out);
        }
        if let Some(words) = spoken("refusal") {
            self.add_text(TextKind::Refusal, words, out);
        } else if let Some(text) = delta.get("audio").and_then(|audio| audio.find("transcript")) {
            self.add_text(TextKind::Text, text, out);
        }
        let links = delta
            .find_list("annotations")
            .filter_map(|note| read_citation(note.get("url_citation")?));
        out.extend(
            links.filter_map(|citation| Some(Chunk::Citation { index: self.last_text?, citation })),
        );
        delta.find_list(IMAGES).for_each(|image| self.read_image(image, out));
        for call in delta.find_list("tool_calls").chain(delta.get("function_call")) {
            self.read_call(call, out)?;
        }
        Ok(())
    }

    #[inline]
    fn read_content(&mut self, content: Node<'_>, out: &mut Vec<Chunk>) {
        if let Some(text) = content.to() {
            return self.add_text(TextKind::Text, text, out);
        }
        for part in content.items() {
            let thoughts = part.get("thinking").into_iter().flat_map(|thinking| {
                thinking.items().filter_map(|inner| inner.get("text")).chain([thinking])
            });
            thoughts
                .filter_map(Node::to)
                .for_each(|text| self.add_text(TextKind::Reasoning(REASONING[0]), text, out));
            if let Some(text) = part.find("text") {
                self.add_text(TextKind::Text, text, out);
            }
            if part.peek("image_url").is_some() {
                self.read_image(part, out);
            }
        }
    }

    fn read_image(&mut self, image: Node<'_>, out: &mut Vec<Chunk>) {
        let mut block = opaque(&FORMAT, IMAGES, image, None);
        mark_generated_image(&mut block, &FORMAT);
        self.end_text(out);
        let index = self.open_block(block, out);
        out.push(Chunk::BlockEnd { index });
    }

    #[inline]
    fn add_text(&mut self, kind: TextKind, text: Text, out: &mut Vec<Chunk>) {
        if text.is_empty() {
            return;
        }
        let index = match self.open_text {
            Some(open) if open.kind == kind => open.index,
            _ => self.start_text(kind, out),
        };
        out.push(match kind {
            TextKind::Text => Chunk::TextDelta { index, text },
            TextKind::Refusal => Chunk::RefusalDelta { index, text },
            TextKind::Reasoning(_) => Chunk::ReasoningDelta { index, text },
        });
    }

    fn start_text(&mut self, kind: TextKind, out: &mut Vec<Chunk>) -> usize {
        if matches!(kind, TextKind::Reasoning(_)) {
            out.extend(self.open_text.take().map(|open| Chunk::BlockEnd { index: open.index }));
        } else {
            self.end_text(out);
        }
        let mut block = Block::from(match kind {
            TextKind::Text => BlockKind::Text(Text::default()),
            TextKind::Refusal => BlockKind::Refusal(Text::default()),
            TextKind::Reasoning(_) => BlockKind::Reasoning(Text::default()),
        });
        if kind == TextKind::Reasoning(REASONING[1]) {
            note_spelling(&mut block.extensions, &FORMAT, REASONING[1]);
        }
        let index = self.open_block(block, out);
        self.last_text = if kind == TextKind::Text { Some(index) } else { self.last_text };
        self.open_text = Some(OpenText { index, kind });
        index
    }

    /// Also hands over any reasoning details, in a block of their own if no reasoning is open.
    fn end_text(&mut self, out: &mut Vec<Chunk>) {
        if let Some(details) = self.details.take() {
            let index = match self.open_text {
                Some(OpenText { index, kind: TextKind::Reasoning(_) }) => index,
                _ => self.start_text(TextKind::Reasoning(REASONING[1]), out),
            };
            let mut extensions = ProviderExtensions::new(FORMAT.clone());
            extensions.insert(DETAILS, details);
            extensions.note_spelling(REASONING[1]);
            out.push(Chunk::Extensions { index, extensions });
        }
        out.extend(self.open_text.take().map(|open| Chunk::BlockEnd { index: open.index }));
    }

    /// No event ends a call, and calls may interleave. One whose arguments are a whole object has
    /// ended for certain, and saying so lets the next block through at once.
    fn open_block(&mut self, block: Block, out: &mut Vec<Chunk>) -> usize {
        let latest = self.calls.iter_mut().rev().find(|call| call.index.is_some());
        if let Some(call) = latest.filter(|call| {
            !call.has_ended && call.index.map(|index| index + 1) == Some(self.next_index)
        }) && Arguments::from(call.arguments.to_text()).to_object().is_some()
        {
            call.end(out);
        }
        out.push(Chunk::BlockStart { index: self.next_index, block: Box::new(block) });
        self.next_index += 1;
        self.next_index - 1
    }

    fn read_call(&mut self, node: Node<'_>, out: &mut Vec<Chunk>) -> Result<(), LlmError> {
        let custom = node.get("custom");
        let function = custom.or(node.get("function")).unwrap_or(node);
        let id = node.find::<Text>("id").unwrap_or_default();
        let name = function.find::<Text>("name").unwrap_or_default();
        let text = custom
            .and_then(|custom| custom.find("input"))
            .unwrap_or_else(|| arguments(function).to_text());
        let place = self.place_of(node.find("index"), &id, &name, out);
        let call = &mut self.calls[place];
        call.kind = if custom.is_some() { CallKind::Freeform } else { call.kind };
        let text = call.arguments.push(text, call.kind);
        self.held_bytes += text.escaped().len() + name.escaped().len();
        if place >= MAX_CALLS || self.held_bytes > Fold::MAX_BYTES {
            return Err(LlmError::new(
                ErrorKind::Decode,
                "the reply has more than 4,096 tool calls, or 64 MiB of them",
            ));
        }

        let signature = read_signature(&FORMAT, call_signature(node));
        match call.index {
            Some(index) => {
                out.extend(signature.map(|signature| Chunk::Signature { index, signature }));
                out.extend((!text.is_empty()).then_some(Chunk::ArgumentsDelta { index, text }));
            }
            None => {
                call.id = if call.id.is_empty() { id.detached() } else { take(&mut call.id) };
                // A name may come in pieces, or whole in every chunk.
                call.name = if name == call.name {
                    take(&mut call.name)
                } else {
                    Text::join([&call.name, &name], "")
                };
                call.signature = signature.or(call.signature.take());
                if !call.arguments.is_empty() && !call.name.is_empty() {
                    self.start_calls(place + 1, out);
                }
            }
        }
        Ok(())
    }

    /// Finds or makes the call that a delta belongs to. Some servers give every call index 0, and
    /// some give none, so a new id with a name also starts a call.
    fn place_of(
        &mut self,
        number: Option<u64>,
        id: &Text,
        name: &Text,
        out: &mut Vec<Chunk>,
    ) -> usize {
        let known = match number {
            _ if self.is_whole => None,
            Some(number) => self.numbered.get(&number).copied(),
            None if !id.is_empty() => {
                self.calls.iter().rposition(|call| call.id.escaped() == id.escaped())
            }
            None => self
                .calls
                .len()
                .checked_sub(1)
                .filter(|last| name.is_empty() || self.calls[*last].index.is_none()),
        };
        let is_another = |call: &Call| {
            !id.is_empty() && !call.id.is_empty() && call.id != *id && !name.is_empty()
        };
        known.filter(|place| !is_another(&self.calls[*place])).unwrap_or_else(|| {
            self.start_calls(self.calls.len(), out);
            self.numbered.extend(number.map(|number| (number, self.calls.len())));
            self.calls.push(Call::default());
            self.calls.len() - 1
        })
    }

    /// Starts those of the first `count` calls that have a name and have not started.
    fn start_calls(&mut self, count: usize, out: &mut Vec<Chunk>) {
        for place in 0..count {
            let waiting = &mut self.calls[place];
            if waiting.index.is_none() && !waiting.name.is_empty() {
                let mut call = ToolCall::new(
                    waiting.id.clone(),
                    waiting.name.clone(),
                    waiting.arguments.to_text(),
                );
                call.kind = waiting.kind;
                let mut block = Block::from(call);
                block.signature = waiting.signature.take();
                self.end_text(out);
                self.calls[place].index = Some(self.open_block(block, out));
            }
        }
    }

    fn end_blocks(&mut self, out: &mut Vec<Chunk>) {
        self.start_calls(self.calls.len(), out);
        self.calls.iter_mut().for_each(|call| call.end(out));
        self.end_text(out);
    }
}

/// What kept the model from finishing, if anything. Servers that stand in front of another API pass
/// on its reasons.
fn interruption(finish_reason: &str) -> Result<Option<StopReason>, LlmError> {
    Ok(Some(match reason_name(finish_reason).as_str() {
        "length" | "model_length" | "max_tokens" | "max_output_tokens" => StopReason::MaxTokens,
        "model_context_window_exceeded" => StopReason::ContextWindow,
        "content_filter" | "content_filtered" | "sensitive" | "safety" | "recitation"
        | "prohibited_content" | "refusal" => StopReason::ContentFilter,
        name if SERVER_FAILURES.contains(&name) || MODEL_FAILURES.contains(&name) => {
            let message = format!("the provider stopped with the reason `{finish_reason:.200}`");
            return Err(LlmError::new(ErrorKind::Provider, message));
        }
        _ => return Ok(None),
    }))
}

/// Gemini adds a detail after a colon.
fn reason_name(finish_reason: &str) -> String {
    finish_reason.split(':').next().unwrap_or_default().trim().to_ascii_lowercase()
}

/// `error` with the counts of `event`, if it is the model that failed.
#[cold]
fn with_billed_usage(error: LlmError, choice: Node<'_>, event: Node<'_>) -> LlmError {
    let reason = choice.find::<Cow<str>>("finish_reason").unwrap_or_default();
    match MODEL_FAILURES.contains(&reason_name(&reason).as_str()) {
        true => error.with_usage(USAGE.read(event).map(Box::new)),
        false => error,
    }
}

impl Call {
    fn end(&mut self, out: &mut Vec<Chunk>) {
        if let Some(index) = self.index
            && !self.has_ended
        {
            self.has_ended = true;
            out.push(Chunk::BlockEnd { index });
        }
    }
}
