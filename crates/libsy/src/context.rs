//! What a host lends to a run.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use switchyard_protocol::{ModelId, Usage};

use crate::ScopedStore;

/// The store, the clock and the targets for a run. Each has a default.
#[derive(Clone, Default)]
pub struct RunContext {
    pub(crate) store: Option<ScopedStore>,
    pub(crate) clock: Option<Arc<dyn Clock>>,
    pub(crate) targets: Option<Arc<HashMap<ModelId, TargetInfo>>>,
}

impl RunContext {
    /// Keeps state in `store`. Give each tenant and route a scope of its own.
    pub fn with_store(self, store: ScopedStore) -> Self {
        Self { store: Some(store), ..self }
    }

    /// Reads the time from `clock`.
    pub fn with_clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock: Some(clock), ..self }
    }

    /// Tells algorithms what the host knows of its targets.
    pub fn with_targets(self, targets: Arc<HashMap<ModelId, TargetInfo>>) -> Self {
        Self { targets: Some(targets), ..self }
    }
}

/// A source of the time. It is wall time, because replicas compare it.
pub trait Clock: Send + Sync {
    /// The time now.
    fn now(&self) -> SystemTime;
}

/// The operating system's clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> SystemTime {
        SystemTime::now()
    }
}

/// What a host knows of one target.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct TargetInfo {
    /// The most tokens that it takes.
    pub context_window: Option<u64>,
    /// What it charges.
    pub price: Option<Price>,
}

/// A model's prices, in dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Price {
    /// Prompt tokens that are not cached.
    pub input: f64,
    /// Reply tokens, reasoning included.
    pub output: f64,
    /// Prompt tokens that are read from the cache. Defaults to `input`.
    pub cached_input: Option<f64>,
    /// Prompt tokens that are written to the cache. Defaults to `input`.
    pub cache_write: Option<f64>,
}

impl Price {
    /// Prices with no discount or surcharge for the cache.
    pub fn new(input: f64, output: f64) -> Self {
        Self { input, output, cached_input: None, cache_write: None }
    }

    /// The cost of `usage`, in dollars.
    pub fn cost(&self, usage: &Usage) -> f64 {
        let parts = [
            (Some(usage.uncached_input_tokens()), self.input),
            (usage.cached_input_tokens, self.cached_input.unwrap_or(self.input)),
            (usage.cache_write_tokens, self.cache_write.unwrap_or(self.input)),
            (usage.output_tokens, self.output),
        ];
        parts.iter().map(|(tokens, price)| tokens.unwrap_or(0) as f64 * price).sum::<f64>() / 1e6
    }
}
