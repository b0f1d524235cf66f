//! Reads a target, which is one model at one provider or at each of its deployments.

use std::sync::Arc;

use switchyard_ledger::Prices;
use switchyard_llm_client::{DeploymentConfig, Provider, TargetConfig, Upstream};
use switchyard_protocol::ModelId;

use super::discovery::{Findings, model_at_client};
use super::entries::{Entries, checked, entries, find};
use super::report::Mistakes;
use super::table::{Table, keys_of};
use crate::price_source::{add_price, price_source};

const DEPLOYMENTS: &str = "deployments";
const MOST_DEPLOYMENTS: usize = 64;

/// What a target needs from the rest of the config.
pub(super) struct TargetReader<'a> {
    pub(super) providers: &'a Entries<Arc<Provider>>,
    pub(super) prices: &'a Prices,
    pub(super) findings: &'a Findings,
    pub(super) default_rules: &'a toml::Table,
    pub(super) max_event_bytes: usize,
}

impl TargetReader<'_> {
    pub(super) fn read_all(&self, file: &Table<'_>, mistakes: &mut Mistakes) -> Entries<Upstream> {
        entries(file, "targets", mistakes, |table, mistakes| self.read(table, mistakes))
    }

    fn read(&self, table: &Table<'_>, mistakes: &mut Mistakes) -> Option<Upstream> {
        if table.keys().any(|key| key == DEPLOYMENTS) {
            return self.with_deployments(table, mistakes);
        }
        self.at_one_provider(table, None, mistakes)
    }

    fn with_deployments(&self, target: &Table<'_>, mistakes: &mut Mistakes) -> Option<Upstream> {
        let span = target.span_of(&[DEPLOYMENTS]);
        if target.keys().any(|key| key == "llm_client") {
            let hint = "move `llm_client` into each deployment".to_owned();
            mistakes.add(span, "a target has either `llm_client` or `deployments`", Some(hint));
            return None;
        }
        let tables = target.list(DEPLOYMENTS);
        let Some(tables) = tables.filter(|it| (1..=MOST_DEPLOYMENTS).contains(&it.len())) else {
            let message = format!("`deployments` must be a list of 1 to {MOST_DEPLOYMENTS} tables");
            let hint =
                r#"write `deployments = [{ llm_client = "east" }, { llm_client = "west" }]`"#;
            mistakes.add(span, message, Some(hint.to_owned()));
            return None;
        };
        let (shared, id) = (target.without(&[DEPLOYMENTS]), target.text("id"));
        let (own_keys, target_keys) = (keys_of::<DeploymentConfig>(), keys_of::<TargetConfig>());
        let known = || own_keys.iter().chain(&target_keys).map(String::as_str);
        let members = tables.iter().map(|table| {
            let unknown: Vec<_> =
                table.keys().filter(|key| !known().any(|it| it == *key)).collect();
            for key in &unknown {
                mistakes.unknown(table.span_of(&[key]), "key", key, known());
            }
            let config = table.read::<DeploymentConfig>(mistakes);
            let merged = table.without(&own_keys).without(&unknown).over(&shared);
            config.zip(self.at_one_provider(&merged, id, mistakes))
        });
        // All are read before any is given up, so that each one's mistakes are shown.
        let members = members.collect::<Vec<_>>().into_iter().collect::<Option<Vec<_>>>()?;
        let id = id.map_or_else(|| members[0].1.config().id.clone(), ModelId::from);
        let blame =
            |(index, error): (usize, _)| checked::<()>(Err(error), &tables[index], mistakes);
        Upstream::with_deployments(id, &members).map_err(blame).ok()
    }

    /// `target_id` is the `id` of the target, if `table` is one of its deployments.
    fn at_one_provider(
        &self,
        table: &Table<'_>,
        target_id: Option<&str>,
        mistakes: &mut Mistakes,
    ) -> Option<Upstream> {
        let mut config: TargetConfig = table.read(mistakes)?;
        let span = table.span_of(&["llm_client"]);
        let provider = find(self.providers, "client", &config.llm_client, span, mistakes)?;
        if let Some(id) = target_id.filter(|id| self.is_known_only_as(id, &config, &provider)) {
            config.model = Some(id.to_owned());
        }
        let found = self.findings.get(&model_at_client(&config));
        if let Some(found) = found {
            found.complete(&mut config, &provider);
        }
        provider.add_default_rules(&mut config, self.default_rules.clone());
        let discovered = found.and_then(|it| it.facts.price);
        // Behind a star, each name gets its price when it is first asked for.
        if config.id.as_str().matches('*').count() != 1
            && let Err(cause) =
                add_price(self.prices, &mut config, &provider, target_id, discovered)
        {
            mistakes.add(table.span_of(&["id"]), format!("in the price file, {cause}"), None);
        }
        let upstream = Upstream::with_catalog(&table.name, config, provider, self.prices.catalog());
        let mut upstream = checked(upstream, table, mistakes)?;
        upstream.target_mut().max_event_bytes = self.max_event_bytes;
        Some(upstream.with_wildcard())
    }

    /// Whether the catalogue lacks the name of the deployment `config`, as it does a name of the
    /// operator's choice, but has `target_id` at the same provider.
    fn is_known_only_as(
        &self,
        target_id: &str,
        config: &TargetConfig,
        provider: &Provider,
    ) -> bool {
        let mut source = price_source(config, provider);
        let is_listed = source.listed_facts(self.prices.catalog()).is_some();
        source.model = target_id;
        config.model.is_none()
            && !config.id.as_str().contains('*')
            && !is_listed
            && source.listed_facts(self.prices.catalog()).is_some()
    }
}
