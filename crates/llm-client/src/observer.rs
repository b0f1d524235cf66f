//! How a host hears what its calls did and cost.

use std::num::NonZeroU8;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::future::BoxFuture;
use switchyard_libsy::{Decision, Price, Purpose, ScopedStore, Verdict};
use switchyard_protocol::{
    AggLlmResponse, ErrorKind, Iterations, LlmError, LlmRequest, ShortModelId, Usage,
};
use switchyard_translation::{Diagnostic, Operation};
use tokio::time::Instant;

use crate::deployment::Counted;
use crate::progress::{Progress, clamped};
use crate::recovery::is_targets_fault;
use crate::{Allowance, AttemptTap, PlannedCall, Upstream};

/// Hears of the work for one request. Its methods run on the request's path, so must not wait.
#[allow(unused_variables, reason = "the defaults do nothing")]
pub trait Observer: Send + Sync {
    /// The algorithm has chosen.
    fn decided(&self, decision: &Decision) {}

    /// A request could not be written for its target just as it was asked.
    fn diagnosed(&self, diagnostics: &[Diagnostic]) {}

    /// One HTTP exchange gave content, or failed. `status` is the provider's, if it sent one.
    fn attempted(&self, status: Option<u16>, error: Option<&LlmError>) {}

    /// An answer is sought at another target, after `error` at the last.
    fn fell_back(&self, error: &LlmError) {}

    /// A call to one target is over: read to its end, failed or abandoned.
    fn called(&self, call: &CallRecord) {}

    /// No deployment of `target` is free, so a call waits for one.
    #[doc(hidden)]
    fn waited(&self, target: &Upstream) {}

    /// Where replicas count their calls to deployments together, if they share a store.
    #[doc(hidden)]
    fn shared_counters(&self) -> Option<ScopedStore> {
        None
    }

    /// The route's check has given its verdict on a reply.
    #[doc(hidden)]
    fn check_ended(&self, verdict: &Verdict) {}

    /// An attempt begins. Returns what is to see its bytes, if anything is.
    #[doc(hidden)]
    fn tap(
        &self,
        upstream: &Upstream,
        purpose: Purpose,
        diagnostics: &[Diagnostic],
    ) -> Option<Arc<dyn AttemptTap>> {
        None
    }

    /// Whether each call has to be [allowed](Self::allow) first.
    #[doc(hidden)]
    fn meters_calls(&self) -> bool {
        false
    }

    /// Sets the terms of `call`, or refuses it.
    #[doc(hidden)]
    fn allow<'a>(&'a self, call: PlannedCall<'a>) -> BoxFuture<'a, Result<Allowance, LlmError>> {
        Box::pin(std::future::ready(Ok(Allowance::default())))
    }

    /// The provider has named the reply of a call that was allowed.
    #[doc(hidden)]
    fn identified(&self, reply_id: &str) {}

    /// A stream was dropped when its answer may have been whole. `reading` reads on for its usage,
    /// and dropping it hangs up on the provider.
    #[doc(hidden)]
    fn left_at_end(&self, reading: BoxFuture<'static, ()>) {}
}

/// What became of a call to one target, over all its attempts.
#[derive(Debug)]
#[non_exhaustive]
pub struct CallRecord {
    /// The target.
    pub upstream: Arc<Upstream>,
    /// Why it was called.
    pub purpose: Purpose,
    /// The attempts after the first.
    pub retries: u32,
    /// Its HTTP exchanges, in order. The last may have been given up.
    pub attempts: Vec<AttemptRecord>,
    /// The time until its first content, if any came.
    pub first_content: Option<Duration>,
    /// The time until it was over.
    pub duration: Duration,
    /// The tokens that the provider reported, even for a stream that broke later.
    pub usage: Option<Usage>,
    /// Why it failed.
    pub error: Option<LlmError>,
    /// Whether the reply was read to its end.
    pub is_complete: bool,
    operation: Operation,
    is_streamed: bool,
    was_left: bool,
    estimated_input_tokens: u32,
    /// Present if the call was allowed. Only the first reply of several is read.
    reply_count: Option<NonZeroU8>,
    pub(crate) progress: Progress,
    /// The attempts in which the model ran, and failed to write a reply.
    pub(crate) failed_runs: Iterations,
    started_at: SystemTime,
}

/// One HTTP exchange of a call.
#[derive(Debug)]
#[non_exhaustive]
pub struct AttemptRecord {
    /// When it began and ended, from the start of the call.
    pub time: Range<Duration>,
    /// The provider's status, if it sent one.
    pub status: Option<u16>,
    /// Why it failed.
    pub error: Option<ErrorKind>,
}

impl CallRecord {
    /// The tokens that the provider counted, also in attempts in which the model failed to write a
    /// reply.
    #[doc(hidden)]
    #[inline]
    pub fn reported_usage(&self) -> Usage {
        let mut usage = self.usage.unwrap_or_default();
        if self.failed_runs.count() > 0 {
            usage.charges.own_iterations.add_all(self.failed_runs);
        }
        usage
    }

