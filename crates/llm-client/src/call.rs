//! One model call: its candidates in turn, and the attempts at each.

use std::borrow::Cow;
use std::sync::Arc;

use switchyard_libsy::{Call, Purpose};
use switchyard_protocol::{ErrorKind, LlmError, LlmRequest, LlmResponse, Response};
use switchyard_translation::{EncodedRequest, Target};
use tokio::time::{Instant, sleep};

use crate::attempt::{Attempt, Reply};
use crate::caller::remember;
use crate::events::Events;
use crate::observer::OpenCall;
use crate::recovery::{Recovery, fitting_output_limit, wait_before_retry};
use crate::{Caller, LlmClient, Served};

impl LlmClient {
    /// Makes one of an algorithm's calls. A stream is returned once it has content.
    pub async fn call(&self, call: &Call, caller: &Caller) -> Result<(Response, Served), LlmError> {
        let limit = call.deadline.map(|limit| Instant::now() + limit);
        let (mut fresh, mut passed_over) = (call.candidates.iter(), Vec::new());
        let mut failure: Option<LlmError> = None;
        loop {
            let upstream = match fresh.next() {
                Some(name) => {
                    let upstream = self.known(name)?;
                    let is_too_small = call.candidates.len() > 1
                        && upstream.is_too_small_for(&call.request.llm_request);
                    if is_too_small || !upstream.breaker.admit() {
                        passed_over.push((is_too_small, upstream));
                        passed_over.sort_by_key(|(is_too_small, _)| *is_too_small);
                        continue;
                    }
                    upstream
                }
                // A doubtful target is better than no answer.
                None if !passed_over.is_empty() && !call.is_optional => passed_over.remove(0).1,
                None => return Err(failure.unwrap_or_else(|| why_passed(false))),
            };
            if let Some(observer) = &caller.observer {
                let skipped =
                    passed_over.first().filter(|_| upstream.name() != &call.candidates[0]);
                let cause =
                    failure.clone().or_else(|| skipped.map(|(small, _)| why_passed(*small)));
                cause.iter().for_each(|cause| observer.fell_back(cause));
            }
            let open = OpenCall::new(upstream.clone(), call.purpose, caller.observer.clone());
            let deadline = upstream.provider.deadline(open.started).into_iter().chain(limit).min();
            let attempt = Attempt { engine: &self.engine, upstream, caller, deadline };
            let error = match call_target(&attempt, &call.request.llm_request, open).await {
                Ok(answered) => return Ok(answered),
                Err(error) => error,
            };
            if Recovery::of(&error) == Recovery::Report
                || deadline.is_some_and(|deadline| deadline <= Instant::now())
            {
                return Err(error);
            }
            // That a fallback lacks a feature says less than why the first choice failed.
            if failure.is_none() || error.kind() != ErrorKind::Unsupported {
                failure = Some(error);
            }
        }
    }
}

fn why_passed(is_too_small: bool) -> LlmError {
    if is_too_small {
        LlmError::new(ErrorKind::ContextOverflow, "the request is larger than the target's window")
    } else {
        LlmError::new(ErrorKind::Overloaded, "the target is out after repeated failures")
    }
}

async fn call_target(
    attempt: &Attempt<'_>,
    request: &LlmRequest,
    mut open: OpenCall,
) -> Result<(Response, Served), LlmError> {
    let Attempt { upstream, caller, .. } = attempt;
    open.record.estimated_input_tokens = request.estimated_tokens();
    let (reply, headers, encoded) =
        persist(attempt, request, &mut open).await.inspect_err(|error| open.fail(error))?;
    open.record.first_content = Some(open.started.elapsed());
    let EncodedRequest { context, diagnostics, .. } = encoded;
    let served = Served { upstream: Arc::clone(&open.record.upstream), headers, diagnostics };
    let store = caller.store.as_ref().filter(|_| open.record.purpose != Purpose::Judgement);
    let mut response = Response::from(match reply {
        Reply::Whole(reply) => {
            open.record.usage = reply.usage;
            open.complete();
            if open.record.is_estimated() {
                reply.clone().into_chunks().for_each(|chunk| open.record.note_content(&chunk));
            }
            if let Some(store) = store {
                remember(store.clone(), context.take_memories()).await;
            }
            LlmResponse::Agg(*reply)
        }
        Reply::Begun(opening, rest) => {
            LlmResponse::Stream(Box::pin(Events::new(opening, rest, context, store.cloned(), open)))
        }
    });
    response.set_served_model(upstream.name());
    Ok((response, served))
}

/// Tries one target until it answers, or until nothing that can be done here would help.
async fn persist(
    attempt: &Attempt<'_>,
    request: &LlmRequest,
    open: &mut OpenCall,
) -> Result<(Reply, http::HeaderMap, EncodedRequest), LlmError> {
    let Attempt { engine, upstream, caller, deadline } = attempt;
    let mut amended = Amended::default();
    if let Some(prompt) =
        upstream.system_prompt.as_ref().filter(|_| open.record.purpose != Purpose::Judgement)
    {
        amended.request.insert(request.clone().into()).prepend_instruction(prompt.clone());
    }
    let encode = |amended: &Amended| {
        let mut target = Cow::Borrowed(&upstream.target);
        if amended.resets_reasoning {
            target.to_mut().reset_reasoning = true;
        }
        engine.encode_request(amended.request.as_deref().unwrap_or(request), &target as &Target)
    };
    let mut encoded = encode(&amended)?;
    if let Some(observer) = &caller.observer {
        observer.diagnosed(&encoded.diagnostics);
    }
    loop {
        let error = match attempt.answer(request, &encoded, open).await {
            Ok((reply, headers)) => return Ok((reply, headers, encoded)),
            Err(error) => error,
        };
        if amended.mend(request, &error) {
            match encode(&amended) {
                Ok(mended) if mended.body != encoded.body => encoded = mended,
                _ => return Err(error),
            }
            continue;
        }
        let wait = wait_before_retry(&error, open.record.retries)
            .filter(|_| open.record.retries < upstream.provider.config.max_retries)
            .filter(|wait| deadline.is_none_or(|deadline| Instant::now() + *wait < deadline));
        let Some(wait) = wait else { return Err(error) };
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

/// How the request differs, for one target, from the algorithm's.
#[derive(Default)]
struct Amended {
    request: Option<Box<LlmRequest>>,
    resets_reasoning: bool,
    shrinks_output: bool,
}

impl Amended {
    /// Changes what the provider objected to, once for each kind. Returns whether it did.
    fn mend(&mut self, original: &LlmRequest, error: &LlmError) -> bool {
        if error.kind() == ErrorKind::ReasoningRejected && !self.resets_reasoning {
            self.resets_reasoning = true;
            return true;
        }
        let limit = fitting_output_limit(error, original).filter(|_| !self.shrinks_output);
        if let Some(limit) = limit {
            self.shrinks_output = true;
            self.request.get_or_insert_with(|| original.clone().into()).limit_output(limit);
        }
        limit.is_some()
    }
}
