//! Reads Responses replies and streams. Servers leave out indexes, change ids, and send content only
//! in closing events, so each item is completed from whichever event has it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use switchyard_protocol::json::Node;
use switchyard_protocol::{
    AggLlmResponse, Block, BlockKind, ErrorKind, LlmError, LlmResponseChunk as Chunk, ReplyStart,
    Stop, StopReason, Text,
};

use super::{FORMAT, USAGE, read_items};
use crate::EventReader;
use crate::formats::images::mark_generated_image;
use crate::formats::openai_citations::read_citation;
use crate::formats::replies::{fold, mark_program_call};
use crate::formats::{errors, opaque};

const MAX_OPEN_ITEMS: usize = 4096;

pub(super) fn whole(body: Node<'_>) -> Result<AggLlmResponse, LlmError> {
    errors::reported(body)?;
    body.required::<Node>("output").and_then(Node::array).map_err(errors::unreadable)?;
    let (mut reader, mut chunks) = (ResponseReader::default(), Vec::new());
    reader.finish(body, "", &mut chunks)?;
    let mut reply = fold(&chunks)?;
    body.mark_read("object");
    body.mark_read("error");
    reply.extensions = body.unread(&FORMAT);
    Ok(reply)
}

#[derive(Default)]
pub(super) struct ResponseReader {
    has_started: bool,
    has_calls: bool,
    next_index: usize,
    /// The items that are not done, by their place in the output.
    open: BTreeMap<u64, Item>,
    /// One more than the highest place seen.
    places: u64,
}

#[derive(Default)]
struct Item {
    /// The index of its block, once that has started.
    index: Option<usize>,
    /// What its deltas have been, if it has had any.
    streamed: Option<Streamed>,
    part: u64,
    has_citations: bool,
    /// A message starts with its first words, which tell text from a refusal.
    message: Option<Block>,
}

#[derive(Clone, Copy, PartialEq)]
enum Streamed {
    Text,
    Refusal,
    Summary,
    Reasoning,
    Arguments,
}

impl EventReader for ResponseReader {
    fn read(&mut self, event: Node<'_>, out: &mut Vec<Chunk>) -> Result<(), LlmError> {
        let member = |name| event.required::<Node>(name).map_err(errors::unreadable);
        let name = event.find::<Cow<str>>("type").unwrap_or_default();
        match name.strip_prefix("response.").unwrap_or(&name) {
            "output_text.delta" => self.delta(Streamed::Text, event, out),
            "function_call_arguments.delta" | "custom_tool_call_input.delta" => {
                self.delta(Streamed::Arguments, event, out)
            }
            "function_call_arguments.done" | "custom_tool_call_input.done" => {
                self.complete_arguments(event, out)
            }
            "reasoning_summary_text.delta" => self.delta(Streamed::Summary, event, out),
            "reasoning_text.delta" | "reasoning.delta" => {
                self.delta(Streamed::Reasoning, event, out)
            }
            "refusal.delta" => self.delta(Streamed::Refusal, event, out),
            "output_text.annotation.added" => self.cite(event, out),
            "created" | "in_progress" => self.start(member("response")?, out),
            "output_item.added" => {
                self.add(event.find("output_index").unwrap_or(self.places), member("item")?, out)?
            }
            "output_item.done" => self.complete(self.place_of(event), member("item")?, out),
            ending @ ("completed" | "incomplete" | "failed" | "cancelled") => {
                self.finish(member("response")?, ending, out)?;
                out.push(Chunk::End);
            }
            "error" => return Err(errors::read(event.get("error").unwrap_or(event), None)),
            _ => errors::reported(event)?,
        }
        Ok(())
    }

    fn is_error(&self, event: Node<'_>) -> bool {
        let is_named = |kind: Node<'_>| kind.is("error") || kind.is("response.failed");
        event.peek("type").is_some_and(is_named) || errors::reported(event).is_err()
    }
}

impl ResponseReader {
    fn start(&mut self, response: Node<'_>, out: &mut Vec<Chunk>) {
        if !std::mem::replace(&mut self.has_started, true) {
            let mut start = ReplyStart::default();
            (start.id, start.model) = (response.find("id"), response.find("model"));
            start.created = response.find::<f64>("created_at").map(|seconds| seconds as u64);
            out.push(Chunk::Start(Box::new(start)));
        }
    }

    /// Without an index, an event belongs to the latest open item, or else to a new one.
    #[inline]
    fn place_of(&self, event: Node<'_>) -> u64 {
        event
            .find("output_index")
            .or_else(|| self.open.last_key_value().map(|(place, _)| *place))
            .unwrap_or(self.places)
    }

