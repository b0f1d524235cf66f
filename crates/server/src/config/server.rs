//! The `[server]` table.

use std::num::{NonZeroU64, NonZeroUsize};

use schemars::JsonSchema;
use serde::Deserialize;

use super::report::Mistakes;
use super::table::Table;

/// Limits and access.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ServerKeys {
    /// The largest request body, also after it is unpacked.
    pub(crate) max_body_bytes: NonZeroUsize,
    /// The largest event in a provider's stream.
    pub(crate) max_event_bytes: NonZeroUsize,
    /// The most bytes that all requests hold at once, with their values and the stored turns that they refer to.
    pub(crate) max_in_flight_bytes: NonZeroUsize,
    /// The silence after which a streaming caller gets a keep-alive.
    pub(crate) keepalive_ms: NonZeroU64,
    /// The longest wait for a request's headers, which also closes idle connections.
    pub(crate) header_timeout_ms: NonZeroU64,
    /// The longest wait for a request's whole body.
    pub(crate) body_timeout_ms: NonZeroU64,
    /// Host names that callers may use over loopback, beside `localhost`. `*` matches any text.
    pub(crate) allowed_hosts: Vec<String>,
    /// Web pages that may call the gateway, such as `https://app.example`. `*` matches any text.
    pub(crate) allowed_origins: Vec<String>,
}

impl Default for ServerKeys {
    fn default() -> Self {
        const {
            Self {
                max_body_bytes: NonZeroUsize::new(64 << 20).unwrap(),
                max_event_bytes: NonZeroUsize::new(32 << 20).unwrap(),
                max_in_flight_bytes: NonZeroUsize::new(256 << 20).unwrap(),
                keepalive_ms: NonZeroU64::new(10_000).unwrap(),
                // Longer than a load balancer's usual minute, so that it closes first.
                header_timeout_ms: NonZeroU64::new(75_000).unwrap(),
                body_timeout_ms: NonZeroU64::new(120_000).unwrap(),
                allowed_hosts: Vec::new(),
                allowed_origins: Vec::new(),
            }
        }
    }
}

pub(super) fn read(file: &Table<'_>, mistakes: &mut Mistakes) -> ServerKeys {
    let Some(table) = file.table("server") else { return ServerKeys::default() };
    let mut keys: ServerKeys = table.read(mistakes).unwrap_or_default();
    if keys.max_in_flight_bytes < keys.max_body_bytes {
        let message = format!(
            "`max_body_bytes` must not exceed `max_in_flight_bytes`, which is {}",
            keys.max_in_flight_bytes
        );
        mistakes.add(table.span_of(&["max_body_bytes"]), message, Some("set both".to_owned()));
    }
    for pattern in keys.allowed_hosts.iter_mut().chain(&mut keys.allowed_origins) {
        *pattern = pattern.trim().trim_end_matches('/').to_ascii_lowercase();
    }
    keys
}
