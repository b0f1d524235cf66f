//! Holds a deployment to its requests and tokens a minute.

use std::num::NonZeroU64;
use std::time::Duration;

use futures_util::FutureExt;
use switchyard_libsy::{Counter, ScopedStore, Store};
use switchyard_protocol::{ErrorKind, LlmError};
use tokio::runtime::Handle;
use tokio::time::Instant;

/// A minute starts with its first call, so replicas need not agree on the time.
const NEW_MINUTE: Counter = Counter { value: 0, ttl: Duration::from_secs(60) };

pub(crate) struct Rates {
    requests: Option<Rate>,
    tokens: Option<Rate>,
}

struct Rate {
    unit: &'static str,
    key: String,
    limit: u64,
}

/// What one call has added to its deployment's counters. Unless it is settled, that is taken back.
pub(crate) struct Counted {
    request: Option<Held>,
    tokens: Option<Held>,
}

/// An amount in a counter. When this is dropped, what was `used` takes its place.
struct Held {
    store: ScopedStore,
    key: String,
    amount: i64,
    used: i64,
    /// The end of the minute in which it counts.
    until: Instant,
}

impl Rates {
    /// Absent if there is no limit. `id` names the counters.
    pub(super) fn new(
        id: u64,
        requests: Option<NonZeroU64>,
        tokens: Option<NonZeroU64>,
    ) -> Option<Self> {
        let rate = |unit, limit: Option<NonZeroU64>| {
            Some(Rate { unit, key: format!("deployment/{id:016x}/{unit}"), limit: limit?.get() })
        };
        requests.or(tokens)?;
        Some(Self { requests: rate("requests", requests), tokens: rate("tokens", tokens) })
    }

    /// Counts a call with a prompt of about `prompt` tokens to the deployment `name`, or refuses it.
    /// It is counted in the first of `stores` that answers.
    pub(crate) async fn count(
        &self,
        name: &str,
        prompt: u64,
        stores: &[ScopedStore],
    ) -> Result<Counted, LlmError> {
        if let Some(Rate { limit, .. }) = self.tokens.as_ref().filter(|it| prompt > it.limit) {
            let message = format!(
                "this prompt of about {prompt} tokens is more than the {limit} a minute that the deployment `{name}` has"
            );
            return Err(LlmError::new(ErrorKind::RateLimited, message).with_should_retry(false));
        }
        let mut counted = Counted { request: None, tokens: None };
        if let Some(rate) = &self.requests {
            counted.request = rate.hold(name, 1, stores).await?;
        }
        if let Some(rate) = &self.tokens {
            counted.tokens = rate.hold(name, prompt, stores).await?;
        }
        Ok(counted)
    }
}

impl Rate {
    async fn hold(
        &self,
        name: &str,
        amount: u64,
        stores: &[ScopedStore],
    ) -> Result<Option<Held>, LlmError> {
        let Self { unit, key, limit } = self;
        let amount = countable(amount);
        for store in stores {
            let asked = Instant::now();
            let Ok(count) = store.increment(key, amount, NEW_MINUTE).await else { continue };
            let until = asked + count.ttl;
            let held = Held { store: store.clone(), key: key.clone(), amount, used: 0, until };
            if count.value <= i64::try_from(*limit).unwrap_or(i64::MAX) {
                return Ok(Some(held));
            }
            let message = format!("the deployment `{name}` has used its {limit} {unit} a minute");
            // SDKs ignore a wait of zero.
            let wait = count.ttl.max(Duration::from_millis(1));
            return Err(LlmError::new(ErrorKind::RateLimited, message).with_retry_after(wait));
        }
        Ok(None)
    }
}

impl Counted {
    /// Puts what the call has used in place of the estimates.
    pub(crate) fn settle(mut self, requests: u64, tokens: u64) {
        for (held, used) in [(&mut self.request, requests), (&mut self.tokens, tokens)] {
            if let Some(held) = held {
                held.used = countable(used);
            }
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let change = self.used - self.amount;
        // What was counted in an earlier minute is not given back in this one.
        if change == 0 || (change < 0 && self.until <= Instant::now()) {
            return;
        }
        let Ok(runtime) = Handle::try_current() else { return };
        let (store, key) = (self.store.clone(), std::mem::take(&mut self.key));
        let mut settling = Box::pin(async move {
            let fresh = Counter { value: (-change).max(0), ..NEW_MINUTE };
            // If this fails, the count is wrong only until the minute ends.
            let _ = store.increment(&key, change, fresh).await;
        });
        // It begins at once, so that it reaches the store ahead of this caller's next request.
        if settling.as_mut().now_or_never().is_none() {
            runtime.spawn(settling);
        }
    }
}

/// A provider may report any number of tokens, which must not overflow a counter.
fn countable(amount: u64) -> i64 {
    amount.min(u32::MAX.into()).cast_signed()
}