    /// The tokens to pay for: none for a call that failed before any content, unless the model ran
    /// and failed to write a reply. What the provider did not report, as when a stream is cut or
    /// given up, is estimated from the size of the text and from what is known of hidden reasoning.
    pub fn billed_usage(&self) -> Usage {
        let mut usage = self.reported_usage();
        if self.is_estimated() {
            if !self.has_prompt_count() {
                usage.input_tokens = Some(self.estimated_input_tokens.into());
            }
            let hidden = if self.is_complete { 0 } else { self.progress.hidden_tokens() };
            let replies = u64::from(self.reply_count.map_or(1, NonZeroU8::get));
            let written = (self.progress.shown_tokens() + hidden) * replies;
            usage.output_tokens = usage.output_tokens.max(Some(written));
        }
        usage
    }

    /// Whether [`billed_usage`](Self::billed_usage) is partly an estimate.
    pub fn is_estimated(&self) -> bool {
        let has_reply_count = |usage: Usage| match usage.output_tokens {
            // The text may all be that of a compaction, which has counts of its own.
            _ if usage.charges.own_iterations.count() > 0 => true,
            Some(0) => self.progress.is_empty() || self.progress.has_program_call,
            count => count.is_some(),
        };
        // A provider has read the prompt of a call that was given up, and bills for it.
        let was_read = self.first_content.is_some()
            || self.attempts.last().is_some_and(|last| last.error.is_none());
        let is_whole = self.has_prompt_count() && self.usage.is_some_and(has_reply_count);
        was_read && !(self.is_complete && is_whole)
    }

    /// The cost in dollars: as the provider reported it, or else by the target's price, if that is
    /// known.
    pub fn cost(&self) -> Option<f64> {
        let usage = self.billed_usage();
        // What a stream states before its end is not yet the whole cost.
        let reported = self.reported_cost();
        if self.is_complete && reported.is_some() {
            return reported;
        }
        let Some(own) = self.price() else { return reported };
        let price_of = |model| self.price_of_other(model).unwrap_or(own);
        let answering = price_of(usage.charges.fallback_model);
        let priced = answering.cost_with_other(&usage, &price_of(usage.charges.other_model));
        Some(priced.max(reported.unwrap_or(0.0)))
    }

    /// The cost in dollars that the provider has stated.
    #[doc(hidden)]
    pub fn reported_cost(&self) -> Option<f64> {
        self.usage?.charges.reported_nano_usd.map(|nanos| nanos as f64 / 1e9)
    }

    /// What was asked of the target.
    #[doc(hidden)]
    pub fn operation(&self) -> Operation {
        self.operation
    }

    /// The URL that was called, without its query, which may hold a key.
    #[doc(hidden)]
    pub fn url(&self) -> Option<String> {
        let url = &self.upstream.endpoint(self.operation, self.is_streamed)?.url;
        Some(format!("{}://{}{}", url.scheme()?, url.authority()?, url.path()))
    }

    /// The target's price at the time of the call.
    #[doc(hidden)]
    pub fn price(&self) -> Option<Price> {
        Some(self.upstream.billed_price()?.at(self.started_at))
    }

    /// The listed price of a model that worked within the call, unless it is the target's own. Only
    /// Anthropic names such models, also when it answers through a proxy.
    fn price_of_other(&self, model: Option<ShortModelId>) -> Option<Price> {
        let model = model.filter(|model| model.as_str() != self.upstream.config().id.as_str())?;
        // A target that is said to cost nothing, as under a subscription, has no dearer advisor.
        self.price().filter(|own| own.input + own.output > 0.0)?;
        self.upstream.catalog.find("anthropic", model.as_str())?.price
    }

