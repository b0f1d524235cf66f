//! Passes on a request to an endpoint that the gateway does not know.

use bytes::Bytes;
use futures_util::Stream;
use http::{Request, Response, header};
use switchyard_protocol::{ErrorKind, LlmError};
use tokio::time::Instant;

use crate::address::bad_path;
use crate::{Provider, headers};

impl Provider {
    /// Passes on a request as it is, once. It never carries the configured key, and carries the
    /// caller's credentials only with `forward_auth`.
    pub async fn relay(
        &self,
        request: Request<Bytes>,
    ) -> Result<Response<impl Stream<Item = Result<Bytes, LlmError>> + Send + use<>>, LlmError>
    {
        if self.address.secrets().next().is_some() {
            return Err(LlmError::new(
                ErrorKind::Permission,
                "a client with a key in its `base_url` relays nothing",
            ));
        }
        let query = self.passed_query(request.uri().query());
        let path =
            self.address.relayed(request.uri().path(), query.as_deref()).map_err(bad_path)?;
        let mut sent = headers::end_to_end(request.headers());
        // A compressed reply could not be searched for keys.
        sent.remove(header::ACCEPT_ENCODING);
        for name in request.headers().keys() {
            if !self.config.forward_auth && self.is_credential(name) {
                sent.remove(name);
            }
        }
        let secrets = self.secrets_with(&sent);
        let (head, body) = request.into_parts();
        let mut outgoing = Request::new(body.into());
        (*outgoing.method_mut(), *outgoing.headers_mut()) = (head.method, sent);
        let watchdog = self.watchdog(self.deadline(Instant::now()));
        let mut response = self.pool.exchange(outgoing, &path, watchdog, secrets).await?;
        *response.headers_mut() = headers::end_to_end(response.headers());
        // Redaction may change the length, and an SDK would follow a redirect with its key.
        for name in [header::CONTENT_LENGTH, header::LOCATION] {
            response.headers_mut().remove(name);
        }
        Ok(response)
    }

    /// What it is sent of a caller's `query`. Gemini's callers may put their API key there.
    pub(crate) fn passed_query(&self, query: Option<&str>) -> Option<String> {
        let is_passed = |pair: &&str| self.config.forward_auth || !pair.starts_with("key=");
        let passed = Vec::from_iter(query?.split('&').filter(is_passed));
        (!passed.is_empty()).then(|| passed.join("&"))
    }
}
