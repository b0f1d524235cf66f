//! Drives an algorithm to its answer.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use switchyard_libsy::{CallLlmRequest, Decision, Purpose, Step, StepStream};
use switchyard_protocol::{ErrorKind, LlmError, Response};

use crate::{Caller, LlmClient, Served};

/// What a run returned, and how it came about.
#[derive(Debug)]
#[non_exhaustive]
pub struct Answer {
    /// What the caller gets.
    pub response: Response,
    /// The algorithm's last decision.
    pub decision: Option<Decision>,
    /// The call that gave the response, unless the algorithm wrote it.
    pub served: Option<Served>,
}

/// What a run chose, without its answer call.
#[derive(Debug)]
#[non_exhaustive]
pub struct Decided {
    /// The algorithm's last decision.
    pub decision: Option<Decision>,
    /// The answer, if deciding produced it anyway.
    pub response: Option<Response>,
}

impl LlmClient {
    /// Makes every call that a run asks for, and returns its answer.
    pub async fn run(&self, steps: StepStream, caller: &Caller) -> Result<Answer, LlmError> {
        let mut run = Run::new(self, steps, caller, true);
        let response = poll_fn(|cx| run.poll(cx))
            .await?
            .ok_or_else(|| LlmError::new(ErrorKind::Internal, "the run ended without an answer"))?;
        let is_source = |served: &Served| Some(served.upstream.name()) == response.served_model();
        Ok(Answer {
            served: run.served.into_iter().rfind(is_source),
            decision: run.decision,
            response,
        })
    }

    /// Makes a run's judgements and drafts, and stops where it asks for the answer.
    pub async fn decide(&self, steps: StepStream, caller: &Caller) -> Result<Decided, LlmError> {
        let mut run = Run::new(self, steps, caller, false);
        let response = poll_fn(|cx| run.poll(cx)).await?;
        Ok(Decided { decision: run.decision, response })
    }

    /// Answers `call`, unless its algorithm stops waiting first.
    async fn respond(&self, call: Box<CallLlmRequest>, caller: &Caller) -> Option<Served> {
        let outcome = {
            let mut calling = pin!(self.call(&call, caller));
            poll_fn(|cx| {
                if call.is_abandoned() {
                    Poll::Ready(None)
                } else {
                    calling.poll_unpin(cx).map(Some)
                }
            })
            .await?
        };
        let (result, served) = match outcome {
            Ok((response, served)) => (Ok(response), Some(served)),
            Err(error) => (Err(error), None),
        };
        call.respond(result);
        served
    }
}

/// A run and its open calls, which all advance in the caller's task.
struct Run<'a> {
    client: &'a LlmClient,
    caller: &'a Caller,
    steps: StepStream,
    makes_answer_call: bool,
    calls: Vec<BoxFuture<'a, Option<Served>>>,
    decision: Option<Decision>,
    served: Vec<Served>,
}

impl<'a> Run<'a> {
    fn new(
        client: &'a LlmClient,
        steps: StepStream,
        caller: &'a Caller,
        makes_answer_call: bool,
    ) -> Self {
        Self {
            client,
            caller,
            steps,
            makes_answer_call,
            calls: Vec::new(),
            decision: None,
            served: Vec::new(),
        }
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Response>, LlmError>> {
        loop {
            while let Poll::Ready(step) = self.steps.poll_next_unpin(cx) {
                match step.transpose()? {
                    None => return Poll::Ready(Ok(None)),
                    Some(Step::ReturnToAgent(response)) => return Poll::Ready(Ok(Some(response))),
                    Some(Step::CallLlm(call))
                        if call.purpose == Purpose::Answer && !self.makes_answer_call =>
                    {
                        return Poll::Ready(Ok(None));
                    }
                    Some(Step::CallLlm(call)) => {
                        self.calls.push(self.client.respond(call.into(), self.caller).boxed())
                    }
                    Some(Step::Decision(decision)) => {
                        if let Some(observer) = &self.caller.observer {
                            observer.decided(&decision);
                        }
                        self.decision = Some(decision);
                    }
                    Some(_) => {}
                }
            }
            let open = self.calls.len();
            self.calls.retain_mut(|call| {
                call.poll_unpin(cx).map(|served| self.served.extend(served)).is_pending()
            });
            if self.calls.len() == open {
                return Poll::Pending;
            }
        }
    }
}
