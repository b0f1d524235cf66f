//! A host's own wire format, which needs one codec and one registration.

use serde_json::json;
use switchyard_protocol::json::{JsonError, Node, Writer};
use switchyard_protocol::{
    AggLlmResponse, FormatId, LlmError, LlmRequest, Message, Role, Text, text_response,
};
use switchyard_server::Gateway;
use switchyard_translation::{
    Caller, Codec, EventReader, EventWriter, HttpBinding, Rules, TranslationEngine,
};

use crate::support::*;

/// One question and one answer, never streamed.
struct Postcard;

impl Codec for Postcard {
    fn format(&self) -> FormatId {
        "postcard".into()
    }

    fn http(&self) -> Option<&'static HttpBinding> {
        Some(&const { HttpBinding::new("postcards") })
    }

    fn decode_request(&self, body: Node<'_>) -> Result<LlmRequest, JsonError> {
        let messages = vec![Message::text(Role::User, body.required::<Text>("question")?)];
        Ok(LlmRequest { model: body.optional("model")?, messages, ..LlmRequest::default() })
    }

    fn encode_request(&self, request: &LlmRequest, _: &Rules, out: &mut Writer<'_>) {
        out.optional("question", request.messages.last().map(Message::joined_text));
    }

    fn decode_response(&self, body: Node<'_>) -> Result<AggLlmResponse, LlmError> {
        Ok(text_response(None, body.find::<Text>("answer").unwrap_or_default()))
    }

    fn encode_response(&self, reply: &AggLlmResponse, _: &Caller, out: &mut Writer<'_>) {
        out.member("answer", reply.joined_text());
    }

    fn encode_error(&self, error: &LlmError, out: &mut Writer<'_>) -> u16 {
        out.member("regret", error.message());
        error.status()
    }

    fn event_reader(&self) -> Box<dyn EventReader> {
        unreachable!()
    }

    fn event_writer(&self, _: &Caller) -> Box<dyn EventWriter> {
        unreachable!()
    }
}

async fn gateway_to(format: &str, provider: &Provider) -> Running {
    let mut engine = TranslationEngine::default();
    engine.register(Postcard);
    let text = config(format, &provider.url(), "");
    let config = loader().with_engine(engine).parse(&text, "".as_ref()).unwrap();
    Running::serve(Gateway::new(config), |listener| listener)
}

#[tokio::test]
async fn callers_may_speak_it() {
    let provider = Provider::start(hello).await;
    let running = gateway_to("openai_chat", &provider).await;
    let reply = running.post("/v1/postcards", &json!({"model": "main", "question": "Hi"})).await;
    assert_eq!(reply.text, r#"{"answer":"Hello"}"#);
    let reply = running.post("/v1/postcards", &json!({"model": "main"})).await;
    assert!(reply.text.starts_with(r#"{"regret":"#) && reply.text.contains("question"));
}

#[tokio::test]
async fn providers_may_speak_it() {
    let provider = Provider::start(|_, _| (200, json!({"answer": "Greetings"}))).await;
    let reply = gateway_to("postcard", &provider).await.post(CHAT, &hi("main")).await;
    assert!(reply.text.contains(r#""content":"Greetings""#), "{}", reply.text);
    assert_eq!(provider.seen()[0].0.uri, "/v1/postcards");
}
