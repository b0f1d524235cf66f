//! TLS to a server, and what to do about one that is not trusted.

use std::io;
use std::sync::Arc;

use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{CertificateError, ClientConfig, Error};
use switchyard_tls::{Trust, certificates, is_marked_as_authority};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::BoxError;

pub(super) const HTTP2: &[u8] = b"h2";

/// For HTTP. It trusts the system's authorities and `authorities`.
pub(super) fn connector(authorities: Vec<CertificateDer<'static>>) -> Result<TlsConnector, Error> {
    let mut config = Trust::SystemAnd(authorities).client_config()?;
    config.alpn_protocols = vec![HTTP2.into(), b"http/1.1".into()];
    Ok(Arc::new(config).into())
}

/// TLS to one server that speaks no HTTP, with the checks and the messages of a provider's.
#[derive(Debug)]
pub struct TlsClient {
    config: Arc<ClientConfig>,
    name: ServerName<'static>,
}

impl TlsClient {
    /// `pem` holds certificates to trust in place of the system's.
    pub fn new(host: &str, pem: Option<&[u8]>) -> Result<Self, BoxError> {
        let trust = match pem {
            None => Trust::SystemAnd(Vec::new()),
            Some(pem) => {
                Trust::Only(certificates(pem).map_err(|fault| format!("`ca_file` {fault}"))?)
            }
        };
        Ok(Self { config: trust.client_config()?.into(), name: host.to_owned().try_into()? })
    }

    /// Shakes hands over `stream`.
    pub async fn connect(&self, stream: TcpStream) -> Result<TlsStream<TcpStream>, BoxError> {
        let handshake = TlsConnector::from(self.config.clone()).connect(self.name.clone(), stream);
        handshake.await.map_err(|failure| explain(failure, Some("url")))
    }
}

/// A failed handshake, with what mends it if the certificate is the cause. `address_key` is
/// given if the server comes from a table of the config that has this key and a `ca_file`.
pub(super) fn explain(failure: io::Error, address_key: Option<&str>) -> BoxError {
    let Some(Error::InvalidCertificate(fault)) = failure.get_ref().and_then(|it| it.downcast_ref())
    else {
        return failure.into();
    };
    let trust_it = match address_key {
        Some(_) => "To trust it, name it or its authority's certificate in `ca_file`",
        None => {
            "To trust it, add it or its authority's certificate to the system's, or name it in `ca_file` where that can be set"
        }
    };
    match fault {
        _ if is_marked_as_authority(fault) => format!("its certificate is self-signed. {trust_it}"),
        CertificateError::UnknownIssuer | CertificateError::BadSignature => {
            format!("its certificate is not signed by a known authority. {trust_it}")
        }
        CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
            let address = address_key.map_or("its URL".into(), |key| format!("`{key}`"));
            format!("{failure}. Its `subjectAltName` must hold the host of {address}")
        }
        _ => return failure.into(),
    }
    .into()
}
