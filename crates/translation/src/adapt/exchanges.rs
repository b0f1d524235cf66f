//! Pairs each tool call with one result, directly after its turn, under an id that is legal.

use std::collections::{HashMap, VecDeque};
use std::mem::take;

use switchyard_protocol::{Block, BlockKind, Message, Role, Text, ToolResult};

use super::{Adapter, framed};
use crate::call_id::{CallIds, UsedIds};

const MISSING_RESULT: &str = "The tool call was interrupted, and has no result.";
const MEDIA_POINTER: &str = "The attachment of this result follows in the next user message.";

impl Adapter<'_> {
    /// Rebuilds the conversation as assistant turns, each followed by its results and then by
    /// whatever else was said before the next one.
    pub(super) fn pair_calls(&mut self, messages: Vec<Message>) -> Vec<Message> {
        let mut out: Vec<Message> = Vec::with_capacity(messages.len() + 2);
        let mut span = Vec::new();
        for message in messages {
            match (message.role, out.last_mut()) {
                (Role::Assistant, Some(turn))
                    if span.is_empty() && turn.role == Role::Assistant =>
                {
                    turn.prefill = message.prefill;
                    turn.content.extend(message.content);
                }
                (Role::Assistant, _) => {
                    self.close_turn(&mut span, &mut out);
                    out.push(message);
                }
                _ => span.push(message),
            }
        }
        self.close_turn(&mut span, &mut out);
        out
    }

    /// Appends `span`, the messages since the last assistant turn, to `out`.
    fn close_turn(&mut self, span: &mut Vec<Message>, out: &mut Vec<Message>) {
        if let Some(turn) = out.last_mut() {
            // Providers refuse reasoning that led to nothing.
            while turn.content.pop_if(|block| block.as_reasoning().is_some()).is_some() {
                self.dropped("reasoning");
            }
        }
        out.pop_if(|turn| turn.content.is_empty());

        let calls = out
            .last()
            .filter(|turn| turn.role == Role::Assistant)
            .into_iter()
            .flat_map(Message::tool_calls);
        let mut open = OpenCalls::new(calls.map(|call| &call.id));
        let mut results = Vec::with_capacity(open.ids.len());
        for message in span
            .iter_mut()
            .filter(|message| message.content.iter().any(|block| block.as_tool_result().is_some()))
        {
            for block in take(&mut message.content) {
                match block.kind {
                    BlockKind::ToolResult(ref result) if open.answer(&result.call_id) => {
                        results.push(block)
                    }
                    BlockKind::ToolResult(orphan) => {
                        message.content.push(Block::text(framed(
                            "Output of the tool call ",
                            &orphan.call_id,
                            ":",
                        )));
                        message.content.extend(
                            orphan
                                .content
                                .into_iter()
                                .filter(|inner| !matches!(inner.kind, BlockKind::ToolReference(_))),
                        );
                        self.emulated("unpaired_result");
                    }
                    _ => message.content.push(block),
                }
            }
            // Marks a message that held nothing else, so that it is not taken for an empty turn.
            message.role = if message.content.is_empty() { Role::Tool } else { Role::User };
        }
        for call in out
            .last()
            .into_iter()
            .flat_map(Message::tool_calls)
            .filter(|call| open.answer(&call.id))
        {
            let mut result = ToolResult::new(call.id.clone(), vec![Block::text(MISSING_RESULT)]);
            (result.is_error, result.kind) = (self.rules.error_flag, call.kind);
            results.push(result.into());
            self.repaired("missing_result");
        }

        let attachments = if self.rules.media_in_results {
            Vec::new()
        } else {
            self.take_attachments(&mut results)
        };
        let groups = [(Role::Tool, results), (Role::User, attachments)];
        out.extend(
            groups
                .into_iter()
                .filter(|(_, blocks)| !blocks.is_empty())
                .map(|(role, blocks)| Message::new(role, blocks)),
        );
        out.extend(
            span.drain(..)
                .filter(|message| message.role != Role::Tool || !message.content.is_empty()),
        );
    }

    fn take_attachments(&mut self, results: &mut [Block]) -> Vec<Block> {
        let mut attachments = Vec::new();
        for block in results {
            let BlockKind::ToolResult(result) = &mut block.kind else { continue };
            if result.content.iter().any(|inner| inner.as_text().is_none()) {
                attachments.push(Block::text(framed(
                    "Attached to the result of the tool call ",
                    &result.call_id,
                    ":",
                )));
                attachments
                    .extend(result.content.extract_if(.., |inner| inner.as_text().is_none()));
                result.content.push(Block::text(MEDIA_POINTER));
                self.emulated("media_in_result");
            }
        }
        attachments
    }

    /// Replaces illegal and repeated ids, in each call and in its result alike.
    pub(super) fn fit_call_ids(&mut self, messages: &mut [Message]) {
        if !self.translating && self.rules.call_ids == CallIds::Any {
            return;
        }
        let mut used = UsedIds::with_capacity(messages.len() / 2);
        // For each id that the caller used in this turn, the ids sent for it, if any had to change.
        let mut sent: HashMap<Text, VecDeque<Text>> = HashMap::new();
        for message in messages {
            let calls = || message.content.iter().filter_map(Block::as_tool_call);
            let substitutes: Vec<_> =
                calls().map(|call| used.substitute(&call.id, self.rules.call_ids)).collect();
            if !substitutes.is_empty() {
                sent.clear();
            }
            let changes = substitutes.iter().any(Option::is_some);
            let mut substitutes = substitutes.into_iter();
            for block in &mut message.content {
                match &mut block.kind {
                    BlockKind::ToolCall(call) if changes => {
                        let id = substitutes.next().flatten().unwrap_or_else(|| call.id.clone());
                        sent.entry(std::mem::replace(&mut call.id, id.clone()))
                            .or_default()
                            .push_back(id);
                        self.emulated("call_id");
                    }
                    BlockKind::ToolResult(result) if !sent.is_empty() => {
                        if let Some(id) =
                            sent.get_mut(&result.call_id).and_then(VecDeque::pop_front)
                        {
                            result.call_id = id;
                        }
                    }
                    _ => {}
                }
            }
        }
    }
}

/// The ids of one turn's calls that still lack a result.
struct OpenCalls {
    /// Sorted, so that a turn with very many calls stays cheap. Each has its number of calls.
    ids: Vec<(Text, usize)>,
}

impl OpenCalls {
    fn new<'a>(ids: impl Iterator<Item = &'a Text>) -> Self {
        let mut ids: Vec<_> = ids.map(|id| (id.clone(), 1)).collect();
        ids.sort_by(|a, b| a.0.escaped().cmp(b.0.escaped()));
        ids.dedup_by(|repeat, first| {
            first.1 += usize::from(repeat.0.escaped() == first.0.escaped());
            repeat.0.escaped() == first.0.escaped()
        });
        Self { ids }
    }

    /// Notes a result, and returns whether a call was waiting for it.
    fn answer(&mut self, id: &Text) -> bool {
        let place = self.ids.binary_search_by(|(open, _)| open.escaped().cmp(id.escaped()));
        let waiting =
            place.ok().map(|place| &mut self.ids[place].1).filter(|waiting| **waiting > 0);
        waiting.map(|waiting| *waiting -= 1).is_some()
    }
}
