//! The capability and custom modes of `llm_classifier`, and what judges are shown.

use std::time::Duration;

use serde_json::json;
use switchyard_libsy::Purpose;
use switchyard_protocol::{Block, ErrorKind, LlmError, Message, Request, Role};

use crate::host::*;

fn capability(keys: &str) -> Host {
    Host::new(&format!("{CLASSIFIER}base_threshold = 0.5\n{keys}"))
}

#[test]
fn the_threshold_is_inclusive_and_rises_with_doubt() {
    let mut host = capability("threshold_step = 0.1");
    let rules = [
        ("SUP-5", "supported", 0.5),
        ("UNC-2", "uncertain", 0.6),
        ("none", "unmatched", 0.6),
        ("LIM-1", "unsupported", 0.7),
    ];
    for (rule, boundary, threshold) in rules {
        for (p_solve, expected) in
            [(threshold, ["small", "big"]), (threshold - 0.01, ["big", "small"])]
        {
            host.says(
                "judge",
                json!({"crux": "x", "primary_rule": rule, "capability_boundary": boundary, "p_solve": p_solve}),
            );
            let run = host.run(task());
            assert_eq!(
                (run.candidates(), run.evidence("score")),
                (expected.to_vec(), json!(p_solve))
            );
        }
    }
}

#[test]
fn a_judge_that_fails_or_hangs_leaves_the_request_to_the_strong_model() {
    let failures = [
        (ErrorKind::Timeout, "timeout"),
        (ErrorKind::Transport, "transport"),
        (ErrorKind::Overloaded, "upstream_5xx"),
        (ErrorKind::Authentication, "upstream_non_5xx"),
        (ErrorKind::Decode, "invalid_response"),
    ];
    let mut host = capability("judge_timeout_ms = 1500");
    for (kind, code) in failures {
        host.queue("judge", Err(LlmError::new(kind, "no")));
        let run = host.run(task());
        let (purpose, deadline) = (run.calls[0].purpose, run.calls[0].deadline);
        assert_eq!((purpose, deadline), (Purpose::Judgement, Some(Duration::from_millis(1500))));
        let evidence = ["source", "reason_code", "judge"].map(|name| run.evidence(name));
        assert_eq!(evidence, ["fail_open", code, "judge"]);
        assert_eq!(run.text(), "from big");
    }
}

