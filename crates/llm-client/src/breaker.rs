//! Passes over a target that keeps failing, so that callers stop paying for its delay.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::Instant;

use crate::BreakerConfig;
use crate::sync::lock;

pub(crate) struct Breaker {
    /// Absent if no failure takes the target out.
    config: Option<BreakerConfig>,
    failures: AtomicU32,
    /// When the target last failed or was given a trial. A healthy one never takes this lock.
    last_tried: Mutex<Option<Instant>>,
    /// The end of the wait that a deployment has asked for. No call may skip it, not even as a trial.
    paused_until: Mutex<Option<Instant>>,
}

impl Breaker {
    pub(crate) fn new(config: Option<BreakerConfig>) -> Self {
        Self {
            config,
            failures: AtomicU32::new(0),
            last_tried: Mutex::default(),
            paused_until: Mutex::default(),
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.config.is_some_and(|config| self.failures.load(Relaxed) >= config.failures.get())
    }

    pub(crate) fn keeps_calls_away(&self) -> bool {
        self.is_open() || self.pause_left().is_some()
    }

    /// Whether to call the target. An open breaker admits one trial for each cooldown.
    pub(crate) fn admit(&self, now: Instant) -> bool {
        let Some(config) = self.config.filter(|_| self.is_open()) else { return true };
        let cooldown = Duration::from_millis(config.cooldown_ms.get());
        let mut last_tried = lock(&self.last_tried);
        if last_tried.is_some_and(|last| now.duration_since(last) < cooldown) {
            return false;
        }
        *last_tried = Some(now);
        true
    }

    pub(crate) fn succeed(&self) {
        self.failures.store(0, Relaxed);
    }

    pub(crate) fn fail(&self, now: Instant) {
        *lock(&self.last_tried) = Some(now);
        self.failures.fetch_add(1, Relaxed);
    }

    /// Takes the target out at once, as enough failures in a row would.
    pub(crate) fn open(&self, now: Instant) {
        let Some(config) = self.config else { return };
        *lock(&self.last_tried) = Some(now);
        self.failures.fetch_max(config.failures.get(), Relaxed);
    }

    pub(crate) fn pause(&self, until: Instant) {
        let mut paused_until = lock(&self.paused_until);
        *paused_until = paused_until.max(Some(until));
    }

    pub(crate) fn pause_left(&self) -> Option<Duration> {
        let until = (*lock(&self.paused_until))?;
        until.checked_duration_since(Instant::now()).filter(|left| !left.is_zero())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const COOLDOWN: Duration = Duration::from_secs(10);

    fn opened(at: Instant) -> Breaker {
        let breaker = Breaker::new(Some(BreakerConfig::default()));
        for _ in 0..5 {
            assert!(breaker.admit(at));
            breaker.fail(at);
        }
        breaker
    }

    #[test]
    fn one_trial_is_admitted_for_each_cooldown() {
        let start = Instant::now();
        let breaker = opened(start);
        assert!(!breaker.admit(start + COOLDOWN / 2));
        assert!(breaker.admit(start + COOLDOWN) && !breaker.admit(start + COOLDOWN));
    }

    #[test]
    fn a_trial_that_fails_starts_the_cooldown_again_and_one_that_succeeds_ends_it() {
        let start = Instant::now();
        let breaker = opened(start);
        assert!(breaker.admit(start + COOLDOWN));
        breaker.fail(start + COOLDOWN * 3 / 2);
        assert!(!breaker.admit(start + COOLDOWN * 2));
        breaker.succeed();
        assert!(breaker.admit(start + COOLDOWN * 2) && !breaker.is_open());
    }
}
