//! Bounds the requests that wait for the ledger. Each takes a thread that may block, and calls to
//! providers need those threads too, to look up a host.

use std::time::Duration;

use switchyard_ledger::{Ledger, LedgerError};
use switchyard_protocol::{ErrorKind, LlmError};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use crate::errors::internal;
use crate::services::Services;

const LONGEST_WAIT: Duration = Duration::from_secs(30);

static REPORTS: Turns = Turns::new("reports", 4);

pub(super) struct Turns {
    /// The word for these requests in a message.
    what: &'static str,
    free: Semaphore,
}

impl Turns {
    pub(super) const fn new(what: &'static str, at_once: usize) -> Self {
        Self { what, free: Semaphore::const_new(at_once) }
    }

    /// The turn lasts until the result is dropped.
    pub(super) async fn take(&self) -> Result<SemaphorePermit<'_>, LlmError> {
        let taken = timeout(LONGEST_WAIT, self.free.acquire()).await;
        taken.ok().and_then(Result::ok).ok_or_else(|| {
            let message = format!("the gateway is busy with other {}", self.what);
            LlmError::new(ErrorKind::Overloaded, message).with_retry_after(LONGEST_WAIT)
        })
    }
}

/// As [`in_ledger_at_once`], when it is this report's turn.
pub(super) async fn in_ledger<T: Send + 'static>(
    services: &Services,
    query: impl FnOnce(&Ledger) -> Result<T, LedgerError> + Send + 'static,
) -> Result<T, LlmError> {
    let turn = REPORTS.take().await?;
    in_ledger_at_once(services, move |ledger| (query(ledger), turn).0).await
}

/// Runs `work` off the runtime's threads. The cause of a failure describes the operator's network,
/// so it stays in the log.
pub(super) async fn in_ledger_at_once<T: Send + 'static>(
    services: &Services,
    work: impl FnOnce(&Ledger) -> Result<T, LedgerError> + Send + 'static,
) -> Result<T, LlmError> {
    let ledger = services.required_ledger()?;
    let outcome = tokio::task::spawn_blocking(move || work(&ledger.calls)).await;
    outcome.map_err(internal)?.map_err(|error| {
        tracing::warn!(%error, "a request needed the ledger");
        LlmError::new(ErrorKind::Overloaded, "the gateway cannot use its ledger; its log says why")
    })
}
