//! A key's fields as flags. The gateway checks their values.

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::budget::dollars;

#[derive(clap::Args, Serialize)]
pub(crate) struct Fields {
    /// The team whose routes, rates and budget its requests have to fit too
    #[arg(long)]
    team: Option<String>,
    /// The ids of the routes that it may use
    #[arg(long, value_name = "IDS", value_delimiter = ',', value_parser = listed_name)]
    routes: Option<Vec<String>>,
    /// The labels that every target needs to see its requests
    #[arg(long, value_name = "LABELS", value_delimiter = ',', value_parser = listed_name)]
    required_labels: Option<Vec<String>>,
    /// The most requests in a minute
    #[arg(long, value_name = "N")]
    requests_per_minute: Option<u32>,
    /// The most tokens in a minute
    #[arg(long, value_name = "N")]
    tokens_per_minute: Option<u32>,
    /// The most dollars in each period
    #[arg(long, value_name = "USD", value_parser = dollars)]
    budget_usd: Option<f64>,
    /// The calendar period of the budget, in UTC
    #[arg(long, value_name = "PERIOD", value_parser = ["day", "week", "month"])]
    budget_period: Option<String>,
    /// When it stops working, such as 2027-01-31 or 2027-01-31T18:00:00Z
    #[arg(long, value_name = "TIME")]
    expires_at: Option<String>,
    /// The most responses and items at a provider that it can refer to
    #[arg(long, value_name = "N")]
    max_owned_ids: Option<u32>,
    /// Let it read stats, metrics and everyone's usage, and manage keys
    #[arg(long)]
    admin: bool,
    /// Let it use routes whose check is a command
    #[arg(long)]
    allow_commands: bool,
}

impl Fields {
    pub(super) fn given(&self) -> Map<String, Value> {
        let Value::Object(mut fields) = json!(self) else { return Map::new() };
        fields.retain(|_, value| !value.is_null() && *value != false);
        fields
    }
}

/// One name of a list with commas.
pub(crate) fn listed_name(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|name| !name.is_empty()).ok_or("a name must not be blank")
}
