//! One model call, of any operation: its candidates in turn, and the attempts at each.

mod candidates;
mod fault;
mod fitting;
mod siblings;
mod stored_state;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use switchyard_libsy::labels::{has_labels, lacks_labels};
use switchyard_libsy::{Call, Purpose};
use switchyard_protocol::{ErrorKind, LlmError, LlmRequest, Metadata, ModelId};
use switchyard_translation::{
    Diagnostic, EncodedRequest, ExchangeContext, Operation, TranslationEngine,
};
use tokio::time::{Instant, sleep};

use self::candidates::Candidates;
use self::fitting::{Fitting, HasAlternative};
use self::siblings::call_deployments;
use crate::allowance::{limited, lowered_limit, with_largest_limit};
use crate::attempt::{Attempt, Reply};
use crate::deployment::Counted;
use crate::naming::{named_error, named_reply};
use crate::observer::OpenCall;
use crate::quota::is_spent_quota;
use crate::recovery::{Recovery, wait_before_retry};
use crate::{Caller, Observer, PlannedCall, Upstream};

/// What is asked, and of whom.
pub(crate) struct Job<'a> {
    pub operation: Operation,
    pub request: &'a LlmRequest,
    /// Without it, the caller's headers say which conversation this is.
    pub metadata: Option<&'a Metadata>,
    pub candidates: &'a [ModelId],
    pub purpose: Purpose,
    pub deadline: Option<Duration>,
    /// No answer is better than a wait for a target that is likely to fail.
    pub is_optional: bool,
}

impl Job<'_> {
    /// A prompt can be counted whether or not it fits, and separate inputs need not fit together.
    fn is_too_large_for(&self, upstream: &Upstream) -> bool {
        matches!(self.operation, Operation::Answer | Operation::Compact)
            && upstream.is_too_small_for(self.request)
    }

    fn open(
        &self,
        upstream: &Arc<Upstream>,
        request: &LlmRequest,
        observer: Option<Arc<dyn Observer>>,
    ) -> OpenCall {
        OpenCall::new(upstream.clone(), self.operation, request, self.purpose, observer)
    }
}

impl<'a> From<&'a Call> for Job<'a> {
    fn from(call: &'a Call) -> Self {
        Self {
            operation: Operation::Answer,
            request: &call.request.llm_request,
            metadata: call.request.metadata.as_ref(),
            candidates: &call.candidates,
            purpose: call.purpose,
            deadline: call.deadline,
            is_optional: call.is_optional,
        }
    }
}

/// What is known of a call beside its reply.
#[non_exhaustive]
pub struct Served {
    /// The target that answered after any fallback, or that deployment of it.
    pub upstream: Arc<Upstream>,
    /// The provider's request id, rate limits and trace headers.
    pub headers: HeaderMap,
    /// What could not be sent to it as it was asked.
    pub diagnostics: Vec<Diagnostic>,
}

impl fmt::Debug for Served {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { upstream, headers, diagnostics } = self;
        let mut fields = f.debug_struct("Served");
        fields
            .field("upstream", upstream.name())
            .field("headers", headers)
            .field("diagnostics", diagnostics)
            .finish()
    }
}

/// A call that has content. Whoever reads the reply ends `open`.
pub(crate) struct Replied {
    pub reply: Reply,
    pub served: Served,
    pub context: ExchangeContext,
    pub open: OpenCall,
}

/// Why a target gave no reply.
enum Failure {
    /// Another target may do better.
    Passing(LlmError),
    /// No other target would, or the time is up.
    Final(LlmError),
    /// The observer has refused the call. A cheaper target may still be allowed.
    NotAllowed(LlmError),
    /// None of its deployments is free now, though one may be later.
    Busy(LlmError),
}

impl Failure {
    fn error(&self) -> &LlmError {
        let (Self::Passing(it) | Self::Final(it) | Self::NotAllowed(it) | Self::Busy(it)) = self;
        it
    }

    fn into_error(self) -> LlmError {
        let (Self::Passing(it) | Self::Final(it) | Self::NotAllowed(it) | Self::Busy(it)) = self;
        it
    }
}

/// Where a call is tried again after a failure.
enum Retries {
    AtSameTarget,
    /// The call is to one deployment, against whose limits it may have been counted. Whoever chose
    /// that one tries its siblings, and says what a failure counts for.
    AtSiblings(Option<Box<Counted>>),
}

/// What stays the same from one candidate of a job to the next.
struct Calling<'a> {
    engine: &'a TranslationEngine,
    job: &'a Job<'a>,
    caller: &'a Caller,
    /// When the whole job has to be over.
    end: Option<Instant>,
}

