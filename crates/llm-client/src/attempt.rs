//! One HTTP exchange with a target.

use std::sync::Arc;

use bytes::Bytes;
use http::uri::PathAndQuery;
use http::{HeaderMap, Method, Response, Uri, header};
use switchyard_protocol::json::Rope;
use switchyard_protocol::{
    AggLlmResponse, ErrorKind, LlmError, LlmRequest, LlmResponseStream, LlmResponseStreamEvent,
    read_opening,
};
use switchyard_translation::{EncodedRequest, InputReply, Operation, TranslationEngine};
use tokio::time::{Instant, timeout_at};

use crate::observer::OpenCall;
use crate::platform::{UnsignedRequest, patched};
use crate::quota::as_spent_quota;
use crate::recovery::Recovery;
use crate::transport::{Outgoing, ReplyBody};
use crate::{AttemptTap, Caller, Upstream, headers, recovery};

const MAX_REPLY_BYTES: usize = 64 << 20;
/// 2,048 vectors of 3,072 numbers, as OpenAI writes them, are about 140 MB.
const MAX_VECTORS_BYTES: usize = 256 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;

/// What stays the same from one attempt at a target to the next.
pub(crate) struct Attempt<'a> {
    pub(crate) engine: &'a TranslationEngine,
    pub(crate) upstream: &'a Upstream,
    pub(crate) operation: Operation,
    pub(crate) caller: &'a Caller,
    pub(crate) deadline: Option<Instant>,
}

pub(crate) enum Reply {
    Whole(Box<AggLlmResponse>),
    /// The events up to the first content, and those to come.
    Begun(Vec<LlmResponseStreamEvent>, LlmResponseStream),
    InputOnly(Box<InputReply>),
    /// The reply to any other operation, unread.
    Body(Bytes),
}

