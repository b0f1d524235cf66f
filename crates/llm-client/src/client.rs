//! Drives an algorithm to its answer.

use std::fmt;
use std::future::{poll_fn, ready};
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use switchyard_libsy::{Call, Decision, Purpose, Step, StepStream, Store};
use switchyard_protocol::{ErrorKind, LlmError, LlmRequest, LlmResponse, ModelId, Response};
use switchyard_translation::{Recall, TranslationEngine};

use crate::attempt::Reply;
use crate::call::{Job, Replied, call_with_fallback};
use crate::caller::remember;
use crate::events::{Events, report_losses};
use crate::{Caller, CompleteConfig, Served, Upstream};

/// Answers the model calls of one route.
pub struct LlmClient {
    pub(crate) engine: TranslationEngine,
    /// Those that may answer, in order of precedence, and then those that only judge.
    upstreams: Vec<Arc<Upstream>>,
    answering: usize,
}

impl fmt::Debug for LlmClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LlmClient").field("upstreams", &self.upstreams).finish_non_exhaustive()
    }
}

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
    /// A client for the targets that may answer, in order of precedence.
    pub fn new(engine: TranslationEngine, upstreams: impl IntoIterator<Item = Upstream>) -> Self {
        let mut upstreams: Vec<_> = upstreams.into_iter().collect();
        let origins: Vec<_> =
            upstreams.iter().flat_map(Upstream::deployments).map(|it| &it.target.origin).collect();
        let several_origins = origins.windows(2).any(|pair| pair[0] != pair[1]);
        let has_several = origins.len() > 1;
        for upstream in &mut upstreams {
            upstream.edit_targets(|target| {
                target.several_origins = several_origins;
                target.defers_media_notes = has_several;
            });
        }
        Self {
            engine,
            answering: upstreams.len(),
            upstreams: upstreams.into_iter().map(Arc::new).collect(),
        }
    }

    /// Adds targets that only judge or advise.
    pub fn with_judges(mut self, judges: impl IntoIterator<Item = Upstream>) -> Self {
        self.upstreams.extend(judges.into_iter().map(Arc::new));
        self
    }

    /// The target that algorithms know as `name`.
    pub fn upstream(&self, name: &ModelId) -> Option<&Arc<Upstream>> {
        self.upstreams.iter().find(|upstream| upstream.name() == name)
    }

    /// `decision` as a call would carry it out: targets whose window is too small for `request` come last.
    #[doc(hidden)]
    pub fn apply_windows(&self, mut decision: Decision, request: &LlmRequest) -> Decision {
        let mut order: Vec<ModelId> = decision.candidates().cloned().collect();
        order
            .sort_by_key(|name| self.upstream(name).is_some_and(|it| it.is_too_small_for(request)));
        decision.fallbacks = order.split_off(1);
        let picked = std::mem::replace(&mut decision.model, order.remove(0));
        if picked == decision.model {
            return decision;
        }
        let reason = &decision.reason;
        decision.reason =
            format!("fallback from {picked}, whose window is too small: {reason}").into();
        decision.with_evidence("too_small", picked.to_string())
    }

    /// Every target, judges last.
    pub fn upstreams(&self) -> &[Arc<Upstream>] {
        &self.upstreams
    }

    /// Everything that may be called: the plain targets, and each deployment of the others.
    #[doc(hidden)]
    pub fn deployments(&self) -> impl Iterator<Item = &Upstream> + Clone {
        self.upstreams.iter().flat_map(|upstream| upstream.deployments())
    }

    /// As [`deployments`](Self::deployments), without the targets that only judge.
    #[doc(hidden)]
    pub fn answering_deployments(&self) -> impl Iterator<Item = &Upstream> {
        self.answering().flat_map(|upstream| upstream.deployments())
    }

    /// The same client, with `text` in place of the star in each target's `id`.
    #[doc(hidden)]
    pub fn filled(&self, text: &str, complete: CompleteConfig) -> Result<Self, LlmError> {
        let upstreams = self.upstreams.iter().map(|upstream| match upstream.is_wildcard() {
            true => upstream.filled(text, complete).map(Arc::new),
            false => Ok(upstream.clone()),
        });
        let upstreams = upstreams.collect::<Result<_, _>>()?;
        Ok(Self { engine: self.engine.clone(), upstreams, answering: self.answering })
    }

    /// A client that calls nothing but `deployment`, so that no sibling hides its failure.
    #[doc(hidden)]
    pub fn only(&self, deployment: &Upstream) -> Self {
        let upstreams = vec![Arc::new(deployment.clone())];
        Self { engine: self.engine.clone(), upstreams, answering: 1 }
    }

    /// Completes `request` from the caller's store. If it refers to state that one provider holds,
    /// returns the only target that can answer it.
    ///
    /// A reference that is past a limit, or whose earlier turns are gone, stays as it is.
    pub async fn recall(&self, request: &mut LlmRequest, caller: &Caller) -> Option<ModelId> {
        self.recall_if(request, caller, |_| ready(Ok(()))).await.ok()?
    }

    /// As [`recall`](Self::recall), with an error in those cases. `admit` is asked after each round
    /// of look-ups, before more is fetched and before anything is added to the request.
    #[doc(hidden)]
    pub async fn recall_if<F: Future<Output = Result<(), LlmError>>>(
        &self,
        request: &mut LlmRequest,
        caller: &Caller,
        admit: impl Fn(&Recall) -> F,
    ) -> Result<Option<ModelId>, LlmError> {
        let Some(store) = &caller.store else { return Ok(None) };
        let targets: Vec<_> = self.answering_deployments().map(|it| &it.target).collect();
        let mut recall = self.engine.start_recall(request, &targets);
        loop {
            let keys = recall.next_keys();
            if keys.is_empty() {
                break;
            }
            let values = match store.get_many(&keys).await {
                Ok(values) => values,
                Err(error) => {
                    tracing::warn!(%error, "nothing was recalled");
                    return Ok(None);
                }
            };
            for (key, value) in keys.into_iter().zip(values) {
                if let Some(value) = value {
                    recall.add(key, value)?;
                }
            }
            admit(&recall).await?;
        }
        let recalled = recall.finish(request)?;
        if !recalled.keys_to_renew.is_empty()
            && let Err(error) = store.renew(&recalled.keys_to_renew, recalled.ttl).await
        {
            tracing::warn!(%error, "the earlier turns of a conversation were not renewed");
        }
        let Some(pinned) = recalled.pinned else { return Ok(None) };
        let at_origin = self.answering_deployments().filter(|it| it.target.origin == pinned.origin);
        let holder = at_origin.min_by_key(|upstream| upstream.config().id.as_str() != pinned.model);
        Ok(holder.map(|holder| holder.name().clone()))
    }

    /// Makes every call that a run asks for, and returns its answer.
    pub async fn run(&self, steps: StepStream, caller: &Caller) -> Result<Answer, LlmError> {
        let mut run = Run::new(self, steps, caller, true);
        let response = poll_fn(|cx| run.poll(cx))
            .await?
            .ok_or_else(|| internal("the run ended without an answer"))?;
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

    /// The targets that may write an answer, which leaves out those that only judge.
    pub fn answering(&self) -> impl Iterator<Item = &Arc<Upstream>> {
        self.upstreams[..self.answering].iter()
    }

    /// Makes one of an algorithm's calls. A stream is returned once it has content.
    pub async fn call(&self, call: &Call, caller: &Caller) -> Result<(Response, Served), LlmError> {
        let Replied { reply, mut served, context, mut open } =
            *self.perform(&call.into(), caller).await?;
        served.diagnostics.extend(report_losses(&context, caller.observer.as_ref()));
        let store = if call.purpose == Purpose::Judgement { None } else { caller.store.clone() };
        let mut response = Response::from(match reply {
            Reply::Whole(reply) => {
                open.complete_with(&reply);
                if let Some(store) = store {
                    remember(store, context.take_memories()).await;
                }
                LlmResponse::Agg(*reply)
            }
            Reply::Begun(opening, rest) => {
                let events = Events::new(opening, rest, context, store, open);
                LlmResponse::Stream(Box::pin(events))
            }
            Reply::Body(_) | Reply::InputOnly(_) => {
                return Err(internal("an answer was left unread"));
            }
        });
        response.set_served_model(served.upstream.name());
        Ok((response, served))
    }

    pub(crate) async fn perform(
        &self,
        job: &Job<'_>,
        caller: &Caller,
    ) -> Result<Box<Replied>, LlmError> {
        call_with_fallback(&self.engine, &self.upstreams, job, caller).await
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

impl LlmClient {
    /// Answers `call`, unless its algorithm stops waiting first.
    async fn respond(
        &self,
        call: Box<switchyard_libsy::CallLlmRequest>,
        caller: &Caller,
    ) -> Option<Served> {
        let outcome = {
            let mut calling = std::pin::pin!(self.call(&call, caller));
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

fn internal(message: &str) -> LlmError {
    LlmError::new(ErrorKind::Internal, message)
}
