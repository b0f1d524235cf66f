//! A provider's reply as it arrives, under deadlines and without secrets.

use std::future::poll_fn;
use std::mem::take;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use http::Response;
use http::uri::PathAndQuery;
use switchyard_protocol::{ErrorKind, LlmError};
use tokio::time::{Instant, Sleep, sleep_until};

use super::pool::Lease;
use super::unpack::Unpacker;
use super::{Outgoing, Pool};
use crate::AttemptTap;
use crate::redact::Secrets;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// Some servers send blank lines while the model works.
const MOST_PEEKED_BYTES: usize = 4 << 10;

/// Ends a wait that lasts too long. It reads the clock only when there is something to wait for.
pub(crate) struct Watchdog {
    idle: Duration,
    deadline: Option<Instant>,
    timer: Pin<Box<Sleep>>,
    has_received: bool,
}

impl Watchdog {
    pub(crate) fn new(idle: Duration, deadline: Option<Instant>) -> Self {
        Self {
            idle,
            deadline,
            timer: Box::pin(sleep_until(due(idle, deadline))),
            has_received: false,
        }
    }

    fn poll_expired(&mut self, cx: &mut Context<'_>, pool: &Pool) -> Poll<LlmError> {
        if take(&mut self.has_received) {
            self.timer.as_mut().reset(due(self.idle, self.deadline));
        }
        ready!(self.timer.as_mut().poll(cx));
        let message = if self.deadline == Some(self.timer.deadline()) {
            let problem = format!("{} did not finish before the call's deadline", pool.label);
            pool.with_key(problem, "timeout_ms")
        } else {
            let problem = format!("{} sent nothing for {} ms", pool.label, self.idle.as_millis());
            pool.with_key(problem, "idle_timeout_ms")
        };
        Poll::Ready(LlmError::new(ErrorKind::Timeout, message))
    }
}

fn due(idle: Duration, deadline: Option<Instant>) -> Instant {
    let silence = Instant::now() + idle;
    deadline.map_or(silence, |deadline| deadline.min(silence))
}

/// Takes a platform's own framing off one reply.
pub trait Unframer: Send {
    /// What the frames that `piece` completes hold: server-sent events if the reply is a stream.
    /// Frames fall anywhere across pieces.
    fn push(&mut self, piece: Bytes) -> Result<Bytes, LlmError>;

    /// Called at the end of the body. It fails if that falls within a frame.
    fn finish(&mut self) -> Result<(), LlmError>;
}

pub(crate) struct ReplyBody {
    /// Gone once the body has ended or failed.
    lease: Option<Lease>,
    pool: Arc<Pool>,
    watchdog: Watchdog,
    unpacker: Option<Box<Unpacker>>,
    unframer: Option<Box<dyn Unframer>>,
    secrets: Secrets,
    /// The end of the last piece, if it may be the start of a secret.
    held: Bytes,
    /// What `peek` has read, which is still to be passed on.
    peeked: Bytes,
    /// Sees each piece once its secrets are out.
    pub(crate) tap: Option<Arc<dyn AttemptTap>>,
}

impl Pool {
    /// Sends `request` to `path`, and waits for the reply's headers.
    pub(crate) async fn exchange(
        self: &Arc<Self>,
        request: Outgoing,
        path: &PathAndQuery,
        mut watchdog: Watchdog,
        secrets: Secrets,
    ) -> Result<Response<ReplyBody>, LlmError> {
        let mut sending = pin!(self.send(request, path));
        let mut response = poll_fn(|cx| match sending.as_mut().poll(cx) {
            Poll::Pending => watchdog.poll_expired(cx, self).map(Err),
            sent => sent,
        })
        .await?;
        watchdog.has_received = true;
        secrets.redact_headers(response.headers_mut());
        let unpacker = Unpacker::take_from(response.headers_mut());
        Ok(response.map(|lease| ReplyBody {
            unpacker,
            unframer: None,
            lease: Some(lease),
            pool: self.clone(),
            watchdog,
            secrets,
            held: Bytes::new(),
            peeked: Bytes::new(),
            tap: None,
        }))
    }
}

impl ReplyBody {
    pub(crate) fn with_unframer(mut self, unframer: Option<Box<dyn Unframer>>) -> Self {
        self.unframer = unframer;
        self
    }

