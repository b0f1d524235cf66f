//! A name that callers ask for, with its algorithm and its targets.

mod admit;
mod check;
mod checked_turn;
mod direct;
mod holdout;
mod keys;
mod labels;
mod wildcard;

use std::collections::HashMap;
use std::fmt;
use std::num::NonZeroU64;
use std::sync::{Arc, Once};

use http::HeaderMap;
use switchyard_ledger::{RouteFacts, TargetFacts};
use switchyard_libsy::algorithms::Eligibility;
use switchyard_libsy::{
    Algorithm, Decision, Driver, Price, RunContext, StepStream, TargetInfo, async_trait,
};
use switchyard_llm_client::{Caller, LlmClient, Upstream};
use switchyard_protocol::{LlmError, LlmRequest, ModelId, Request, Response};
use switchyard_translation::{Recall, TranslationEngine};

pub(crate) use checked_turn::CheckedTurn;
use holdout::HeldOut;
pub(crate) use holdout::Holdout;
pub(crate) use keys::{LowBudget, ReplyModel, RouteKeys};
pub(crate) use wildcard::fill_stars;

use crate::check::RouteCheck;
use crate::in_flight::Share;
use crate::offload::leave_io_thread;
use crate::price_source::price_source;

/// The `source` in the evidence of a decision for the target that holds the earlier turns.
pub(crate) const HOLDER_SOURCE: &str = "stored_state";
/// A known window of this size is advertised even if that of another target is unknown.
const AMPLE_WINDOW: u64 = 128_000;

/// A name that callers ask for, with its algorithm and its targets.
pub struct Route {
    pub(crate) keys: Arc<RouteKeys>,
    algorithm: Arc<dyn Algorithm>,
    client: LlmClient,
    pub(crate) engine: TranslationEngine,
    targets: Arc<HashMap<ModelId, TargetInfo>>,
    /// What the ledger is told of it.
    pub(crate) facts: Arc<RouteFacts>,
    /// Present if sub-agents are routed apart, which needs a caller that marks them.
    pub(crate) old_client_warning: Option<Arc<Once>>,
    /// The request headers that its conditions read.
    pub(crate) headers: Vec<String>,
    pub(crate) check: Option<Arc<RouteCheck>>,
    /// Present if a target has a star that is still to be filled in.
    wildcard: Option<Box<wildcard::Wildcard>>,
    /// Present if it serves one of a wildcard's names, which this is.
    filled_id: Option<String>,
}

impl Route {
    pub(crate) fn new(
        keys: impl Into<Arc<RouteKeys>>,
        algorithm: Arc<dyn Algorithm>,
        client: LlmClient,
        engine: TranslationEngine,
    ) -> Self {
        let keys = keys.into();
        let targets = client.upstreams().iter().enumerate().map(|(position, upstream)| {
            let mut info = TargetInfo::default().with_position(position);
            info.context_window = upstream.config().context_window.map(Into::into);
            info.price = upstream.config().price;
            (upstream.name().clone(), info)
        });
        let targets = Arc::new(targets.collect());
        let facts = Arc::new(RouteFacts {
            id: keys.id.clone(),
            targets: client.upstreams().iter().map(|upstream| target_facts(upstream)).collect(),
            capable: capable(&*algorithm, &client).map(|upstream| target_facts(upstream)),
        });
        Self {
            keys,
            algorithm,
            client,
            engine,
            targets,
            facts,
            old_client_warning: None,
            headers: Vec::new(),
            check: None,
            wildcard: None,
            filled_id: None,
        }
    }

    /// The model name that callers send.
    pub fn id(&self) -> &str {
        &self.keys.id
    }

    /// Its other names, some of which may be patterns.
    #[doc(hidden)]
    pub fn aliases(&self) -> &[String] {
        &self.keys.aliases
    }

    /// Whether it has `codex_catalog`.
    #[doc(hidden)]
    pub fn is_in_codex_catalog(&self) -> bool {
        self.keys.codex_catalog
    }

