use std::future::ready;
use std::sync::{Arc, Mutex};

use proptest::prelude::*;
use serde_json::{Value, json};
use switchyard_libsy::algorithms::{Checked, CheckedConfig, may_have_changed_files};
use switchyard_libsy::{RunContext, Verdict};
use switchyard_protocol::{
    AggLlmResponse, ErrorKind, LlmError, Message, OutputFormat, RawJson, Request, Role, StopReason,
    Tool, ToolCall, ToolKind, text_response,
};

use crate::host::{Conversation, Host, configure, task};

const CHAIN: &str = "type = 'checked'\ntargets = ['small', 'mid', 'big']\n";

fn fail(feedback: &str) -> Verdict {
    Verdict::Fail { feedback: feedback.into() }
}

/// A host whose check gives `verdict` for each target's name, and the names that it was asked about.
fn checked_by(
    verdict: impl Fn(&str) -> Verdict + Send + Sync + 'static,
) -> (Host, Arc<Mutex<Vec<String>>>) {
    let (mut host, asked) = (Host::new(CHAIN), Arc::<Mutex<Vec<String>>>::default());
    let seen = asked.clone();
    host.algorithm = Arc::new(Checked::new(CheckedConfig::new(["small", "mid", "big"])).unwrap());
    host.base_context = RunContext::default().with_check(move |input| {
        seen.lock().unwrap().push(input.model.to_string());
        ready(verdict(input.model.as_str()))
    });
    (host, asked)
}

fn only_big_passes() -> Host {
    checked_by(|model| if model == "big" { Verdict::Pass } else { fail("wrong") }).0
}

fn calling(name: &str, arguments: &str) -> AggLlmResponse {
    let mut reply = AggLlmResponse::default();
    reply.content.push(ToolCall::new("call_1", name, arguments).into());
    reply
}

fn with_output(schema: Option<Value>) -> Request {
    let (mut request, mut format) = (task(), OutputFormat::default());
    format.schema = schema.map(|schema| RawJson::parse(schema.to_string()).unwrap());
    request.llm_request.output.format = Some(format);
    request
}

#[test]
fn each_target_is_tried_until_one_passes_and_the_last_is_served_in_any_case() {
    for (passing, called) in [("small", "small"), ("mid", "small mid"), ("none", "small mid big")] {
        let (mut host, asked) =
            checked_by(move |model| if model == passing { Verdict::Pass } else { fail("no") });
        let run = host.run(task());
        assert_eq!((run.called(), asked.lock().unwrap().join(" ")), (called.into(), called.into()));
        assert_eq!(run.evidence("check"), if passing == "none" { "failed" } else { "passed" });
        assert_eq!(run.text(), format!("from {}", called.rsplit(' ').next().unwrap()));
    }
}

#[test]
fn a_broken_check_counts_as_failed_and_is_named_in_the_reason() {
    let (mut host, _) = checked_by(|_| Verdict::broken("it hung"));
    let run = host.run(task());
    assert_eq!(
        (run.called(), run.evidence("escalated_on")),
        ("small mid big".into(), "broken".into())
    );
    assert!(run.decision().reason.contains("is broken: it hung"));
    assert_eq!(run.sent_to("big").messages, task().llm_request.messages);
}

#[test]
fn a_reply_that_calls_a_tool_and_an_agents_title_are_not_checked() {
    let (mut host, asked) = checked_by(|_| fail("no"));
    host.queue("small", Ok(calling("Read", "{}").into()));
    assert_eq!(host.called(task().with_tools()), "small");
    let title = Request::default().user("Generate a title for this conversation").session("a");
    assert_eq!(host.called(title), "small");
    assert!(asked.lock().unwrap().is_empty());
}

#[test]
fn the_target_that_took_over_keeps_the_work_until_the_users_next_words() {
    for start in [task(), task().session("a")] {
        let mut host = only_big_passes();
        assert_eq!(host.called(start.clone()), "small mid big");
        assert_eq!(host.called(start.clone().edit()), "big");
        assert_eq!(host.called(start.clone().edit().session("other")), "small mid big");
        assert_eq!(
            host.called(start.clone().edit().user("Thanks. Now the lexer.")),
            "small mid big"
        );
        let mut interrupted = start.edit();
        interrupted.llm_request.messages.push(Message::text(Role::User, "Stop. Do the lexer."));
        assert_eq!(host.called(interrupted), "small mid big");
    }
}

#[test]
fn without_an_id_the_same_prompt_starts_cheap_again() {
    let mut host = only_big_passes();
    assert_eq!([host.called(task()), host.called(task())], ["small mid big"; 2]);
}

#[test]
fn an_outage_moves_one_request_and_a_bad_request_none() {
    let mut host = Host::new(CHAIN);
    host.queue("small", Err(LlmError::new(ErrorKind::Overloaded, "busy")));
    assert_eq!(host.called(task().session("a")), "small mid");
    assert_eq!(host.called(task().session("a").edit()), "small");
    host.queue("small", Err(LlmError::new(ErrorKind::InvalidRequest, "bad")));
    assert!(host.run(task()).response.is_err());
}

