//! Fetches or deletes a reply at the provider that has stored it.

use bytes::Bytes;
use futures_util::Stream;
use http::{Method, Response, header};
use switchyard_protocol::LlmError;
use switchyard_protocol::json::Rope;
use switchyard_translation::{Operation, Pinned};
use tokio::time::Instant;

use crate::address::bad_path;
use crate::attempt::Attempt;
use crate::{Caller, Upstream, headers};

impl Upstream {
    /// Whether it is called with the account at which `holder` stored a reply.
    #[doc(hidden)]
    pub fn shares_account_with(&self, holder: &Pinned) -> bool {
        let traits = self.provider.engine.traits(self.provider.format());
        self.target.origin == holder.origin && traits.is_ok_and(|traits| traits.stores_replies)
    }

    /// Sends one request without a body for the stored reply `id`, which is one segment of a path.
    #[doc(hidden)]
    pub async fn call_stored_reply(
        &self,
        method: Method,
        id: &str,
        query: Option<&str>,
        caller: &Caller,
    ) -> Result<Response<impl Stream<Item = Result<Bytes, LlmError>> + Send + use<>>, LlmError>
    {
        let (provider, operation) = (&self.provider, Operation::Answer);
        let replies = self.endpoint(operation, false).map_or("", |it| it.url.path());
        let query =
            provider.passed_query(query).map(|query| format!("?{query}")).unwrap_or_default();
        let url = provider.address.url(&format!("{replies}/{id}{query}")).map_err(bad_path)?;
        let mut sent = self.headers(&caller.headers, true, &[]);
        sent.remove(header::CONTENT_TYPE);

        let deadline = provider.deadline(Instant::now());
        let attempt =
            Attempt { engine: &provider.engine, upstream: self, operation, caller, deadline };
        let response = attempt.send_to(method, &url, sent, Rope::from(Bytes::new()), None).await?;
        let mut response = attempt.accept(response).await?;
        let kind = response.headers().get(header::CONTENT_TYPE).cloned();
        *response.headers_mut() = headers::relayed(response.headers());
        response.headers_mut().extend(kind.map(|kind| (header::CONTENT_TYPE, kind)));
        Ok(response)
    }
}
