//! The user's ledger, for the subcommands that serve.

use switchyard_server::{Gateway, Ledger, LedgerError};

/// Has `gateway` keep the ledger that its config asks for. One that cannot be kept stops nothing.
pub(crate) fn keep(gateway: &Gateway) -> Option<Ledger> {
    let config = gateway.config();
    let open = || config.ledger_path()?.map(|path| Ledger::open(&path, &config)).transpose();
    let warn = |error: &LedgerError| tracing::warn!("no calls are recorded: {error}");
    open().inspect_err(warn).ok()?.inspect(|ledger| gateway.record_to(ledger.clone()))
}