/// Tries the job's candidates, which are among `upstreams`, until one replies.
pub(crate) async fn call_with_fallback(
    engine: &TranslationEngine,
    upstreams: &[Arc<Upstream>],
    job: &Job<'_>,
    caller: &Caller,
) -> Result<Box<Replied>, LlmError> {
    let calling = Calling { engine, job, caller, end: job.deadline.map(|it| Instant::now() + it) };
    let mut candidates = Candidates::new(upstreams, job, &caller.headers);
    let mut failure: Option<LlmError> = None;
    let mut unqualified = None;
    while let Some(upstream) = candidates.next()? {
        if let Err(refusal) = calling.check_labels(upstream) {
            unqualified = Some(refusal);
            continue;
        }
        if let Some(observer) = &caller.observer
            && let Some(cause) =
                failure.clone().or_else(|| candidates.why_first_was_passed(upstream))
        {
            observer.fell_back(&cause);
        }
        let has_alternative = || {
            let mut others = candidates.able_besides(upstream).flat_map(|it| it.deployments());
            others.any(|other| {
                calling.check_labels(other).is_ok()
                    && engine.encode_request(job.request, &other.target).is_ok()
            })
        };
        let keeps_rate_limits = !upstream.provider.config.fallback_on_rate_limit;
        let outcome = if upstream.deployments.is_empty() {
            calling.call(upstream, Retries::AtSameTarget, &has_alternative).await
        } else {
            // Boxed, so that a target without deployments does not pay for its size.
            let has_fallback = candidates.has_untried() && !keeps_rate_limits;
            Box::pin(call_deployments(&calling, upstream, has_fallback, &has_alternative)).await
        };
        let error = match outcome {
            Ok(replied) => return Ok(replied),
            Err(Failure::Final(error)) => return Err(error),
            Err(Failure::Passing(error)) if keeps_rate_limits && error.status() == 429 => {
                // An algorithm or a compaction would otherwise make a second call to another target.
                return Err(error.without_fallback());
            }
            Err(Failure::NotAllowed(refusal)) => {
                failure = failure.filter(|it| !is_spent_quota(it)).or(Some(refusal));
                continue;
            }
            Err(Failure::Busy(error)) => {
                candidates.pass_over(upstream);
                error
            }
            Err(Failure::Passing(error)) => error,
        };
        if error.kind() == ErrorKind::Unsupported {
            candidates.note_unable(upstream);
        }
        // That a fallback lacks a feature says less than why the first choice failed.
        // A spent quota would stop an agent for hours, though the other failure may pass.
        let says_less = error.kind() == ErrorKind::Unsupported || is_spent_quota(&error);
        if failure.is_none() || !says_less {
            failure = Some(error);
        }
    }
    Err(failure.or(unqualified).unwrap_or_else(candidates::none_is_available))
}

impl Calling<'_> {
    /// Refuses `upstream` unless it, or one of its deployments, has every label that the caller and
    /// the request require.
    fn check_labels(&self, upstream: &Upstream) -> Result<(), LlmError> {
        let of_request = self.job.metadata.and_then(|it| it.required_labels.as_deref());
        let lists = self.caller.required_labels.as_deref().into_iter().chain(of_request);
        let qualifies =
            |it: &Upstream| lists.clone().all(|list| has_labels(&it.config().labels, list));
        if upstream.deployments().any(qualifies) {
            return Ok(());
        }
        let mut required = Vec::new();
        for label in lists.flatten() {
            if !required.contains(label) {
                required.push(label.clone());
            }
        }
        Err(lacks_labels(&format!("`{}` lacks one", upstream.full_name()), &required))
    }

    /// Calls one plain target, or one deployment. Every call of every kind passes here.
    async fn call(
        &self,
        upstream: &Arc<Upstream>,
        retries: Retries,
        has_alternative: HasAlternative<'_>,
    ) -> Result<Box<Replied>, Failure> {
        let Self { engine, job, caller, end } = *self;
        self.check_labels(upstream).map_err(Failure::NotAllowed)?;
        upstream.check_is_filled().map_err(Failure::Final)?;
        let (mut open, lowered) = match &caller.observer {
            // Boxed, so that calls which nobody meters do not pay for its size.
            Some(observer) if observer.meters_calls() => {
                let allowing = Box::pin(open_if_allowed(engine, upstream, job, observer));
                *allowing.await.map_err(Failure::NotAllowed)?
            }
            observer => (job.open(upstream, job.request, observer.clone()), None),
        };
        let is_alone = matches!(retries, Retries::AtSameTarget);
        if let Retries::AtSiblings(counted) = retries {
            open.counted = counted;
        }
        let request = lowered.as_deref().unwrap_or(job.request);
        let deadline = upstream.provider.deadline(open.started).into_iter().chain(end).min();
        let attempt = Attempt { engine, upstream, operation: job.operation, caller, deadline };
        let error = match call_target(&attempt, request, has_alternative, is_alone, open).await {
            Ok(mut replied) => {
                if let Some(limit) = lowered.as_ref().and_then(|request| request.output.max_tokens)
                {
                    replied.served.diagnostics.push(lowered_limit(limit));
                }
                return Ok(replied);
            }
            Err(error) => named_error(error, upstream, caller),
        };
        let is_final = Recovery::of(&error) == Recovery::Report
            || deadline.is_some_and(|deadline| deadline <= Instant::now());
        Err(if is_final { Failure::Final(error) } else { Failure::Passing(error) })
    }
}

