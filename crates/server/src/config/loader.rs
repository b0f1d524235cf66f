//! Reads a config file, each table after those that it can refer to.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use switchyard_catalog::PricingFile;
use switchyard_ledger::Prices;
use switchyard_libsy::Algorithm;
use switchyard_libsy::algorithms::ConfigError;
use switchyard_llm_client::{ClientConfig, Discovered, Platform, Provider, Upstream};
use switchyard_translation::TranslationEngine;

use super::aliases::Aliases;
use super::discovery::{self, Findings};
use super::entries::{Entries, entries, find};
use super::keys::FileKeys;
use super::own_algorithms::{OwnType, field_names};
use super::report::Mistakes;
use super::table::Table;
use super::targets::TargetReader;
use super::{
    Config, ConfigReport, budget, callers, capture, clients, decisions, other_gateways, routes,
    store,
};
use crate::check::CheckCommand;
use crate::limits::Period;

/// The longest that servers may take to say what their models can do.
const DISCOVERY_TIME: Duration = Duration::from_secs(10);

type Variables = dyn Fn(&str) -> Option<String> + Send + Sync;
pub(super) type MakePlatform =
    dyn Fn(&ClientConfig) -> Result<Arc<dyn Platform>, String> + Send + Sync;
/// Turns TOML into a [`Config`], with whatever a host adds to the built-in parts.
#[derive(Clone)]
pub struct Loader {
    pub(super) engine: TranslationEngine,
    pub(super) algorithms: BTreeMap<String, OwnType>,
    pub(super) platforms: BTreeMap<String, Arc<MakePlatform>>,
    variables: Arc<Variables>,
    /// By name.
    pub(super) running: HashMap<String, Arc<Provider>>,
    /// What the running config found, by [`model_at_server`].
    found_earlier: HashMap<(String, String), Discovered>,
    discovery_time: Option<Duration>,
    default_rules: toml::Table,
    budget: Option<(f64, Period)>,
    pricing_file: Option<Arc<PricingFile>>,
    pub(super) check: Option<CheckCommand>,
    pub(super) is_offline: bool,
    pub(super) is_before_training: bool,
}

impl Default for Loader {
    fn default() -> Self {
        Self {
            engine: TranslationEngine::default(),
            algorithms: BTreeMap::new(),
            platforms: BTreeMap::new(),
            variables: Arc::new(|name| std::env::var(name).ok()),
            running: HashMap::new(),
            found_earlier: HashMap::new(),
            discovery_time: Some(DISCOVERY_TIME),
            default_rules: toml::Table::new(),
            budget: None,
            pricing_file: None,
            check: None,
            is_offline: false,
            is_before_training: false,
        }
    }
}

impl Loader {
    /// Serves `algorithm` on routes with `type = name`. They list the targets that may answer in
    /// `targets`, and any that only judge in `judges`.
    pub fn with_algorithm(mut self, name: &str, algorithm: impl Algorithm) -> Self {
        self.algorithms.insert(name.to_owned(), OwnType::fixed(Arc::new(algorithm)));
        self
    }

