//! HTTP to the servers that issue credentials, with a client's `proxy` and `ca_file`.

use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use http::uri::{PathAndQuery, Scheme};
use http::{Request, Response};
use tokio::time::Instant;

use crate::ClientConfig;
use crate::address::Address;
use crate::redact::Secrets;
use crate::transport::{ConnectOptions, Connector, Pool, Watchdog};

const MAX_REPLY_BYTES: usize = 1 << 20;
const LONGEST_EXCHANGE: Duration = Duration::from_secs(30);

/// Credentials last for about an hour, so it keeps no connections.
#[derive(Clone)]
pub(super) struct IssuerClient {
    proxy: Option<String>,
    ca_file: Option<PathBuf>,
    connect_timeout: Duration,
}

impl IssuerClient {
    pub(super) fn new(config: &ClientConfig) -> Self {
        Self {
            proxy: config.proxy.clone(),
            ca_file: config.ca_file.clone(),
            connect_timeout: Duration::from_millis(config.connect_timeout_ms.get()),
        }
    }

    /// A metadata service is either near or absent, so it gets less time.
    pub(super) fn with_connect_timeout(&self, connect_timeout: Duration) -> Self {
        Self { connect_timeout, ..self.clone() }
    }

    pub(super) async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, String> {
        let unusable = |cause| format!("the issuer's address cannot be used, as {cause}");
        let address = Address::parse(&request.uri().to_string()).map_err(unusable)?;
        // Only this machine's own services speak plain HTTP, and no proxy may see what they send.
        let proxy = if address.scheme == Scheme::HTTP { Some("") } else { self.proxy.as_deref() };
        let options = ConnectOptions {
            timeout: self.connect_timeout,
            proxy,
            ca_file: self.ca_file.as_deref(),
        };
        let pool = Pool::of_other("issuer", Connector::new(&address, options).map_err(unusable)?);
        let path = request.uri().path_and_query().cloned();
        let path = path.unwrap_or(PathAndQuery::from_static("/"));
        let watchdog = Watchdog::new(LONGEST_EXCHANGE, Some(Instant::now() + LONGEST_EXCHANGE));
        let exchange = async {
            let request = request.map(Into::into);
            let reply = pool.exchange(request, &path, watchdog, Secrets::default()).await?;
            let (head, mut body) = reply.into_parts();
            body.whole(MAX_REPLY_BYTES).await.map(|body| Response::from_parts(head, body))
        };
        exchange.await.map_err(|error| error.message().to_owned())
    }
}
