//! How an algorithm reaches its host: model calls, decisions, the store and the time.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use futures_channel::{mpsc, oneshot};
use switchyard_protocol::{ErrorKind, LlmError, ModelId, Request, Response};

use crate::labels::{RequiredLabels, has_labels, lacks_labels};
use crate::{Call, CallLlmRequest, Decision, Purpose, RunContext, ScopedStore, Step, TargetInfo};

/// Passes an algorithm's calls and decisions to the host, and lends it the host's state.
pub struct Driver {
    algorithm: Arc<str>,
    steps: mpsc::UnboundedSender<Box<Step>>,
    store: ScopedStore,
    context: RunContext,
    required: Option<RequiredLabels>,
}

impl fmt::Debug for Driver {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Driver").field("algorithm", &self.algorithm).finish_non_exhaustive()
    }
}

impl Driver {
    pub(crate) fn new(
        algorithm: &str,
        store: ScopedStore,
        context: RunContext,
        request: &Request,
    ) -> (Self, mpsc::UnboundedReceiver<Box<Step>>) {
        let (steps, receiver) = mpsc::unbounded();
        let required = RequiredLabels::of(request);
        (Self { algorithm: algorithm.into(), steps, store, context, required }, receiver)
    }

    /// Announces `decision`, and has its model or one of its fallbacks answer `request`.
    pub async fn answer(&self, request: Request, decision: Decision) -> Result<Response, LlmError> {
        let mut call = Call::new(Purpose::Answer, request, decision.candidates().cloned());
        // A decision that cannot be carried out is not announced.
        self.keep_qualified(&mut call)?;
        self.decide(decision);
        self.call(call).await
    }

    /// Announces a decision whose answer is already at hand, such as a draft that was accepted.
    pub fn decide(&self, mut decision: Decision) {
        decision.algorithm = self.algorithm.to_string();
        if self.required.is_some() {
            decision = self.among_qualified(decision);
        }
        self.send(Step::Decision(decision));
    }

    /// Has the host make a model call. Several may be awaited at once.
    pub async fn call(&self, mut call: Call) -> Result<Response, LlmError> {
        self.keep_qualified(&mut call)?;
        let Some(first) = call.candidates.first() else {
            return Err(LlmError::new(
                ErrorKind::Internal,
                "the algorithm made a call with no candidates",
            ));
        };
        call.request.llm_request.model = Some(first.to_string());
        let (reply, answer) = oneshot::channel();
        self.send(Step::CallLlm(CallLlmRequest::new(call, reply)));
        let dropped = |_| {
            Err(LlmError::new(
                ErrorKind::Internal,
                "the host dropped a model call without answering it",
            ))
        };
        answer.await.unwrap_or_else(dropped)
    }

    /// State that outlives the request.
    pub fn store(&self) -> &ScopedStore {
        &self.store
    }

    /// The host's time.
    pub fn now(&self) -> SystemTime {
        self.context.clock.as_ref().map_or_else(SystemTime::now, |clock| clock.now())
    }

    /// What the host knows of `model`.
    pub fn target(&self, model: &ModelId) -> Option<&TargetInfo> {
        self.context.targets.as_ref()?.get(model)
    }

    /// Every target that the host has described, by position and then by name. The gateway's are in
    /// the order of the route's table, with judges last.
    pub fn targets(&self) -> impl Iterator<Item = (&ModelId, &TargetInfo)> {
        let mut targets: Vec<_> = self.context.targets.iter().flat_map(|it| it.iter()).collect();
        targets.sort_unstable_by_key(|(name, info)| (info.position, *name));
        targets.into_iter()
    }

    /// Whether `model` has every label that the request requires. A call leaves out those that do not.
    pub fn qualifies(&self, model: &ModelId) -> bool {
        self.required.as_ref().is_none_or(|required| {
            has_labels(self.target(model).map_or(&[], |info| &info.labels), &required.labels)
        })
    }

    pub(crate) fn required_labels(&self) -> Option<&RequiredLabels> {
        self.required.as_ref()
    }

    fn keep_qualified(&self, call: &mut Call) -> Result<(), LlmError> {
        let Some(required) = &self.required else { return Ok(()) };
        required.ensure_admitted()?;
        if !call.candidates.iter().any(|model| self.qualifies(model)) {
            let names: Vec<_> = call.candidates.iter().map(ModelId::as_str).collect();
            let what = format!("none of its candidates, `{}`, has them all", names.join("`, `"));
            return Err(lacks_labels(&what, &required.labels));
        }
        call.candidates.retain(|model| self.qualifies(model));
        Ok(())
    }

    /// `decision` as its call is made.
    fn among_qualified(&self, mut decision: Decision) -> Decision {
        decision.fallbacks.retain(|model| self.qualifies(model));
        if self.qualifies(&decision.model) || decision.fallbacks.is_empty() {
            return decision;
        }
        let picked = std::mem::replace(&mut decision.model, decision.fallbacks.remove(0));
        let reason = &decision.reason;
        decision.reason = format!("in place of {picked}, which lacks a label: {reason}").into();
        decision.with_evidence("unqualified", picked.to_string())
    }

    #[cfg(feature = "checked")]
    pub(crate) fn check(&self) -> Option<&crate::check::Check> {
        self.context.check.as_ref()
    }

    fn send(&self, step: Step) {
        // The receiver and the run are dropped together, so a failed send has no one to report to.
        let _ = self.steps.unbounded_send(Box::new(step));
    }
}