    /// What an agent's picker says beside its name.
    #[doc(hidden)]
    pub fn description(&self) -> String {
        let models: Vec<_> = self.client.answering().map(|it| it.config().id.as_str()).collect();
        match &models[..] {
            [] => "A Switchyard route".to_owned(),
            [only] => format!("Always {only}"),
            [first @ .., last] => format!("Switchyard picks {} or {last}", first.join(", ")),
        }
    }

    /// The most tokens that it takes: as it declares, or else the most that a target takes.
    pub fn context_window(&self) -> Option<NonZeroU64> {
        let windows = self.general_deployments().map(|upstream| {
            let (target, provider) = (upstream.config(), upstream.provider());
            let listed = || price_source(target, provider).listed_facts(upstream.catalog());
            target.context_window.or_else(|| listed()?.context_window)
        });
        let windows: Vec<_> = windows.collect();
        // A target whose window is unknown may take more, which matters if the others are small.
        let largest = windows.iter().flatten().copied().max();
        let largest = largest.filter(|it| it.get() >= AMPLE_WINDOW || !windows.contains(&None));
        self.keys.context_window.or(largest)
    }

    /// Whether its window rests on the config or on what a server said, and not on the catalogue alone.
    #[doc(hidden)]
    pub fn states_window(&self) -> bool {
        self.keys.context_window.is_some()
            || self.general_deployments().any(|upstream| upstream.config().context_window.is_some())
    }

    fn general_targets(&self) -> impl Iterator<Item = &Arc<Upstream>> {
        self.client.answering().filter(|it| !self.keys.special_targets.contains(it.name()))
    }

    fn general_deployments(&self) -> impl Iterator<Item = &Upstream> {
        self.general_targets().flat_map(|upstream| upstream.deployments())
    }

    /// Whether requests may offer tools.
    #[doc(hidden)]
    pub fn takes_tools(&self) -> bool {
        self.keys.tool_calling != Some(false)
    }

    /// Whether requests may have reasoning settings.
    #[doc(hidden)]
    pub fn takes_reasoning(&self) -> bool {
        self.keys.reasoning != Some(false)
    }

    /// Whether requests may hold images.
    pub fn takes_images(&self) -> bool {
        self.keys.vision != Some(false)
    }

    /// What picks its target.
    pub fn algorithm(&self) -> &Arc<dyn Algorithm> {
        &self.algorithm
    }

    /// What calls its targets.
    pub fn client(&self) -> &LlmClient {
        &self.client
    }

    /// What its algorithm is told of the targets, for a host that brings its own store and clock.
    pub fn run_context(&self) -> RunContext {
        RunContext::default().with_targets(self.targets.clone())
    }

    /// Adds to `request` those of the `sent` headers that the route's conditions read.
    #[doc(hidden)]
    pub fn add_headers(&self, request: &mut Request, sent: &HeaderMap) {
        for name in self.headers.iter().filter(|name| sent.contains_key(*name)) {
            let values = sent.get_all(name).iter().map(|it| String::from_utf8_lossy(it.as_bytes()));
            let value = values.collect::<Vec<_>>().join(", ");
            request.metadata.get_or_insert_default().headers.insert(name.clone(), value);
        }
    }

    /// Starts to route `request`, with state in the caller's store.
    pub async fn start(&self, mut request: Request, caller: &Caller) -> StepStream {
        let holder = self.client.recall(&mut request.llm_request, caller).await;
        self.run(request, caller, holder.map(decide_for_holder))
    }

    /// Completes `request` from the caller's store. If only one target holds what it refers to,
    /// decides for that one.
    pub(crate) async fn recall(
        &self,
        request: &mut LlmRequest,
        caller: &Caller,
        share: &Share,
    ) -> Result<Option<Decision>, LlmError> {
        let admit = |recall: &Recall| {
            let counted = share.count_recalled(recall);
            async move {
                if counted.is_ok() && share.is_large() {
                    leave_io_thread().await;
                }
                counted
            }
        };
        let holder = self.client.recall_if(request, caller, admit).await?;
        if self.takes_labels() {
            Eligibility::refuse_provider_state(request)?;
        }
        Ok(holder.map(decide_for_holder))
    }

