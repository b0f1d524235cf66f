//! What a host provides to a run of an algorithm.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use switchyard_protocol::ModelId;

use crate::check::Check;
use crate::{CheckInput, Clock, Price, ScopedStore, Verdict};

/// The store, the clock, the targets and the check for a run. Each has a default.
#[derive(Clone, Default)]
pub struct RunContext {
    pub(crate) store: Option<ScopedStore>,
    pub(crate) clock: Option<Arc<dyn Clock>>,
    pub(crate) targets: Option<Arc<HashMap<ModelId, TargetInfo>>>,
    #[cfg_attr(not(feature = "checked"), allow(dead_code, reason = "only that route reads it"))]
    pub(crate) check: Option<Check>,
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

    /// Has a `checked` route send each reply that ends a turn to `check`, which keeps its own deadline.
    pub fn with_check<F>(self, check: impl Fn(CheckInput) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Verdict> + Send + 'static,
    {
        Self { check: Some(Arc::new(move |input| Box::pin(check(input)))), ..self }
    }
}

impl fmt::Debug for RunContext {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("RunContext").field("targets", &self.targets).finish_non_exhaustive()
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
    /// Where it stands among the host's targets, which is the order of [`Driver::targets`](crate::Driver::targets).
    pub position: usize,
    /// What a request may [require](switchyard_protocol::Metadata::required_labels) of it.
    pub labels: Vec<String>,
}

impl TargetInfo {
    /// Sets [`context_window`](Self::context_window).
    pub fn with_context_window(self, tokens: u64) -> Self {
        Self { context_window: Some(tokens), ..self }
    }

    /// Sets [`price`](Self::price).
    pub fn with_price(self, price: Price) -> Self {
        Self { price: Some(price), ..self }
    }

    /// Sets [`position`](Self::position).
    pub fn with_position(self, position: usize) -> Self {
        Self { position, ..self }
    }

    /// Sets its [`labels`](Self::labels).
    pub fn with_labels(self, labels: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { labels: labels.into_iter().map(Into::into).collect(), ..self }
    }
}
