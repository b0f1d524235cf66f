//! HTTP to a server that is no model provider, with the proxies and certificates of model calls.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::Stream;
use http::uri::PathAndQuery;
use http::{Request, Response};
use switchyard_protocol::LlmError;
use tokio::time::Instant;

use crate::SettingError;
use crate::address::Address;
use crate::redact::{Secrets, names_a_secret};
use crate::transport::{ConnectOptions, Connector, Pool, ReplyBody, Watchdog};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_TIMEOUT: Duration = Duration::from_secs(600);

/// Pooled connections to one server.
pub struct HttpClient {
    pool: Arc<Pool>,
}

impl HttpClient {
    /// A client for the scheme and host of `url`, which errors call "the `name`".
    pub fn new(name: &str, url: &str, ca_file: Option<&Path>) -> Result<Self, SettingError> {
        let options = ConnectOptions { timeout: CONNECT_TIMEOUT, proxy: None, ca_file };
        Ok(Self { pool: Pool::of_other(name, Connector::new(&Address::parse(url)?, options)?) })
    }

    /// Sends `request` to the path and query of its URI, once. `timeout` covers the whole reply.
    /// The values of headers whose names suggest a secret are redacted from it.
    pub async fn send(
        &self,
        request: Request<Bytes>,
        timeout: Option<Duration>,
    ) -> Result<Response<impl Stream<Item = Result<Bytes, LlmError>> + Send + use<>>, LlmError>
    {
        self.exchange(request, timeout).await
    }

    pub(crate) async fn exchange(
        &self,
        request: Request<Bytes>,
        timeout: Option<Duration>,
    ) -> Result<Response<ReplyBody>, LlmError> {
        let root = || PathAndQuery::from_static("/");
        let path = request.uri().path_and_query().cloned().unwrap_or_else(root);
        let secret = request.headers().iter().filter(|(name, _)| names_a_secret(name.as_str()));
        let secrets = Secrets::default().and(secret.filter_map(|(_, value)| value.to_str().ok()));
        let watchdog = Watchdog::new(IDLE_TIMEOUT, timeout.map(|limit| Instant::now() + limit));
        self.pool.exchange(request.map(Into::into), &path, watchdog, secrets).await
    }
}

impl fmt::Debug for HttpClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HttpClient").field(&self.pool.label).finish()
    }
}
