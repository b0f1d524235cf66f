//! An HTTP/1 connection that runs inside the task that uses it.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;
use hyper::client::conn::http1::{Builder, Connection, SendRequest};
use hyper_util::rt::TokioIo;

use super::RequestBody;
use super::connector::Socket;

/// Bounds a reply's headers, and what each open stream keeps for reading.
const BUFFER_BYTES: usize = 64 << 10;

pub(super) struct Http1 {
    pub(super) sender: SendRequest<RequestBody>,
    connection: Option<Connection<TokioIo<Box<dyn Socket>>, RequestBody>>,
    gate: Arc<Gate>,
    waker: Waker,
    is_parked: bool,
}

/// hyper's two halves wake each other for every chunk. Here they share a task, so those wake-ups
/// only set a flag, and the scheduler hears of none but the socket's.
#[derive(Default)]
struct Gate {
    woken: AtomicBool,
    parked: AtomicWaker,
}

impl Wake for Gate {
    fn wake(self: Arc<Self>) {
        if !self.woken.swap(true, SeqCst) {
            self.parked.wake();
        }
    }
}

impl Http1 {
    pub(super) async fn handshake(socket: Box<dyn Socket>) -> hyper::Result<Box<Self>> {
        let (sender, connection) =
            Builder::new().max_buf_size(BUFFER_BYTES).handshake(TokioIo::new(socket)).await?;
        let gate = Arc::<Gate>::default();
        let waker = gate.clone().into();
        Ok(Box::new(Self { sender, connection: Some(connection), gate, waker, is_parked: false }))
    }

    /// Runs the connection until `half`, which waits on it, is ready or the socket has to be awaited.
    pub(super) fn poll_with<T>(
        &mut self,
        cx: &mut Context<'_>,
        mut half: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        loop {
            if std::mem::take(&mut self.is_parked) {
                self.gate.parked.take();
            }
            self.advance();
            if let ready @ Poll::Ready(_) = half(&mut Context::from_waker(&self.waker)) {
                return ready;
            }
            self.gate.parked.register(cx.waker());
            self.is_parked = true;
            if !self.gate.woken.swap(false, SeqCst) {
                return Poll::Pending;
            }
        }
    }

    /// Whether it can take a request now. This is where a close during idleness is noticed.
    pub(super) fn is_reusable(&mut self) -> bool {
        self.advance();
        self.connection.is_some() && self.sender.is_ready()
    }

    fn advance(&mut self) {
        // A failure reaches the waiting half through hyper, once the connection is dropped.
        if let Some(connection) = &mut self.connection
            && Pin::new(connection).poll(&mut Context::from_waker(&self.waker)).is_ready()
        {
            self.connection = None;
        }
    }
}
