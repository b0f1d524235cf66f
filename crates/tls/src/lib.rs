//! Reads PEM files, and checks the certificates of providers, Redis and Postgres by one set of rules.
//!
//! It serves Switchyard's other crates, and may change in any release.

mod pem;
mod trust;

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

#[doc(hidden)]
pub use pem::{certificates, pem_text};
#[doc(hidden)]
pub use trust::{Trust, is_marked_as_authority};

/// The cryptography of every connection.
#[doc(hidden)]
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs no long C build")]
pub fn crypto() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
