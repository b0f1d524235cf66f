//! The lines that users write.

use bytes::Bytes;
use serde_json::{Value, json};
use switchyard_protocol::envelope::{Request, Response};
use switchyard_protocol::llm::{LlmRequest, Message, Role};
use switchyard_protocol::metadata::Metadata;
use switchyard_protocol::{
    AggLlmResponse, FormatId, InstructionBlock, LlmResponse, LlmResponseChunk,
    LlmResponseStreamEvent, ModelId, PreservationMetadata, ProviderExtensions, ProviderStreamEvent,
    RawEvent, RawJson, SamplingParams, StopReason, Usage, WireFormat, text_response,
};

use crate::generate::parse;

#[test]
fn a_request_is_built_by_literal() {
    let request = Request {
        llm_request: LlmRequest {
            model: Some("auto".into()),
            messages: vec![Message::text(Role::User, "Why is the build red?")],
            ..Default::default()
        },
        raw_request: None,
        metadata: Some(Metadata::default()),
    };

    let at_root: switchyard_protocol::Request = request.clone();
    assert_eq!(at_root.llm_request, request.llm_request);
    assert_eq!(request.llm_request.messages[0].joined_text(), "Why is the build red?");
    assert!(Request::default().llm_request.messages.is_empty());
}

#[test]
fn a_response_learns_who_served_it() {
    let mut response = Response {
        llm_response: LlmResponse::Agg(text_response(None, "A test fails.")),
        metadata: None,
    };
    assert_eq!(response.served_model(), None);
    response.set_served_model(&ModelId::from("small"));
    assert_eq!(response.served_model().map(ModelId::as_str), Some("small"));
}

#[test]
fn a_format_has_one_name() {
    let formats =
        [WireFormat::OpenAiChat, WireFormat::OpenAiResponses, WireFormat::AnthropicMessages];
    let names = ["openai_chat", "openai_responses", "anthropic_messages"];
    assert_eq!(formats.map(FormatId::from), names.map(FormatId::from));
    assert_eq!(json!(formats), json!(names));
}

#[test]
fn raw_json_comes_from_a_value_but_may_not_go_back() {
    let value = json!({"model": "auto"});
    assert_eq!(Value::try_from(&RawJson::from(value.clone())).unwrap(), value);
    assert!(Value::try_from(&RawJson::parse(r#""\ud83d""#).unwrap()).is_err());
}

#[test]
fn replacing_what_an_event_means_drops_the_providers_event() {
    let chunk = LlmResponseChunk::TextDelta { index: 0, text: "A test".into() };
    let source = FormatId::from(WireFormat::OpenAiChat);
    let raw = json!({"system_fingerprint": "fp_abc"});

    let mut event = LlmResponseStreamEvent::preserved(source.clone(), raw.clone(), [chunk.clone()]);
    assert_eq!(event.preservation(), Some(&ProviderStreamEvent { source, raw: raw.into() }));
    assert_eq!(event.normalized(), std::slice::from_ref(&chunk));

    event.replace_normalized(vec![chunk.clone()]);
    assert_eq!(event.preservation(), None);
    assert_eq!(event, LlmResponseStreamEvent::new([chunk.clone()]));
    assert_eq!(event, chunk.into());
}

#[test]
fn a_raw_event_reads_as_a_value_if_it_holds_json() {
    let read = |frame: &'static str| RawEvent::from(Bytes::from(frame)).to_value();
    for frame in [
        "data: {\"n\": 1}\n\n",
        "\u{feff}data:{\"n\": 1}\r\r",
        ": note\r\nevent: e\r\ndata: {\"n\":\r\nid: 7\r\ndata: 1}\r\n\r\n",
    ] {
        assert_eq!(read(frame), Some(json!({"n": 1})), "{frame:?}");
    }
    assert_eq!([": data: 1\n\n", "data: [DONE]\n\n", "data:\n\n"].map(read), [None, None, None]);
    assert_eq!(RawEvent::from(json!([1])).to_value(), Some(json!([1])));
}

#[test]
fn a_request_is_untouched_until_something_that_is_sent_changes() {
    let mut decoded =
        LlmRequest { messages: vec![Message::text(Role::User, "Hi")], ..Default::default() };
    decoded.preservation = PreservationMetadata::new("own".into(), &parse("{ }"), decoded.clone());
    let body_after = |edit: fn(&mut LlmRequest)| {
        let mut request = decoded.clone();
        edit(&mut request);
        request.untouched_body().map(|outline| outline.bytes().clone())
    };

    assert_eq!(body_after(|r| r.model = Some("small".into())).unwrap(), "{ }");
    assert_eq!(body_after(|r| r.usage = Some(Usage::new(9, 0))).unwrap(), "{ }");
    assert_eq!(body_after(|r| r.append_note("Be brief.")), None);
    assert_eq!(body_after(|r| r.messages[0].content[0].cache = Some(Default::default())), None);
    assert_eq!(body_after(|r| r.instruction = Some(InstructionBlock::text("Rules"))), None);
    assert_eq!(body_after(|r| r.sampling_params = Some(SamplingParams::default())), None);
    assert_eq!(body_after(|r| r.extensions = Some(ProviderExtensions::new("own"))), None);

    let after_a_trip: LlmRequest = serde_json::from_value(json!(decoded)).unwrap();
    assert_eq!(after_a_trip.preservation.source(), Some(&"own".into()));
    assert!(after_a_trip.untouched_body().is_none());
}

#[test]
fn a_reply_is_untouched_until_anything_changes() {
    let mut reply: AggLlmResponse = text_response(None, "Hello");
    reply.preservation = PreservationMetadata::new("own".into(), &parse("{ }"), reply.clone());
    assert_eq!(reply.untouched_body().unwrap().bytes(), "{ }");
    reply.stop = StopReason::MaxTokens.into();
    assert!(reply.untouched_body().is_none());
}

#[test]
fn an_edit_of_a_clone_leaves_the_first_message_as_it_was() {
    let first = Message::text(Role::User, "One");
    let mut second = first.clone();
    second.content.push(switchyard_protocol::Block::text("Two"));
    assert_eq!((first.content.len(), second.content.len()), (1, 2));
    assert_ne!(first, second);
}
