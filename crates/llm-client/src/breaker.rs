//! Passes over a target that keeps failing, so that callers stop paying for its delay.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use crate::BreakerConfig;

pub(crate) struct Breaker {
    config: BreakerConfig,
    failures: AtomicU32,
    /// When the target last failed or was given a trial. A healthy one never takes this lock.
    last_tried: Mutex<Instant>,
}

impl Breaker {
    pub(crate) fn new(config: BreakerConfig) -> Self {
        Self { config, failures: AtomicU32::new(0), last_tried: Mutex::new(Instant::now()) }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.failures.load(Relaxed) >= self.config.failures.get()
    }

    /// Whether to call the target. An open breaker admits one trial for each cooldown.
    pub(crate) fn admit(&self) -> bool {
        if !self.is_open() {
            return true;
        }
        let mut last_tried = self.last_tried.lock().unwrap_or_else(PoisonError::into_inner);
        let has_cooled =
            last_tried.elapsed() >= Duration::from_millis(self.config.cooldown_ms.get());
        if has_cooled {
            *last_tried = Instant::now();
        }
        has_cooled
    }

    pub(crate) fn succeed(&self) {
        self.failures.store(0, Relaxed);
    }

    pub(crate) fn fail(&self) {
        *self.last_tried.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
        self.failures.fetch_add(1, Relaxed);
    }
}
