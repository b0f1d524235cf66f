//! Reads Converse replies and streams. An event is an object whose one member has the event's name.

use std::borrow::Cow;

use switchyard_protocol::json::Node;
use switchyard_protocol::{
    AggLlmResponse, BilledTier, Block, ErrorKind, LlmError, LlmResponseChunk as Chunk, Stop,
    StopReason, Text, ToolCall, Usage,
};

use super::FORMAT;
use crate::EventReader;
use crate::formats::replies::fold;
use crate::formats::{errors, read_signature};

/// Past this many, the oldest call counts as ended.
const MAX_OPEN_CALLS: usize = 256;
const LONG_CACHE_SECONDS: u32 = 3600;

pub(super) fn whole(body: Node<'_>) -> Result<AggLlmResponse, LlmError> {
    errors::reported(body)?;
    let output = body.required::<Node>("output").map_err(errors::unreadable)?;
    let blocks = output.get("message").into_iter().flat_map(|message| message.find_list("content"));
    let (mut reader, mut chunks) = (ConverseReader::default(), Vec::new());
    for (number, block) in (0..).zip(blocks) {
        // A whole block says what its start and its deltas would.
        reader.start_call(number, block, &mut chunks);
        reader.add(number, block, &mut chunks)?;
        reader.end(number, &mut chunks);
    }
    chunks.push(Chunk::Stop(Box::new(reader.stop(body)?)));
    chunks.extend(usage(body));
    fold(&chunks)
}

#[derive(Default)]
pub(super) struct ConverseReader {
    next_index: usize,
    /// The text or reasoning that is being written. Neither has an event for its start.
    prose: Option<OpenProse>,
    calls: Vec<OpenCall>,
    has_callers_call: bool,
    has_stopped: bool,
    /// A failure ends the stream, so it waits for the counts that follow it.
    failure: Option<Stop>,
}

struct OpenProse {
    number: u64,
    index: usize,
    is_reasoning: bool,
}

struct OpenCall {
    number: u64,
    /// A call that Bedrock runs itself has none, since it is not for the caller.
    index: Option<usize>,
}

impl EventReader for ConverseReader {
    fn read(&mut self, event: Node<'_>, out: &mut Vec<Chunk>) -> Result<(), LlmError> {
        let Some((name, body)) = event.members().next() else { return Ok(()) };
        let number = body.find("contentBlockIndex").unwrap_or(0);
        let member = |name| body.required::<Node>(name).map_err(errors::unreadable);
        match &*name.to::<Cow<str>>().unwrap_or_default() {
            "contentBlockDelta" => self.add(number, member("delta")?, out)?,
            "contentBlockStart" => {
                body.get("start").inspect(|start| self.start_call(number, *start, out));
            }
            "contentBlockStop" => self.end(number, out),
            "messageStart" => out.push(Chunk::Start(Box::default())),
            "messageStop" => {
                self.end_prose(out);
                match self.stop(body)? {
                    stop if stop.reason == StopReason::Failed => self.failure = Some(stop),
                    stop => {
                        out.push(Chunk::Stop(Box::new(stop)));
                        self.has_stopped = true;
                    }
                }
            }
            "metadata" => {
                out.extend(usage(body));
                out.extend(self.has_stopped.then_some(Chunk::End));
                self.read_end_of_body(out);
            }
            name if name.ends_with("Exception") => return Err(errors::read(body, None)),
            _ => errors::reported(event)?,
        }
        Ok(())
    }

    fn read_end_of_body(&mut self, out: &mut Vec<Chunk>) {
        if let Some(failure) = self.failure.take() {
            out.extend([Chunk::Stop(Box::new(failure)), Chunk::End]);
        }
    }
}

impl ConverseReader {
    fn start_call(&mut self, number: u64, start: Node<'_>, out: &mut Vec<Chunk>) {
        let Some(call) = start.get("toolUse") else { return };
        self.end_prose(out);
        self.end(number, out);
        if self.calls.len() == MAX_OPEN_CALLS {
            self.end(self.calls[0].number, out);
        }
        let is_callers = !call.peek("type").is_some_and(|kind| kind.is("server_tool_use"));
        let text = |name| call.find::<Text>(name).unwrap_or_default();
        let index = is_callers.then(|| {
            self.start(ToolCall::new(text("toolUseId"), text("name"), Text::default()).into(), out)
        });
        self.has_callers_call |= is_callers;
        self.calls.push(OpenCall { number, index });
    }

    fn start(&mut self, block: Block, out: &mut Vec<Chunk>) -> usize {
        out.push(Chunk::BlockStart { index: self.next_index, block: Box::new(block) });
        self.next_index += 1;
        self.next_index - 1
    }

    fn add(&mut self, number: u64, delta: Node<'_>, out: &mut Vec<Chunk>) -> Result<(), LlmError> {
        if let Some(text) = delta.find("text") {
            self.add_text(number, text, out);
        } else if let Some(call) = delta.get("toolUse") {
            let Some(open) = self.calls.iter().rfind(|open| open.number == number) else {
                let message = "the provider sent arguments for a tool call that is not open";
                return Err(LlmError::new(ErrorKind::Decode, message));
            };
            let input = call.get("input").map(|it| it.to().unwrap_or_else(|| it.raw().to_text()));
            if let (Some(index), Some(text)) = (open.index, input.filter(|it| !it.is_empty())) {
                out.push(Chunk::ArgumentsDelta { index, text });
            }
        } else if let Some(reasoning) = delta.get("reasoningContent") {
            self.add_reasoning(number, reasoning, out);
        } else if let Some(cited) = delta.get("citationsContent") {
            for text in cited.find_list("content").filter_map(|passage| passage.find("text")) {
                self.add_text(number, text, out);
            }
        }
        Ok(())
    }

