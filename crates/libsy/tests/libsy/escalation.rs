//! The escalation mode of `llm_classifier`.

use futures_executor::block_on_stream;
use futures_util::{StreamExt, stream};
use serde_json::json;
use switchyard_protocol::{
    ErrorKind, LlmError, LlmResponse, LlmResponseStreamEvent, Usage, WireFormat, text_response,
};

use crate::host::*;

fn watched(verdicts: &[Option<bool>]) -> Host {
    let mut host = Host::new(&format!("{CLASSIFIER}escalation = {{}}"));
    for escalate in verdicts {
        host.says("judge", json!({"escalate": escalate, "reason": "so it seems"}));
    }
    host
}

#[test]
fn objections_in_a_row_escalate_for_good_and_no_verdict_breaks_no_row() {
    let mut host = watched(&[Some(true), Some(false), Some(true), None, Some(true)]);
    let verdicts: Vec<_> =
        (0..6).map(|_| host.run(task().session("a")).evidence("verdict")).collect();
    assert_eq!(
        json!(verdicts),
        json!(["pending", "continue", "pending", null, "escalate", "latched"])
    );
    assert_eq!(host.called(task().session("a").last_request()), "big");
    assert_eq!(host.called(task().session("a")), "small judge");
}

#[test]
fn a_discarded_draft_is_accounted_for() {
    let mut host = watched(&[Some(true), Some(true)]);
    host.run(task().session("a"));
    let mut draft = text_response(None, "Hmm.");
    draft.usage = Some(Usage::new(100, 7));
    host.queue("small", Ok(draft.into()));
    let run = host.run(task().session("a"));
    let counts = ["discarded_input_tokens", "discarded_output_tokens"].map(|it| run.evidence(it));
    assert_eq!((counts, run.text().as_str()), ([json!(100.0), json!(7.0)], "from big"));
}

#[test]
fn an_accepted_stream_keeps_the_providers_events() {
    let events: Vec<_> = text_response(None, "Hello")
        .into_chunks()
        .map(|chunk| {
            LlmResponseStreamEvent::preserved(WireFormat::OpenAiChat, json!({"x": 1}), [chunk])
        })
        .collect();
    let mut host = watched(&[Some(false)]);
    host.queue("small", Ok(LlmResponse::Stream(stream::iter(events.clone()).boxed()).into()));
    let run = host.run(task());
    assert!(run.shown_to("judge").contains("[assistant] Hello"));
    let response = run.response.unwrap();
    assert_eq!(response.served_model(), Some(&"small".into()));
    assert_eq!(block_on_stream(response.llm_response.into_stream()).collect::<Vec<_>>(), events);
}

#[test]
fn the_strong_model_stands_in_for_one_turn_unless_the_request_is_at_fault() {
    let mut host = watched(&[]);
    host.queue("small", Err(LlmError::new(ErrorKind::ContextOverflow, "too long")));
    host.queue("small", Ok(LlmResponse::Stream(stream::empty().boxed()).into()));
    host.queue("small", Err(LlmError::new(ErrorKind::Overloaded, "busy")));
    for code in ["context_window", "transport", "unavailable"] {
        let run = host.run(task().session("a"));
        assert_eq!(
            (run.called().as_str(), run.evidence("reason_code")),
            ("small big", json!(code))
        );
    }
    host.queue("small", Err(LlmError::new(ErrorKind::InvalidRequest, "bad")));
    assert_eq!(host.run(task()).response.unwrap_err().kind(), ErrorKind::InvalidRequest);
}
