//! The usage ledger: a row in SQLite for each model call, written off the request path.

mod file;
mod fingerprint;
mod misses;
mod overview;
mod report;
mod tab;
mod totals;
mod writer;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use switchyard_libsy::{Clock, SystemClock};

pub use file::LedgerError;
pub use report::{UsageGroup, UsageReport};
pub(crate) use tab::Tab;
pub use totals::UsageTotals;

use crate::Config;
use crate::telemetry::lock;
use tab::{Entry, Turn};
use writer::Writer;

const PERIOD: Duration = Duration::from_millis(250);
/// Once for the queue, and once for the rows that the file has not taken yet.
const MOST_WAITING: usize = 50_000;
const HOUR_MS: i64 = 3_600_000;

/// The calls that any ledger of this process has lost.
pub(crate) static DROPPED_CALLS: AtomicU64 = AtomicU64::new(0);

/// A SQLite file with a row for each model call. Clones share it, and so may several processes.
#[derive(Clone)]
pub struct Ledger {
    books: Arc<Books>,
    clock: Arc<dyn Clock>,
}

struct Books {
    path: PathBuf,
    records_prompts: bool,
    next_request: AtomicI64,
    open: Mutex<BTreeMap<i64, Arc<Turn>>>,
    waiting: Mutex<Vec<Entry>>,
    writer: Mutex<Writer>,
}

impl Ledger {
    /// Where the ledger is unless a config says otherwise: in the user's data folder.
    pub fn default_path() -> Result<PathBuf, LedgerError> {
        file::default_path()
    }

    /// Opens the file at `path`, which is created if need be, under the `[ledger]` table of
    /// `config`. A file that is locked, or a disk that is full, is tried again later.
    pub fn open(path: &Path, config: &Config) -> Result<Self, LedgerError> {
        let books = Arc::new(Books {
            path: path.to_owned(),
            records_prompts: config.ledger.record_prompts,
            // Processes that share a file start far apart, and within what JavaScript can count.
            next_request: AtomicI64::new((RandomState::new().hash_one(path) >> 12) as i64),
            open: Mutex::default(),
            waiting: Mutex::default(),
            writer: Writer::new(path, config.ledger.retention_days)?.into(),
        });
        let alive = Arc::downgrade(&books);
        let write = move || {
            while let Some(()) = alive.upgrade().map(|books| books.drain()) {
                thread::sleep(PERIOD);
            }
        };
        let spawned = thread::Builder::new().name("ledger".into()).spawn(write);
        spawned.map_err(|cause| LedgerError::at(path, cause))?;
        Ok(Self { books, clock: Arc::new(SystemClock) })
    }

    /// Dates calls by `clock`.
    #[doc(hidden)]
    pub fn with_clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock, ..self }
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.books.path
    }

    /// Writes the calls that are waiting, now.
    pub fn drain(&self) {
        self.books.drain();
    }

    fn now_ms(&self) -> i64 {
        unix_ms(self.clock.now())
    }

    fn push(&self, entry: Entry) {
        let mut waiting = lock(&self.books.waiting);
        if waiting.len() < MOST_WAITING {
            waiting.push(entry);
        } else {
            DROPPED_CALLS.fetch_add(1, Relaxed);
        }
    }
}

impl Books {
    fn drain(&self) {
        let mut writer = lock(&self.writer);
        let entries = std::mem::take(&mut *lock(&self.waiting));
        writer.write(entries);
    }
}

impl Drop for Books {
    fn drop(&mut self) {
        self.drain();
    }
}

fn unix_ms(time: SystemTime) -> i64 {
    whole_ms(time.duration_since(UNIX_EPOCH).unwrap_or_default())
}

fn whole_ms(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}
