//! The clock with which the demo plays back a day of work.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use switchyard_libsy::Clock;

/// Runs this many seconds behind the system's clock.
#[derive(Default)]
pub(super) struct RewoundClock(AtomicU64);

impl RewoundClock {
    pub(super) fn set_behind(&self, seconds: u64) {
        self.0.store(seconds, Relaxed);
    }

    pub(super) fn advance(&self, seconds: u64) {
        self.0.fetch_sub(seconds, Relaxed);
    }

    pub(super) fn is_rewound(&self) -> bool {
        self.0.load(Relaxed) > 0
    }
}

impl Clock for RewoundClock {
    fn now(&self) -> SystemTime {
        SystemTime::now() - Duration::from_secs(self.0.load(Relaxed))
    }
}
