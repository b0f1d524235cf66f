//! What the algorithms remember: for how long, in what form, and when the store fails.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_executor::block_on_stream;
use serde_json::json;
use switchyard_libsy::{Counter, Step, Store, StoreError, async_trait};
use switchyard_protocol::text_response;

use crate::host::*;

fn once_a_session() -> Host {
    Host::new(&format!("{CLASSIFIER}base_threshold = 0.5\nclassify_trigger = 'new_session'"))
}

/// Holds one value under every key, or else is down. Notes what it is asked to write.
#[derive(Default)]
struct StuckStore {
    value: Option<&'static str>,
    written: Mutex<Vec<(String, Bytes)>>,
}

fn down<T>() -> Result<T, StoreError> {
    Err(StoreError::new("it is down"))
}

#[async_trait]
impl Store for StuckStore {
    async fn get(&self, _: &str) -> Result<Option<Bytes>, StoreError> {
        self.value.map_or_else(down, |value| Ok(Some(value.into())))
    }

    async fn put(&self, _: &str, _: Bytes, _: Duration) -> Result<(), StoreError> {
        down()
    }

    async fn delete(&self, _: &str) -> Result<(), StoreError> {
        down()
    }

    async fn compare_and_swap(
        &self,
        key: &str,
        _: Option<&[u8]>,
        value: Bytes,
        _: Duration,
    ) -> Result<bool, StoreError> {
        self.written.lock().unwrap().push((key.into(), value));
        down()
    }

    async fn increment(&self, _: &str, _: i64, _: Counter) -> Result<Counter, StoreError> {
        down()
    }
}

#[test]
fn a_pick_lasts_while_it_is_used_and_then_expires() {
    let mut host = once_a_session();
    assert_eq!(host.called(task().session("a")), "judge big");
    for _ in 0..3 {
        host.clock.advance(23 * 3600);
        assert_eq!(host.called(task().session("a")), "big");
    }
    host.clock.advance(25 * 3600);
    assert_eq!(host.called(task().session("a")), "judge big");
}

#[test]
fn a_store_that_is_down_or_holds_nonsense_fails_no_request() {
    let tables = [
        AUTO.to_owned(),
        format!("{CLASSIFIER}base_threshold = 0.5\nclassify_trigger = 'new_session'"),
        format!("{CLASSIFIER}escalation = {{}}"),
        AUTO.replace("auto", "plan_execute"),
        "type = 'advisor'\nexecutor_target = 'small'\nadvisor_target = 'judge'".to_owned(),
    ];
    for table in tables {
        for value in [None, Some("1{"), Some("9 a later version")] {
            let mut host = Host::new(&table);
            host.store = Arc::new(StuckStore { value, ..StuckStore::default() });
            let run = host.run(task().edit().crash().session("a").last_request());
            assert!(run.text().starts_with("from "), "{table}");
        }
    }
}

#[test]
fn entries_of_the_first_format_are_written_and_read() {
    let entry = r#"1{"written":0,"tools":false,"state":"efficient"}"#;
    let mut host = once_a_session();
    let store = Arc::new(StuckStore { value: Some(""), ..StuckStore::default() });
    host.store = store.clone();
    host.says("judge", rated(0.9));
    host.run(task().session("a"));
    let key = "5:route/=tier/24cc58f544e725da52e26ed01cd24591";
    assert_eq!(*store.written.lock().unwrap(), [(key.to_owned(), entry.into())]);

    host.store = Arc::new(StuckStore { value: Some(entry), ..StuckStore::default() });
    assert_eq!(host.called(task().session("a")), "small");
}