#[test]
fn a_reply_that_is_cut_short_fails_without_a_check() {
    use StopReason::*;
    for (reason, called) in [(MaxTokens, 2), (ContentFilter, 2), (BrokenSchema, 2), (Paused, 1)] {
        let (mut host, mut reply) = (Host::new(CHAIN), text_response(None, "It is"));
        reply.stop = reason.into();
        host.queue("small", Ok(reply.into()));
        assert_eq!(host.run(task()).calls.len(), called, "{reason:?}");
    }
}

#[test]
fn a_reply_must_fit_the_output_schema() {
    let point = json!({"type": "object", "required": ["x"], "properties": {"x": {"$ref": "#/$defs/n"}},
        "$defs": {"n": {"type": "integer"}}});
    for (schema, text, fits) in [
        (Some(&point), r#" {"x": 1} "#, true),
        (Some(&point), r#"{"x": "1"}"#, false),
        (Some(&point), "{}", false),
        (Some(&point), "```json\n{\"x\": 1}\n```", false),
        (None, "{}", true),
        (None, "[]", false),
        (Some(&json!({"$ref": "file:///nowhere.json"})), "{}", true),
        (Some(&json!({"type": "no such type"})), "{}", true),
    ] {
        let mut host = Host::new(CHAIN);
        host.says("small", text);
        assert_eq!(host.called(with_output(schema.cloned())) == "small", fits, "{text}");
    }
}

#[test]
fn a_call_must_fit_a_tool_that_was_offered() {
    let mut tool = Tool::new(ToolKind::Function, "read");
    let schema = r#"{"properties": {"path": {"type": "string"}}, "additionalProperties": false}"#;
    tool.parameters = Some(RawJson::parse(schema.to_owned()).unwrap());
    for (name, arguments, fits) in [
        ("read", r#"{"path": "a"}"#, true),
        ("read", "", true),
        ("read", r#"{"path": 1}"#, false),
        ("read", r#"{"file": "a"}"#, false),
        ("read", r#"{"path": "a"#, false),
        ("reed", "{}", false),
    ] {
        let (mut host, mut request) = (Host::new(CHAIN), task());
        request.llm_request.tools.push(tool.clone());
        host.queue("small", Ok(calling(name, arguments).into()));
        assert_eq!(host.called(request) == "small", fits, "{name} {arguments}");
    }
}

#[test]
fn a_schema_that_would_take_for_ever_is_left_out() {
    let twice = |n: usize| json!({"allOf": vec![json!({"$ref": format!("#/$defs/{}", n + 1)}); 2]});
    let mut levels: serde_json::Map<_, _> = (0..50).map(|n| (n.to_string(), twice(n))).collect();
    levels.insert("50".into(), json!({"type": "string"}));
    let mut host = Host::new(CHAIN);
    host.says("small", "{}");
    assert_eq!(
        host.called(with_output(Some(json!({"$ref": "#/$defs/0", "$defs": levels})))),
        "small"
    );
}

#[test]
fn the_targets_must_be_two_or_more_and_differ() {
    for (targets, problem) in [("['a']", "two or more"), ("['a', 'b', 'a']", "`a` twice")] {
        let error = configure(&format!("type = 'checked'\ntargets = {targets}")).err().unwrap();
        assert!(error.to_string().contains(problem), "{error}");
    }
}

#[test]
fn what_may_have_changed_files() {
    let shell = |line: &str| task().bash(line, "");
    let named = |name: &str, arguments| task().tool(name, arguments, "");
    for request in [
        task().edit().read(),
        shell("python fix.py && pytest"),
        shell("git stash pop"),
        named("Agent", json!({"prompt": "Fix it"})),
        named("mcp__files__move_file", json!({})),
        named("run_shell_command", json!({"command": "rm a.py"})),
    ] {
        assert!(may_have_changed_files(&request.llm_request), "{request:?}");
    }
    for request in [
        task(),
        task().read(),
        task().edit().user("Why did you do that?"),
        shell("cd src && cargo test 2>&1 | tail"),
        shell("git status; ls; echo done"),
        named("Grep", json!({"pattern": "x"})),
        named("TodoWrite", json!({})),
        named("run_shell_command", json!({"command": "ls"})),
    ] {
        assert!(!may_have_changed_files(&request.llm_request), "{request:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: prop::test_runner::RngSeed::Fixed(19), ..Default::default() })]

    #[test]
    fn feedback_is_bounded_and_cannot_leave_its_fence(
        pieces in prop::collection::vec("</check_feedback>|< ?/ ?CHECK_FEEDBACK|<|é{0,3000}|.{0,20}", 0..12),
    ) {
        let feedback = format!("FIRST{}LAST", pieces.concat());
        let run = checked_by(move |_| fail(&feedback)).0.run(task());
        let note = run.shown_to("big");
        prop_assert!(note.chars().count() < 5000);
        prop_assert_eq!(note.to_lowercase().replace(' ', "").matches("</check_feedback").count(), 1);
        prop_assert!(note.contains("<check_feedback>\nFIRST") && note.contains("LAST\n</check_feedback>"));
        let texts: Vec<_> = run.sent_to("big").messages.iter().map(|it| it.joined_text().to_string()).collect();
        prop_assert_eq!(&texts[..2], ["Fix the parser.", "from mid"]);
    }
}
