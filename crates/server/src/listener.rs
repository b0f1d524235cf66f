//! The gateway's own server: a socket, TLS, and a shutdown that lets open requests finish.

use std::collections::HashMap;
use std::convert::Infallible;
use std::fmt;
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use futures_util::FutureExt;
use http::uri::Scheme;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::select;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::Gateway;

/// Bounds a request's headers, and what each open stream keeps for reading.
const BUFFER_BYTES: usize = 32 << 10;
/// A caller who has taken no byte for this long is gone.
const STALLED_CALLER: Duration = Duration::from_secs(300);
/// Time to write the errors of the requests that a shutdown cuts short.
const ERROR_WRITE_TIME: Duration = Duration::from_secs(1);
/// Lets connections close when the process is out of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// A bound socket, ready to serve a [`Gateway`].
pub struct Listener {
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
}

/// How a connection learns of a shutdown. Each has its own `drain`, which is cheaper to poll than a shared channel.
struct Signals {
    drain: oneshot::Receiver<Infallible>,
    halt: watch::Receiver<()>,
}

impl Listener {
    /// Listens at `address`, with room for `backlog` connections that wait to be accepted.
    pub fn bind(address: SocketAddr, backlog: u32) -> io::Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        // On Windows the same option would let another program take the port over.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        Ok(Self { socket: socket.listen(backlog)?, tls: None })
    }

    /// Speaks TLS, with the certificate chain and the private key in these PEM files.
    pub fn with_tls(self, chain: &Path, key: &Path) -> io::Result<Self> {
        let unreadable = |path: &Path, cause: &dyn fmt::Display| {
            io::Error::other(format!("cannot read {} as PEM: {cause}", path.display()))
        };
        let read = |path| std::fs::read(path).map_err(|cause| unreadable(path, &cause));
        let certificates = switchyard_tls::certificates(&read(chain)?)
            .map_err(|fault| io::Error::other(format!("{} {fault}", chain.display())))?;
        let private_key = PrivateKeyDer::from_pem_slice(&switchyard_tls::pem_text(&read(key)?))
            .map_err(|cause| unreadable(key, &cause))?;
        let config = rustls::ServerConfig::builder_with_provider(switchyard_tls::crypto())
            .with_safe_default_protocol_versions()
            .and_then(|builder| {
                builder.with_no_client_auth().with_single_cert(certificates, private_key)
            })
            .map_err(|cause| {
                io::Error::other(format!(
                    "cannot use {} with {}: {cause}",
                    chain.display(),
                    key.display()
                ))
            })?;
        Ok(Self { tls: Some(Arc::new(config).into()), ..self })
    }

    /// Where callers reach it, such as `http://127.0.0.1:4000`.
    pub fn url(&self) -> io::Result<String> {
        Ok(format!(
            "{}://{}",
            if self.tls.is_some() { "https" } else { "http" },
            self.socket.local_addr()?
        ))
    }

    /// Serves for as long as this is polled.
    pub async fn serve_forever(self, gateway: Gateway) {
        self.serve_until(gateway, std::future::pending::<()>(), Duration::ZERO).await;
    }

    /// Serves until `stop` is ready, and then gives open requests the time `grace` to finish.
    pub async fn serve_until(self, gateway: Gateway, stop: impl Future, grace: Duration) {
        self.serve(gateway, stop.map(|_| sleep(grace))).await;
    }

    /// Serves until `stop` is ready. Open requests may then go on until the future that it gave is
    /// ready too, and what is left after that ends in an error.
    pub async fn serve(self, gateway: Gateway, stop: impl Future<Output: Future>) {
        if !self.socket.local_addr().is_ok_and(|address| address.ip().to_canonical().is_loopback())
        {
            gateway.expose();
        }
        let (mut connections, mut drains) = (JoinSet::new(), HashMap::new());
        let (halt, mut stop) = (watch::Sender::new(()), pin!(stop));
        let grace = loop {
            select! {
                grace = &mut stop => break grace,
                Some(closed) = connections.join_next_with_id() => {
                    drains.remove(&closed.map_or_else(|panic| panic.id(), |(id, ())| id));
                }
                accepted = self.socket.accept() => match accepted {
                    Ok((stream, _)) => {
                        let (drain, drained) = oneshot::channel();
                        let signals = Signals { drain: drained, halt: halt.subscribe() };
                        let task = connections.spawn(serve_connection(stream, self.tls.clone(), gateway.clone(), signals));
                        drains.insert(task.id(), drain);
                    }
                    Err(error) => {
                        tracing::warn!(%error, "a connection could not be accepted");
                        sleep(ACCEPT_PAUSE).await;
                    }
                },
            }
        };
        drop((self, drains));
        let mut all_closed = pin!(async { while connections.join_next().await.is_some() {} });
        select! {
            () = &mut all_closed => {}
            _ = grace => {
                gateway.halt();
                drop(halt);
                let _ = timeout(ERROR_WRITE_TIME, all_closed).await;
            }
        }
        gateway.flush().await;
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listener").field("url", &self.url().ok()).finish_non_exhaustive()
    }
}

async fn serve_connection(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    gateway: Gateway,
    mut signals: Signals,
) {
    let is_local =
        stream.local_addr().map_or(true, |address| address.ip().to_canonical().is_loopback());
    let header_timeout = Duration::from_millis(gateway.config().server.header_timeout_ms.get());
    if let Err(error) = set_socket_options(&stream) {
        tracing::debug!(%error, "a connection keeps its default options");
    }
    let Some(tls) = tls else {
        return serve_http(stream, Scheme::HTTP, gateway, is_local, header_timeout, signals).await;
    };
    let secured = async move {
        select! {
            _ = &mut signals.drain => {}
            accepted = timeout(header_timeout, tls.accept(stream)) => {
                if let Ok(Ok(stream)) = accepted {
                    serve_http(stream, Scheme::HTTPS, gateway, is_local, header_timeout, signals).await;
                }
            }
        }
    };
    // Boxed, so that plain connections do not pay for its size.
    Box::pin(secured).await;
}

fn set_socket_options(stream: &TcpStream) -> io::Result<()> {
    let socket = SockRef::from(stream);
    socket.set_tcp_nodelay(true)?;
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(STALLED_CALLER))?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(STALLED_CALLER))
}

async fn serve_http(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    scheme: Scheme,
    gateway: Gateway,
    is_local: bool,
    header_timeout: Duration,
    mut signals: Signals,
) {
    let handle = |mut request: http::Request<Incoming>| {
        if scheme == Scheme::HTTPS {
            // Traces give the scheme, and HTTP/1 leaves it out of the request.
            request.extensions_mut().insert(scheme.clone());
        }
        gateway.clone().handle(request.map(Body::new), is_local).map(Ok::<_, Infallible>)
    };
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(header_timeout)
            .max_buf_size(BUFFER_BYTES)
            .serve_connection(TokioIo::new(stream), service_fn(handle))
    );
    select! {
        biased;
        _ = &mut connection => return,
        _ = signals.drain => connection.as_mut().graceful_shutdown(),
    }
    select! {
        _ = &mut connection => return,
        _ = signals.halt.changed() => {}
    }
    // Polled once more, an open request sees that the gateway has halted.
    let _ = connection.await;
}
