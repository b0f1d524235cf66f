//! Lists of calls, each an object with the names of its columns.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::call_row::COLUMNS;
use super::conversations::{self, ConversationStart};
use super::source::{Selection, Source};
use super::{OUTCOMES_VERSION, sums, unless_empty};
use crate::sql::{Parameters, Result, Row, Sql};
use crate::totals::UsageTotals;

const TURNS_ON_A_PAGE: usize = 50;
/// Far above what the turns of a page make.
const MOST_CALLS_ON_A_PAGE: u32 = 5000;

#[derive(Serialize)]
pub(crate) struct Timeline {
    key: Option<String>,
    start: Option<ConversationStart>,
    total: UsageTotals,
    turns: usize,
    page: usize,
    pages: usize,
    /// The oldest first.
    calls: Vec<Value>,
}

/// The calls that began last.
pub(crate) fn latest(
    db: &dyn Sql,
    selection: &Selection<'_>,
    failed_only: bool,
    before_id: Option<i64>,
    limit: u32,
) -> Result<Vec<Value>> {
    let mut values = Parameters::default();
    let mut rows = Source::Calls.rows(selection, &mut values);
    if failed_only {
        rows += " AND error IS NOT NULL";
    }
    if let Some(id) = before_id {
        let id = values.bind(id);
        let time = format!("(SELECT time_ms FROM calls WHERE id = {id})");
        rows += &format!(" AND time_ms <= {time} AND (time_ms < {time} OR id < {id})");
    }
    rows += &format!(" ORDER BY time_ms DESC, id DESC LIMIT {}", values.bind(limit));
    Ok(select(db, &rows, &values)?.into_iter().map(|(_, call)| call.into()).collect())
}

pub(crate) fn timeline(
    db: &dyn Sql,
    id: &str,
    key: Option<&str>,
    page: Option<u32>,
) -> Result<Timeline> {
    let key = match key {
        Some(key) => unless_empty(key.to_owned()),
        None => conversations::latest_key(db, id)?,
    };
    let conversation = Selection::of_conversation(key.as_deref(), id);
    let mut values = Parameters::default();
    let rows = Source::Calls.rows(&conversation, &mut values);
    let sql = format!("SELECT request FROM {rows} GROUP BY request ORDER BY min(time_ms), min(id)");
    let requests: Vec<i64> = db.all(&sql, &values.0, Row::read)?;
    let pages = requests.len().div_ceil(TURNS_ON_A_PAGE).max(1);
    let page = page.map_or(usize::MAX, |page| page as usize).min(pages - 1);

    let mut calls = Vec::new();
    if let Some(shown) = requests.chunks(TURNS_ON_A_PAGE).nth(page) {
        let listed = values.list(shown.iter().copied());
        let rows = format!(
            "{rows} AND request IN ({listed}) ORDER BY time_ms, id LIMIT {MOST_CALLS_ON_A_PAGE}"
        );
        let (mut found, scores) = (select(db, &rows, &values)?, scores(db, shown)?);
        let place = |request: i64| shown.iter().position(|it| *it == request).unwrap_or(0);
        found.sort_by_key(|(request, _)| place(*request));
        for (request, mut call) in found {
            call.insert("turn".into(), json!(page * TURNS_ON_A_PAGE + place(request) + 1));
            call.insert("score".into(), json!(scores.get(&request)));
            calls.push(call.into());
        }
    }
    let (start, total) = (
        conversations::start(db, key.as_deref().unwrap_or_default(), id)?,
        sums::total(db, &conversation)?,
    );
    Ok(Timeline { key, start, total, turns: requests.len(), page, pages, calls })
}

/// By request.
fn scores(db: &dyn Sql, requests: &[i64]) -> Result<HashMap<i64, f64>> {
    if db.version() < OUTCOMES_VERSION {
        return Ok(HashMap::new());
    }
    let mut values = Parameters::default();
    let listed = values.list(requests.iter().copied());
    let sql = format!("SELECT request, score FROM scores WHERE request IN ({listed})");
    Ok(db.all(&sql, &values.0, |row| Ok((row.read()?, row.read()?)))?.into_iter().collect())
}

/// Each with its request.
fn select(
    db: &dyn Sql,
    rows: &str,
    values: &Parameters<'_>,
) -> Result<Vec<(i64, Map<String, Value>)>> {
    let sql = format!("SELECT request, id, {} FROM {rows}", COLUMNS.join(", "));
    db.all(&sql, &values.0, |row| {
        let request: i64 = row.read()?;
        let names = ["id"].iter().chain(COLUMNS).map(|name| (*name).to_owned());
        let mut call = Map::from_iter(names.zip(row.rest().iter().map(|value| json!(value))));
        // JavaScript may not be able to count this far.
        call.insert("request".into(), request.to_string().into());
        Ok((request, call))
    })
}
