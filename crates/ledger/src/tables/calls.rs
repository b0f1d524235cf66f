//! Adds rows to the table `calls`, from a gateway or from another ledger.

use super::call_row::{COLUMNS, CallRow, NAMES};
use super::{TEAMS_VERSION, summing};
use crate::facts::Purpose;
use crate::rows::{Call, Cause};
use crate::sql::{Result, Sql, Value, joined, values};

/// Few enough that gateways do not wait long for their turn to write.
const IMPORTED_AT_ONCE: usize = 5000;

/// Adds the calls that are new, and returns their number. They are not summed yet.
pub(super) fn insert(db: &dyn Sql, rows: &mut [CallRow<'_>]) -> Result<u64> {
    if rows.is_empty() {
        return Ok(0);
    }
    for name in rows.iter_mut().flat_map(|row| &mut row[..NAMES]) {
        if let Value::Text(text) = name {
            db.fit_name(text);
        }
    }
    db.insert("calls", COLUMNS, rows, "DO NOTHING")
}

/// Runs `add`, which inserts `rows` and returns how many of them were new, and then sums those.
pub(super) fn summed<'a>(
    db: &dyn Sql,
    mut rows: Vec<CallRow<'a>>,
    add: impl FnOnce(&mut [CallRow<'a>]) -> Result<u64>,
) -> Result<u64> {
    let last_id: i64 = db.value("SELECT max(id) FROM calls", &[])?.unwrap_or(0);
    let added = add(&mut rows)?;
    if added < rows.len() as u64 {
        // Writers take turns, so every higher id is this one's.
        let sql = format!("SELECT {} FROM calls WHERE id > ?1", COLUMNS.join(", "));
        rows = db.all(&sql, &values![last_id], |row| Ok(row.rest()))?;
    }
    if added > 0 {
        summing::add(db, &rows)?;
    }
    Ok(added)
}

pub(super) fn row_of(call: &Call) -> CallRow<'_> {
    let (request, miss, usage) = (&call.request, call.miss.as_ref(), call.usage.with_iterations());
    let count = |tokens: Option<u64>| tokens.unwrap_or(0) as i64;
    let assignment = request.assignment.get().copied().flatten();
    // A request that failed is sent again, and would have its signs counted twice.
    let signs = request.signs.filter(|_| call.is_first_reply && call.error.is_none());
    let is_judgement = call.purpose == Purpose::Judgement;
    Vec::from(values![
        request.key.as_deref(),
        request.team.as_deref(),
        request.end_user.as_deref(),
        request.conversation.as_deref(),
        request.project.as_deref(),
        request.route.id.as_str(),
        call.target.name.as_str(),
        call.target.model.as_str(),
        call.target.deployment.as_deref(),
        call.time_ms,
        request.id,
        call.number,
        request.agent.as_deref(),
        call.purpose.as_str(),
        call.reason.as_deref(),
        call.status,
        call.error.as_deref(),
        call.first_content_ms,
        call.duration_ms,
        count(usage.input_tokens),
        count(usage.cached_input_tokens),
        count(usage.cache_write_tokens),
        count(usage.output_tokens),
        count(usage.reasoning_tokens),
        call.is_estimated,
        call.cost,
        call.savings,
        miss.map(|miss| miss.cause.as_str()),
        miss.and_then(|miss| if let Cause::Message(at) = miss.cause { Some(at) } else { None }),
        miss.map(|miss| miss.tokens as i64),
        miss.and_then(|miss| miss.cost),
        request.prompt.as_deref().filter(|_| !is_judgement),
        request.is_background,
        assignment.map(|it| it.trial),
        assignment.map(|it| it.arm.as_str()),
        signs.map(|signs| signs.user_spoke_again),
        signs.map(|signs| signs.failed_tools),
        signs.and_then(|signs| signs.tests_passed),
        !is_judgement && call.first_content_ms.is_some() && !call.is_first_reply,
    ])
}

/// Gives `take` all calls, some at a time and in the order of writing.
pub(crate) fn export(
    db: &dyn Sql,
    take: &mut dyn FnMut(&[CallRow<'static>]) -> Result<()>,
) -> Result<()> {
    let is_reply = "purpose != 'judgement' AND first_content_ms IS NOT NULL";
    // As its migration would set them, so that a file has the same calls before and after that.
    let column = |name: &&str| match *name {
        _ if db.version() >= TEAMS_VERSION => (*name).to_owned(),
        "number" => "row_number() OVER (PARTITION BY request, time_ms ORDER BY id) - 1".to_owned(),
        "later_reply" => {
            format!("{is_reply} AND sum({is_reply}) OVER (PARTITION BY request ORDER BY id) > 1")
        }
        _ => (*name).to_owned(),
    };
    let sql = format!("SELECT {} FROM calls ORDER BY id", joined(COLUMNS.iter().map(column)));
    let mut rows = Vec::new();
    db.each(&sql, &[], &mut |mut row| {
        rows.push(row.rest());
        if rows.len() == IMPORTED_AT_ONCE {
            take(&std::mem::take(&mut rows))?;
        }
        Ok(())
    })?;
    take(&rows)
}

/// Adds the calls that are new with their sums, and returns their number.
pub(crate) fn import(db: &dyn Sql, rows: &[CallRow<'_>]) -> Result<u64> {
    summed(db, rows.to_vec(), |rows| insert(db, rows))
}