    /// Carries out `decision`, or else asks the algorithm.
    pub(crate) fn run(
        &self,
        mut request: Request,
        caller: &Caller,
        decision: Option<Decision>,
    ) -> StepStream {
        if let Some(warning) = &self.old_client_warning
            && request
                .metadata
                .as_ref()
                .is_some_and(|metadata| metadata.subagent_identity_unsupported)
        {
            warning.call_once(|| {
                tracing::warn!(
                    route = self.id(),
                    "this Claude Code is too old to mark its sub-agents; update it"
                )
            });
        }
        self.add_headers(&mut request, &caller.headers);
        self.restore_notices(&mut request.llm_request);
        let algorithm: Arc<dyn Algorithm> = match decision {
            Some(decision) if decision.evidence.text("source") == Some(holdout::SOURCE) => {
                Arc::new(HeldOut { algorithm: self.algorithm.clone(), decision })
            }
            Some(decision) => Arc::new(FixedDecision(decision)),
            None => self.algorithm.clone(),
        };
        self.run_algorithm(algorithm, request, caller)
    }

    /// What a call to `target` is billed at, by the dearest of its deployments if each has a price.
    pub(crate) fn price(&self, target: &ModelId) -> Option<Price> {
        let prices = self.client.upstream(target)?.deployments().map(Upstream::billed_price);
        let is_dearer = |a: &Price, b: &Price| a.input + a.output > b.input + b.output;
        prices.reduce(|a, b| a.zip(b).map(|(a, b)| if is_dearer(&b, &a) { b } else { a }))?
    }

    /// The targets and deployments whose calls a budget could not count. Behind a star that is
    /// known only for each name.
    pub(crate) fn unpriced(&self) -> impl Iterator<Item = &Upstream> {
        self.client.deployments().filter(|it| it.billed_price().is_none() && !it.is_wildcard())
    }
}

impl fmt::Debug for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Route")
            .field("id", &self.id())
            .field("algorithm", &self.algorithm.name())
            .finish_non_exhaustive()
    }
}

/// Stands in for a route's algorithm when the choice is made already. Reports name it by the
/// decision's `source`.
struct FixedDecision(Decision);

#[async_trait]
impl Algorithm for FixedDecision {
    async fn route(&self, driver: &Driver, request: Request) -> Result<Response, LlmError> {
        driver.answer(request, self.0.clone()).await
    }

    fn name(&self) -> &str {
        self.0.evidence.text("source").unwrap_or_default()
    }
}

/// What savings are measured against: the algorithm's capable target, or else the most expensive.
fn capable<'a>(algorithm: &dyn Algorithm, client: &'a LlmClient) -> Option<&'a Arc<Upstream>> {
    if let Some(name) = algorithm.capable_target() {
        return client.upstream(name);
    }
    // One without a price may be the most expensive, which leaves the savings unknown.
    let price = |upstream: &Upstream| {
        upstream.config().price.map_or(f64::INFINITY, |price| price.input + price.output)
    };
    client.answering().max_by(|a, b| price(a).total_cmp(&price(b)))
}

pub(crate) fn target_facts(upstream: &Upstream) -> Arc<TargetFacts> {
    Arc::new(TargetFacts {
        name: upstream.name().clone(),
        model: upstream.config().id.clone(),
        provider: upstream.provider().name().to_owned(),
        deployment: upstream.deployment_name().map(str::to_owned),
        price: upstream.billed_price(),
    })
}

fn decide_for_holder(holder: ModelId) -> Decision {
    Decision::new(holder, "it holds the earlier turns").with_evidence("source", HOLDER_SOURCE)
}
