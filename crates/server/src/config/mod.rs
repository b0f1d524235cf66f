//! The config file, checked and resolved, so that no request has to look up a name again.

mod aliases;
mod budget;
mod budget_warning;
mod callers;
mod capture;
mod check;
mod clients;
mod decisions;
mod discovery;
mod entries;
mod holdout;
mod keys;
mod ledger;
mod loader;
mod masking;
mod other_gateways;
mod own_algorithms;
mod reference;
mod report;
mod routes;
mod server;
mod store;
mod table;
mod targets;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use switchyard_catalog::PricingFile;
use switchyard_ledger::{Ledger, LedgerError};
use switchyard_libsy::{Store, StoreError};
use switchyard_llm_client::{Discovered, Provider, Upstream};
use switchyard_protocol::LlmError;
use switchyard_translation::TranslationEngine;

pub(crate) use capture::CaptureKeys;
pub use capture::Keep;
pub(crate) use ledger::LedgerKeys;
pub use loader::Loader;
pub use reference::{config_reference, config_schema};
pub use report::ConfigReport;
pub(crate) use server::ServerKeys;

use crate::access::{Key, KeySet};
use crate::errors::unknown_model;
use crate::limits::Period;
use crate::route::Route;

/// A config without mistakes. A [`Loader`] makes one.
pub struct Config {
    pub(crate) server: ServerKeys,
    pub(crate) ledger: LedgerKeys,
    pub(crate) capture: CaptureKeys,
    pub(crate) engine: TranslationEngine,
    pub(crate) fallback_client: Option<Arc<Provider>>,
    pub(crate) key_set: KeySet,
    pub(crate) store: Option<store::SharedStore>,
    providers: Vec<Arc<Provider>>,
    /// Ordered by name.
    targets: Vec<Upstream>,
    /// Ordered by id.
    routes: Vec<Arc<Route>>,
    aliases: aliases::Aliases,
    default_route: Option<Arc<Route>>,
    /// Names that the host gave to routes, which outrank the file's aliases.
    host_aliases: BTreeMap<String, Arc<Route>>,
    /// The host's own list for Codex's catalogue, in place of the routes with `codex_catalog`.
    pub(crate) host_codex_catalog: Option<Vec<(String, Arc<Route>)>>,
    /// The budget that the host gave, which a reload keeps.
    host_budget: Option<(f64, Period)>,
    /// Likewise its prices.
    host_pricing_file: Option<Arc<PricingFile>>,
    findings: discovery::Findings,
}

impl Config {
    /// The routes, ordered by id.
    pub fn routes(&self) -> &[Arc<Route>] {
        &self.routes
    }

    /// The targets, ordered by name, also those that no route uses.
    #[doc(hidden)]
    pub fn targets(&self) -> &[Upstream] {
        &self.targets
    }

    /// Where the ledger belongs, unless it is turned off.
    pub fn ledger_path(&self) -> Result<Option<PathBuf>, LedgerError> {
        let path = || self.ledger.path.clone().map_or_else(Ledger::default_path, Ok);
        self.ledger.enabled.then(path).transpose()
    }

    /// The ledger for a report to read: its file, or the URL of its database. `None` if it is turned off.
    #[doc(hidden)]
    pub fn ledger_to_read(&self) -> Result<Option<PathBuf>, String> {
        let url = match (&self.ledger.url, &self.ledger.url_env) {
            _ if !self.ledger.enabled => return Ok(None),
            (Some(url), _) => url.clone(),
            (None, Some(name)) => std::env::var(name.trim()).map_err(
                |_| "the environment variable that the ledger's `url_env` names is not set",
            )?,
            (None, None) => return self.ledger_path().map_err(|error| error.to_string()),
        };
        Ledger::check_url(&url).map(|()| Some(url.trim().into()))
    }

    /// Where the state file belongs: in the ledger's folder, even if the ledger is turned off.
    #[doc(hidden)]
    pub fn state_path(&self) -> Result<PathBuf, LedgerError> {
        let ledger = self.ledger.path.clone().map_or_else(Ledger::default_path, Ok)?;
        // It takes its name from the ledger, so two gateways share both files or neither.
        let mut path = ledger.into_os_string();
        path.push("-state");
        Ok(path.into())
    }

    /// Which exchanges it asks to keep, if it says.
    #[doc(hidden)]
    pub fn captures(&self) -> Option<Keep> {
        self.capture.keep
    }

    pub(crate) fn providers(&self) -> &[Arc<Provider>] {
        &self.providers
    }

    /// Whether it has a `[store]`.
    #[doc(hidden)]
    pub fn has_store(&self) -> bool {
        self.store.is_some()
    }