/// Opens a call on the observer's terms. Also returns the request, if those have changed it.
async fn open_if_allowed(
    engine: &TranslationEngine,
    upstream: &Arc<Upstream>,
    job: &Job<'_>,
    observer: &Arc<dyn Observer>,
) -> Result<Box<(OpenCall, Option<Box<LlmRequest>>)>, LlmError> {
    let Job { request, purpose, operation, .. } = *job;
    let reply_count = engine.reply_count_at(request, &upstream.target);
    let takes_output_limit = operation == Operation::Answer;
    let longest = with_largest_limit(engine, request);
    let planned =
        PlannedCall { upstream, request: &longest, purpose, reply_count, takes_output_limit };
    let allowance = observer.allow(planned).await?;
    let mut lowered = None;
    if let Some(limit) = allowance.output_limit {
        lowered = limited(engine, upstream, request, limit);
        if let Some(limit) = lowered.as_ref().and_then(|request| request.output.max_tokens) {
            observer.diagnosed(&[lowered_limit(limit)]);
        }
    }
    let mut open =
        job.open(upstream, lowered.as_deref().unwrap_or(request), Some(observer.clone()));
    open.allowed(allowance, reply_count);
    Ok(Box::new((open, lowered)))
}

/// A target that `is_alone` is retried, and its failure counts for its breaker.
async fn call_target(
    attempt: &Attempt<'_>,
    request: &LlmRequest,
    has_alternative: HasAlternative<'_>,
    is_alone: bool,
    mut open: OpenCall,
) -> Result<Box<Replied>, LlmError> {
    let most_retries = if is_alone { attempt.upstream.provider.config.max_retries } else { 0 };
    let outcome =
        call_with_retries(attempt, request, has_alternative, most_retries, &mut open).await;
    let (reply, headers, encoded) = outcome.inspect_err(|error| match is_alone {
        true => open.fail(error),
        false => open.record.error = Some(error.clone()),
    })?;
    let reply = named_reply(reply, &open.record.upstream, attempt.caller);
    open.record.first_content = Some(open.started.elapsed());
    let EncodedRequest { context, diagnostics, .. } = encoded;
    let served = Served { upstream: Arc::clone(&open.record.upstream), headers, diagnostics };
    Ok(Box::new(Replied { reply, served, context, open }))
}

/// Tries one target until it answers, or until nothing that can be done here would help.
async fn call_with_retries(
    attempt: &Attempt<'_>,
    request: &LlmRequest,
    has_alternative: HasAlternative<'_>,
    most_retries: u32,
    open: &mut OpenCall,
) -> Result<(Reply, HeaderMap, EncodedRequest), LlmError> {
    let Attempt { upstream, operation, caller, deadline, .. } = attempt;
    let mut prompted = Cow::Borrowed(request);
    if let Some(prompt) = &upstream.system_prompt
        && open.record.purpose != Purpose::Judgement
        && *operation != Operation::Compact
    {
        prompted.to_mut().prepend_instruction(prompt.clone());
    }
    // Boxed, because a stream's task keeps room for the largest state that it ever had.
    let mut fitting = Box::new(Fitting::new(attempt, prompted, has_alternative)?);
    let mut reported = Vec::new();
    loop {
        if let Some(observer) = &caller.observer {
            let known = reported.len();
            for diagnostic in &fitting.encoded.diagnostics {
                if !reported.contains(diagnostic) {
                    reported.push(diagnostic.clone());
                }
            }
            observer.diagnosed(&reported[known..]);
        }
        let error = match attempt.exchange(request, &fitting.encoded, open).await {
            Ok((reply, headers)) => {
                fitting.remember();
                return Ok((reply, headers, fitting.encoded));
            }
            Err(error) => error,
        };
        if fitting.mend(&error)? {
            continue;
        }
        let Some(wait) = wait_before_retry(&error, open.record.retries) else { return Err(error) };
        if open.record.retries >= most_retries
            || deadline.is_some_and(|deadline| deadline <= Instant::now() + wait)
            || (upstream.has_spent_quota(&caller.headers) && has_alternative())
        {
            return Err(error);
        }
        tracing::debug!(
            model = upstream.name().as_str(),
            error = error.message(),
            ?wait,
            "trying again"
        );
        open.record.retries += 1;
        Box::pin(sleep(wait)).await;
    }
}
