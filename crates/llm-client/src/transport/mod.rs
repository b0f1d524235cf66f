//! HTTP to one provider: connections, their pool, and replies under a deadline.
//!
//! An HTTP/1 connection has no task of its own. Whoever reads the reply drives it, so a reader sees
//! every chunk that has arrived without a wake-up between them, and dropping the reply hangs up.

mod body;
mod connector;
mod framing;
mod http1;
mod http2;
mod pool;
mod tls;
mod unpack;

use std::error::Error;
use std::iter::successors;

use switchyard_protocol::json::Rope;

pub use body::Unframer;
pub(crate) use body::{ReplyBody, Watchdog};
pub(crate) use connector::{ConnectOptions, Connector};
pub use http1::read_http1_reply;
pub(crate) use pool::Pool;
pub use tls::TlsClient;

pub(crate) type BoxError = Box<dyn Error + Send + Sync>;
pub(crate) type Outgoing = http::Request<Rope>;

/// The failure and its causes, since the last of them is the one that a person can act on.
pub(crate) fn describe(error: &(dyn Error + 'static)) -> String {
    let mut causes: Vec<_> =
        successors(Some(error), |error| (*error).source()).map(ToString::to_string).collect();
    causes.dedup();
    causes.join(": ")
}