    /// As [`with_algorithm`](Self::with_algorithm), for an algorithm with keys of its own. Each route's
    /// keys are read as a `C`, which may also have `targets` and `judges`, and `build` makes its
    /// algorithm. A mistake that either finds is reported at its line.
    pub fn with_algorithm_type<C: DeserializeOwned + 'static, A: Algorithm>(
        self,
        name: &str,
        build: impl Fn(C) -> Result<A, ConfigError> + Send + Sync + 'static,
    ) -> Self {
        self.with_algorithm_keys(name, field_names::<C>(), build)
    }

    /// As [`with_algorithm_type`](Self::with_algorithm_type), for `keys` that `C` does not show.
    #[doc(hidden)]
    pub fn with_algorithm_keys<C: DeserializeOwned + 'static, A: Algorithm>(
        mut self,
        name: &str,
        keys: Option<Vec<String>>,
        build: impl Fn(C) -> Result<A, ConfigError> + Send + Sync + 'static,
    ) -> Self {
        self.algorithms.insert(name.to_owned(), OwnType::configured(keys, build));
        self
    }

    /// Lets clients say `platform = name`. `make` gives each its platform, or says what is wrong
    /// with its settings. It must contact nothing, since a config may only be checked.
    pub fn with_platform<P: Platform>(
        mut self,
        name: &str,
        make: impl Fn(&ClientConfig) -> Result<P, String> + Send + Sync + 'static,
    ) -> Self {
        let make = move |config: &ClientConfig| Ok(Arc::new(make(config)?) as _);
        self.platforms.insert(name.to_owned(), Arc::new(make));
        self
    }

    /// Translates with `engine`, so that clients can have a `format` that was registered there.
    pub fn with_engine(self, engine: TranslationEngine) -> Self {
        Self { engine, ..self }
    }

    /// Looks up each `api_key_env`, `base_url_env`, `key_env` and `url_env` with `variables`, in place of the environment.
    pub fn with_variables(
        self,
        variables: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self { variables: Arc::new(variables), ..self }
    }

    /// Gives the servers of clients with `discover` this long to answer. `None` asks none of them.
    #[doc(hidden)]
    pub fn with_discovery_time(self, discovery_time: Option<Duration>) -> Self {
        Self { discovery_time, ..self }
    }

    /// Sets the rule `name` for every target, unless the file sets it.
    #[doc(hidden)]
    pub fn with_default_rule(mut self, name: &str, value: bool) -> Self {
        self.default_rules.insert(name.to_owned(), value.into());
        self
    }

    /// Gives all callers one budget of `dollars` in each `period`, in place of the file's.
    #[doc(hidden)]
    pub fn with_budget(self, dollars: f64, period: Period) -> Self {
        Self { budget: Some((dollars, period)), ..self }
    }

    /// Prices the models of `file` by it, unless their targets state a `price`.
    #[doc(hidden)]
    pub fn with_pricing_file(self, file: PricingFile) -> Self {
        Self { pricing_file: Some(file.into()), ..self }
    }

    /// Makes `command` the check of every route that can have one, in place of the file's.
    #[doc(hidden)]
    pub fn with_check(self, command: CheckCommand) -> Self {
        Self { check: Some(command), ..self }
    }

    /// For a config that is only looked into: no variable has to be set, no server is asked, no check
    /// is run, and `[store]` is not read.
    pub fn offline(self) -> Self {
        let loader = self.with_variables(|name| Some(format!("unread-{name}")));
        Self { is_offline: true, discovery_time: None, ..loader }
    }

    /// For a command that calls targets to train a router: the file may have no routes yet, and its
    /// `learned` routes, whose files are still to be made, are left out.
    #[doc(hidden)]
    pub fn before_training(self) -> Self {
        Self { is_before_training: true, ..self }
    }

    /// Keeps the connections and breakers of those clients of `running` that have not changed.
    pub fn replacing(self, running: &Config) -> Self {
        let upstreams = running.routes.iter().flat_map(|route| route.client().deployments());
        let found =
            upstreams.filter_map(|it| Some((model_at_server(it), running.discovered(it)?.clone())));
        let providers = running.providers.iter().map(|it| (it.name().to_owned(), it.clone()));
        let budget = self.budget.or(running.host_budget);
        let pricing_file = self.pricing_file.or_else(|| running.host_pricing_file.clone());
        let (running, found_earlier) = (providers.collect(), found.collect());
        Self { running, found_earlier, budget, pricing_file, ..self }
    }

    /// Reads the file at `path`.
    pub fn load(&self, path: &Path) -> Result<Config, ConfigReport> {
        let bytes = std::fs::read(path).map_err(|cause| ConfigReport::unreadable(path, cause))?;
        let text = str::from_utf8(&bytes).map_err(|_| {
            ConfigReport::unreadable(path, "it is not UTF-8 text; save it as UTF-8")
        })?;
        self.parse(text, path)
    }

    /// Reads `text`. Reports name `path`, and relative paths start from its folder.
    ///
    /// If a client has `discover`, this waits for its server, for ten seconds at most.
    pub fn parse(&self, text: &str, path: &Path) -> Result<Config, ConfigReport> {
        let text = text.trim_start_matches('\u{feff}');
        let mistakes = &mut Mistakes::default();
        let mut file = Table::parse(text, mistakes);
        if !mistakes.is_empty() {
            other_gateways::refuse(text, path)?;
        }
        mistakes.check(text, path)?;
        if self.is_before_training {
            file.add_empty_if_absent("routes");
        }

        let keys = file.read::<FileKeys>(mistakes);
        if keys.as_ref().is_some_and(|keys| keys.schema_version != 1) {
            mistakes.add(file.span_of(&["schema_version"]), "`schema_version` must be 1", None);
        }
        let server = super::server::read(&file, mistakes);
        let folder = path.parent().unwrap_or(path);
        let ledger = super::ledger::read(self, &file, folder, mistakes);
        let capture = capture::read(&file, folder, mistakes);
        let providers = entries(&file, "llm_clients", mistakes, |table, mistakes| {
            clients::read(self, table, folder, mistakes)
        });
        let price_file = keys.as_ref().and_then(|keys| keys.price_file.as_ref());
        let prices =
            Arc::new(self.prices(&file, price_file.map(|name| folder.join(name)), mistakes));
        let reader = TargetReader {
            providers: &providers,
            prices: &prices,
            findings: &Findings::new(),
            default_rules: &self.default_rules,
            max_event_bytes: server.max_event_bytes.get(),
        };
        let mut targets = reader.read_all(&file, mistakes);
        let findings = if mistakes.is_empty() { self.discover(&targets) } else { Findings::new() };
        if !findings.is_empty() {
            targets = TargetReader { findings: &findings, ..reader }.read_all(&file, mistakes);
        }
        decisions::add_targets(self, &file, &prices, &mut targets, mistakes);
        let tables = file.tables("routes", mistakes);
        let routes = routes::resolve(self, &tables, folder, &targets, &prices, mistakes);

        let store_table = if self.is_offline { None } else { file.table("store") };
        let (store, when_down) =
            store_table.and_then(|table| store::read(self, &table, folder, mistakes)).unzip();
        let ids: Vec<_> = tables.iter().filter_map(|table| table.text("id")).collect();
        let when_down = when_down.unwrap_or_default();
        let budget = budget::read(&file, self.budget, mistakes);
        let around = callers::Surroundings {
            folder,
            routes: &routes,
            route_ids: &ids,
            when_down,
            shared: budget,
        };
        let key_set = callers::read(self, &file, around, mistakes);

        if ledger.enabled && file.table("store").is_none() {
            callers::check_retention(&file, &key_set, ledger.retention_days, mistakes);
        }

        let (default_route, fallback_client) =
            keys.map(|keys| (keys.default_route, keys.fallback_client)).unwrap_or_default();
        let default_route = default_route.and_then(|id| {
            if !ids.contains(&id.as_str()) {
                let ids = ids.iter().copied();
                mistakes.unknown(file.span_of(&["default_route"]), "route with the id", &id, ids);
            }
            routes.iter().find(|route| route.id() == id).cloned()
        });
        let fallback_client = fallback_client.and_then(|name| {
            find(&providers, "client", &name, file.span_of(&["fallback_client"]), mistakes)
        });
        mistakes.check(text, path)?;
        let providers = providers.into_values().flatten().collect();
        Ok(Config {
            server,
            ledger,
            capture,
            engine: self.engine.clone(),
            fallback_client,
            key_set,
            store,
            providers,
            targets: targets.into_values().flatten().collect(),
            aliases: Aliases::of(&routes),
            routes,
            default_route,
            host_aliases: BTreeMap::new(),
            host_codex_catalog: None,
            host_budget: self.budget,
            host_pricing_file: self.pricing_file.clone(),
            findings,
        })
    }

    fn prices(&self, file: &Table<'_>, path: Option<PathBuf>, mistakes: &mut Mistakes) -> Prices {
        let note = |error| mistakes.add(file.span_of(&["price_file"]), error, None);
        let prices = path.and_then(|path| Prices::with_file(&path).map_err(note).ok());
        prices.unwrap_or_default().with_pricing_file(self.pricing_file.clone().unwrap_or_default())
    }

    fn discover(&self, targets: &Entries<Upstream>) -> Findings {
        let Some(time_limit) = self.discovery_time else { return Findings::new() };
        discovery::ask(
            targets.values().flatten().flat_map(Upstream::deployments),
            time_limit,
            |upstream| self.found_earlier.get(&model_at_server(upstream)).cloned(),
        )
    }

    /// The value of the environment `variable` that `key` names.
    pub(super) fn variable(
        &self,
        table: &Table<'_>,
        key: &str,
        variable: &str,
        mistakes: &mut Mistakes,
    ) -> Option<String> {
        let variable = variable.trim();
        let value = (self.variables)(variable);
        if value.is_none() {
            // Anything else may be the key itself, pasted by mistake.
            let is_name =
                variable.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
            let (message, hint) = if is_name {
                (
                    format!("the environment variable `{variable}` is not set"),
                    if key == "api_key_env" {
                        "export it, or remove the key if the provider needs none"
                    } else {
                        "export it"
                    },
                )
            } else {
                (
                    format!("`{key}` names no environment variable"),
                    "it takes a name such as `OPENAI_API_KEY`, with no `$`, and not the key itself",
                )
            };
            mistakes.add(table.span_of(&[key]), message, Some(hint.to_owned()));
        }
        value
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader")
            .field("algorithms", &self.algorithms.keys())
            .field("platforms", &self.platforms.keys())
            .finish_non_exhaustive()
    }
}

fn model_at_server(upstream: &Upstream) -> (String, String) {
    (upstream.config().id.to_string(), upstream.provider().base_url().to_string())
}