    /// Asks its `[store]` whether it may evict what guards the keys, and gives a warning if so.
    #[doc(hidden)]
    pub async fn eviction_warning(&self) -> Option<String> {
        let store = self.store.as_ref()?;
        if !self.has_guards() {
            return None;
        }
        let policies = store.redis.memory_setting("maxmemory_policy").await;
        policies.iter().find(|policy| *policy != "noeviction").map(|policy| format!(
            "Redis's `maxmemory-policy` is `{policy}`, so it may evict budgets and the owners of conversations; set it to `noeviction`"
        ))
    }

    /// What its server said of `upstream`, if it was asked and answered.
    #[doc(hidden)]
    pub fn discovered(&self, upstream: &Upstream) -> Option<&Discovered> {
        self.findings.get(&discovery::model_at_client(upstream.config()))
    }

    /// Lets callers ask for `route` as `name` too.
    #[doc(hidden)]
    pub fn set_alias(&mut self, name: String, route: Arc<Route>) {
        self.host_aliases.insert(name, route);
    }

    /// Has `route` take any model name that no other has.
    #[doc(hidden)]
    pub fn set_default_route(&mut self, route: Arc<Route>) {
        self.default_route = Some(route);
    }

    /// Sets the catalogue from which Codex makes its picker. Each route also answers to its name there.
    #[doc(hidden)]
    pub fn set_codex_catalog(&mut self, routes: Vec<(String, Arc<Route>)>) {
        self.host_aliases.extend(routes.iter().cloned());
        self.host_codex_catalog = Some(routes);
    }

    /// The routes that the `direct` tables make, each to one target.
    #[doc(hidden)]
    pub fn direct_routes(&self) -> &[Arc<Route>] {
        &self.aliases.direct_routes
    }

    /// Whether callers need a key.
    pub fn has_keys(&self) -> bool {
        self.key_set.is_required
    }

    /// The id of a route whose check is a command that no key allows to callers from beyond loopback.
    #[doc(hidden)]
    pub fn route_with_barred_command(&self) -> Option<&str> {
        let is_barred = |route: &&Arc<Route>| {
            let mut keys = self.key_set.by_digest.values();
            route.check().is_some_and(|check| check.is_command())
                && !keys.any(|key| key.allows_commands && key.may_use(route))
        };
        self.routes.iter().find(is_barred).map(|route| route.id())
    }

    /// Whether it has keys or a budget, whose counters must not be lost.
    #[doc(hidden)]
    pub fn has_guards(&self) -> bool {
        self.has_keys() || self.key_set.shared_limits.is_some()
    }

    /// Tries its `[store]`, if it has one. A failure is also logged.
    pub async fn try_store(&self) -> Result<(), StoreError> {
        let Some(store) = &self.store else { return Ok(()) };
        store.redis.get("probe").await.map(drop)
    }

    /// The route for the name `model`: by id, then by alias, then the default. If its id has a
    /// star, [`Route::for_model`] gives the route that serves that name.
    pub fn route(&self, model: &str) -> Result<&Arc<Route>, LlmError> {
        self.route_for(model, None)
    }

    /// The routes that `key` may use. The direct ones come last, since some programs take the first.
    pub(crate) fn routes_of(&self, key: Option<&Key>) -> impl Iterator<Item = &Arc<Route>> {
        let all = self.routes.iter().chain(self.direct_routes());
        all.filter(move |route| key.is_none_or(|key| key.may_use(route)))
    }

    /// As [`route`](Self::route), with an error that names only the routes of `key`.
    pub(crate) fn route_for(
        &self,
        model: &str,
        key: Option<&Key>,
    ) -> Result<&Arc<Route>, LlmError> {
        let route = self.named_route(model).or(self.default_route.as_ref()).ok_or_else(|| {
            let ids: Vec<_> = self.routes_of(key).map(|route| route.id()).collect();
            unknown_model(model, &format!("the routes are: {}", ids.join(", ")))
        })?;
        // By an alias or as the default, a wildcard can come to a name that is another route's.
        // An entry that allows that name is meant for the other route.
        if let Some(key) = key.filter(|_| route.is_wildcard())
            && let Some(other) = self.named_route(&route.name_for(model))
            && !Arc::ptr_eq(other, route)
        {
            key.check_all_names(route)?;
        }
        Ok(route)
    }

    /// The route that `model` has without the help of the default one.
    pub(crate) fn named_route(&self, model: &str) -> Option<&Arc<Route>> {
        let by_id = self
            .routes
            .binary_search_by(|route| route.id().cmp(model))
            .ok()
            .map(|at| &self.routes[at]);
        let by_alias = || self.aliases.route(model, self.default_route.as_ref());
        let by_host = self.host_aliases.get(model);
        let in_other_case =
            || Some(self.host_aliases.iter().find(|(name, _)| name.eq_ignore_ascii_case(model))?.1);
        by_host.or(by_id).or_else(by_alias).or_else(in_other_case)
    }

    /// The route that takes any model name that no other has.
    pub fn default_route(&self) -> Option<&Arc<Route>> {
        self.default_route.as_ref()
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config").field("routes", &self.routes).finish_non_exhaustive()
    }
}
