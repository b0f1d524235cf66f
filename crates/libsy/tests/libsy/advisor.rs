//! The `advisor` route.

use serde_json::json;
use switchyard_protocol::{ErrorKind, LlmError, Role, ToolCall, text_response};

use crate::host::*;

fn advised(keys: &str) -> Host {
    Host::new(&format!(
        "type = 'advisor'\nexecutor_target = 'small'\nadvisor_target = 'judge'\n{keys}"
    ))
}

#[test]
fn the_verdict_is_the_first_word() {
    let reviews = [
        ("APPROVE", "approve"),
        ("**Final verdict:** _approve_. No need to REDO.", "approve"),
        ("> [Redo] it", "redo"),
        ("I would REDO this.", "fail_open"),
        ("Redone, it would pass.", "fail_open"),
        ("", "fail_open"),
    ];
    for (review, verdict) in reviews {
        let mut host = advised("");
        host.says("judge", review);
        assert_eq!(host.run(task()).evidence("verdict"), verdict, "{review}");
    }
}

#[test]
fn redo_sends_the_draft_and_the_advice_back_once() {
    let mut host = advised("redo_feedback_prefix = 'NOTE '\nmax_reviews = 5");
    host.says("small", "Hasty.");
    host.says("judge", "**REDO**: run the tests");
    let run = host.run(task());
    let turns = run.sent_to("small").messages.iter().map(|it| (it.role, it.joined_text()));
    let expected = [(Role::Assistant, "Hasty.".into()), (Role::User, "NOTE run the tests".into())];
    assert_eq!(turns.skip(1).collect::<Vec<_>>(), expected);
    assert_eq!((run.called().as_str(), run.text().as_str()), ("small judge small", "from small"));
}

#[test]
fn a_failing_advisor_spends_no_review_and_is_given_up_after_three_failures() {
    let mut host = advised("");
    for _ in 0..3 {
        host.queue("judge", Err(LlmError::new(ErrorKind::Timeout, "slow")));
        let run = host.run(task().session("a"));
        assert!(run.calls[1].deadline.is_some());
        assert_eq!(
            (run.evidence("reason_code"), run.text()),
            (json!("timeout"), "from small".into())
        );
    }
    assert_eq!(host.called(task().session("a")), "small");
}

#[test]
fn without_fail_open_only_a_failed_call_fails_the_request() {
    let mut host = advised("fail_open = false");
    host.queue("judge", Err(LlmError::new(ErrorKind::Overloaded, "busy")));
    assert_eq!(host.run(task()).response.unwrap_err().kind(), ErrorKind::Overloaded);
    assert_eq!(host.run(task()).text(), "from small");
}

#[test]
fn a_title_does_not_use_up_the_review() {
    let mut host = advised("");
    (0..2).for_each(|_| host.says("judge", "APPROVE"));
    let requests = [task(), task().with_tools(), task().with_tools()];
    assert_eq!(
        requests.map(|it| host.called(it.session("a"))),
        ["small judge", "small judge", "small"]
    );
}

#[test]
fn a_long_run_of_tool_calls_is_reviewed_once() {
    let mut host = advised("gate_stall_turns = 2\nmax_reviews = 5");
    host.says("judge", "APPROVE");
    let triggers =
        [task().read(), task().read().read(), task().read().read().read()].map(|request| {
            let mut reply = text_response(None, "Next.");
            reply.content.push(ToolCall::new("id", "Read", "{}").into());
            host.queue("small", Ok(reply.into()));
            host.run(request.session("a")).evidence("trigger")
        });
    assert_eq!(json!(triggers), json!([null, "stall", null]));
}
