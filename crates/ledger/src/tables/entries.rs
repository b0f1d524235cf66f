//! Writes what a gateway has queued.

use super::call_row::CallRow;
use super::{calls, refusals, scores, trials};
use crate::rows::Entry;
use crate::sql::{Result, Sql, values};

/// To append the same entries again changes nothing.
pub(crate) fn append(db: &dyn Sql, entries: &[Entry]) -> Result<()> {
    let rows = entries.iter().filter_map(|entry| match entry {
        Entry::Call(call, _) => Some(calls::row_of(call)),
        _ => None,
    });
    let add = |rows: &mut [CallRow<'_>]| {
        let (mut waiting, mut added) = (0..0, 0);
        for entry in entries {
            match entry {
                Entry::Call(..) => waiting.end += 1,
                Entry::Score(score, origin) => {
                    // Its arm is that of the calls before it.
                    added += calls::insert(db, &mut rows[waiting.clone()])?;
                    waiting.start = waiting.end;
                    scores::add(db, score, *origin)?;
                }
                Entry::SharedUpTo(row) => scores::mark_shared(db, *row)?,
                Entry::Trial(record) => trials::add(db, record)?,
                Entry::Refusals(counts) => refusals::add(db, counts)?,
                Entry::Reason { .. } => {}
            }
        }
        Ok(added + calls::insert(db, &mut rows[waiting])?)
    };
    calls::summed(db, rows.collect(), add)?;
    for entry in entries {
        if let Entry::Reason { request, number, reason } = entry {
            let sql = "UPDATE calls SET reason = ?1 WHERE request = ?2 AND number = ?3";
            db.execute(sql, &values![reason.as_str(), *request, *number])?;
        }
    }
    Ok(())
}
