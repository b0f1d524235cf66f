//! Scores, and the holdouts that they are compared in.

mod placements;
mod score_log;
mod trials;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use switchyard_ledger::{Ledger, LedgerError};
use switchyard_protocol::{ErrorKind, LlmError};

pub(crate) use placements::{find_placements, share_placement};
pub(crate) use score_log::ScoreLog;
pub(crate) use trials::Trials;

use crate::errors::internal;

/// What each of these entries in the store starts with. The rest is JSON.
const VERSION: &[u8] = b"1";

fn encode(value: &impl Serialize) -> Bytes {
    [VERSION, &serde_json::to_vec(value).unwrap_or_default()].concat().into()
}

fn decode<T: DeserializeOwned>(entry: &[u8]) -> Option<T> {
    serde_json::from_slice(entry.strip_prefix(VERSION)?).ok()
}

/// Runs `work`, which waits for the disk, off the threads that serve requests.
pub(crate) async fn in_ledger<T: Send + 'static>(
    ledger: &Ledger,
    work: impl FnOnce(&Ledger) -> Result<T, LedgerError> + Send + 'static,
) -> Result<T, LlmError> {
    let ledger = ledger.clone();
    let outcome = tokio::task::spawn_blocking(move || work(&ledger)).await;
    let outcome = outcome.map_err(internal)?;
    // The cause names the operator's files.
    outcome.map_err(|error| {
        tracing::debug!(%error, "scores needed the ledger");
        LlmError::new(ErrorKind::Overloaded, "the gateway cannot read its ledger; try again later")
    })
}