    fn add_text(&mut self, number: u64, text: Text, out: &mut Vec<Chunk>) {
        if !text.is_empty() {
            let index = self.prose_index(number, false, out);
            out.push(Chunk::TextDelta { index, text });
        }
    }

    fn add_reasoning(&mut self, number: u64, reasoning: Node<'_>, out: &mut Vec<Chunk>) {
        let readable = reasoning.get("reasoningText").unwrap_or(reasoning);
        if let Some(text) = readable.find::<Text>("text").filter(|text| !text.is_empty()) {
            let index = self.prose_index(number, true, out);
            out.push(Chunk::ReasoningDelta { index, text });
        }
        let redacted = reasoning.find::<Text>("redactedContent");
        let is_redacted = redacted.is_some();
        if let Some(mut signature) =
            read_signature(&FORMAT, redacted.or(readable.find("signature")))
        {
            signature.redacted = is_redacted;
            let index = self.prose_index(number, true, out);
            out.push(Chunk::Signature { index, signature });
        }
    }

    /// The index of the block `number`, which is started if it is new.
    fn prose_index(&mut self, number: u64, is_reasoning: bool, out: &mut Vec<Chunk>) -> usize {
        if let Some(open) = &self.prose
            && (open.number, open.is_reasoning) == (number, is_reasoning)
        {
            return open.index;
        }
        self.end_prose(out);
        let empty = Text::default();
        let block = if is_reasoning { Block::reasoning(empty) } else { Block::text(empty) };
        let index = self.start(block, out);
        self.prose = Some(OpenProse { number, index, is_reasoning });
        index
    }

    fn end_prose(&mut self, out: &mut Vec<Chunk>) {
        out.extend(self.prose.take().map(|open| Chunk::BlockEnd { index: open.index }));
    }

    fn end(&mut self, number: u64, out: &mut Vec<Chunk>) {
        if self.prose.as_ref().is_some_and(|open| open.number == number) {
            self.end_prose(out);
        }
        let ended = self.calls.extract_if(.., |open| open.number == number);
        out.extend(ended.filter_map(|call| call.index).map(|index| Chunk::BlockEnd { index }));
    }

    fn stop(&self, holder: Node<'_>) -> Result<Stop, LlmError> {
        let reason: String = holder.required("stopReason").map_err(errors::unreadable)?;
        let mut stop = Stop::from(match reason.as_str() {
            "tool_use" if self.has_callers_call => StopReason::ToolUse,
            "stop_sequence" => StopReason::StopSequence,
            "max_tokens" => StopReason::MaxTokens,
            "model_context_window_exceeded" => StopReason::ContextWindow,
            "guardrail_intervened" | "content_filtered" | "refusal" => StopReason::ContentFilter,
            "malformed_model_output" | "malformed_tool_use" => StopReason::Failed,
            _ => StopReason::EndTurn,
        });
        let models_own = holder.get("additionalModelResponseFields");
        stop.sequence =
            models_own.and_then(|it| it.get("delta").unwrap_or(it).find("stop_sequence"));
        stop.raw_reason = Some(reason);
        Ok(stop)
    }
}

fn usage(holder: Node<'_>) -> Option<Chunk> {
    let counts = holder.get("usage")?;
    let mut usage = Usage::default();
    usage.cached_input_tokens = counts.find("cacheReadInputTokens");
    usage.cache_write_tokens = counts.find("cacheWriteInputTokens");
    usage.output_tokens = counts.find("outputTokens");
    // `inputTokens` leaves out what the cache read or wrote.
    let prompt = [counts.find("inputTokens"), usage.cached_input_tokens, usage.cache_write_tokens];
    usage.input_tokens = prompt.into_iter().flatten().reduce(u64::saturating_add);
    // Bedrock always counts, so zeros mean that no model ran, as when a guardrail blocks a prompt.
    usage.charges.is_waived = (usage.input_tokens, usage.output_tokens) == (Some(0), Some(0));

    let is_long = |write: &Node<'_>| write.peek("ttl").is_some_and(|lifetime| lifetime.is("1h"));
    let long_write = counts.find_list("cacheDetails").find(is_long);
    if let Some(tokens @ 1..) = long_write.and_then(|write| write.find::<u64>("inputTokens")) {
        usage.charges.long_cache_write_tokens = tokens.try_into().unwrap_or(u32::MAX);
        usage.charges.long_cache_seconds = LONG_CACHE_SECONDS;
    }
    let tier = holder.get("serviceTier").and_then(|tier| tier.find::<Cow<str>>("type"));
    usage.charges.service_tier = match tier.as_deref() {
        Some("priority") => Some(BilledTier::Fast),
        Some("flex") => Some(BilledTier::Flex),
        _ => None,
    };
    Some(Chunk::Usage(Box::new(usage)))
}