    /// Servers that do not count write zero in place of a count.
    fn has_prompt_count(&self) -> bool {
        let count = self.usage.and_then(|usage| usage.with_iterations().input_tokens);
        count.is_some_and(|count| count > 0 || self.progress.has_program_call)
    }
}

/// A call under way. It is reported when dropped, so that no way of ending goes uncounted.
pub(crate) struct OpenCall {
    pub(crate) record: CallRecord,
    pub(crate) started: Instant,
    pub(crate) observer: Option<Arc<dyn Observer>>,
    /// What it has added to the counters of its deployment.
    pub(crate) counted: Option<Box<Counted>>,
}

impl OpenCall {
    pub(crate) fn new(
        upstream: Arc<Upstream>,
        operation: Operation,
        request: &LlmRequest,
        purpose: Purpose,
        observer: Option<Arc<dyn Observer>>,
    ) -> Self {
        let record = CallRecord {
            progress: Progress::new(request, &upstream.hidden_reasoning),
            upstream,
            purpose,
            retries: 0,
            attempts: Vec::new(),
            first_content: None,
            duration: Duration::ZERO,
            usage: None,
            error: None,
            is_complete: false,
            operation,
            is_streamed: request.stream,
            was_left: false,
            estimated_input_tokens: clamped(request.estimated_tokens()),
            reply_count: None,
            failed_runs: Iterations::default(),
            started_at: SystemTime::now(),
        };
        Self { record, started: Instant::now(), observer, counted: None }
    }

    /// Adds to the estimates what the request's own size does not show.
    pub(crate) fn allowed(&mut self, allowance: Allowance, reply_count: u64) {
        let prompt = &mut self.record.estimated_input_tokens;
        *prompt = prompt.saturating_add(clamped(allowance.stored_prompt_tokens));
        self.record.reply_count = NonZeroU8::new(reply_count.try_into().unwrap_or(u8::MAX));
    }

    pub(crate) fn identified(&self, reply_id: Option<&str>) {
        if self.record.reply_count.is_some()
            && let (Some(observer), Some(id)) = (&self.observer, reply_id)
        {
            observer.identified(id);
        }
    }

    /// Notes that its reader has left. Only the first time, returns the observer to tell.
    pub(crate) fn leave(&mut self) -> Option<Arc<dyn Observer>> {
        if std::mem::replace(&mut self.record.was_left, true) {
            return None;
        }
        self.observer.clone()
    }

    /// Notes that an exchange begins. One that does not fail lasts as long as the call.
    pub(crate) fn begin_attempt(&mut self) -> &mut AttemptRecord {
        let time = self.started.elapsed()..Duration::MAX;
        self.record.attempts.push_mut(AttemptRecord { time, status: None, error: None })
    }

    pub(crate) fn complete(&mut self) {
        self.record.upstream.breaker(self.record.operation).succeed();
        self.record.is_complete = true;
        if let Some(reasoning) = self.reasoning_tokens() {
            let shown = self.record.progress.shown_reasoning_tokens();
            self.record.upstream.hidden_reasoning.add(reasoning.saturating_sub(shown));
        }
    }

    /// Completes a call whose reply was not streamed.
    pub(crate) fn complete_with(&mut self, reply: &AggLlmResponse) {
        self.identified(reply.id.as_deref());
        self.record.usage = reply.usage;
        if self.reasoning_tokens() > Some(0) {
            self.record.progress.note_reasoning(reply);
        }
        self.complete();
        if self.record.is_estimated() {
            for chunk in reply.clone().into_chunks() {
                self.record.progress.note(&chunk);
            }
        }
    }

    fn reasoning_tokens(&self) -> Option<u64> {
        self.record.usage.as_ref()?.reasoning_tokens
    }

    /// For a reply that turns out to be no work of the model, such as a proxy's own page.
    pub(crate) fn fail_unpaid(&mut self, error: &LlmError) {
        self.record.first_content = None;
        if let Some(last) = self.record.attempts.last_mut() {
            (last.time.end, last.error) = (self.started.elapsed(), Some(error.kind()));
        }
        self.fail(error);
    }

    pub(crate) fn fail(&mut self, error: &LlmError) {
        let CallRecord { upstream, operation, .. } = &self.record;
        if is_targets_fault(error, upstream.provider.config.leaves_rate_limits_to_callers()) {
            upstream.breaker(*operation).fail(Instant::now());
        }
        self.record.error = Some(error.clone());
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        if let Some(counted) = self.counted.take() {
            let CallRecord { attempts, error, .. } = &self.record;
            // Bad requests must not use up what the others may send. Providers refuse an unknown
            // model in each of these ways.
            let is_refused = error.as_ref().is_some_and(|it| {
                matches!(
                    it.kind(),
                    ErrorKind::InvalidRequest | ErrorKind::Permission | ErrorKind::NotFound
                )
            });
            let tokens = self.record.billed_usage().with_iterations().total_tokens();
            counted.settle((!attempts.is_empty() && !is_refused).into(), tokens);
        }
        if let Some(observer) = &self.observer {
            self.record.duration = self.started.elapsed();
            if let Some(last) = self.record.attempts.last_mut().filter(|last| last.error.is_none())
            {
                last.time.end = self.record.duration;
                last.error = self.record.error.as_ref().map(LlmError::kind);
            }
            observer.called(&self.record);
        }
    }
}
