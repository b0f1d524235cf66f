//! The gateway's replies about keys, in words and tables.

use serde_json::Value;

use crate::pipe::tell;
use crate::printable;
use crate::show::{Align, amount, exact_dollars, table};

const TITLES: [&str; 7] = ["Team", "From", "Expires", "Locked out", "Budget", "Spent", "Left"];
/// The columns that a team has too begin here.
const COMMON: usize = 3;

/// Only the key goes to stdout, so that a script can take it.
pub(super) fn secret(reply: &Value) -> Vec<String> {
    tell(format_args!("The key of {}, which is shown only now:", text(&reply["name"])));
    vec![text(&reply["key"])]
}

pub(super) fn listing(reply: &Value) -> Vec<String> {
    let list = |name: &str| reply[name].as_array().map_or(&[][..], Vec::as_slice);
    let mut lines = spending_table("Key", list("keys"), 0);
    if !list("teams").is_empty() {
        lines.push(String::new());
        lines.extend(spending_table("Team", list("teams"), COMMON));
    }
    lines.extend(shared_budget(reply));
    lines
}

pub(super) fn own_usage(reply: &Value) -> Vec<String> {
    let mut lines = spending_table("Key", std::slice::from_ref(&reply["key"]), 0);
    if !reply["team"].is_null() {
        lines.push(String::new());
        lines.extend(spending_table("Team", std::slice::from_ref(&reply["team"]), COMMON));
    }
    lines.extend(shared_budget(reply));
    lines
}

pub(super) fn one_key(key: &Value) -> Vec<String> {
    let mut lines = match key["revoked"].as_bool() {
        Some(true) => vec![format!("The key {} is revoked.", text(&key["name"]))],
        _ => spending_table("Key", std::slice::from_ref(key), 0),
    };
    lines.extend(key["problem"].as_str().map(printable::line));
    if let Some(changes) = key["changes"].as_array().filter(|changes| !changes.is_empty()) {
        let row = |change: &Value| ["time", "by", "action", "fields"].map(|it| text(&change[it]));
        let titles = ["Time", "By", "Change", "Fields after it"].map(str::to_owned);
        let rows = Vec::from_iter([titles].into_iter().chain(changes.iter().map(row)));
        lines.push(String::new());
        lines.extend(table(&rows, Align::Left));
    }
    lines
}

/// A table with the names, and the columns from `first` on.
fn spending_table(title: &str, all: &[Value], first: usize) -> Vec<String> {
    let row = |of: &Value| {
        let words = ["team", "source", "expires_at", "locked_out"].map(|name| text(&of[name]));
        let left = if of["budget_usd"].is_null() { "-".into() } else { dollars(&of["left_usd"]) };
        let cells = words.into_iter().chain([budget(of), dollars(&of["spent_usd"]), left]);
        Vec::from_iter([text(&of["name"])].into_iter().chain(cells.skip(first)))
    };
    let titles = [title].into_iter().chain(TITLES.into_iter().skip(first)).map(str::to_owned);
    let rows = Vec::from_iter([titles.collect()].into_iter().chain(all.iter().map(row)));
    table(&rows, Align::RightAfter(TITLES.len() - first - 2))
}

fn shared_budget(reply: &Value) -> Option<String> {
    let shared = Some(&reply["shared_budget"]).filter(|shared| !shared.is_null())?;
    Some(format!(
        "\nAll callers share {}, of which {} is left.",
        budget(shared),
        dollars(&shared["left_usd"])
    ))
}

fn budget(of: &Value) -> String {
    let in_words = |usd: f64| format!("{} a {}", exact_dollars(usd), text(&of["budget_period"]));
    of["budget_usd"].as_f64().map_or("-".into(), in_words)
}

fn dollars(value: &Value) -> String {
    amount(value.as_f64(), 0)
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => printable::line(text),
        other => printable::line(&other.to_string()),
    }
}
