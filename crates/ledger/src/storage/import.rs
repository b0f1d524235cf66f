//! Copies what one ledger has into another.

use super::Storage;
use crate::error::LedgerError;
use crate::rows::Origin;
use crate::sql::{self, Access, Sql};
use crate::tables::{calls, keys, refusals, scores, trials};

/// Few enough that gateways do not wait long for their turn to write.
const SCORES_AT_ONCE: usize = 500;

/// What an import found.
#[derive(Clone, Copy, Debug, Default)]
pub struct Imported {
    /// The calls that it added.
    pub calls: u64,
    /// The calls that the ledger had already.
    pub known_calls: u64,
    /// The keys that it added.
    pub keys: u64,
}

/// Which of an import's two ledgers failed.
pub(crate) enum ImportError {
    Source(LedgerError),
    Target(LedgerError),
}

impl Storage {
    /// Adds what `source` has and this ledger lacks, in several transactions.
    pub(crate) fn import(&self, source: &Self) -> Result<Imported, ImportError> {
        // Only a write fails with a `LedgerError`, which must not get the source's name too.
        let copied = source.read(|from| match self.copy_from(from) {
            Ok(imported) => Ok(Ok(imported)),
            Err(cause) => cause.downcast::<LedgerError>().map(|failed_write| Err(*failed_write)),
        });
        copied.map_err(ImportError::Source)?.map_err(ImportError::Target)
    }

    fn copy_from(&self, from: &dyn Sql) -> sql::Result<Imported> {
        let mut imported = Imported::default();
        from.check("calls")?;
        calls::export(from, &mut |rows| {
            let added = self.transact(Access::Write, |db| calls::import(db, rows))?;
            imported.calls += added;
            imported.known_calls += rows.len() as u64 - added;
            Ok(())
        })?;
        let (trials, counts) = (trials::latest(from)?, refusals::export(from)?);
        self.transact(Access::Write, |db| {
            trials.iter().try_for_each(|record| trials::add(db, record))?;
            refusals::import(db, &counts)
        })?;
        for some in scores::all(from)?.chunks(SCORES_AT_ONCE) {
            self.transact(Access::Write, |db| {
                some.iter().try_for_each(|score| scores::add(db, score, Origin::Own))
            })?;
        }
        for (key, events) in keys::export(from)? {
            imported.keys +=
                self.transact(Access::WriteKeys, |db| keys::import(db, &key, &events))?;
        }
        Ok(imported)
    }
}
