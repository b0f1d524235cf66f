//! The open connections to one server.

use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::Response;
use http::uri::PathAndQuery;
use switchyard_protocol::{ErrorKind, LlmError};
use tokio::time::timeout;

use super::http1::Http1;
use super::http2::{Http2, Http2Body, SendError};
use super::{BoxError, Connector, Outgoing, describe};
use crate::sync::lock;

const MOST_IDLE: usize = 256;
/// A connection that no call has used from one sweep to the next is closed.
const SWEEP_PERIOD: Duration = Duration::from_secs(30);
/// How often a request that the server did not process is sent again within one attempt.
const MOST_RESENDS: usize = 3;
/// How long a call waits for another's connection before it opens its own.
const LONGEST_WAIT_TO_SHARE: Duration = Duration::from_secs(1);
/// Connections that take fewer calls than this are opened side by side, not in turn.
const LEAST_CAPACITY_TO_WAIT_FOR: usize = 8;

pub(crate) struct Pool {
    pub(crate) connector: Connector,
    /// The server and its address, as messages name them.
    pub(crate) label: String,
    /// Only a provider's limits and address come from the keys of a client's config.
    is_provider: bool,
    open: Mutex<Open>,
    /// Whether the next connection is likely to serve many calls, so that they should wait for it.
    expects_sharing: AtomicBool,
    /// Held by the call that opens such a connection.
    connecting: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Open {
    /// The most recently used is last.
    idle: Vec<Http1>,
    /// How many of the first in `idle` have lain there since the last sweep.
    unused: usize,
    shared: Vec<Arc<Http2>>,
    is_swept: bool,
}

enum Connection {
    Http1(Http1),
    Http2(Arc<Http2>),
}

/// The use of a connection, from a reply's headers to its end.
pub(super) enum Lease {
    Http1(Http1),
    Http2(Http2Body),
}

impl Pool {
    pub(crate) fn of_provider(name: &str, connector: Connector) -> Arc<Self> {
        Arc::new(Self { is_provider: true, ..Self::new(&format!("provider `{name}`"), connector) })
    }

    /// `role` is what the server is to the gateway, such as `webhook`.
    pub(crate) fn of_other(role: &str, connector: Connector) -> Arc<Self> {
        Arc::new(Self::new(&format!("the {role}"), connector))
    }

    fn new(server: &str, connector: Connector) -> Self {
        Self {
            label: format!("{server} at {}", connector.route()),
            is_provider: false,
            expects_sharing: AtomicBool::new(connector.offers_http2()),
            connector,
            open: Mutex::default(),
            connecting: Default::default(),
        }
    }

    /// `problem`, with the `key` that sets the limit if this server has such a key.
    pub(super) fn with_key(&self, problem: String, key: &str) -> String {
        if self.is_provider { format!("{problem} (`{key}`)") } else { problem }
    }

    pub(super) async fn send(
        self: &Arc<Self>,
        mut request: Outgoing,
        path: &PathAndQuery,
    ) -> Result<Response<Lease>, LlmError> {
        let mut resends = 0;
        loop {
            let connection = match self.check_out() {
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
            let (cause, may_reuse) = match Box::pin(shared.send(request.clone())).await {
                Ok(response) => return Ok(response.map(Lease::Http2)),
                Err(SendError::Failed(cause)) => return Err(self.broken(&cause)),
                Err(SendError::Closing(cause)) => (cause, false),
                Err(SendError::Refused(cause)) => (cause, resends == 0),
            };
            if !may_reuse {
                self.open().shared.retain(|other| !Arc::ptr_eq(other, &shared));
            }
            if resends == MOST_RESENDS {
                return Err(self.broken(&cause));
            }
            resends += 1;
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
            open.shared.retain(|shared| !shared.is_closed());
            if let Some(shared) = open.shared.iter().find(|shared| shared.has_room()) {
                return Some(Connection::Http2(shared.clone()));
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
        let limit = self.connector.timeout;
        let cause = match timeout(limit, self.share_or_open()).await {
            Ok(Ok(connection)) => return Ok(connection),
            Ok(Err(cause)) => describe(&*cause),
            Err(_) => {
                let problem = format!("no answer within {} ms", limit.as_millis());
                self.with_key(problem, "connect_timeout_ms")
            }
        };
        let message = format!("cannot connect to {}: {cause}", self.label);
        Err(LlmError::new(ErrorKind::Transport, message))
    }

    async fn share_or_open(self: &Arc<Self>) -> Result<Connection, BoxError> {
        let mut turn = None;
        if self.expects_sharing.load(Relaxed) {
            turn = timeout(LONGEST_WAIT_TO_SHARE, self.connecting.lock()).await.ok();
            if let Some(connection) = self.check_out() {
                return Ok(connection);
            }
        }
        let _turn = turn.filter(|_| self.expects_sharing.load(Relaxed));
        let opened = self.handshake().await;
        let is_worth_waiting_for = matches!(
            &opened,
            Ok(Connection::Http2(shared)) if shared.capacity() >= LEAST_CAPACITY_TO_WAIT_FOR
        );
        self.expects_sharing.store(is_worth_waiting_for, Relaxed);
        let connection = opened?;
        let mut open = self.open();
        if let Connection::Http2(shared) = &connection {
            open.shared.push(shared.clone());
        }
        if !std::mem::replace(&mut open.is_swept, true) {
            tokio::spawn(sweep(Arc::downgrade(self)));
        }
        Ok(connection)
    }

    async fn handshake(&self) -> Result<Connection, BoxError> {
        let address_key = self.is_provider.then_some("base_url");
        let (socket, is_http2) = self.connector.connect(address_key).await?;
        if is_http2 {
            return Http2::handshake(socket).await.map(Connection::Http2);
        }
        Ok(Connection::Http1(Http1::new(socket)))
    }

    fn open(&self) -> MutexGuard<'_, Open> {
        lock(&self.open)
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
            Self::Http2(body) => body.poll_piece(cx).map_err(Into::into),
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
        shared.retain(Http2::take_use);
        drop((open, closed));
    }
}
