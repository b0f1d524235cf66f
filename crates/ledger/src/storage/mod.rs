//! A ledger's database, with the files of calls that wait for it. Each method blocks.

mod import;

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

pub(crate) use self::import::ImportError;
pub use self::import::Imported;
use crate::comparison::Comparison;
use crate::error::LedgerError;
use crate::outcomes::{Placement, Score, Subject, UnsharedScores};
use crate::rows::Entry;
use crate::sql::{self, Access, Database, Sql};
use crate::sqlite::Sqlite;
use crate::status::{Latest, StatusOf};
use crate::sync::lock;
use crate::tables::pruning::{self, Pruning};
use crate::tables::sums::{self, Selection};
use crate::tables::{arms, entries, scores, status, trials};
use crate::totals::Dimension;
use crate::trial::TrialRecord;
use crate::{postgres, waiting};

pub(crate) struct Storage {
    database: Box<dyn Database>,
    /// How the names of the files of waiting calls begin.
    waiting_start: PathBuf,
    /// Those that the next write takes in.
    waiting: Mutex<Vec<PathBuf>>,
}

/// Whether what was given as a ledger names a Postgres database, and not a file.
pub fn is_postgres_url(ledger: &Path) -> bool {
    scheme_of(ledger).is_some_and(|scheme| matches!(&*scheme, "postgres" | "postgresql"))
}

/// Any URL counts, so that a wrong one is refused. As a file's name, its password would be shown.
fn url_in(ledger: &Path) -> Option<&str> {
    let is_url = is_postgres_url(ledger) || (scheme_of(ledger).is_some() && !ledger.exists());
    ledger.to_str().filter(|_| is_url)
}

/// In lower case. A single letter is a drive.
fn scheme_of(ledger: &Path) -> Option<String> {
    let scheme = ledger.to_str()?.trim_start().split_once("://")?.0;
    (scheme.len() > 1 && !scheme.contains(['/', '\\'])).then(|| scheme.to_ascii_lowercase())
}

impl Storage {
    /// For a gateway.
    pub(crate) fn in_file(path: &Path) -> Result<Self, LedgerError> {
        Ok(Self::with_waiting(Box::new(Sqlite::open(path)?), path.to_owned()))
    }

    /// For a gateway. It connects only when it is used.
    pub(crate) fn in_postgres(url: &str, beside: &Path) -> Result<Self, LedgerError> {
        let (database, name) = postgres::open(url)?;
        // A gateway with another ledger must not take these calls in. A host's name may change.
        let mut start = beside.as_os_str().to_owned();
        start.push(format!("-postgres-{}", name.replace(|it: char| !it.is_alphanumeric(), "_")));
        Ok(Self::with_waiting(database, start.into()))
    }

    /// Fails unless the file or URL is that of a whole ledger.
    pub(crate) fn existing(ledger: &Path) -> Result<Self, LedgerError> {
        Ok(Self::new(match url_in(ledger) {
            Some(url) => postgres::open_existing(url)?,
            None => Box::new(Sqlite::open_to_read(ledger)?),
        }))
    }

    /// As [`existing`](Self::existing), but the file or the tables are created if need be.
    pub(crate) fn created(ledger: &Path) -> Result<Self, LedgerError> {
        Ok(Self::new(match url_in(ledger) {
            Some(url) => postgres::open(url)?.0,
            None => Box::new(Sqlite::open(ledger)?),
        }))
    }

    fn new(database: Box<dyn Database>) -> Self {
        Self { database, waiting_start: PathBuf::new(), waiting: Mutex::default() }
    }

    fn with_waiting(database: Box<dyn Database>, waiting_start: PathBuf) -> Self {
        Self { database, waiting: waiting::find(&waiting_start).into(), waiting_start }
    }

    pub(crate) fn transact<T>(
        &self,
        access: Access,
        mut work: impl FnMut(&dyn Sql) -> sql::Result<T>,
    ) -> Result<T, LedgerError> {
        let mut result = None;
        let done = self.database.transact(access, &mut |db| work(db).map(|it| result = Some(it)));
        let result = done.and_then(|()| Ok(result.ok_or("the transaction did not run")?));
        result.map_err(|cause| LedgerError::at(self, cause))
    }