impl Attempt<'_> {
    /// Sends `request`, and returns the reply with the headers that the caller gets.
    pub(crate) async fn exchange(
        &self,
        request: &LlmRequest,
        encoded: &EncodedRequest,
        open: &mut OpenCall,
    ) -> Result<(Reply, HeaderMap), LlmError> {
        let tap = (self.caller.observer.as_ref())
            .and_then(|it| it.tap(self.upstream, open.record.purpose, &encoded.diagnostics));
        let (started, record) = (open.started, open.begin_attempt());
        let outcome = async {
            let mut response = self.send(request, encoded, tap.as_ref()).await?;
            if let Some(tap) = &tap {
                tap.responded(response.status().as_u16(), response.headers());
                response.body_mut().tap = Some(tap.clone());
            }
            record.status = Some(response.status().as_u16());
            self.read(self.accept(response).await?, request.stream, encoded).await
        }
        .await;
        if let Err(error) = &outcome {
            (record.time.end, record.error) = (started.elapsed(), Some(error.kind()));
            if let Some(tap) = &tap {
                tap.failed(error);
            }
        }
        if let Some(observer) = &self.caller.observer {
            observer.attempted(record.status, outcome.as_ref().err());
        }
        if let Some(usage) = outcome.as_ref().err().and_then(LlmError::usage) {
            open.record.failed_runs.add(usage);
        }
        outcome
    }

    async fn send(
        &self,
        request: &LlmRequest,
        encoded: &EncodedRequest,
        tap: Option<&Arc<dyn AttemptTap>>,
    ) -> Result<Response<ReplyBody>, LlmError> {
        let (upstream, provider) = (self.upstream, &self.upstream.provider);
        let Some(endpoint) = upstream.endpoint(self.operation, request.stream) else {
            let message = format!("{} has no endpoint for such a request", provider.pool.label);
            return Err(LlmError::new(ErrorKind::Unsupported, message));
        };
        let is_own_format = request.preservation.source() == Some(provider.format());
        let mut headers = upstream.headers(&self.caller.headers, is_own_format, &encoded.headers);
        let patches = provider.platform.patch(&upstream.platform_call(endpoint), &mut headers);
        let body = patched(&encoded.body, &patches)?;
        self.send_to(Method::POST, &endpoint.url, headers, body, tap).await
    }

    /// Adds the credentials to a request that is otherwise final, and sends it.
    pub(crate) async fn send_to(
        &self,
        method: Method,
        url: &Uri,
        mut headers: HeaderMap,
        body: Rope,
        tap: Option<&Arc<dyn AttemptTap>>,
    ) -> Result<Response<ReplyBody>, LlmError> {
        let (upstream, provider) = (self.upstream, &self.upstream.provider);
        self.authorize(UnsignedRequest {
            method: &method,
            url,
            body: &body,
            headers: &mut headers,
            key: provider.key.as_deref(),
            key_header: upstream.key_header.as_ref(),
        })
        .await?;

        let secrets = provider.secrets_with(&headers);
        if let Some(tap) = tap {
            tap.sent(url, &headers, &body);
        }
        let mut outgoing = Outgoing::new(body);
        (*outgoing.method_mut(), *outgoing.headers_mut()) = (method, headers);
        let root = PathAndQuery::from_static("/");
        provider
            .pool
            .exchange(
                outgoing,
                url.path_and_query().unwrap_or(&root),
                provider.watchdog(self.deadline),
                secrets,
            )
            .await
    }

    async fn authorize(&self, mut request: UnsignedRequest<'_>) -> Result<(), LlmError> {
        let provider = &self.upstream.provider;
        let longest = Instant::now() + provider.connect_timeout();
        let deadline = self.deadline.map_or(longest, |deadline| deadline.min(longest));
        let context = || format!("no credentials could be had for {}", provider.pool.label);
        match timeout_at(deadline, provider.platform.authorize(&mut request)).await {
            Ok(Ok(())) => Ok(()),
            Ok(Err(error)) if Recovery::of(&error) != Recovery::Report => {
                Err(error.with_context(&context()))
            }
            // The fault is not the caller's, and another target has other credentials.
            Ok(Err(error)) => {
                let message = format!("{}: {}", context(), error.message());
                let error = LlmError::new(ErrorKind::Provider, message);
                Err(error.with_code("no_credentials").with_should_retry(false))
            }
            Err(_) => Err(LlmError::new(
                ErrorKind::Timeout,
                format!("{} in time (`connect_timeout_ms`)", context()),
            )),
        }
    }

    /// Turns any status but success into its error.
    pub(crate) async fn accept(
        &self,
        mut response: Response<ReplyBody>,
    ) -> Result<Response<ReplyBody>, LlmError> {
        let (provider, status) = (&self.upstream.provider, response.status());
        let is_quota_spent = self.operation == Operation::Answer
            && self.upstream.note_quota(&self.caller.headers, status, response.headers());
        if status.is_success() {
            return Ok(response);
        }
        if !status.is_client_error() && !status.is_server_error() {
            let message = format!(
                "{} answered {status}. Redirects are not followed, so that no key reaches another server: set `base_url` to the final address",
                provider.pool.label
            );
            return Err(LlmError::new(ErrorKind::Provider, message).with_should_retry(false));
        }
        let body = response.body_mut().of_error(MAX_ERROR_BYTES).await;
        let error = self.engine.decode_error(provider.format(), status.as_u16(), body);
        let mut error = provider.platform.read_error(error, response.headers());
        if self.operation != Operation::Answer && matches!(status.as_u16(), 404 | 405 | 501) {
            // Many servers lack these endpoints, which is no reason to retry or to take them out.
            error = error.with_kind(ErrorKind::NotFound);
        }
        if error.kind() == ErrorKind::Authentication && !provider.config.forward_auth {
            // The caller would otherwise look for the fault in its own key.
            error =
                error.with_context(&format!("{} refused the gateway's key", provider.pool.label));
        }
        let may_be_the_proxys = matches!(status.as_u16(), 403 | 407) && error.body().is_none();
        if may_be_the_proxys && provider.pool.connector.forwarder().is_some() {
            let refuser = format!("{}, or that proxy, refused the request", provider.pool.label);
            error = error.with_context(&refuser);
        }
        if error.kind() == ErrorKind::ContextOverflow && self.caller.needs_overflow_reworded() {
            let message = error.message().to_owned();
            error = error.with_message(message);
        }
        for (name, value) in &headers::relayed(response.headers()) {
            error = error.with_header(name.as_str(), String::from_utf8_lossy(value.as_bytes()));
        }
        let error = recovery::with_advice(error, response.headers());
        Err(if is_quota_spent { as_spent_quota(error) } else { error })
    }

    async fn read(
        &self,
        response: Response<ReplyBody>,
        asked_to_stream: bool,
        encoded: &EncodedRequest,
    ) -> Result<(Reply, HeaderMap), LlmError> {
        let format = self.upstream.provider.format();
        let relayed = headers::relayed(response.headers());
        if self.operation.is_input_only() {
            // Boxed, so that answers do not pay for its size.
            return Ok((Box::pin(self.read_input_only(response)).await?, relayed));
        }
        let is_labelled_stream = response
            .headers()
            .get(header::CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
        let Upstream { provider, target, .. } = self.upstream;
        let unframer = provider.platform.unframer(response.headers(), target.max_event_bytes);
        let mut body = response.into_body().with_unframer(unframer);
        if self.operation != Operation::Answer {
            return Ok((Reply::Body(body.whole(MAX_REPLY_BYTES).await?), relayed));
        }
        // Some servers stream, or do not, whatever they were asked, and some call a stream JSON.
        let is_stream = is_labelled_stream
            || match body.peek().await? {
                Some(b'{' | b'[') => false,
                // A stream starts with `data`, `event`, `id`, `retry` or a comment.
                Some(first) if b"deir:".contains(&first) => true,
                _ => asked_to_stream,
            };
        let reply = if is_stream {
            let mut events = self.engine.decode_stream(format, body, &encoded.context);
            Reply::Begun(read_opening(&mut events).await?, events)
        } else {
            let body = body.whole(MAX_REPLY_BYTES).await?;
            Reply::Whole(self.engine.decode_response(format, body, &encoded.context)?.into())
        };
        Ok((reply, relayed))
    }

    async fn read_input_only(&self, response: Response<ReplyBody>) -> Result<Reply, LlmError> {
        let (head, mut body) = response.into_parts();
        let body = body.whole(MAX_VECTORS_BYTES).await?;
        let api = self.upstream.input_api(self.operation)?;
        let reply = api.decode(&body, |name| headers::text(&head.headers, name))?;
        Ok(Reply::InputOnly(Box::new(reply)))
    }
}
