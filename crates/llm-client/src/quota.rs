//! Whose subscription has spent its quota at a target, and until when.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::{HeaderMap, StatusCode, header};
use switchyard_protocol::LlmError;

use crate::learned::Account;
use crate::recovery::{LONGEST_WAIT, asked_wait};
use crate::sync::lock;
use crate::{Upstream, headers};

/// Anthropic sends these two to callers with a subscription. The reset is in seconds since 1970.
const STATUS: &str = "anthropic-ratelimit-unified-status";
const RESET: &str = "anthropic-ratelimit-unified-reset";
/// How long a target is passed over if its provider names no time.
const USUAL_PAUSE: Duration = Duration::from_secs(5 * 60);
/// No quota covers more than a week.
const LONGEST_PAUSE: Duration = Duration::from_secs(7 * 24 * 3600);
const MOST_ACCOUNTS: usize = 4096;
const SPENT: &str = "quota_spent";

/// When the quotas at one target reset, for the callers who have spent theirs. Models have quotas
/// of their own, so one target says nothing of another.
#[derive(Default)]
pub(crate) struct SpentQuotas {
    /// By the calendar, since a laptop's steady clock stops while it sleeps.
    resets: Mutex<HashMap<Account, SystemTime>>,
}

impl SpentQuotas {
    /// Those that are still ahead at `now`.
    fn resets(&self, now: SystemTime) -> MutexGuard<'_, HashMap<Account, SystemTime>> {
        let mut resets = lock(&self.resets);
        resets.retain(|_, reset| now < *reset);
        resets
    }
}

impl Upstream {
    /// Whether the caller with these headers is known to have spent its quota here.
    pub(crate) fn has_spent_quota(&self, caller: &HeaderMap) -> bool {
        self.provider.config.subscription
            && self.spent_quotas.resets(SystemTime::now()).contains_key(&account_of(caller))
    }

    /// Notes what the head of a `reply` says of the quota of `caller`. Returns whether it is spent
    /// for longer than a retry would wait.
    pub(crate) fn note_quota(
        &self,
        caller: &HeaderMap,
        status: StatusCode,
        reply: &HeaderMap,
    ) -> bool {
        if !self.provider.config.subscription {
            return false;
        }
        let (now, account) = (SystemTime::now(), account_of(caller));
        let mut resets = self.spent_quotas.resets(now);
        if !says_spent(status, reply) {
            if status.is_success() {
                resets.remove(&account);
            }
            return false;
        }
        let reset = headers::text(reply, RESET).and_then(|seconds| seconds.parse().ok());
        let reset = reset.and_then(|seconds| UNIX_EPOCH.checked_add(Duration::from_secs(seconds)));
        let until_reset = reset.and_then(|reset| reset.duration_since(now).ok());
        let pause = until_reset.or_else(|| asked_wait(reply)).unwrap_or(USUAL_PAUSE);
        let reset = now + pause.min(LONGEST_PAUSE);
        // A caller who finds no room only costs the provider a refusal for each request.
        if resets.len() < MOST_ACCOUNTS && resets.insert(account, reset).is_none() {
            tracing::warn!(
                model = self.config().id.as_str(),
                "a subscription's quota is spent, so other models go first until {}",
                httpdate::fmt_http_date(reset)
            );
        }
        pause > LONGEST_WAIT
    }
}

/// A hash of the caller's login, from which the login cannot be had back.
fn account_of(caller: &HeaderMap) -> Account {
    Account::of(caller.iter().filter(|(name, _)| **name == header::AUTHORIZATION))
}

fn says_spent(status: StatusCode, reply: &HeaderMap) -> bool {
    let is_refusal = status == StatusCode::TOO_MANY_REQUESTS;
    match headers::text(reply, STATUS) {
        // With a success, this means that the account has begun to pay for extra usage.
        Some("rejected") => is_refusal || status.is_success(),
        // A refusal that names no time may be about one request, such as a very long one.
        None => is_refusal && (reply.contains_key(RESET) || asked_wait(reply).is_some()),
        // The quota has room, and the reset is that of a later day.
        Some(_) => false,
    }
}

/// `error`, marked as the refusal of a spent quota, which no retry would change.
pub(crate) fn as_spent_quota(error: LlmError) -> LlmError {
    error.with_code(SPENT).with_should_retry(false)
}

pub(crate) fn is_spent_quota(error: &LlmError) -> bool {
    error.code() == Some(SPENT)
}
