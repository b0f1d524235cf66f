//! The user's ledger, for the subcommands that serve.

use switchyard_server::{Gateway, Ledger};

/// Has `gateway` keep the ledger that its config asks for. One that cannot be kept stops nothing.
pub(crate) fn keep(gateway: &Gateway) {
    let config = gateway.config();
    let open = || config.ledger_path()?.map(|path| Ledger::open(&path, &config)).transpose();
    match open() {
        Ok(Some(ledger)) => gateway.record_to(ledger),
        Ok(None) => {}
        Err(error) => tracing::warn!("no calls are recorded: {error}"),
    }
}