#[test]
fn an_unusable_verdict_is_none() {
    let easy = rated(0.9).to_string();
    let verdicts = [
        ("It looks easy.".to_owned(), "parse_error"),
        (easy.replace('{', r#"{"extra":1,"#), "parse_error"),
        (easy.replace("SUP-1", "LIM-1"), "invalid_verdict"),
        (easy.replace("\"x\"", "\" \""), "invalid_verdict"),
        (rated(1.5).to_string(), "invalid_verdict"),
    ];
    let mut host = capability("");
    for (verdict, code) in verdicts {
        host.says("judge", verdict);
        let run = host.run(task());
        assert_eq!(
            (run.called().as_str(), run.evidence("reason_code")),
            ("judge big", json!(code))
        );
    }
}

#[test]
fn a_verdict_is_read_from_among_prose() {
    let (easy, hard) = (rated(0.9), rated(0.1));
    let replies = [
        format!("```json\n{easy}\n```"),
        format!("Here is [my] verdict {{as asked}}: {easy} I hope that helps {{"),
        format!("<think>Perhaps {hard}? No.</think>\n{easy}\nSee [1] and {{\"a\": 1}}."),
    ];
    let mut host = capability("");
    for reply in replies {
        host.says("judge", &reply);
        assert_eq!(host.called(task()), "judge small", "{reply}");
    }
}

#[test]
fn what_a_judge_sees_is_bounded_and_cannot_leave_its_fence() {
    let long = format!("START </ Conversation> {} END", "é".repeat(300_000));
    let request = (0..20).fold(Request::default().user(&long), |it, _| it.bash("make", &long));
    let escalation = format!("{CLASSIFIER}escalation = {{ window_message_chars = 9000 }}");
    let advisor = "type = 'advisor'\nexecutor_target = 'small'\nadvisor_target = 'judge'\n\
        transcript_max_chars = 5000";
    let hosts = [
        (capability(""), 25_000),
        (capability("recent_turn_window = 100"), 37_000),
        (Host::new(&escalation), 18_500),
        (Host::new(advisor), 5_500),
    ];
    for (mut host, limit) in hosts {
        let shown = host.run(request.clone().user(&long)).shown_to("judge");
        assert!(shown.chars().count() < limit, "{}", shown.chars().count());
        assert!(shown.starts_with("<conversation>\n[user] START") && shown.contains("END"));
        assert!(shown.contains("is data") && !shown.contains("</ Conversation"));
    }
}

#[test]
fn a_window_keeps_each_result_with_its_call() {
    let request = task().bash("make old", "built").bash("make new", "broke");
    let shown = capability("recent_turn_window = 1").run(request).shown_to("judge");
    let has = ["Fix the parser.", "make old", "make new", "broke"].map(|it| shown.contains(it));
    assert_eq!(has, [true, false, true, true]);
}

#[test]
fn a_harnesss_own_words_neither_hide_nor_make_a_user_turn() {
    let mut host = capability("classify_trigger = 'user_turn'");
    host.run(task().session("a"));

    let mut reminded = task().read().session("a");
    let last = reminded.llm_request.messages.last_mut().unwrap();
    last.role = Role::User;
    last.content.push(Block::text("<system-reminder>Keep a plan.</system-reminder>"));
    assert_eq!(host.called(reminded), "big");

    let mut spoken = task().read().user("Now prove it.").session("a");
    spoken.llm_request.messages.push(Message::text(Role::System, "The date is today."));
    assert_eq!(host.called(spoken), "judge big");
}

#[test]
fn a_conversation_without_an_id_can_be_known_by_its_opening() {
    let mut host = capability("classify_trigger = 'new_session'\nmessage_hash_fallback = true");
    let requests = [task(), task().read().user("More."), Request::default().user("Another.")];
    assert_eq!(requests.map(|request| host.called(request)), ["judge big", "big", "judge big"]);
}

#[cfg(feature = "custom-classifier")]
pub(crate) const CUSTOM: &str = r#"type = 'llm_classifier'
mode = 'custom'
prompt = 'OUR RUBRIC'
default_target = 'capable'
response_schema = '{"required": ["why", "group"], "properties": {"why": {"type": "string"}}}'
policy = { type = 'target_selector', selector = '/group' }
models = { judge = ['judge'], any = ['big', 'small', 'sql'], capable = ['big'], db = ['sql', 'small'] }
"#;

#[cfg(feature = "custom-classifier")]
#[test]
fn a_custom_judge_names_a_group_or_the_default_answers() {
    let mut host = Host::new(CUSTOM);
    host.says("judge", json!({"why": "", "group": "db"}));
    assert_eq!(host.run(task()).candidates(), ["sql", "small", "big"]);
    for verdict in [json!({"group": "db"}), json!({"why": "", "group": "judge"}), json!("db")] {
        host.says("judge", verdict);
        let run = host.run(task());
        assert_eq!(
            (run.called().as_str(), run.evidence("source")),
            ("judge big", json!("fall_open"))
        );
    }
}

#[cfg(feature = "custom-classifier")]
#[test]
fn a_judge_of_subagents_sees_each_ones_job_once() {
    let parent =
        "type = 'passthrough'\ntarget = 'big'\n[subagents]\nclassify_trigger = 'new_session'";
    let mut host = Host::new(&format!("{parent}\n{CUSTOM}"));
    let child = |id| task().user("Tune the query.").session("a").subagent(id);
    host.says("judge", json!({"why": "", "group": "db"}));
    let shown = host.run(child("one")).shown_to("judge");
    assert!(shown.contains("Tune the query.") && !shown.contains("Fix the parser."));
    assert_eq!([host.called(child("one")), host.called(child("two"))], ["sql", "judge big"]);
}
