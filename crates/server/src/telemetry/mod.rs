//! What the gateway tells its operator: stats, metrics and logs. None of them reads another.

mod call_cost;
mod log_writer;
mod metrics;
mod model_labels;
mod named_counts;
mod request_log;
mod routing_log;
mod series_labels;
mod stats;
mod tokens;

use std::time::Duration;

use switchyard_libsy::Evidence;

pub use log_writer::LogWriter;
pub(crate) use log_writer::dropped_lines;
pub(crate) use metrics::{Metrics, Readings};
pub(crate) use model_labels::ModelLabels;
pub(crate) use named_counts::NamedCounts;
pub(crate) use request_log::{RequestLog, log_refusal};
pub(crate) use routing_log::Labels;
pub use routing_log::RoutingLog;
pub(crate) use stats::Stats;

const STAGE_SIGNALS: [&str; 6] =
    ["probability", "confidence", "severity", "spinning", "exploring", "production_intensity"];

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
