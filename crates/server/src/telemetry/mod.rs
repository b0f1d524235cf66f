//! What the gateway tells its operator: stats, metrics and logs.

mod log_writer;
mod metrics;
mod recorder;
mod routing_log;
mod stats;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use switchyard_libsy::Evidence;
use switchyard_protocol::{FormatId, LlmError};

pub use log_writer::LogWriter;
pub(crate) use recorder::Recorder;
pub use routing_log::RoutingLog;

const REQUEST_EVENTS: &str = "switchyard_server::request";
const STAGE_SIGNALS: [&str; 6] =
    ["probability", "confidence", "severity", "spinning", "exploring", "production_intensity"];

#[derive(Default)]
pub(crate) struct Telemetry {
    pub(crate) stats: stats::Stats,
    pub(crate) metrics: metrics::Metrics,
    pub(crate) routing_log: ArcSwapOption<RoutingLog>,
}

impl Telemetry {
    /// Notes a request that never reached a route.
    pub(crate) fn refused(&self, format: &FormatId, error: &LlmError) {
        self.metrics.responded(error.status(), true);
        let (wire_format, status) = (format.as_str(), error.status());
        tracing::warn!(target: REQUEST_EVENTS, wire_format, status, error = error.message(), "refused");
    }
}

/// The tokens of a draft that was thrown away, by kind.
fn discarded_tokens(evidence: &Evidence) -> impl Iterator<Item = (&'static str, u64)> {
    let kinds = [
        ("input", "discarded_input_tokens"),
        ("cached", "discarded_cached_tokens"),
        ("cache_creation", "discarded_cache_creation_tokens"),
        ("output", "discarded_output_tokens"),
    ];
    kinds.into_iter().filter_map(|(kind, key)| Some((kind, evidence.number(key)? as u64)))
}

fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

/// Counters stay usable even if a thread panicked while it held them.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
