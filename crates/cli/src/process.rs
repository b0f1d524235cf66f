//! What a process that serves needs: a runtime, a log, descriptors and signals.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use futures_util::FutureExt;
use futures_util::stream::{self, BoxStream, StreamExt};
use switchyard_server::{Listener, LogWriter};
use tokio::runtime::Builder;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::environment;

pub(crate) const DEFAULT_PORT: u16 = 4000;
pub(crate) const DEFAULT_BACKLOG: u32 = 65535;
/// A name look-up that hangs holds up the exit for no longer than this.
const EXIT_TIME: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub(crate) enum LogFormat {
    #[default]
    Text,
    Json,
}

/// Runs `work`, with the log on stderr at `level` unless `RUST_LOG` says otherwise.
pub(crate) fn run(
    level: Level,
    work: impl Future<Output = anyhow::Result<()>>,
) -> anyhow::Result<()> {
    run_with_log(LogFormat::Text, io::stderr(), level, work)
}

/// Like [`run`], with the log in `out` and in `format`.
pub(crate) fn run_with_log<T>(
    format: LogFormat,
    out: impl io::Write + Send + 'static,
    level: Level,
    work: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    let filter = match environment::text("RUST_LOG") {
        Some(filter) => filter.parse().context("`RUST_LOG` is not a filter such as `info`")?,
        None => Targets::new().with_default(level),
    };
    let log = LogWriter::new(out)?;
    let lines = tracing_subscriber::fmt::layer().with_writer(log.clone());
    let lines = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(filter).with(lines).init();
    // Each open stream takes two descriptors, and the usual soft limit is 1,024 or less.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!(%error, "the limit on open files could not be raised");
    }
    let is_parallel = std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1);
    let mut builder =
        if is_parallel { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    let runtime = builder.enable_all().build()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_timeout(EXIT_TIME);
    log.drain();
    outcome
}

/// Runs `work` on this thread, with no log.
pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> io::Result<T> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_timeout(EXIT_TIME);
    Ok(outcome)
}

pub(crate) fn listen(address: SocketAddr, backlog: u32) -> anyhow::Result<Listener> {
    Listener::bind(address, backlog).with_context(|| cannot_listen(address))
}

pub(crate) fn cannot_listen(address: SocketAddr) -> String {
    format!("cannot listen on {address} (`--port` chooses another port)")
}

/// Ready at the first request to stop. The future that it gives is ready after `grace`, or at the
/// second request.
pub(crate) fn stop_signal(grace: Duration) -> io::Result<impl Future<Output: Future>> {
    Ok(stop_requests()?.into_future().map(move |(_, requests)| {
        tracing::info!("stopping once open requests have finished");
        tokio::time::timeout(grace, requests.into_future())
    }))
}

#[cfg(unix)]
fn stop_requests() -> io::Result<BoxStream<'static, ()>> {
    use tokio::signal::unix::SignalKind;
    Ok(stream::select(signals(SignalKind::terminate())?, signals(SignalKind::interrupt())?).boxed())
}

#[cfg(unix)]
pub(crate) fn reload_requests() -> io::Result<BoxStream<'static, ()>> {
    signals(tokio::signal::unix::SignalKind::hangup())
}

#[cfg(unix)]
pub(crate) fn signals(kind: tokio::signal::unix::SignalKind) -> io::Result<BoxStream<'static, ()>> {
    let mut signal = tokio::signal::unix::signal(kind)?;
    Ok(stream::poll_fn(move |cx| signal.poll_recv(cx)).boxed())
}

#[cfg(windows)]
fn stop_requests() -> io::Result<BoxStream<'static, ()>> {
    let mut signal = tokio::signal::windows::ctrl_c()?;
    Ok(stream::poll_fn(move |cx| signal.poll_recv(cx)).boxed())
}

#[cfg(windows)]
pub(crate) fn reload_requests() -> io::Result<BoxStream<'static, ()>> {
    Ok(stream::pending().boxed())
}