#[test]
fn the_stored_form_of_each_kind_of_state_is_read() {
    let stage = "type = 'stage_router'\ncapable_target = 'big'\nefficient_target = 'small'\n\
        picker = 'capable_first'\nconfidence_threshold = 0.5\n";
    let pinned = format!("{stage}efficient_hold_turns = -1");
    let cache_aware = format!("{AUTO}cache_aware = true");
    let ladder = format!(
        "{}cache_aware = true\npool = {{ targets = ['small', 'mid', 'big'], positions = [0, 0.9, 1] }}",
        stage.replace("capable_first", "efficient_first")
    );
    let entries = [
        (
            "type = 'checked'\ntargets = ['small', 'big']",
            r#"1{"written":0,"tools":false,"state":{"target":"big","messages":1}}"#,
            "source",
            "check_hold",
        ),
        (
            &ladder,
            r#"1{"written":0,"tools":false,"state":{"current":{"middle":0},"capable":{"tokens":0,"at":0},"efficient":{"tokens":0,"at":0},"middle":{"0":{"tokens":1,"at":0}}}}"#,
            "move_down",
            "unpriced",
        ),
        (AUTO, r#"1{"written":0,"tools":false,"state":2}"#, "source", "capable_hold"),
        (
            &cache_aware,
            r#"1{"written":0,"tools":false,"state":{"current":"capable","capable":{"tokens":1,"at":0},"efficient":{"tokens":0,"at":0}}}"#,
            "move_down",
            "unpriced",
        ),
        (
            &pinned,
            r#"1{"written":0,"tools":false,"state":{"latest":"efficient","hold":{"tier":"efficient","left":null}}}"#,
            "source",
            "efficient_hold",
        ),
    ];
    for (table, entry, name, expected) in entries {
        let mut host = Host::new(table);
        host.store = Arc::new(StuckStore { value: Some(entry), ..StuckStore::default() });
        assert_eq!(host.run(task().session("a")).evidence(name), expected);
    }
    let rules = "strong_min_calls = 1, confirmations = 1, weak_cooldown_calls = 1";
    let mut host = Host::new(&format!("{CLASSIFIER}escalation.deescalation = {{ {rules} }}"));
    let entry = r#"1{"written":0,"tools":false,"state":{"strong_turns":0,"releasing_verdicts":0,"cooldown_left":1}}"#;
    host.store = Arc::new(StuckStore { value: Some(entry), ..StuckStore::default() });
    assert_eq!(host.run(task().session("a")).evidence("verdict"), "cooldown");
}

#[test]
fn the_replies_that_a_compaction_kept_are_read_from_the_store() {
    // The conversation has seven replies. Without a store nothing says which of them are new.
    for (entry, called) in [
        (Some(r#"1{"written":0,"tools":true,"state":5}"#), "big"),
        (Some(r#"1{"written":0,"tools":true,"state":4}"#), "small"),
        (None, "small"),
    ] {
        let mut host = Host::new(AUTO);
        host.store = Arc::new(StuckStore { value: entry, ..StuckStore::default() });
        assert_eq!(host.called(compacted_with_kept_turns("Work.")), called);
    }
}

#[test]
fn a_waiting_judge_holds_up_no_other_request_and_loses_no_objection() {
    let mut host = Host::new(&format!("{CLASSIFIER}escalation = {{ confirmations = 3 }}"));
    let stuck = json!({"escalate": true, "reason": "loops"}).to_string();
    let steps = host.algorithm.clone().run_stream_with(task().session("a"), host.context());
    for step in block_on_stream(steps) {
        let Step::CallLlm(call) = step.unwrap() else { continue };
        if call.candidates[0].as_str() == "judge" {
            host.says("judge", &stuck);
            assert_eq!(host.run(task().session("a")).evidence("streak"), 1.0);
        }
        call.respond(Ok(text_response(None, stuck.as_str()).into()));
    }
    host.says("judge", &stuck);
    assert_eq!(host.called(task().session("a")), "small judge big");
}

#[test]
fn a_pick_for_a_title_is_judged_again_when_tools_are_offered() {
    let composite = "type = 'composite'\n\
        stage = { capable_target = 'big', efficient_target = 'small', confidence_threshold = 0.5 }\n\
        [classifier]\ntarget = 'judge'\n";
    for table in [CLASSIFIER, composite] {
        for trigger in ["new_session", "user_turn"] {
            let mut host =
                Host::new(&format!("{table}base_threshold = 0.5\nclassify_trigger = '{trigger}'"));
            let work = || task().read().session("a").with_tools();
            [0.9, 0.1, 0.9].into_iter().for_each(|score| host.says("judge", rated(score)));
            assert_eq!(host.called(task().session("a")), "judge small");
            assert_eq!(host.called(work()), "judge big");
            // A side request that comes later changes nothing either.
            host.run(task().session("a"));
            assert_eq!(host.called(work()), "big");
        }
    }
}

#[test]
fn a_side_request_spends_no_hold() {
    let mut host = Host::new(AUTO);
    host.run(task().crash().session("a").with_tools());
    (0..3).for_each(|_| _ = host.run(task().session("a")));
    assert_eq!(host.called(task().session("a").with_tools()), "big");
}
