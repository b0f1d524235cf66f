//! One call drives a run, on an executor that has no timers.

use std::future::{pending, ready};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_channel::oneshot;
use futures_executor::block_on;
use futures_util::future::select;
use futures_util::{FutureExt, StreamExt, stream};
use serde_json::{Value, json};
use switchyard_libsy::algorithms::{
    ClassifyTrigger, CustomClassifier, CustomConfig, JudgeConfig, Passthrough, RatingConfig,
    TaskJudge, TierJudge, VerdictConfig,
};
use switchyard_libsy::{
    Algorithm, Call, Decided, Decision, Driver, Purpose, RunContext, Step, TargetInfo, async_trait,
};
use switchyard_protocol::{
    ErrorKind, LlmError, LlmResponse, LlmResponseChunk, ModelId, Request, Response, text_response,
};

use crate::host::*;

type Outcome = Result<Response, LlmError>;

fn says(text: impl ToString) -> Outcome {
    Ok(text_response(None, text.to_string()).into())
}

fn streams(chunk: LlmResponseChunk) -> Outcome {
    Ok(LlmResponse::Stream(stream::iter([chunk.into()]).chain(stream::pending()).boxed()).into())
}

fn built(table: &str) -> Arc<dyn Algorithm> {
    configure(table).unwrap().algorithm().clone()
}

/// Races `slow` against `fast`, and then asks `last`, so that the run goes on after the race.
struct Race;

#[async_trait]
impl Algorithm for Race {
    async fn route(&self, driver: &Driver, request: Request) -> Outcome {
        let ask = |model: &str| {
            driver.call(Call::new(Purpose::Draft, request.clone(), [model.into()])).boxed()
        };
        let winner = select(ask("slow"), ask("fast")).await.factor_first().0;
        ask("last").await?;
        winner
    }
}

#[test]
fn the_fast_model_wins_a_race_and_the_slow_call_is_dropped_at_once() {
    let (held, dropped) = oneshot::channel::<()>();
    let (held, dropped) = (Mutex::new(Some(held)), dropped.shared());
    let call_model = async |target: ModelId, _| {
        match target.as_str() {
            "slow" => {
                let _held = held.lock().unwrap().take();
                pending().await
            }
            "last" => assert!(dropped.clone().await.is_err()),
            _ => {}
        }
        says(target)
    };
    let steps = Arc::new(Race).run_stream(task());
    let answered = block_on(steps.drive(&call_model)).unwrap();
    assert_eq!(answered.response.served_model(), Some(&"fast".into()));
}

#[test]
fn a_host_of_steps_can_wait_for_a_call_to_be_abandoned() {
    let mut steps = Arc::new(Race).run_stream(task());
    let mut next_call = || match block_on(steps.next()) {
        Some(Ok(Step::CallLlm(call))) => call,
        other => panic!("expected a call, not {other:?}"),
    };
    let (slow, fast) = (next_call(), next_call());
    assert!(slow.abandoned().now_or_never().is_none());
    fast.respond(says("first"));
    let _last = next_call();
    block_on(slow.abandoned());
}

#[test]
fn candidates_are_tried_in_order_while_another_may_do_better() {
    let failure = |kind| LlmError::new(kind, "no");
    let run = |first: &dyn Fn() -> Outcome| {
        let steps = Arc::new(Passthrough::new("a", ["b"])).run_stream(task());
        let answered = block_on(steps.drive(|target, request| {
            assert_eq!(request.llm_request.model.as_deref(), Some(target.as_str()));
            ready(if target.as_str() == "a" { first() } else { says("b") })
        }));
        answered.map(|it| it.response.served_model().unwrap().to_string()).map_err(|it| it.kind())
    };
    for kind in [ErrorKind::Overloaded, ErrorKind::Unsupported, ErrorKind::ContextOverflow] {
        assert_eq!(run(&|| Err(failure(kind))), Ok("b".into()));
        assert_eq!(run(&|| streams(LlmResponseChunk::Error(failure(kind)))), Ok("b".into()));
    }
    assert_eq!(run(&|| Err(failure(ErrorKind::Authentication))), Err(ErrorKind::Authentication));
    for length in [0, 1] {
        let nothing = LlmResponseChunk::TextDelta { index: 0, text: "".into() };
        let ends = || stream::iter([nothing.clone().into()]).take(length).boxed();
        assert_eq!(run(&|| Ok(LlmResponse::Stream(ends()).into())), Ok("b".into()));
    }
    let words = || streams(LlmResponseChunk::TextDelta { index: 0, text: "Hi".into() });
    assert_eq!(run(&words), Ok("a".into()));
}

