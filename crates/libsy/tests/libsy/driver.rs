//! What an algorithm and its host may rely on.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_executor::block_on_stream;
use futures_util::future::{join, select};
use futures_util::{FutureExt, StreamExt};
use switchyard_libsy::algorithms::Passthrough;
use switchyard_libsy::{
    Algorithm, Call, CallLlmRequest, Counter, Decision, Driver, Purpose, RunContext, Step, Store,
    TargetInfo, async_trait,
};
use switchyard_protocol::{ErrorKind, LlmError, Request, Response, text_response};

use crate::host::TestClock;

fn call(step: Option<Result<Step, LlmError>>) -> CallLlmRequest {
    let Some(Ok(Step::CallLlm(call))) = step else { panic!("expected a call, not {step:?}") };
    call
}

fn answer(step: Option<Result<Step, LlmError>>) -> String {
    let Some(Ok(Step::ReturnToAgent(response))) = step else { panic!("expected the answer") };
    response.llm_response.into_agg().now_or_never().unwrap().unwrap().joined_text().to_string()
}

fn says(text: impl Into<String>) -> Result<Response, LlmError> {
    Ok(text_response(None, text.into()).into())
}

enum Pair {
    Join,
    Race,
}

#[async_trait]
impl Algorithm for Pair {
    async fn route(&self, driver: &Driver, request: Request) -> Result<Response, LlmError> {
        let ask = |model: &str| {
            driver.call(Call::new(Purpose::Draft, request.clone(), [model.into()])).boxed()
        };
        if let Self::Race = self {
            return select(ask("a"), ask("b")).await.factor_first().0;
        }
        let (a, b) = join(ask("a"), ask("b")).await;
        let (a, b) = (a?.llm_response.into_agg().await?, b?.llm_response.into_agg().await?);
        says(format!("{} {}", a.joined_text(), b.joined_text()))
    }
}

#[test]
fn a_run_is_a_decision_a_call_and_the_answer() {
    let algorithm = Arc::new(Passthrough::new("small", ["big"]));
    let mut steps = block_on_stream(algorithm.run_stream(Request::default()));
    let Some(Ok(Step::Decision(decision))) = steps.next() else { panic!("expected a decision") };
    assert_eq!((decision.algorithm.as_str(), decision.model.as_str()), ("passthrough", "small"));

    let call = call(steps.next());
    assert_eq!(call.request.llm_request.model.as_deref(), Some("small"));
    assert_eq!(call.candidates, ["small".into(), "big".into()]);
    assert_eq!((call.purpose, call.deadline), (Purpose::Answer, None));
    call.respond(says("Hello"));
    assert_eq!(answer(steps.next()), "Hello");
    assert!(steps.next().is_none());
}

#[test]
fn several_calls_are_open_at_once_and_answered_in_any_order() {
    let mut steps = block_on_stream(Arc::new(Pair::Join).run_stream(Request::default()));
    let (a, b) = (call(steps.next()), call(steps.next()));
    b.respond(says("second"));
    a.respond(says("first"));
    assert_eq!(answer(steps.next()), "first second");
}

#[test]
fn the_loser_of_a_race_is_abandoned() {
    let mut steps = block_on_stream(Arc::new(Pair::Race).run_stream(Request::default()));
    let (a, b) = (call(steps.next()), call(steps.next()));
    b.respond(says("quick"));
    assert_eq!(answer(steps.next()), "quick");
    assert!(a.is_abandoned());
}

#[test]
fn dropping_the_stream_cancels_the_run() {
    let algorithm = Arc::new(Pair::Join);
    let mut steps = algorithm.clone().run_stream(Request::default());
    let open = call(steps.next().now_or_never().unwrap());
    assert!(!open.is_abandoned());
    drop(steps);
    assert!(open.is_abandoned());
    assert_eq!(Arc::strong_count(&algorithm), 1);
}

#[test]
fn a_dropped_call_fails_and_the_stream_ends_with_that() {
    let mut steps = block_on_stream(Arc::new(Pair::Race).run_stream(Request::default()));
    drop((call(steps.next()), call(steps.next())));
    assert_eq!(steps.next().unwrap().unwrap_err().kind(), ErrorKind::Internal);
    assert!(steps.next().is_none());
}

/// Reports what the host lent it.
struct Witness;

#[async_trait]
impl Algorithm for Witness {
    async fn route(&self, driver: &Driver, _: Request) -> Result<Response, LlmError> {
        let fresh = Counter { value: 0, ttl: Duration::from_secs(60) };
        let runs = driver.store().increment("runs", 1, fresh).await.unwrap().value;
        let window = driver.target(&"big".into()).and_then(|target| target.context_window);
        let now = driver.now().duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs_f64();
        driver.decide(
            Decision::new("big", "it is there")
                .with_evidence("runs", runs as f64)
                .with_evidence("window", window.unwrap_or(0) as f64)
                .with_evidence("now", now),
        );
        says("")
    }
}

fn witnessed(algorithm: &Arc<Witness>, context: RunContext, name: &str) -> f64 {
    match block_on_stream(algorithm.clone().run_stream_with(Request::default(), context)).next() {
        Some(Ok(Step::Decision(decision))) => decision.evidence.number(name).unwrap(),
        step => panic!("expected a decision, not {step:?}"),
    }
}

#[test]
fn each_algorithm_has_its_own_default_store() {
    let (one, other) = (Arc::new(Witness), Arc::new(Witness));
    let runs = [&one, &one, &other].map(|it| witnessed(it, RunContext::default(), "runs"));
    assert_eq!(runs, [1.0, 2.0, 1.0]);
}

#[test]
fn the_host_supplies_the_clock_and_the_targets() {
    let (clock, mut big) = (Arc::new(TestClock::default()), TargetInfo::default());
    clock.advance(42);
    big.context_window = Some(8192);
    let targets = Arc::new(HashMap::from([("big".into(), big)]));
    let context = RunContext::default().with_clock(clock).with_targets(targets);
    let seen = ["now", "window"].map(|name| witnessed(&Arc::new(Witness), context.clone(), name));
    assert_eq!(seen, [42.0, 8192.0]);
}
