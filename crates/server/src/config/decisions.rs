//! Reads decision clients and decision targets. Each becomes an ordinary provider or target, so that
//! their calls are priced, limited and recorded like those of any judge.

use std::num::NonZeroU64;
use std::sync::Arc;

use http::Uri;
use schemars::JsonSchema;
use serde::Deserialize;
use switchyard_ledger::Prices;
use switchyard_libsy::Price;
use switchyard_libsy::algorithms::TargetMention;
use switchyard_llm_client::{
    ClientConfig, Platform, PlatformCall, Provider, TargetConfig, Upstream,
};
use switchyard_translation::{Operation, decision_formats};

use super::Loader;
use super::entries::{Entries, checked, entries, find};
use super::report::Mistakes;
use super::table::Table;
use crate::price_source::add_price;

/// A server of decision models, which answer a judge's question with probabilities.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct DecisionClientKeys {
    /// The format that it speaks: `system_one` or `openai_decisions`.
    format: String,
    /// The whole URL, such as `https://api.openai.com/v1/decisions`. Nothing is added to it.
    endpoint: String,
    /// The environment variable that holds the API key. Without one, no key is sent.
    api_key_env: Option<String>,
    /// One deadline for the request and the reply. The route's `judge_timeout_ms` holds too.
    timeout_ms: Option<NonZeroU64>,
}

/// A decision model, which a route can name as its judge.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct DecisionTargetKeys {
    /// The model's name at the server.
    id: String,
    /// The name of its entry in `decision_clients`.
    decision_client: String,
    /// What it charges, in dollars for a million tokens.
    price: Option<Price>,
    /// What a key, a team or a host may require of it.
    #[serde(default)]
    labels: Vec<String>,
}

/// A server whose one endpoint is at this path.
struct WholePath(String);

impl Platform for WholePath {
    fn path(&self, call: &PlatformCall<'_>) -> Option<String> {
        (call.operation == Operation::Answer).then(|| self.0.clone())
    }
}

/// Adds the file's decision targets to `targets`.
pub(super) fn add_targets(
    loader: &Loader,
    file: &Table<'_>,
    prices: &Prices,
    targets: &mut Entries<Upstream>,
    mistakes: &mut Mistakes,
) {
    let clients =
        entries(file, "decision_clients", mistakes, |table, found| client(loader, table, found));
    for table in file.tables("decision_targets", mistakes) {
        if targets.contains_key(&table.name) {
            let message = format!("`{}` is also the name of an entry in `targets`", table.name);
            mistakes.add(table.span.clone(), message, Some("rename one of the two".to_owned()));
        } else {
            targets.insert(table.name.clone(), target(&table, &clients, prices, mistakes));
        }
    }
}

fn client(loader: &Loader, table: &Table<'_>, mistakes: &mut Mistakes) -> Option<Arc<Provider>> {
    let keys: DecisionClientKeys = table.read(mistakes)?;
    let key = keys.api_key_env.as_deref();
    let key = key.and_then(|name| loader.variable(table, "api_key_env", name, mistakes));
    if !decision_formats().any(|name| name == keys.format) {
        mistakes.unknown(table.span_of(&["format"]), "format", &keys.format, decision_formats());
        return None;
    }
    let path = keys.endpoint.trim().parse::<Uri>().unwrap_or_default().path().to_owned();
    let mut config = ClientConfig::new(keys.format.as_str(), &keys.endpoint);
    (config.api_key_env, config.timeout_ms) = (keys.api_key_env, keys.timeout_ms);
    // A judgement only delays the answer, so it gets one attempt.
    config.max_retries = 0;
    let platform = Arc::new(WholePath(path));
    match Provider::with_platform(&table.name, config, key.as_deref(), &loader.engine, platform) {
        Err(error) if error.key() == "base_url" => {
            let message = error.to_string().replacen("base_url", "endpoint", 1);
            mistakes.add(table.span_of(&["endpoint"]), message, None);
            None
        }
        provider => checked(provider, table, mistakes).map(Arc::new),
    }
}

fn target(
    table: &Table<'_>,
    clients: &Entries<Arc<Provider>>,
    prices: &Prices,
    mistakes: &mut Mistakes,
) -> Option<Upstream> {
    let keys: DecisionTargetKeys = table.read(mistakes)?;
    let span = table.span_of(&["decision_client"]);
    let provider = find(clients, "decision client", &keys.decision_client, span, mistakes)?;
    let mut config = TargetConfig::new(&keys.id, &keys.decision_client);
    (config.price, config.labels) = (keys.price, keys.labels);
    if let Err(cause) = add_price(prices, &mut config, &provider, None, None) {
        mistakes.add(table.span_of(&["id"]), format!("in the price file, {cause}"), None);
    }
    checked(
        Upstream::with_catalog(&table.name, config, provider, prices.catalog()),
        table,
        mistakes,
    )
}

/// Notes a mistake if `target` is a decision model and `mention` needs one that writes, or the reverse.
pub(super) fn check_kind(
    table: &Table<'_>,
    mention: &TargetMention,
    target: &Upstream,
    mistakes: &mut Mistakes,
) {
    let (problem, hint) = match (mention.decides, target.is_decision_model()) {
        (true, false) => ("is no decision model", "name an entry of `decision_targets`"),
        (false, true) if mention.judges => (
            "is a decision model, and this judge has to write text",
            "add `decision = {}` beside it, or name an entry of `targets`",
        ),
        (false, true) => {
            ("is a decision model, which writes no answers", "name an entry of `targets`")
        }
        _ => return,
    };
    let message = format!("`{}` {problem}", mention.target);
    mistakes.add(table.span_of(&mention.path), message, Some(hint.to_owned()));
}
