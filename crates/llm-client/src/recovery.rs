//! What follows a failure.

use std::time::{Duration, SystemTime};

use http::HeaderMap;
use switchyard_protocol::{ErrorKind, LlmError, LlmRequest, Overflow};

use crate::headers;

/// A longer wait is the caller's to make. Claude Code gives up at the same length.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(60);
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const MOST_DOUBLINGS: u32 = 3;
/// With less room than this, a larger model serves better than a truncated answer.
const LEAST_OUTPUT_TOKENS: u64 = 512;
/// What a server's chat template may add to the estimate of a prompt.
const TEMPLATE_TOKENS: u64 = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Recovery {
    /// The target may do better next time. After that, another may.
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
            _ if !error.allows_fallback() => Self::Report,
            ContextOverflow | ContentPolicy | Unsupported | OutOfCredit => Self::NextTarget,
            Permission if !error.invites_retry() => Self::NextTarget,
            _ => Self::Retry,
        }
    }
}

/// Whether `error` counts against the target's breaker. A refusal does not: it comes at once, and
/// may be about one request alone, as when the credit that is left does not cover its output limit.
pub(crate) fn is_targets_fault(error: &LlmError, is_rate_limit_the_callers: bool) -> bool {
    use ErrorKind::*;
    match error.kind() {
        RateLimited => !is_rate_limit_the_callers && error.should_retry() != Some(false),
        kind => matches!(kind, Transport | Timeout | Decode | Provider | Overloaded),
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
        let Overflow { prompt_tokens, window } = error.overflow()?;
        // vLLM does not count the prompt, or stops at the first token that does not fit.
        if prompt_tokens > 0 && prompt_tokens.saturating_add(asked).saturating_sub(window) > 1 {
            return window.checked_sub(prompt_tokens);
        }
        let least = prompt_tokens.max(request.estimated_tokens());
        let most_room = window.checked_sub(least)?;
        let margin = (least / 2 + TEMPLATE_TOKENS).min(most_room / 2);
        Some(most_room - margin)
    })?;
    (LEAST_OUTPUT_TOKENS..asked).contains(&room).then_some(room)
}

/// The wait that a reply's headers ask for, in any of its forms.
pub fn asked_wait(headers: &HeaderMap) -> Option<Duration> {
    let span = |name: &str, per_second: f64| {
        Duration::try_from_secs_f64(headers::text(headers, name)?.parse::<f64>().ok()? / per_second)
            .ok()
    };
    let until_date = || {
        let date = httpdate::parse_http_date(headers::text(headers, "retry-after")?).ok()?;
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    };
    span("retry-after-ms", 1e3).or_else(|| span("retry-after", 1.0)).or_else(until_date)
}

/// Adds to `error` what the provider's headers say about trying again.
pub(crate) fn with_advice(mut error: LlmError, headers: &HeaderMap) -> LlmError {
    if let Some(wait) = asked_wait(headers) {
        // Credit that comes back this soon is only held by other requests.
        if error.status() == 402 && wait <= LONGEST_WAIT {
            error = error.with_kind(ErrorKind::RateLimited);
        }
        error = error.with_retry_after(wait);
    }
    match headers::text(headers, "x-should-retry").and_then(|advice| advice.parse().ok()) {
        // The header goes by the status, and would have the caller repeat a final refusal.
        Some(true) if Recovery::of(&error.clone().with_should_retry(true)) != Recovery::Retry => {
            error
        }
        Some(should_retry) => error.with_should_retry(should_retry),
        None => error,
    }
}
