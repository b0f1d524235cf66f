//! What the dashboard shows of a ledger. No query here reads more than a few thousand calls.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Params, Row};
use serde::Serialize;
use serde_json::{Value, json};

use super::totals::{Dimension, LATENCY_STEPS_MS};
use super::{HOUR_MS, Ledger, LedgerError, UsageTotals, file};
use crate::telemetry::lock;

const LISTED_CALLS: u32 = 40;
const LISTED_CONVERSATIONS: u32 = 20;
/// The newest calls, among which recent conversations are sought.
const SEARCHED_CALLS: u32 = 5000;
const TIMELINE_CALLS: u32 = 1000;

#[derive(Serialize)]
struct Named<T> {
    name: String,
    #[serde(flatten)]
    totals: UsageTotals,
    #[serde(flatten)]
    more: T,
}

impl Ledger {
    /// The sums since `since_ms`, whole and in steps, with the latest calls and conversations.
    pub(crate) fn overview(
        &self,
        since_ms: i64,
        step_hours: NonZeroU32,
    ) -> Result<Value, LedgerError> {
        let hours = since_ms / HOUR_MS..i64::MAX;
        let step = format!("(hour - {}) / {step_hours}", hours.start);
        file::read(self.path(), |connection| {
            let (mut models, mut total) = (Vec::new(), UsageTotals::default());
            for (name, totals) in Dimension::Model.sums(connection, &hours)? {
                let steps = Dimension::Model.sums_by(&step, Some(&name), connection, &hours)?;
                let steps = BTreeMap::<i64, _>::from_iter(steps);
                total.add(&totals);
                models.push(Named { name, totals, more: json!({"steps": steps}) });
            }
            let mut misses = Dimension::Miss.sums(connection, &hours)?;
            let lost = |totals: &UsageTotals| totals.cache_miss_cost_usd.unwrap_or(0.0);
            misses.sort_by(|(_, a), (_, b)| lost(b).total_cmp(&lost(a)));
            let misses = misses.into_iter().map(|(name, totals)| Named { name, totals, more: () });
            let waits = BTreeMap::from_iter(Dimension::Latency.sums(connection, &hours)?);
            let latency = LATENCY_STEPS_MS.map(|(from_ms, name)| {
                json!({"from_ms": from_ms, "calls": waits.get(name).map_or(0, |sums| sums.calls)})
            });
            let recent = "SELECT * FROM calls ORDER BY id DESC LIMIT ?";
            Ok(json!({
                "total": total,
                "models": models,
                "misses": Vec::from_iter(misses),
                "latency": latency,
                "conversations": recent_conversations(connection)?,
                "recent": rows(connection, recent, [LISTED_CALLS])?,
                "open": self.open_requests(),
            }))
        })
    }

    /// The sums of the conversation `id`, and its calls, the latest first.
    pub(crate) fn timeline(&self, id: &str) -> Result<Value, LedgerError> {
        let sql = "SELECT * FROM calls WHERE conversation = ? ORDER BY id DESC LIMIT ?";
        file::read(self.path(), |connection| {
            let total = Dimension::Conversation.sum_of(id, connection, &(0..i64::MAX))?;
            Ok(json!({"total": total, "calls": rows(connection, sql, (id, TIMELINE_CALLS))?}))
        })
    }

    fn open_requests(&self) -> Vec<Value> {
        let newest: Vec<_> =
            lock(&self.books.open).values().rev().take(LISTED_CALLS as usize).cloned().collect();
        let described = newest.iter().map(|turn| {
            let (target, reason) = lock(&turn.choice).clone().unzip();
            let upstream = target.and_then(|target| turn.route.client().upstream(&target));
            json!({
                "time_ms": turn.time_ms,
                "route": turn.route.id(),
                "conversation": turn.conversation,
                "model": upstream.map(|upstream| &upstream.config().id),
                "reason": reason,
            })
        });
        described.collect()
    }
}

fn recent_conversations(connection: &Connection) -> rusqlite::Result<Vec<Named<Value>>> {
    let mut statement = connection.prepare(
        "SELECT conversation, max(time_ms) FROM (SELECT * FROM calls ORDER BY id DESC LIMIT ?)
         WHERE conversation IS NOT NULL GROUP BY 1 ORDER BY 2 DESC LIMIT ?",
    )?;
    let summed = |row: &Row<'_>| {
        let (name, time_ms): (String, i64) = row.try_into()?;
        let totals = Dimension::Conversation.sum_of(&name, connection, &(0..i64::MAX))?;
        Ok(Named { name, totals, more: json!({"time_ms": time_ms}) })
    };
    statement.query_map([SEARCHED_CALLS, LISTED_CONVERSATIONS], summed)?.collect()
}

/// Each row as an object, with its columns' names.
fn rows(connection: &Connection, sql: &str, params: impl Params) -> rusqlite::Result<Vec<Value>> {
    let member = |row: &Row<'_>, at| -> rusqlite::Result<_> {
        let value = match row.get_ref(at)? {
            ValueRef::Integer(number) => number.into(),
            ValueRef::Real(number) => number.into(),
            ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
            ValueRef::Null | ValueRef::Blob(_) => Value::Null,
        };
        Ok((row.as_ref().column_name(at)?.to_owned(), value))
    };
    let object =
        |row: &Row<'_>| (0..row.as_ref().column_count()).map(|at| member(row, at)).collect();
    connection.prepare(sql)?.query_map(params, object)?.collect()
}
