//! A ladder of targets, on which the signals' score has a position.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::algorithms::config::{ConfigError, ensure, ensure_distinct};

const MOST_TARGETS: usize = 32;
/// The bounds of an unclear stretch belong to it, also where a decimal position has been rounded.
const ROUNDING: f64 = 1e-9;

/// A ladder of targets. The signals give a position from 0 to 1, and the nearest target answers.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct PoolConfig {
    /// The targets, weakest first: from `efficient_target` to `capable_target`.
    pub targets: Vec<String>,
    /// The position of each, rising from 0 to 1. By default they are evenly spaced.
    pub positions: Option<Vec<f64>>,
}

impl PoolConfig {
    /// `targets`, weakest first, evenly spaced.
    pub fn new(targets: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { targets: targets.into_iter().map(Into::into).collect(), positions: None }
    }

    /// The target that the signals pick at `position`, which is a decision's `probability`, unless
    /// that is unclear at this `confidence_threshold`.
    #[doc(hidden)]
    pub fn target_at(&self, position: f64, confidence_threshold: f64) -> Option<&str> {
        let ladder = self.targets.iter().map(String::as_str).zip(self.all_positions());
        nearest(ladder, position, confidence_threshold)
    }

    pub(super) fn all_positions(&self) -> Vec<f64> {
        let last = self.targets.len().saturating_sub(1) as f64;
        let even = || (0..self.targets.len()).map(|at| at as f64 / last).collect();
        self.positions.clone().unwrap_or_else(even)
    }

    pub(super) fn check(&self, efficient: &str, capable: &str) -> Result<(), ConfigError> {
        let (targets, count) = (&self.targets, self.targets.len());
        let problem = format!("must list from 2 to {MOST_TARGETS} targets, weakest first");
        ensure((2..=MOST_TARGETS).contains(&count), "targets", &problem)?;
        ensure_distinct("targets", targets)?;
        let problem = format!(
            "must start with the `efficient_target`, `{efficient}`, and end with the `capable_target`, `{capable}`"
        );
        ensure(targets[0] == efficient && targets[count - 1] == capable, "targets", &problem)?;
        let positions = self.all_positions();
        let problem = format!("must have one number for each of the {count} targets");
        ensure(positions.len() == count, "positions", &problem)?;
        let rises = positions.is_sorted_by(|lower, higher| lower < higher);
        let is_whole = positions[0] == 0.0 && positions[count - 1] == 1.0;
        ensure(rises && is_whole, "positions", "must start at 0, rise at each step and end at 1")
    }
}

/// The step of `ladder` that is nearest to `position`, unless that lies within `threshold` of half
/// the gap from the middle between two steps.
pub(super) fn nearest<T>(
    mut ladder: impl Iterator<Item = (T, f64)>,
    position: f64,
    threshold: f64,
) -> Option<T> {
    let (mut lower, mut from) = ladder.next()?;
    for (higher, to) in ladder {
        let middle = (from + to) / 2.0;
        if (position - middle).abs() <= threshold * (to - from) / 2.0 + ROUNDING {
            return None;
        }
        if position < middle {
            break;
        }
        (lower, from) = (higher, to);
    }
    Some(lower)
}
