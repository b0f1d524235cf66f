//! The open connections to one provider.

use std::error::Error;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::Response;
use http::uri::PathAndQuery;
use http_body::Body;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use switchyard_protocol::{ErrorKind, LlmError};

use super::http1::Http1;
use super::{BoxError, Connector, Outgoing, describe};

const MOST_IDLE: usize = 256;
/// A connection that no call has used from one sweep to the next is closed.
const SWEEP_PERIOD: Duration = Duration::from_secs(30);
/// Servers commonly allow 100. Past that, calls would queue behind streams that last minutes.
const STREAMS_PER_CONNECTION: usize = 64;
const STREAM_WINDOW: u32 = 256 << 10;
const PING_PERIOD: Duration = Duration::from_secs(30);

pub(crate) struct Pool {
    pub(crate) connector: Connector,
    /// The provider and its address, as messages name them.
    pub(crate) label: String,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    /// The most recently used is last.
    idle: Vec<Http1>,
    /// How many of the first in `idle` have lain there since the last sweep.
    unused: usize,
    /// Each call holds a clone of its connection's `Arc`, so the count is the load.
    shared: Vec<Arc<Http2>>,
    is_swept: bool,
}

type Http2 = http2::SendRequest<Full<Bytes>>;

enum Connection {
    Http1(Http1),
    Http2(Arc<Http2>),
}

/// The use of a connection, from a reply's headers to its end.
pub(super) enum Lease {
    Http1(Http1),
    Http2 { body: Incoming, _load: Arc<Http2> },
}

impl Pool {
    pub(crate) fn new(name: &str, connector: Connector) -> Arc<Self> {
        let label = format!("provider `{name}` at {}", connector.route());
        Arc::new(Self { connector, label, open: Mutex::default() })
    }

    pub(super) async fn send(
        self: &Arc<Self>,
        mut request: Outgoing,
        path: &PathAndQuery,
    ) -> Result<Response<Lease>, LlmError> {
        loop {
            let pooled = self.check_out();
            let is_pooled = pooled.is_some();
            let connection = match pooled {
                Some(connection) => connection,
                None => Box::pin(self.connect()).await?,
            };
            self.connector.address(&mut request, path, matches!(connection, Connection::Http2(_)));
            let shared = match connection {
                Connection::Http1(mut own) => {
                    let response = own.send(request).await.map_err(|cause| self.broken(&cause))?;
                    return Ok(response.map(|()| Lease::Http1(own)));
                }
                Connection::Http2(shared) => shared,
            };
            let body = request.body().clone();
            match Http2::clone(&shared)
                .try_send_request(request.map(|body| Full::new(body.to_bytes())))
                .await
            {
                Ok(response) => {
                    return Ok(response.map(|body| Lease::Http2 { body, _load: shared }));
                }
                // A request that comes back was never written, so this is no second attempt.
                Err(mut error) => match error.take_message().filter(|_| is_pooled) {
                    Some(unsent) => request = unsent.map(|_| body),
                    None => return Err(self.broken(&error.into_error())),
                },
            }
        }
    }

    /// Takes back a connection whose reply has been read to its end.
    pub(super) fn check_in(&self, lease: Lease) {
        if let Lease::Http1(mut connection) = lease
            && connection.is_reusable()
        {
            let mut open = self.open();
            if open.idle.len() < MOST_IDLE {
                open.idle.push(connection);
            }
        }
    }

    pub(super) fn broken(&self, cause: &(dyn Error + 'static)) -> LlmError {
        let message = format!("the connection to {} broke: {}", self.label, describe(cause));
        LlmError::new(ErrorKind::Transport, message)
    }

    fn check_out(&self) -> Option<Connection> {
        loop {
            let mut open = self.open();
            open.shared.retain(|sender| !sender.is_closed());
            if let Some(sender) = open
                .shared
                .iter()
                .find(|sender| Arc::strong_count(sender) <= STREAMS_PER_CONNECTION)
            {
                return Some(Connection::Http2(sender.clone()));
            }
            let mut connection = open.idle.pop()?;
            open.unused = open.unused.min(open.idle.len());
            drop(open);
            if connection.is_reusable() {
                return Some(Connection::Http1(connection));
            }
        }
    }

    async fn connect(self: &Arc<Self>) -> Result<Connection, LlmError> {
        let failed = |cause: String| {
            LlmError::new(
                ErrorKind::Transport,
                format!("cannot connect to {}: {cause}", self.label),
            )
        };
        let limit = self.connector.timeout;
        let connection = tokio::time::timeout(limit, self.handshake())
            .await
            .map_err(|_| {
                failed(format!("no answer within {} ms (`connect_timeout_ms`)", limit.as_millis()))
            })?
            .map_err(|cause| failed(describe(&*cause)))?;
        let mut open = self.open();
        if let Connection::Http2(sender) = &connection {
            open.shared.push(sender.clone());
        }
        if !std::mem::replace(&mut open.is_swept, true) {
            tokio::spawn(sweep(Arc::downgrade(self)));
        }
        Ok(connection)
    }

    async fn handshake(&self) -> Result<Connection, BoxError> {
        let (socket, is_http2) = self.connector.connect().await?;
        if !is_http2 {
            return Ok(Connection::Http1(Http1::new(socket)));
        }
        let (sender, connection) = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_PERIOD)
            .initial_stream_window_size(STREAM_WINDOW)
            // Room for every stream, so that slow readers cannot stall the others.
            .initial_connection_window_size(STREAM_WINDOW * STREAMS_PER_CONNECTION as u32)
            .handshake(TokioIo::new(socket))
            .await?;
        tokio::spawn(connection);
        Ok(Connection::Http2(sender.into()))
    }

    fn open(&self) -> MutexGuard<'_, Open> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Lease {
    /// The next piece of the reply's body, or nothing at its end.
    pub(super) fn poll_piece(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Option<Bytes>, BoxError>> {
        match self {
            Self::Http1(connection) => connection.poll_piece(cx).map_err(Into::into),
            Self::Http2 { body, .. } => Pin::new(body).poll_frame(cx).map(|frame| {
                Ok(frame.transpose()?.map(|frame| frame.into_data().unwrap_or_default()))
            }),
        }
    }
}

/// Closes what is no longer needed, for as long as the pool lives.
async fn sweep(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(SWEEP_PERIOD).await;
        let Some(pool) = pool.upgrade() else { return };
        let mut open = pool.open();
        let Open { idle, unused, shared, .. } = &mut *open;
        let closed: Vec<_> = idle.drain(..*unused).collect();
        *unused = idle.len();
        shared.retain(|sender| Arc::strong_count(sender) > 1);
        drop((open, closed));
    }
}
