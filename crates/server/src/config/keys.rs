//! The keys at the top of the file.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

/// The top of the file.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[allow(dead_code, reason = "the tables are read one by one, and are here to be known as keys")]
pub(super) struct FileKeys {
    /// The version of this format, which is 1.
    pub(super) schema_version: u32,
    /// The id of the route that takes any model name that no other has.
    pub(super) default_route: Option<String>,
    /// The entry of `llm_clients` that gets requests for unknown paths.
    pub(super) fallback_client: Option<String>,
    /// A JSON file of prices in LiteLLM's format, for targets that have no `price`.
    pub(super) price_file: Option<PathBuf>,
    /// Limits and access.
    server: Option<Map<String, Value>>,
    /// The record of calls and costs.
    ledger: Option<Map<String, Value>>,
    /// What was really sent.
    capture: Option<Map<String, Value>>,
    /// Where replicas share their state.
    store: Option<Map<String, Value>>,
    /// One budget for all callers.
    budget: Option<Map<String, Value>>,
    /// The keys that callers need, by name.
    keys: Option<Map<String, Value>>,
    /// What several keys may do together, by name.
    teams: Option<Map<String, Value>>,
    /// Single sign-on.
    jwt: Option<Map<String, Value>>,
    /// The warning before a budget is spent.
    budget_warning: Option<Map<String, Value>>,
    /// The providers, by name.
    llm_clients: Option<Map<String, Value>>,
    /// The models, by name.
    targets: Option<Map<String, Value>>,
    /// The servers of decision models, by name.
    decision_clients: Option<Map<String, Value>>,
    /// The decision models, by name.
    decision_targets: Option<Map<String, Value>>,
    /// What callers can ask for, by name.
    routes: Map<String, Value>,
}
