//! OpenAI Chat Completions, and the many servers that copy it.

mod read_reply;
mod read_request;
mod reasoning;
mod write_reply;
mod write_request;

use switchyard_protocol::json::{JsonError, Node, Outline, Writer};
use switchyard_protocol::{AggLlmResponse, FormatId, LlmError, LlmRequest, RawJson, WireFormat};

use super::openai;
use super::openai_error::Failure;
use super::openai_usage::UsageNames;
use crate::call_id::CallIds;
use crate::{Caller, Codec, EventReader, EventWriter, FormatTraits, HttpBinding, Rules, Weight};

static FORMAT: FormatId = WireFormat::OpenAiChat.id();

const USAGE: UsageNames = UsageNames {
    input: "prompt_tokens",
    input_details: "prompt_tokens_details",
    output: "completion_tokens",
    output_details: "completion_tokens_details",
};

/// The members that servers put reasoning text in. The first is ours.
const REASONING: [&str; 2] = ["reasoning_content", "reasoning"];
/// OpenRouter's list of signed reasoning, which also carries our envelopes.
const DETAILS: &str = "reasoning_details";
const MAX_TOKENS: [&str; 2] = ["max_completion_tokens", "max_tokens"];
/// The request used `functions`, and expects its reply in the shape that went with them.
const LEGACY: &str = "functions";
const WEB_SEARCH: &str = "web_search_options";

pub(super) struct Chat;

impl Codec for Chat {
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
        Box::<read_reply::ChunkReader>::default()
    }

    fn event_writer(&self, caller: &Caller) -> Box<dyn EventWriter> {
        Box::new(write_reply::ChunkWriter::new(caller))
    }

    fn reply_count(&self, request: &LlmRequest) -> u64 {
        unread_number(request, "n").map_or(1, |n| n.clamp(1.0, u32::MAX.into()) as u64)
    }

    fn largest_output_limit(&self, request: &LlmRequest) -> Option<u64> {
        let mut largest = request.output.max_tokens?;
        for other in MAX_TOKENS.into_iter().filter_map(|name| unread_number(request, name)) {
            // llama.cpp takes -1 for no limit.
            if other < 0.0 {
                return None;
            }
            largest = largest.max(other as u64);
        }
        Some(largest)
    }

    fn limit_output(&self, request: &mut LlmRequest, tokens: u64) {
        request.limit_output(tokens);
        // Of a limit that was given twice, some servers read the one that was left unread here.
        if let Some(own) = &mut request.extensions {
            for name in MAX_TOKENS {
                if own.get(name).is_some() {
                    own.insert(name, serde_json::Value::from(tokens).into());
                }
            }
        }
    }

    fn traits(&self) -> &'static FormatTraits {
        &FormatTraits {
            reply_id_prefix: "chatcmpl-",
            call_ids: CallIds::UpTo40,
            flat_turns: true,
            end_is_optional: true,
            checked_members: &["messages", "n", MAX_TOKENS[0], MAX_TOKENS[1]],
            ..FormatTraits::DEFAULT
        }
    }

    fn http(&self) -> Option<&'static HttpBinding> {
        Some(&HttpBinding { path: "chat/completions", ..openai::HTTP })
    }

    fn weigh(&self, name: &str, value: &RawJson) -> Weight {
        match name {
            "n" if value.as_bytes() == b"1" => Weight::Nothing,
            "modalities" if !value.as_str().contains("audio") => Weight::Nothing,
            "response_format"
                if value
                    .document()
                    .is_ok_and(|format| format.root().find("type") == Some("text".to_owned())) =>
            {
                Weight::Nothing
            }
            "n" | "modalities" | "audio" | "grammar" | "response_format" | "function_call" => {
                Weight::Guarantee
            }
            _ => openai::weigh(name, value),
        }
    }

    fn ask_for_usage(&self, body: &Outline) -> Option<(&'static str, RawJson)> {
        let given = body.get("stream_options").and_then(|options| options.document().ok());
        let options = given.as_ref().map(|options| options.root());
        if options.and_then(|options| options.find("include_usage")) == Some(true) {
            return None;
        }
        let options = Writer::object(32, |out| {
            let others = options
                .into_iter()
                .flat_map(Node::members)
                .filter(|(name, _)| !name.is("include_usage"));
            others.for_each(|(name, value)| out.entry(name.raw(), value.raw()));
            out.member("include_usage", true);
        });
        Some(("stream_options", options))
    }
}

/// Where Gemini puts the signature of a call.
fn call_signature(call: Node<'_>) -> Option<switchyard_protocol::Text> {
    call.peek("extra_content")?.peek("google")?.find("thought_signature")
}

/// A number among the request's unknown members. Servers that use Pydantic also take it in quotes.
fn unread_number(request: &LlmRequest, name: &str) -> Option<f64> {
    match request.extensions.as_ref()?.get(name)?.to_value().ok()? {
        serde_json::Value::String(text) => {
            text.trim().parse().ok().filter(|it: &f64| it.is_finite())
        }
        other => other.as_f64(),
    }
}
