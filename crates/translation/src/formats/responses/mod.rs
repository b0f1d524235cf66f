//! OpenAI Responses.

mod compaction;
pub(super) mod on_chat_path;
mod read_items;
mod read_reply;
mod read_request;
mod reasoning_items;
mod stand_ins;
pub(super) mod stored;
mod write_events;
mod write_items;
mod write_reply;
mod write_request;

use switchyard_protocol::json::{JsonError, Node, Writer};
use switchyard_protocol::{
    AggLlmResponse, Block, BlockKind, CallKind, FormatId, LlmError, LlmRequest, RawJson, Text,
    WireFormat,
};

pub use self::reasoning_items::ReasoningItems;
use super::openai;
use super::openai_error::Failure;
use super::openai_usage::UsageNames;
use crate::call_id::CallIds;
use crate::format_traits::Counting;
use crate::{
    Caller, Codec, EventReader, EventWriter, FormatTraits, HttpBinding, Rules, StoredItem, Weight,
};

static FORMAT: FormatId = WireFormat::OpenAiResponses.id();

pub(super) const USAGE: UsageNames = UsageNames {
    input: "input_tokens",
    input_details: "input_tokens_details",
    output: "output_tokens",
    output_details: "output_tokens_details",
};

const REPLY_ID_PREFIX: &str = "resp_";
/// The name of the caller's tool search, which has none on the wire.
const TOOL_SEARCH: &str = "tool_search";

pub(super) struct Responses;

impl Codec for Responses {
    fn format(&self) -> FormatId {
        FORMAT.clone()
    }

    fn decode_request(&self, body: Node<'_>) -> Result<LlmRequest, JsonError> {
        read_request::request(body)
    }

    fn encode_request(&self, request: &LlmRequest, rules: &Rules, out: &mut Writer<'_>) {
        write_request::request(request, rules, out);
    }

    fn decode_response(&self, body: Node<'_>) -> Result<AggLlmResponse, LlmError> {
        read_reply::whole(body)
    }

    fn encode_response(&self, reply: &AggLlmResponse, caller: &Caller, out: &mut Writer<'_>) {
        write_reply::whole(reply, caller, out);
    }

    fn encode_error(&self, error: &LlmError, out: &mut Writer<'_>) -> u16 {
        let failure = Failure::of(error);
        failure.write(out);
        failure.status
    }

    fn event_reader(&self) -> Box<dyn EventReader> {
        Box::<read_reply::ResponseReader>::default()
    }

    fn event_writer(&self, caller: &Caller) -> Box<dyn EventWriter> {
        Box::new(write_events::ResponseWriter::new(caller, self.traits()))
    }

    fn traits(&self) -> &'static FormatTraits {
        &FormatTraits {
            reply_id_prefix: REPLY_ID_PREFIX,
            call_ids: CallIds::UpTo64,
            stores_replies: true,
            restates_content: true,
            checked_members: &[
                "input",
                "previous_response_id",
                "conversation",
                "store",
                "max_output_tokens",
            ],
            count: Some(Counting {
                members: &[
                    "model",
                    "instructions",
                    "input",
                    "tools",
                    "tool_choice",
                    "parallel_tool_calls",
                    "reasoning",
                    "text",
                    "truncation",
                    "previous_response_id",
                    "conversation",
                ],
                total: "input_tokens",
                constants: &[("object", "response.input_tokens")],
                write_request: None,
            }),
            compact: Some(compaction::COMPACTING),
            ..FormatTraits::DEFAULT
        }
    }

    fn http(&self) -> Option<&'static HttpBinding> {
        Some(&HttpBinding {
            path: "responses",
            count_path: Some("responses/input_tokens"),
            compact_path: Some("responses/compact"),
            ..openai::HTTP
        })
    }

    fn weigh(&self, name: &str, value: &RawJson) -> Weight {
        match name {
            "background" | "prompt" => Weight::Guarantee,
            "type" | "include" | "client_metadata" | "summary" | "logprobs" => Weight::Nothing,
            _ => openai::weigh(name, value),
        }
    }

    fn signatures<'a>(&self, payload: Node<'a>) -> Vec<Node<'a>> {
        let listed = payload
            .peek("response")
            .unwrap_or(payload)
            .peek("output")
            .into_iter()
            .flat_map(Node::items);
        let reasoning = listed
            .chain(payload.peek("item"))
            .filter(|item| item.peek("type").is_some_and(|kind| kind.is("reasoning")));
        reasoning.filter_map(|item| item.peek("encrypted_content")).collect()
    }

    fn model_name<'a>(&self, payload: Node<'a>) -> Option<Node<'a>> {
        payload.peek("response").unwrap_or(payload).peek("model")
    }

    fn item_id(&self, reply_id: &str, index: usize, block: &Block) -> Option<String> {
        Some(mint_item_id(reply_id, index, block))
    }

    fn stored_item(&self, opaque: Node<'_>) -> Option<StoredItem> {
        let id = opaque.find::<Text>("id")?.detached();
        let is_label = |name: Node<'_>| ["type", "id", "status"].iter().any(|label| name.is(label));
        let is_null = |value: Node<'_>| value.raw().as_str() == "null";
        let is_bare = opaque.members().all(|(name, value)| is_label(name) || is_null(value));
        Some(StoredItem { id, is_bare })
    }
}

/// Callers send these ids back, and OpenAI checks that each starts as its type's do.
fn mint_item_id(reply_id: &str, index: usize, block: &Block) -> String {
    let prefix = match &block.kind {
        BlockKind::Reasoning(_) => "rs",
        BlockKind::ToolCall(call) if call.kind == CallKind::Freeform => "ctc",
        BlockKind::ToolCall(call) if call.kind == CallKind::Search => "tsc",
        BlockKind::ToolCall(_) => "fc",
        _ => "msg",
    };
    format!("{prefix}_{:.48}_{index}", reply_id.trim_start_matches(REPLY_ID_PREFIX))
}
