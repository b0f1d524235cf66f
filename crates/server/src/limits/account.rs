//! What a key has spent in one period, in billionths of a dollar.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use futures_util::future::{join, join_all};
use switchyard_libsy::{Counter, ScopedStore, Store, StoreError};
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

use super::Period;
use super::period::date;
use crate::access::Key;
use crate::{Gateway, UsageGroup, UsageReport};

/// Counters outlive their period, for the calls that are open at its end.
const AFTERLIFE: Duration = Duration::from_secs(24 * 3600);
const REPAYMENT_PAUSE: Duration = Duration::from_secs(1);

/// The current account of each key that has a budget.
#[derive(Default)]
pub(crate) struct Accounts(Mutex<HashMap<String, Arc<Account>>>);

impl Accounts {
    pub(super) async fn current(
        &self,
        gateway: &Gateway,
        key: &Key,
        period: Period,
    ) -> Arc<Account> {
        let account = {
            let mut accounts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            let now = SystemTime::now();
            let is_current = |held: &&Arc<Account>| held.period == period && now < held.span.end;
            accounts.get(&key.name).filter(is_current).cloned().unwrap_or_else(|| {
                let opened = Account::new(gateway.shared.state.counters_of(key), period, now);
                accounts.entry(key.name.clone()).insert_entry(opened.into()).get().clone()
            })
        };
        let read_ledger = || async {
            let spent = super::nanos(recorded_spending(gateway, key, &account.span).await);
            account.committed.last_seen.store(spent, Relaxed);
            account.settled.last_seen.store(spent, Relaxed);
        };
        account.has_read_ledger.get_or_init(read_ledger).await;
        account
    }

    /// Ready once the store has all that was spent, or has failed.
    pub(crate) async fn flush(&self) {
        let accounts: Vec<_> =
            self.0.lock().unwrap_or_else(PoisonError::into_inner).values().cloned().collect();
        join_all(accounts.iter().map(|account| account.add(0, 0))).await;
    }
}

/// What this gateway's ledger has `key` down for in `span`. A counter that the store does not have
/// starts from there, which is how a budget in memory outlasts a restart.
async fn recorded_spending(gateway: &Gateway, key: &Key, span: &Range<SystemTime>) -> f64 {
    let Some(ledger) = gateway.shared.telemetry.ledger.load_full() else {
        if gateway.shared.state.is_in_memory {
            tracing::warn!(
                key = key.name,
                "with no ledger and no `[store]`, a restart renews this budget"
            );
        }
        return 0.0;
    };
    let span = span.clone();
    let reading = spawn_blocking(move || {
        ledger.drain();
        UsageReport::read(&[ledger.path()], UsageGroup::Key, span).inspect_err(
            |error| tracing::warn!(%error, "a budget starts without its earlier calls"),
        )
    });
    let Ok(Ok(report)) = reading.await else { return 0.0 };
    let line = report.lines.iter().find(|(name, _)| *name == key.name);
    line.and_then(|(_, totals)| totals.cost_usd).unwrap_or(0.0)
}

pub(super) struct Account {
    period: Period,
    pub(super) span: Range<SystemTime>,
    /// What is spent or set aside. It alone decides who gets in, in one atomic step.
    pub(super) committed: Tally,
    /// What is spent. It tells a budget that is gone from one that is tied up in open calls.
    pub(super) settled: Tally,
    has_read_ledger: OnceCell<()>,
    is_repaying: AtomicBool,
}

impl Account {
    fn new(store: ScopedStore, period: Period, now: SystemTime) -> Self {
        let span = period.around(now);
        let tally = |kind: &str| Tally {
            store: store.clone(),
            name: format!("budget/{}/{}/{kind}", period.name(), date(span.start)),
            expires: span.end + AFTERLIFE,
            last_seen: AtomicI64::new(0),
            owed: AtomicI64::new(0),
        };
        Self {
            period,
            committed: tally("committed"),
            settled: tally("settled"),
            span,
            has_read_ledger: OnceCell::new(),
            is_repaying: AtomicBool::new(false),
        }
    }

    /// Replaces what was `held` with what was `spent`. If the store is down, one call stays to
    /// bring it up to date.
    pub(super) async fn settle(&self, held: i64, spent: i64) {
        if self.add(spent - held, spent).await || self.is_repaying.swap(true, Relaxed) {
            return;
        }
        while !self.add(0, 0).await && SystemTime::now() < self.span.end {
            tokio::time::sleep(REPAYMENT_PAUSE).await;
        }
        self.is_repaying.store(false, Relaxed);
    }

    async fn add(&self, committed: i64, settled: i64) -> bool {
        let sums = join(self.committed.add(committed), self.settled.add(settled)).await;
        matches!(sums, (Ok(_), Ok(_)))
    }
}

/// A counter that makes up for a store's lapses.
pub(super) struct Tally {
    store: ScopedStore,
    name: String,
    expires: SystemTime,
    /// Where the count resumes if the store has lost it.
    last_seen: AtomicI64,
    /// What could not be added yet. It goes along with the next amount.
    owed: AtomicI64,
}

impl Tally {
    /// Returns the sum. After an error, `amount` still counts.
    pub(super) async fn add(&self, amount: i64) -> Result<i64, StoreError> {
        let amount = amount.saturating_add(self.owed.swap(0, Relaxed));
        let ttl = self.expires.duration_since(SystemTime::now()).unwrap_or_default();
        let fresh = Counter { value: self.last_seen.load(Relaxed), ttl };
        let sum = self.store.increment(&self.name, amount, fresh).await.map(|sum| sum.value);
        match sum {
            Ok(sum) => self.last_seen.store(sum, Relaxed),
            Err(_) => _ = self.owed.fetch_add(amount, Relaxed),
        }
        sum
    }
}
