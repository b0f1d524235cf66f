//! What the scripted provider makes up for the demo's traffic: delays, failures and a prompt cache.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use switchyard_libsy::{Clock, Price};
use switchyard_protocol::{ErrorKind, LlmError, LlmRequest, Usage};
use tokio::sync::Mutex;
use tokio::time::sleep;

use super::clock::RewoundClock;

const CALLS_PER_FAILURE: u64 = 47;

pub(super) struct Simulation {
    clock: Arc<RewoundClock>,
    calls: AtomicU64,
    /// The last request to each model.
    cache: Mutex<HashMap<String, (LlmRequest, SystemTime)>>,
}

impl Simulation {
    pub(super) fn new(clock: Arc<RewoundClock>) -> Self {
        Self { clock, calls: AtomicU64::default(), cache: Mutex::default() }
    }

    /// The usage of a call to one of the traffic's models, and none for any other.
    pub(super) async fn usage_of(&self, request: &LlmRequest) -> Result<Option<Usage>, LlmError> {
        let (model, slowness) = match request.model.as_deref() {
            Some(model @ "demo-small") => (model, 1),
            Some(model @ "demo-medium") => (model, 2),
            Some(model @ "demo-large") => (model, 4),
            _ => return Ok(None),
        };
        let number = self.calls.fetch_add(1, Relaxed) + 1;
        let spread = 4 + number * 7 % 19;
        let pace = if self.clock.is_rewound() { 1 } else { 30 };
        sleep(Duration::from_millis(spread * slowness * pace)).await;
        if number.is_multiple_of(CALLS_PER_FAILURE) {
            return Err(LlmError::new(ErrorKind::Overloaded, "the scripted model is overloaded"));
        }

        let now = self.clock.now();
        let earlier = self.cache.lock().await.insert(model.to_owned(), (request.clone(), now));
        let cached = earlier.filter(|(earlier, then)| {
            now < *then + Price::CACHE_LIFETIME
                && (&request.tools, &request.instruction) == (&earlier.tools, &earlier.instruction)
                && request.messages.starts_with(&earlier.messages)
        });
        let mut usage = Usage::new(request.estimated_tokens(), 40 * spread);
        usage.cached_input_tokens = Some(cached.map_or(0, |(it, _)| it.estimated_tokens()));
        Ok(Some(usage))
    }
}