    fn start_block(&mut self, block: Block, out: &mut Vec<Chunk>) -> usize {
        self.has_calls |= block.seen_through().iter().any(|inner| inner.as_tool_call().is_some());
        out.push(Chunk::BlockStart { index: self.next_index, block: Box::new(block) });
        self.next_index += 1;
        self.next_index - 1
    }

    fn add(&mut self, place: u64, node: Node<'_>, out: &mut Vec<Chunk>) -> Result<(), LlmError> {
        if self.open.len() >= MAX_OPEN_ITEMS {
            return Err(LlmError::new(
                ErrorKind::Decode,
                "the provider left more than 4,096 items open at once",
            ));
        }
        self.places = self.places.max(place.saturating_add(1));
        let mut item = Item::default();
        match &*node.find::<Cow<str>>("type").unwrap_or_default() {
            "message" => item.message = Some(message_head(node)),
            name @ ("reasoning" | "function_call" | "custom_tool_call") => {
                // A call whose name comes late starts with its closing event.
                let is_named =
                    |block: &Block| block.as_tool_call().is_none_or(|it| !it.name.is_empty());
                if let Some(mut block) = read_items::item(name, node).ok().filter(is_named) {
                    // Only the closing event has these whole.
                    (block.signature, block.extensions) = (None, None);
                    block.set_streamed(Text::default());
                    item.index = Some(self.start_block(block, out));
                }
            }
            _ => {}
        }
        self.open.insert(place, item);
        Ok(())
    }

    #[inline]
    fn delta(&mut self, kind: Streamed, event: Node<'_>, out: &mut Vec<Chunk>) {
        let Some(text) = event.find::<Text>("delta").filter(|text| !text.is_empty()) else {
            return;
        };
        let place = self.place_of(event);
        match self.open.get(&place) {
            Some(&Item { index: Some(index), streamed: Some(Streamed::Text), .. })
                if kind == Streamed::Text =>
            {
                out.push(Chunk::TextDelta { index, text });
            }
            None if self.open.len() >= MAX_OPEN_ITEMS => {}
            _ => {
                self.places = self.places.max(place.saturating_add(1));
                let mut item = self.open.remove(&place).unwrap_or_default();
                let part = event
                    .find("summary_index")
                    .or_else(|| event.find("content_index"))
                    .unwrap_or(0);
                self.extend(&mut item, kind, part, text, out);
                self.open.insert(place, item);
            }
        }
    }

    fn extend(
        &mut self,
        item: &mut Item,
        kind: Streamed,
        part: u64,
        text: Text,
        out: &mut Vec<Chunk>,
    ) {
        let is_reasoning = matches!(kind, Streamed::Summary | Streamed::Reasoning);
        match (item.index, item.streamed) {
            // A summary and the reasoning itself say the same, so the first to come is kept.
            (_, Some(earlier)) if is_reasoning && earlier != kind => return,
            (Some(index), Some(_)) if is_reasoning && item.part != part => {
                out.push(Chunk::ReasoningDelta { index, text: "\n\n".into() })
            }
            (Some(_), earlier) if earlier.is_none_or(|earlier| earlier == kind) => {}
            _ if kind == Streamed::Arguments => return,
            (open, _) => {
                out.extend(open.map(|index| Chunk::BlockEnd { index }));
                let mut block =
                    item.message.clone().unwrap_or_else(|| Block::text(Text::default()));
                block.kind = match kind {
                    Streamed::Text => BlockKind::Text(Text::default()),
                    Streamed::Refusal => BlockKind::Refusal(Text::default()),
                    _ => BlockKind::Reasoning(Text::default()),
                };
                item.index = Some(self.start_block(block, out));
            }
        }
        (item.streamed, item.part) = (Some(kind), part);
        out.extend(item.index.map(|index| match kind {
            Streamed::Text => Chunk::TextDelta { index, text },
            Streamed::Refusal => Chunk::RefusalDelta { index, text },
            Streamed::Arguments => Chunk::ArgumentsDelta { index, text },
            Streamed::Summary | Streamed::Reasoning => Chunk::ReasoningDelta { index, text },
        }));
    }

    fn complete_arguments(&mut self, event: Node<'_>, out: &mut Vec<Chunk>) {
        let whole = event.find::<Text>("arguments").or_else(|| event.find("input"));
        if let Some(text) = whole.filter(|text| !text.is_empty())
            && let Some(item @ &mut Item { index: Some(index), streamed: None, .. }) =
                self.open.get_mut(&self.place_of(event))
        {
            item.streamed = Some(Streamed::Arguments);
            out.push(Chunk::ArgumentsDelta { index, text });
        }
    }

    fn cite(&mut self, event: Node<'_>, out: &mut Vec<Chunk>) {
        let citation = event.get("annotation").and_then(read_citation);
        if let (Some(citation), Some(item @ &mut Item { index: Some(index), .. })) =
            (citation, self.open.get_mut(&self.place_of(event)))
        {
            item.has_citations = true;
            out.push(Chunk::Citation { index, citation });
        }
    }

