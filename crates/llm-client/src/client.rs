//! The targets of one route, and single calls to them.

use std::fmt;
use std::future::ready;
use std::sync::Arc;

use switchyard_libsy::{Call, Decision, Purpose, Store};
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
                return Err(LlmError::new(ErrorKind::Internal, "an answer was left unread"));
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