    /// The body's first byte that is not white space, if it comes soon.
    pub(crate) async fn peek(&mut self) -> Result<Option<u8>, LlmError> {
        let mut start = Bytes::new();
        let first = loop {
            let text = start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&start).trim_ascii_start();
            let is_known = !BYTE_ORDER_MARK.starts_with(text);
            if is_known || start.len() > MOST_PEEKED_BYTES {
                break text.first().copied();
            }
            let Some(piece) = self.next().await.transpose()? else { break None };
            start = if start.is_empty() { piece } else { [start, piece].concat().into() };
        };
        self.peeked = start;
        Ok(first)
    }

    /// The whole body, unless it is longer than `limit`.
    pub(crate) async fn whole(&mut self, limit: usize) -> Result<Bytes, LlmError> {
        let body = self.start(limit + 1).await?;
        if body.len() > limit {
            let message = format!("the reply of {} is larger than {limit} bytes", self.pool.label);
            return Err(LlmError::new(ErrorKind::Decode, message).with_should_retry(false));
        }
        Ok(without_mark(body))
    }

    /// The start of an error's body. The status says enough if it cannot be read.
    pub(crate) async fn of_error(&mut self, limit: usize) -> Bytes {
        // Shorter secrets are taken out of an error, so the tap has to wait for that.
        let tap = self.tap.take();
        let body = self.start(limit).await.unwrap_or_default();
        let body = self.secrets.redact_error(without_mark(body));
        if let Some(tap) = tap {
            tap.received(&body);
        }
        body
    }

    /// Reads until the body ends, or has at least `limit` bytes.
    pub(crate) async fn start(&mut self, limit: usize) -> Result<Bytes, LlmError> {
        let first = self.next().await.transpose()?.unwrap_or_default();
        let Some(second) = self.next().await.transpose()? else { return Ok(first) };
        let mut body = [first, second].concat();
        while body.len() < limit
            && let Some(piece) = self.next().await.transpose()?
        {
            body.extend_from_slice(&piece[..piece.len().min(limit - body.len())]);
        }
        Ok(body.into())
    }

    /// Secrets are looked for after this, since a frame may split or encode them.
    fn poll_unframed(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, LlmError>> {
        let piece = ready!(self.poll_unpacked(cx))?;
        Poll::Ready(
            match (piece, &mut self.unframer) {
                (piece, None) => Ok(piece),
                (Some(piece), Some(unframer)) => unframer.push(piece).map(Some),
                (None, Some(unframer)) => {
                    let outcome = unframer.finish();
                    self.unframer = None;
                    outcome.map(|()| None)
                }
            }
            .map_err(|error| self.secrets.redact_message(error)),
        )
    }

    fn poll_unpacked(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, LlmError>> {
        loop {
            let Some(unpacker) = &mut self.unpacker else { return self.poll_received(cx) };
            let unpacked = unpacker.unpack().map_err(|cause| {
                let message =
                    format!("the reply of {} cannot be unpacked: {cause}", self.pool.label);
                // Another attempt would be packed in the same way, and paid for again.
                LlmError::new(ErrorKind::Decode, message).with_should_retry(false)
            })?;
            if unpacked.is_some() || self.lease.is_none() {
                return Poll::Ready(Ok(unpacked));
            }
            let received = ready!(self.poll_received(cx))?;
            if let Some(unpacker) = &mut self.unpacker {
                unpacker.feed(received);
            }
        }
    }

    fn poll_received(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, LlmError>> {
        let Some(lease) = &mut self.lease else { return Poll::Ready(Ok(None)) };
        let Poll::Ready(received) = lease.poll_piece(cx) else {
            return self.watchdog.poll_expired(cx, &self.pool).map(Err);
        };
        let piece = received.map_err(|cause| self.pool.broken(&*cause))?;
        self.watchdog.has_received = true;
        if let Some(lease) = self.lease.take_if(|_| piece.is_none()) {
            self.pool.check_in(lease);
        }
        Poll::Ready(Ok(piece))
    }
}

fn without_mark(body: Bytes) -> Bytes {
    if body.starts_with(BYTE_ORDER_MARK) { body.slice(BYTE_ORDER_MARK.len()..) } else { body }
}

impl Stream for ReplyBody {
    type Item = Result<Bytes, LlmError>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        let mut piece = take(&mut this.peeked);
        while piece.is_empty() {
            piece = match ready!(this.poll_unframed(cx)) {
                Ok(Some(piece)) => this.secrets.redact_piece(&mut this.held, piece),
                Ok(None) if this.held.is_empty() => return Poll::Ready(None),
                Ok(None) => take(&mut this.held),
                Err(failure) => {
                    (this.lease, this.unpacker, this.unframer) = (None, None, None);
                    this.held = Bytes::new();
                    return Poll::Ready(Some(Err(failure)));
                }
            };
            if let Some(tap) = &this.tap {
                tap.received(&piece);
            }
        }
        Poll::Ready(Some(Ok(piece)))
    }
}
