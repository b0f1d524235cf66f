//! Runs a stream of steps to its end, for a host that only knows how to call one model.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use futures_timer::Delay;
use futures_util::future::{Either, select};
use futures_util::stream::{self, FuturesUnordered};
use futures_util::{FutureExt, StreamExt};
use switchyard_protocol::{
    ErrorKind, LlmError, LlmResponse, LlmResponseStream, ModelId, Request, Response, read_opening,
};

use crate::{Call, CallLlmRequest, Decision, Purpose, Step, StepStream};

/// What a run returned.
#[derive(Debug)]
#[non_exhaustive]
pub struct Answered {
    /// What the caller gets.
    pub response: Response,
    /// The algorithm's last decision, unless it made none.
    pub decision: Option<Decision>,
}

/// How far a run gets without its answer call.
#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "there is one for each run, and users match on it")]
pub enum Decided {
    /// The host is to send `request` to the model of `decision`, or else to one of its fallbacks.
    Call {
        /// Which target answers, and why.
        decision: Decision,
        /// The request, with the algorithm's edits.
        request: Request,
    },
    /// The algorithm has the reply already, such as a draft that it accepted.
    Reply(Answered),
}

impl StepStream {
    /// Runs the algorithm to its answer. `call_model` calls one target, once.
    ///
    /// Open calls advance together, in the task that awaits this. Each tries its candidates in
    /// order while a failure [allows that](LlmError::allows_fallback), also when a stream fails
    /// before any content. A call that passes its deadline, or that the algorithm gives up, is dropped.
    ///
    /// Any executor can poll this. Deadlines are kept by one thread, which starts with the first.
    pub async fn drive<F>(
        self,
        call_model: impl Fn(ModelId, Request) -> F,
    ) -> Result<Answered, LlmError>
    where
        F: Future<Output = Result<Response, LlmError>>,
    {
        match self.make_calls(&call_model, true).await? {
            Decided::Reply(answered) => Ok(answered),
            Decided::Call { .. } => unreachable!("the answer call is made like any other"),
        }
    }

    /// As [`drive`](Self::drive), but leaves the answer call to the host. `call_model` makes the
    /// judgements, and the drafts of an algorithm that [needs them](crate::Algorithm::needs_drafts).
    pub async fn decide<F>(
        self,
        call_model: impl Fn(ModelId, Request) -> F,
    ) -> Result<Decided, LlmError>
    where
        F: Future<Output = Result<Response, LlmError>>,
    {
        self.make_calls(&call_model, false).await
    }

    async fn make_calls<F>(
        mut self,
        call_model: &impl Fn(ModelId, Request) -> F,
        makes_answer_call: bool,
    ) -> Result<Decided, LlmError>
    where
        F: Future<Output = Result<Response, LlmError>>,
    {
        let (mut calls, mut decision) = (FuturesUnordered::new(), None);
        loop {
            let step = poll_fn(|cx| {
                // A call that ends here wakes this task through the channel of its answer.
                while let Poll::Ready(Some(())) = calls.poll_next_unpin(cx) {}
                self.poll_next_unpin(cx)
            });
            let ended = || LlmError::new(ErrorKind::Internal, "the run has ended already");
            match step.await.ok_or_else(ended)?? {
                Step::Decision(made) => decision = Some(made),
                Step::CallLlm(call) if call.purpose == Purpose::Answer && !makes_answer_call => {
                    let decision = decision_for(&call, decision);
                    return Ok(Decided::Call { decision, request: call.request.clone() });
                }
                Step::CallLlm(call) => calls.push(answer(call, call_model)),
                Step::ReturnToAgent(response) => {
                    return Ok(Decided::Reply(Answered { response, decision }));
                }
            }
        }
    }
}

/// An algorithm may ask for the answer without announcing a decision, or after one for other targets.
fn decision_for(call: &Call, announced: Option<Decision>) -> Decision {
    let mut decision = announced
        .filter(|decision| decision.model == call.candidates[0])
        .unwrap_or_else(|| Decision::new(call.candidates[0].clone(), "the algorithm called it"));
    decision.fallbacks = call.candidates[1..].to_vec();
    decision
}

async fn answer<F>(call: CallLlmRequest, call_model: &impl Fn(ModelId, Request) -> F)
where
    F: Future<Output = Result<Response, LlmError>>,
{
    let outcome =
        match select(pin!(call.abandoned()), pin!(within_deadline(&call, call_model))).await {
            Either::Left(_) => return,
            Either::Right((outcome, _)) => outcome,
        };
    call.respond(outcome);
}

async fn within_deadline<F>(
    call: &Call,
    call_model: &impl Fn(ModelId, Request) -> F,
) -> Result<Response, LlmError>
where
    F: Future<Output = Result<Response, LlmError>>,
{
    let calling = pin!(with_fallback(call, call_model));
    // The timer adds its length to the present, which a deadline that means "never" would overflow.
    let Some(limit) = call.deadline.filter(|limit| limit.as_secs() <= u32::MAX.into()) else {
        return calling.await;
    };
    match select(calling, Delay::new(limit)).await {
        Either::Left((outcome, timer)) => {
            let Response { llm_response, metadata } = outcome?;
            let llm_response = match llm_response {
                LlmResponse::Stream(events) => LlmResponse::Stream(until(timer, limit, events)),
                whole => whole,
            };
            Ok(Response { llm_response, metadata })
        }
        Either::Right(_) => Err(timed_out(limit)),
    }
}

async fn with_fallback<F>(
    call: &Call,
    call_model: &impl Fn(ModelId, Request) -> F,
) -> Result<Response, LlmError>
where
    F: Future<Output = Result<Response, LlmError>>,
{
    let mut failure: Option<LlmError> = None;
    for target in &call.candidates {
        let mut request = call.request.clone();
        request.llm_request.model = Some(target.to_string());
        match begin(call_model(target.clone(), request)).await {
            Ok(mut response) => {
                response.set_served_model(target);
                return Ok(response);
            }
            Err(error) if !error.allows_fallback() => return Err(error),
            // That a fallback lacks a feature says less than why the first choice failed.
            Err(error) if error.kind() == ErrorKind::Unsupported && failure.is_some() => {}
            Err(error) => failure = Some(error),
        }
    }
    Err(failure.expect("the driver refuses a call with no candidates"))
}

/// The reply, once it has content.
async fn begin(
    calling: impl Future<Output = Result<Response, LlmError>>,
) -> Result<Response, LlmError> {
    let Response { mut llm_response, metadata } = calling.await?;
    if let LlmResponse::Stream(mut events) = llm_response {
        let opening = read_opening(&mut events).await?;
        llm_response = LlmResponse::Stream(stream::iter(opening).chain(events).boxed());
    }
    Ok(Response { llm_response, metadata })
}

/// Ends `events` with an error when `timer` is up.
fn until(mut timer: Delay, limit: Duration, events: LlmResponseStream) -> LlmResponseStream {
    let mut open = Some(events);
    let events = stream::poll_fn(move |cx| {
        let Some(events) = &mut open else { return Poll::Ready(None) };
        if timer.poll_unpin(cx).is_ready() {
            open = None;
            return Poll::Ready(Some(timed_out(limit).into()));
        }
        events.poll_next_unpin(cx)
    });
    events.boxed()
}

fn timed_out(limit: Duration) -> LlmError {
    LlmError::new(ErrorKind::Timeout, format!("the call took more than its deadline of {limit:?}"))
}
