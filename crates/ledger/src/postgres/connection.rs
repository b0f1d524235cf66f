//! One connection, behind calls that block and have a deadline.
//!
//! The sockets are served by a thread of their own. So any thread may wait here, even one that
//! belongs to the caller's async runtime.

use std::borrow::Cow;
use std::error::Error;
use std::future::pending;
use std::pin::pin;
use std::sync::{Arc, LazyLock, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};
use std::{io, thread};

use futures_util::TryStreamExt;
use tokio::runtime::{Builder, Handle};
use tokio::task::AbortHandle;
use tokio_postgres::Client;

use super::address::Address;
use super::values::{parameter, row_of, rows_as_json, without_zeros};
use crate::sql::{Dialect, Result, Row, Sql, VERSION, Value};

/// For all the hosts of a URL together.
const CONNECT_WAIT: Duration = Duration::from_secs(10);
/// A server that is there begins a transaction at once.
const BEGIN_WAIT: Duration = Duration::from_secs(3);
const ROWS_AT_ONCE: usize = 2000;
/// The bytes that a name in an index may have. Postgres allows 2,704 for all of an entry.
const LONGEST_NAME: usize = 256;

static RUNTIME: LazyLock<io::Result<Handle>> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    thread::Builder::new()
        .name("postgres".into())
        .spawn(move || runtime.block_on(pending::<()>()))?;
    Ok(handle)
});

pub(super) struct Connection {
    client: Client,
    _socket: SocketTask,
    /// The longest wait for an answer.
    wait: Duration,
}

/// Closes the socket when it is dropped, without waiting for the server.
struct SocketTask(AbortHandle);

impl Connection {
    pub(super) fn open(address: &Address) -> Result<Self> {
        let runtime = RUNTIME.as_ref().map_err(ToString::to_string)?;
        let (config, tls) = (address.config.clone(), address.tls()?);
        let (sender, receiver) = mpsc::channel();
        let serve = async move {
            match config.connect(tls).await {
                Ok((client, socket)) => {
                    let _ = sender.send(Ok(client));
                    // Its failure reaches whoever uses the client next.
                    let _ = socket.await;
                }
                Err(error) => _ = sender.send(Err(error)),
            }
        };
        let socket = SocketTask(runtime.spawn(serve).abort_handle());
        let connected = receiver.recv_timeout(CONNECT_WAIT).map_err(|_| silence(CONNECT_WAIT))?;
        Ok(Self { client: connected.map_err(explain)?, _socket: socket, wait: BEGIN_WAIT })
    }

    pub(super) fn is_open(&self) -> bool {
        !self.client.is_closed()
    }

    /// Begins a transaction in which each statement may take `wait`.
    pub(super) fn begin(&mut self, mode: &str, wait: Duration) -> Result<()> {
        self.wait = BEGIN_WAIT;
        // Reports group more rows than the default memory holds, and end before compiling them would pay.
        // Parallel workers would each make most of the groups, at up to twice the work in all.
        self.run(&format!(
            "BEGIN {mode}; SET LOCAL statement_timeout = {};
             SET LOCAL work_mem = '128MB'; SET LOCAL jit = off;
             SET LOCAL max_parallel_workers_per_gather = 0",
            wait.as_millis()
        ))?;
        // The server's own message says more, so it gets the time to send that.
        self.wait = wait + Duration::from_secs(1);
        Ok(())
    }

    /// Runs statements that have no values.
    pub(super) fn run(&self, sql: &str) -> Result<()> {
        self.wait_for(self.client.batch_execute(sql))
    }

    pub(super) fn sql(&self) -> &dyn Sql {
        self
    }

    fn wait_for<T>(
        &self,
        answer: impl Future<Output = std::result::Result<T, tokio_postgres::Error>>,
    ) -> Result<T> {
        let (mut answer, deadline) = (pin!(answer), Instant::now() + self.wait);
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        loop {
            if let Poll::Ready(answer) = answer.as_mut().poll(&mut Context::from_waker(&waker)) {
                return Ok(answer.map_err(explain)?);
            }
            let left = deadline.checked_duration_since(Instant::now());
            thread::park_timeout(left.ok_or_else(|| silence(self.wait))?);
        }
    }
}

impl Sql for Connection {
    fn dialect(&self) -> Dialect {
        Dialect::Postgres
    }

    fn version(&self) -> u32 {
        VERSION
    }

    fn each(
        &self,
        sql: &str,
        values: &[Value<'_>],
        visit: &mut dyn FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let (sql, values) = (sql.replace('?', "$"), values.iter().map(parameter));
        let mut rows = pin!(self.wait_for(self.client.query_typed_raw(&sql, values))?);
        while let Some(row) = self.wait_for(rows.try_next())? {
            visit(row_of(&row)?)?;
        }
        Ok(())
    }

    fn execute(&self, sql: &str, values: &[Value<'_>]) -> Result<u64> {
        let values = Vec::from_iter(values.iter().map(parameter));
        self.wait_for(self.client.execute_typed(&sql.replace('?', "$"), &values))
    }

    fn insert(
        &self,
        table: &str,
        columns: &[&str],
        rows: &[Vec<Value<'_>>],
        on_conflict: &str,
    ) -> Result<u64> {
        // One value holds many rows, and the table gives each column its type.
        let sql = format!(
            "INSERT INTO {table} ({0}) SELECT {0} FROM json_populate_recordset(NULL::{table}, ?1::json)
             ON CONFLICT {on_conflict}",
            columns.join(", ")
        );
        let insert = |some| self.execute(&sql, &[rows_as_json(columns, some)?.into()]);
        rows.chunks(ROWS_AT_ONCE).map(insert).sum()
    }

    fn fit_name(&self, name: &mut Cow<'_, str>) {
        if name.len() > LONGEST_NAME || name.contains('\0') {
            let start = &name[..name.floor_char_boundary(LONGEST_NAME)];
            *name = without_zeros(start).into_owned().into();
        }
    }
}

impl Drop for SocketTask {
    fn drop(&mut self) {
        self.0.abort();
    }
}

struct Unpark(thread::Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

fn silence(wait: Duration) -> String {
    format!("the server did not answer within {} s", wait.as_secs())
}

/// The detail of a server's error is left out, since it may quote a row.
fn explain(error: tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}
