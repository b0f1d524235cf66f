//! What follows a failure.

use std::time::{Duration, SystemTime};

use http::HeaderMap;
use switchyard_protocol::{ErrorKind, LlmError, LlmRequest, Overflow};

use crate::Upstream;

/// A longer wait is the caller's to make. Claude Code gives up at the same length.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const MOST_DOUBLINGS: u32 = 3;
/// With less room than this, a larger model serves better than a truncated answer.
const LEAST_OUTPUT_TOKENS: u64 = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Recovery {
    /// The target is at fault, and may do better next time. After that, another may.
    Retry,
    /// The same target would say the same again.
    NextTarget,
    /// No target would do better, or the operator has to know.
    Report,
}

impl Recovery {
    pub(crate) fn of(error: &LlmError) -> Self {
        use ErrorKind::*;
        match error.kind() {
            Transport | Timeout | Decode | Provider | Overloaded | RateLimited => Self::Retry,
            ContextOverflow | ContentPolicy | Unsupported | Permission | OutOfCredit => {
                Self::NextTarget
            }
            _ => Self::Report,
        }
    }
}

/// Whether `error` counts against the target's breaker.
pub(crate) fn is_fault_of(upstream: &Upstream, error: &LlmError) -> bool {
    match error.kind() {
        // With `forward_auth`, it is one caller's account that has run out.
        ErrorKind::RateLimited | ErrorKind::OutOfCredit => !upstream.provider.config.forward_auth,
        _ => Recovery::of(error) == Recovery::Retry,
    }
}

/// How long to wait before another attempt, after `retries` earlier ones, if one can help.
pub(crate) fn wait_before_retry(error: &LlmError, retries: u32) -> Option<Duration> {
    if Recovery::of(error) != Recovery::Retry || error.should_retry() == Some(false) {
        return None;
    }
    // Jitter only ever lengthens what a provider asked for.
    match error.retry_after() {
        Some(wait) => (wait <= LONGEST_WAIT).then(|| wait.mul_f64(rand::random_range(1.0..1.1))),
        None => {
            let backoff = FIRST_BACKOFF * (1 << retries.min(MOST_DOUBLINGS));
            Some(backoff.mul_f64(rand::random_range(0.5..1.25)))
        }
    }
}

/// The output limit that fits, when that and not the prompt alone is what was too large.
pub(crate) fn fitting_output_limit(error: &LlmError, request: &LlmRequest) -> Option<u64> {
    let asked = request.output.max_tokens.unwrap_or(u64::MAX);
    let room = error.max_output_tokens().or_else(|| {
        let Overflow { mut prompt_tokens, window } = error.overflow()?;
        // vLLM stops counting at the first token that does not fit.
        if prompt_tokens.saturating_add(asked).saturating_sub(window) == 1 {
            prompt_tokens = prompt_tokens.max(request.estimated_tokens() * 3 / 2);
        }
        window.checked_sub(prompt_tokens)
    })?;
    (LEAST_OUTPUT_TOKENS..asked).contains(&room).then_some(room)
}

/// Adds to `error` what the provider's headers say about trying again.
pub(crate) fn with_advice(mut error: LlmError, headers: &HeaderMap) -> LlmError {
    let header = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let span = |name: &str, per_second: f64| {
        Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? / per_second).ok()
    };
    let until_date = || {
        let date = httpdate::parse_http_date(header("retry-after")?).ok()?;
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    };
    if let Some(wait) =
        span("retry-after-ms", 1e3).or_else(|| span("retry-after", 1.0)).or_else(until_date)
    {
        error = error.with_retry_after(wait);
    }
    match header("x-should-retry").and_then(|advice| advice.parse().ok()) {
        Some(should_retry) => error.with_should_retry(should_retry),
        None => error,
    }
}
