//! A stream's events in their serde form, and edits of their text.

use bytes::Bytes;
use futures_executor::block_on;
use futures_util::{StreamExt, stream};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use switchyard_protocol::json::Document;
use switchyard_protocol::stream::{LlmResponseChunk as Chunk, LlmResponseStreamEvent as Event};
use switchyard_protocol::{
    LlmError, LlmResponse, RawEvent, RawJson, SamplingParams, Text, TextUnit, ToolCall, WireFormat,
    text_response,
};

fn delta(text: impl Into<Text>) -> Chunk {
    Chunk::TextDelta { index: 0, text: text.into() }
}

fn streamed(chunks: impl IntoIterator<Item = Chunk>) -> LlmResponse {
    let events: Vec<_> = chunks.into_iter().map(Event::from).collect();
    LlmResponse::Stream(stream::iter(events).boxed())
}

fn text(reply: LlmResponse) -> String {
    block_on(reply.into_agg()).unwrap().joined_text().to_string()
}

#[test]
fn an_event_survives_json_and_an_edit_there_drops_its_preservation() {
    let frame = RawEvent::Frame(Bytes::from_static(b"data: {\"x\": 1}\n\n"));
    for raw in [frame, RawEvent::Value(json!({"x": 1}))] {
        let event = Event::preserved(WireFormat::OpenAiChat, raw, [delta("secret")]);
        let form = serde_json::to_string(&event).unwrap();
        assert_eq!(serde_json::from_str::<Event>(&form).unwrap(), event);
        let edited: Event = serde_json::from_str(&form.replace("secret", "hidden")).unwrap();
        assert_eq!(edited, delta("hidden").into());
    }
    assert_eq!(json!(Event::from(Chunk::End)), json!({"normalized": [{"type": "end"}]}));
}

#[test]
fn an_edit_is_seen_beside_json_that_no_tree_can_hold() {
    let arguments = RawJson::parse(r#"{"cut":"\ud83d","key":"secret"}"#).unwrap();
    let block = Box::new(ToolCall::new("id", "run", arguments).into());
    let start = Chunk::BlockStart { index: 0, block };
    let event = Event::preserved(WireFormat::Gemini, json!({"x": 1}), [start]);
    let form = serde_json::to_string(&event).unwrap();
    assert_eq!(serde_json::from_str::<Event>(&form).unwrap(), event);
    let edited: Event = serde_json::from_str(&form.replace("secret", "hidden")).unwrap();
    assert_eq!(edited.preservation(), None);
}

#[test]
fn half_a_word_is_never_sent_when_its_stream_fails() {
    let reply = streamed([delta("a sec"), Chunk::Error(LlmError::cut_stream())]);
    let events = reply.edit_text(TextUnit::Word, str::to_uppercase).into_stream();
    let events: Vec<_> = block_on(events.collect());
    assert_eq!(events, [delta("A ").into(), LlmError::cut_stream().into()]);
}

#[test]
fn a_character_whose_halves_come_in_two_deltas_is_edited_whole() {
    let half = |json: &'static str| {
        delta(Document::parse(json.into()).unwrap().root().to::<Text>().unwrap())
    };
    let reply =
        streamed([half(r#""a \ud83d""#), half(r#""\ude00 b""#), Chunk::Stop(Box::default())]);
    assert_eq!(text(reply.edit_text(TextUnit::Word, |it| it.replace('😀', ":)"))), "a :) b");
}

#[test]
fn sampling_params_are_built_in_one_expression() {
    let params = SamplingParams::default().with_temperature(0.5).with_top_p(0.25).with_top_k(3);
    assert_eq!(json!(params), json!({"temperature": 0.5, "top_p": 0.25, "top_k": 3}));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn where_deltas_cut_the_text_changes_no_edit(
        pieces in prop::collection::vec("[ab é\n\"]{0,4}", 0..12),
        unit in prop::sample::select(vec![TextUnit::Word, TextUnit::Line, TextUnit::Block]),
    ) {
        let edit = |part: &str| format!("<{}>", part.replace("ab", "X"));
        let whole = LlmResponse::from(text_response(None, pieces.concat())).edit_text(unit, edit);
        let chunks = pieces.into_iter().map(delta).chain([Chunk::Stop(Box::default())]);
        prop_assert_eq!(text(streamed(chunks).edit_text(unit, edit)), text(whole));
    }
}