#[test]
fn a_judge_that_hangs_before_or_within_its_reply_is_given_up() {
    let router = built(&format!("{CLASSIFIER}base_threshold = 0.5\njudge_timeout_ms = 1"));
    for begins in [false, true] {
        let answered = router.clone().run_stream(task()).drive(|target, _| async move {
            match target.as_str() {
                "judge" if begins => {
                    streams(LlmResponseChunk::TextDelta { index: 0, text: "{".into() })
                }
                "judge" => pending().await,
                _ => says(target),
            }
        });
        let decision = block_on(answered).unwrap().decision.unwrap();
        assert_eq!(decision.evidence.text("reason_code"), Some("timeout"));
    }
}

#[test]
fn a_deadline_that_means_never_is_no_deadline() {
    struct Patient;

    #[async_trait]
    impl Algorithm for Patient {
        async fn route(&self, driver: &Driver, request: Request) -> Outcome {
            let mut call = Call::new(Purpose::Answer, request, ["a".into()]);
            call.deadline = Some(Duration::MAX);
            driver.call(call).await
        }
    }

    let steps = Arc::new(Patient).run_stream(task());
    assert!(block_on(steps.drive(|target, _| ready(says(target)))).is_ok());
}

#[test]
fn deciding_gives_the_edited_request_or_the_finished_reply() {
    let decide = |table: &str| {
        let steps = built(table).run_stream(task());
        block_on(steps.decide(|_, _| ready(says("APPROVE")))).unwrap()
    };
    let planning =
        format!("{}planning_prompt = 'Plan first.'", AUTO.replace("auto", "plan_execute"));
    let Decided::Call { decision, request } = decide(&planning) else { panic!("expected a call") };
    assert_eq!(decision.model.as_str(), "big");
    assert!(json!(request.llm_request).to_string().contains("Plan first."));

    let advised = "type = 'advisor'\nexecutor_target = 'small'\nadvisor_target = 'big'\n";
    let Decided::Reply(answered) = decide(advised) else { panic!("expected a reply") };
    assert_eq!(answered.response.served_model(), Some(&"small".into()));

    let conditional = format!("{advised}when = [{{ images = true, target = 'big' }}]");
    let escalation = format!("{CLASSIFIER}escalation = {{}}");
    for table in [advised, &conditional, &escalation, "type = 'checked'\ntargets = ['a', 'b']"] {
        assert!(built(table).needs_drafts(), "{table}");
    }
    assert!(!built(AUTO).needs_drafts() && !built(&planning).needs_drafts());
}

/// Answers with what its two judges say, and with the names of its targets.
struct Judged;

#[async_trait]
impl Algorithm for Judged {
    async fn route(&self, driver: &Driver, request: Request) -> Outcome {
        let schema = r#"{"required": ["topic"]}"#;
        let topic = TaskJudge::new("topics", "Name the topic.", schema, &VerdictConfig::default());
        let topic = topic.unwrap().verdict::<Value>(driver, &request).await.map_err(|it| it.code());
        let tier =
            TierJudge::new(JudgeConfig::new("judge", RatingConfig::new(0.5)), "big", "small");
        let Decision { model, .. } = tier.unwrap().decide(driver, &request).await?;
        says(json!([topic, model, driver.targets().map(|(name, _)| name).collect::<Vec<_>>()]))
    }
}

#[test]
fn an_algorithm_of_ones_own_uses_the_built_in_judges_and_sees_its_targets_in_order() {
    let mut host = Host::new(AUTO);
    host.algorithm = Arc::new(Judged);
    for (position, name) in ["z", "a", "m"].into_iter().enumerate() {
        host.targets.insert(name.into(), TargetInfo::default().with_position(position));
    }
    host.says("topics", r#"Well: {"topic": "code"}"#);
    host.says("judge", rated(0.9));
    assert_eq!(host.run(task()).text(), r#"[{"Ok":{"topic":"code"}},"small",["z","a","m"]]"#);
    host.says("topics", r#"{"other": 1}"#);
    assert_eq!(host.run(task()).text(), r#"[{"Err":"parse_error"},"big",["z","a","m"]]"#);
}

#[test]
fn a_tier_judge_refuses_a_key_that_would_keep_its_verdict() {
    let mut rating = RatingConfig::new(0.5);
    rating.classify_trigger = ClassifyTrigger::NewSession;
    let error = TierJudge::new(JudgeConfig::new("judge", rating), "big", "small").unwrap_err();
    assert_eq!(error.path(), ["classify_trigger"]);
}

#[test]
fn a_custom_classifier_is_built_without_a_table() {
    let config = CustomConfig::new("Pick.", r#"{"type": "object"}"#, "/group", "any")
        .with_group("judge", ["judge"])
        .with_group("any", ["a", "b"])
        .with_group("second", ["b"]);
    let router = Arc::new(CustomClassifier::new(config).unwrap());
    let steps = router.run_stream_with(task(), RunContext::default());
    let answered = block_on(steps.drive(|_, _| ready(says(r#"{"group": "second"}"#)))).unwrap();
    assert_eq!(answered.response.served_model(), Some(&"b".into()));
}
