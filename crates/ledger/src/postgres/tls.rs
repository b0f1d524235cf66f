//! What each `sslmode` checks of the server's certificate.

use std::path::Path;

use switchyard_tls::{Trust, certificates};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::sql;

#[derive(Clone, Copy)]
pub(super) enum Check {
    /// As in libpq, `prefer` and `require` only encrypt.
    Nothing,
    Authority,
    AuthorityAndName,
}

/// `authorities` is a PEM file to trust in place of the system's.
pub(super) fn connector(
    check: Check,
    authorities: Option<&Path>,
) -> sql::Result<MakeRustlsConnect> {
    let read = |path: &Path| {
        let file = std::fs::read(path).map_err(|cause| format!("cannot be read: {cause}"));
        file.and_then(|file| certificates(&file))
            .map_err(|fault| format!("the `sslrootcert` {} {fault}", path.display()))
    };
    let trust = match (check, authorities) {
        (Check::Nothing, _) => Trust::Anyone,
        (Check::Authority, Some(path)) => Trust::OnlyWithAnyName(read(path)?),
        (Check::AuthorityAndName, Some(path)) => Trust::Only(read(path)?),
        (_, None) => Trust::SystemAnd(Vec::new()),
    };
    let mut config = trust.client_config()?;
    // A server asks for this under `sslnegotiation=direct`.
    config.alpn_protocols = vec![b"postgresql".into()];
    Ok(MakeRustlsConnect::new(config))
}
