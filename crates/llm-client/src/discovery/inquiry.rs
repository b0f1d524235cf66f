//! The questions to one server, under deadlines.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::uri::PathAndQuery;
use http::{HeaderMap, Method, StatusCode};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout_at};

use crate::Upstream;
use crate::transport::{Outgoing, Pool};

const ANSWER_TIME: Duration = Duration::from_secs(4);
/// Between questions to a server that is still loading its model.
const LOADING_PAUSE: Duration = Duration::from_millis(250);
/// OpenRouter's list, which is the longest, is about a tenth of this.
const MAX_ANSWER_BYTES: usize = 16 << 20;

/// Every answer is JSON's `null` if there was none, so that reading it finds nothing.
pub(super) struct Inquiry<'a> {
    /// Any target of the server, for the address and the credentials.
    upstream: &'a Upstream,
    /// A pool of its own. The provider's pool must not keep connections from this short-lived runtime.
    pool: Arc<Pool>,
    deadline: Instant,
    /// A server that let one question time out is asked no more.
    is_silent: bool,
    listing: Option<Arc<Value>>,
}

enum Answer {
    Json(Value),
    /// llama.cpp gives this at every path until its model is in memory.
    StillLoading,
}

impl<'a> Inquiry<'a> {
    pub(super) fn new(upstream: &'a Upstream, deadline: Instant) -> Option<Self> {
        let pool = upstream.provider.separate_pool().ok()?;
        Some(Self { upstream, pool, deadline, is_silent: false, listing: None })
    }

    pub(super) fn host(&self) -> &str {
        self.upstream.provider.address.host()
    }

    /// The list of models under the base URL, which is fetched once.
    pub(super) async fn listing(&mut self) -> Arc<Value> {
        if self.listing.is_none() {
            let path = self.upstream.provider.address.endpoint("models").ok();
            self.listing = Some(self.briefly(path, None).await.into());
        }
        self.listing.clone().unwrap_or_default()
    }

    /// Asks at `path` from the server's root. A question with a body is a POST.
    pub(super) async fn ask(&mut self, path: &str, body: Option<Value>) -> Value {
        self.briefly(self.under_root(path), body).await
    }

    /// As [`ask`](Self::ask), for what makes the server load a model. It may take all the time
    /// that is left but for one more question.
    pub(super) async fn load(&self, path: &str, body: Option<Value>) -> Value {
        let reserve = ANSWER_TIME.min(self.deadline.duration_since(Instant::now()) / 4);
        let asking = self.exchange(self.under_root(path), body);
        match timeout_at(self.deadline - reserve, asking).await {
            Ok(Some(Answer::Json(answer))) => answer,
            _ => Value::Null,
        }
    }

    async fn briefly(&mut self, path: Option<PathAndQuery>, body: Option<Value>) -> Value {
        loop {
            let deadline = self.deadline.min(Instant::now() + ANSWER_TIME);
            let answer = timeout_at(deadline, self.exchange(path.clone(), body.clone())).await;
            self.is_silent |= answer.is_err();
            match answer {
                Ok(Some(Answer::Json(answer))) => return answer,
                Ok(Some(Answer::StillLoading))
                    if Instant::now() + LOADING_PAUSE < self.deadline =>
                {
                    sleep(LOADING_PAUSE).await;
                }
                _ => return Value::Null,
            }
        }
    }

    fn under_root(&self, path: &str) -> Option<PathAndQuery> {
        let asked: PathAndQuery = path.parse().ok()?;
        self.upstream.provider.address.relayed(asked.path(), asked.query()).ok()
    }

    async fn exchange(&self, path: Option<PathAndQuery>, body: Option<Value>) -> Option<Answer> {
        if self.is_silent {
            return None;
        }
        let (path, provider) = (path?, self.upstream.provider());
        let method = if body.is_some() { Method::POST } else { Method::GET };
        let body = Bytes::from(body.map(|body| body.to_string()).unwrap_or_default());
        let mut request = Outgoing::new(body.into());
        *request.method_mut() = method;
        *request.headers_mut() = self.upstream.headers(&HeaderMap::new(), false, &[]);
        request.headers_mut().extend(self.upstream.key_header.clone());
        let (watchdog, secrets) = (provider.watchdog(None), provider.secrets.clone());
        let mut response = self.pool.exchange(request, &path, watchdog, secrets).await.ok()?;
        let status = response.status();
        if !status.is_success() && status != StatusCode::SERVICE_UNAVAILABLE {
            return None;
        }
        let body = response.body_mut().whole(MAX_ANSWER_BYTES).await.ok()?;
        let answer: Value = serde_json::from_slice(&body).ok()?;
        if status.is_success() {
            return Some(Answer::Json(answer));
        }
        (answer["error"]["message"] == "Loading model").then_some(Answer::StillLoading)
    }
}