    pub(crate) fn read<T>(
        &self,
        query: impl FnMut(&dyn Sql) -> sql::Result<T>,
    ) -> Result<T, LedgerError> {
        self.transact(Access::Read, query)
    }

    /// Adds all of `entries` and their sums, or none. To add them again changes nothing, so a write
    /// whose outcome is unknown can be repeated. With `first_kept_hour`, it also deletes some of
    /// what is older.
    pub(crate) fn write(
        &self,
        entries: &[Entry],
        first_kept_hour: Option<i64>,
    ) -> Result<Pruning, LedgerError> {
        self.take_in_waiting()?;
        self.transact(Access::Write, |db| {
            entries::append(db, entries)?;
            first_kept_hour.map_or(Ok(Pruning::Unfinished), |hour| pruning::prune(db, hour))
        })
    }

    fn take_in_waiting(&self) -> Result<(), LedgerError> {
        let mut waiting = lock(&self.waiting);
        while let Some(path) = waiting.last() {
            let source = Self::existing(path).map_err(ImportError::Source);
            match source.and_then(|source| self.import(&source)) {
                Ok(Imported { calls, .. }) => {
                    tracing::info!("the ledger took in {calls} calls from {}", path.display());
                    // A file that stays is not counted twice.
                    let _ = std::fs::remove_file(path);
                }
                Err(ImportError::Target(error)) => return Err(error),
                Err(ImportError::Source(error)) if path.exists() => {
                    tracing::warn!("{error}; its calls are left there");
                }
                // Another gateway has taken it in.
                Err(ImportError::Source(_)) => {}
            }
            waiting.pop();
        }
        Ok(())
    }

    /// Keeps `entries`, which `write` did not take, for a later `write` of any process. Returns
    /// where they are.
    pub(crate) fn set_aside(&self, entries: &[Entry]) -> Result<PathBuf, LedgerError> {
        let path = waiting::write(&self.waiting_start, entries);
        let path = path.map_err(|cause| LedgerError::at(self.waiting_start.display(), cause))?;
        lock(&self.waiting).push(path.clone());
        Ok(path)
    }

    pub(crate) fn settle(&self) {
        self.database.settle();
    }

    /// What was spent under one name, or else by everyone, with the calls that are set aside.
    pub(crate) fn spent(
        &self,
        only: Option<(Dimension, &str)>,
        period_ms: Range<i64>,
    ) -> Result<f64, LedgerError> {
        let selection = Selection { period_ms, only: Vec::from_iter(only) };
        let spent_in = |ledger: &Self| {
            ledger.read(|db| Ok(sums::total(db, &selection)?.cost_usd.unwrap_or(0.0)))
        };
        let waiting = lock(&self.waiting);
        let aside = waiting.iter().filter_map(|path| spent_in(&Self::existing(path).ok()?).ok());
        Ok(spent_in(self)? + aside.sum::<f64>())
    }

    pub(crate) fn latest(&self, of: StatusOf<'_>) -> Result<Option<Latest>, LedgerError> {
        self.read(|db| status::latest(db, of))
    }

    pub(crate) fn placements(
        &self,
        key: Option<&str>,
        subject: &Subject,
    ) -> Result<Vec<Placement>, LedgerError> {
        self.read(|db| arms::placements(db, key, subject))
    }

    pub(crate) fn scores(&self) -> Result<Vec<Score>, LedgerError> {
        self.read(scores::all)
    }

    pub(crate) fn unshared_scores(&self, count: u32) -> Result<UnsharedScores, LedgerError> {
        self.read(|db| scores::unshared(db, count))
    }

    pub(crate) fn trials(&self) -> Result<Vec<TrialRecord>, LedgerError> {
        self.read(trials::latest)
    }

    pub(crate) fn comparison(&self, route: &str, trial: i64) -> Result<Comparison, LedgerError> {
        self.read(|db| scores::comparison(db, route, trial))
    }
}

impl fmt::Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.database.fmt(f)
    }
}