    /// Ends the item at `place`, with whatever of it has not come in deltas.
    fn complete(&mut self, place: u64, node: Node<'_>, out: &mut Vec<Chunk>) {
        self.places = self.places.max(place.saturating_add(1));
        let mut item = self.open.remove(&place).unwrap_or_default();
        let name = node.find::<Cow<str>>("type").unwrap_or_default();
        let is_cut = node.find::<Cow<str>>("status").is_some_and(|status| status == "incomplete");
        if name == "message" {
            self.complete_message(&mut item, node, out);
        } else {
            let mut block = read_items::item(&name, node)
                .unwrap_or_else(|_| opaque(&FORMAT, &name, node, None));
            if name == "image_generation_call" && node.peek("result").is_some() {
                mark_generated_image(&mut block, &FORMAT);
            }
            mark_program_call(&mut block, node, &FORMAT);
            match item.index {
                Some(index) => {
                    let (signature, extensions) =
                        (block.signature.clone(), block.extensions.clone());
                    out.extend(
                        block
                            .into_chunks(index)
                            .filter(|chunk| item.streamed.is_none() && chunk.delta().is_some()),
                    );
                    out.extend(signature.map(|signature| Chunk::Signature { index, signature }));
                    out.extend(
                        extensions.map(|extensions| Chunk::Extensions { index, extensions }),
                    );
                }
                None => item.index = Some(self.start_block(block, out)),
            }
        }
        let is_cut_call = is_cut && name.ends_with("_call");
        if !is_cut_call && let Some(index) = item.index {
            out.push(Chunk::BlockEnd { index });
        }
    }

    fn complete_message(&mut self, item: &mut Item, node: Node<'_>, out: &mut Vec<Chunk>) {
        let (is_streamed, has_citations) = (item.streamed.is_some(), item.has_citations);
        item.message = item.message.take().or_else(|| Some(message_head(node)));
        if let Some(text) = node.find::<Text>("content").filter(|it| !is_streamed && !it.is_empty())
        {
            self.extend(item, Streamed::Text, 0, text, out);
        }
        for (number, part) in node.find_list("content").enumerate() {
            let words = [(Streamed::Text, "text"), (Streamed::Refusal, "refusal")]
                .map(|(kind, name)| Some((kind, part.find::<Text>(name)?)));
            if let Some((kind, text)) =
                words.into_iter().flatten().find(|(_, text)| !is_streamed && !text.is_empty())
            {
                self.extend(item, kind, 0, text, out);
            }
            for mut citation in
                part.find_list("annotations").filter(|_| !has_citations).filter_map(read_citation)
            {
                // A range counts from its own part, and the parts are joined here.
                citation.range = citation.range.filter(|_| number == 0);
                out.extend(item.index.map(|index| Chunk::Citation { index, citation }));
            }
        }
    }

    /// `ending` is the status that the name of the closing event gives, if there is one.
    fn finish(
        &mut self,
        response: Node<'_>,
        ending: &str,
        out: &mut Vec<Chunk>,
    ) -> Result<(), LlmError> {
        errors::reported(response)?;
        self.start(response, out);
        let seen = self.places;
        for (place, node) in (0..).zip(response.find_list("output")) {
            if place >= seen || self.open.contains_key(&place) {
                self.complete(place, node, out);
            }
        }
        out.extend(USAGE.read(response).map(|usage| Chunk::Usage(Box::new(usage))));

        let stated =
            response.find::<String>("status").filter(|_| matches!(ending, "" | "completed"));
        let status = stated.unwrap_or_else(|| ending.to_owned());
        let why =
            response.get("incomplete_details").and_then(|details| details.find::<String>("reason"));
        let mut stop = Stop::from(match (status.as_str(), why.as_deref()) {
            ("failed" | "cancelled", _) => {
                return Err(LlmError::new(
                    ErrorKind::Provider,
                    format!("the provider's response is {status}"),
                ));
            }
            (_, Some("content_filter")) => StopReason::ContentFilter,
            ("incomplete", _) => StopReason::MaxTokens,
            ("queued" | "in_progress", _) => StopReason::Paused,
            _ if self.has_calls => StopReason::ToolUse,
            _ => StopReason::EndTurn,
        });
        stop.raw_reason = why.or(Some(status));
        out.push(Chunk::Stop(Box::new(stop)));
        Ok(())
    }
}

/// An empty text block with what a message item says of itself.
fn message_head(node: Node<'_>) -> Block {
    let mut block = Block::text(Text::default());
    (block.item_id, block.phase) =
        (node.find::<Text>("id").map(|id| id.detached()), node.find("phase"));
    block
}
