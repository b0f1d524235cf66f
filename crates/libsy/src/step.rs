//! A run as the host sees it.

use std::fmt;
use std::future::poll_fn;
use std::ops::Deref;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_channel::{mpsc, oneshot};
use futures_util::future::{BoxFuture, MaybeDone, maybe_done};
use futures_util::{FutureExt, Stream, StreamExt};
use serde::{Deserialize, Serialize};
use switchyard_protocol::{LlmError, ModelId, Request, Response};

use crate::Decision;

type Outcome = Result<Response, LlmError>;

/// What a run asks of its host, or tells it.
#[derive(Debug)]
#[non_exhaustive]
#[allow(
    clippy::large_enum_variant,
    reason = "a run has a handful of steps, and users match on them"
)]
pub enum Step {
    /// Call a model, and [`respond`](CallLlmRequest::respond).
    CallLlm(CallLlmRequest),
    /// The algorithm has chosen. A later decision replaces an earlier one.
    Decision(Decision),
    /// The last step: what the caller gets.
    ReturnToAgent(Response),
}

/// Why a model is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Purpose {
    /// The reply goes to the caller.
    Answer,
    /// The algorithm reads the reply, and may then pass it on or discard it.
    Draft,
    /// The reply helps to decide, and the caller never sees it.
    Judgement,
}

/// A model call that an algorithm wants made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Call {
    /// Why.
    pub purpose: Purpose,
    /// What to ask. The driver sets its `model` to the first candidate.
    pub request: Request,
    /// The targets to try, in order.
    pub candidates: Vec<ModelId>,
    /// The longest that the host may take, over all candidates and the whole reply.
    pub deadline: Option<Duration>,
    /// The algorithm can go on without the reply, so a target that keeps failing is not worth a try.
    pub is_optional: bool,
    /// For a judgement, a reply that leads to each of its outcomes, as far as they are known. With
    /// these, a host that calls no model can follow the route down each of its paths.
    pub sample_verdicts: Arc<[String]>,
}

impl Call {
    /// A judgement only delays the answer, so by default it is given up after this long.
    pub const JUDGEMENT_DEADLINE: Duration = Duration::from_secs(30);

    /// A call with the defaults: only a judgement has a deadline and is optional.
    pub fn new(
        purpose: Purpose,
        request: Request,
        candidates: impl IntoIterator<Item = ModelId>,
    ) -> Self {
        let is_optional = purpose == Purpose::Judgement;
        let deadline = is_optional.then_some(Self::JUDGEMENT_DEADLINE);
        let candidates = candidates.into_iter().collect();
        Self {
            purpose,
            request,
            candidates,
            deadline,
            is_optional,
            sample_verdicts: Arc::default(),
        }
    }
}

/// A [`Call`] that waits for the host's answer. Dropping it fails the call.
#[derive(Debug)]
pub struct CallLlmRequest {
    call: Call,
    /// Locked, so that a host can wait for the call to be abandoned while it reads the request.
    reply: Mutex<oneshot::Sender<Outcome>>,
}

impl CallLlmRequest {
    pub(crate) fn new(call: Call, reply: oneshot::Sender<Outcome>) -> Self {
        Self { call, reply: reply.into() }
    }

    /// Hands the model's reply, or the failure, to the algorithm.
    pub fn respond(self, result: Result<Response, LlmError>) {
        // An algorithm may stop waiting, for example once another call has won a race.
        let _ = self.reply.into_inner().unwrap_or_else(PoisonError::into_inner).send(result);
    }

    /// Whether the algorithm has stopped waiting for this call.
    pub fn is_abandoned(&self) -> bool {
        self.reply().is_canceled()
    }

    /// Waits until the algorithm stops waiting for this call, so that the host can cancel it. Only
    /// one task may wait at a time, and the run has to be polled meanwhile.
    pub async fn abandoned(&self) {
        poll_fn(|cx| self.reply().poll_canceled(cx)).await;
    }

    fn reply(&self) -> MutexGuard<'_, oneshot::Sender<Outcome>> {
        self.reply.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Deref for CallLlmRequest {
    type Target = Call;

    fn deref(&self) -> &Call {
        &self.call
    }
}

/// The steps of one run. It ends after [`Step::ReturnToAgent`] or an error.
///
/// Most hosts [`drive`](Self::drive) it. One that reads the steps itself has to go on reading while
/// calls are open, and to keep their deadlines.
#[must_use = "a run does nothing unless it is polled"]
pub struct StepStream {
    /// Boxed, since the channel would copy each large step several times.
    steps: mpsc::UnboundedReceiver<Box<Step>>,
    run: MaybeDone<BoxFuture<'static, Outcome>>,
}

impl StepStream {
    pub(crate) fn new(
        steps: mpsc::UnboundedReceiver<Box<Step>>,
        run: impl Future<Output = Outcome> + Send + 'static,
    ) -> Self {
        Self { steps, run: maybe_done(run.boxed()) }
    }
}

impl fmt::Debug for StepStream {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("StepStream").finish_non_exhaustive()
    }
}

impl Stream for StepStream {
    type Item = Result<Step, LlmError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let finished = matches!(self.run, MaybeDone::Gone) || self.run.poll_unpin(cx).is_ready();
        match self.steps.poll_next_unpin(cx) {
            Poll::Ready(Some(step)) => Poll::Ready(Some(Ok(*step))),
            _ if finished => Poll::Ready(
                Pin::new(&mut self.run)
                    .take_output()
                    .map(|outcome| outcome.map(Step::ReturnToAgent)),
            ),
            _ => Poll::Pending,
        }
    }
}
