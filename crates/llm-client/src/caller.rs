//! On whose behalf calls are made.

use std::sync::Arc;

use http::{HeaderMap, header};
use switchyard_libsy::{ScopedStore, Store};
use switchyard_translation::Memory;

use crate::Observer;

/// What the calls for one request need to know of whoever made it.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Caller {
    /// The request's headers. Only a few travel on, unless a client has `forward_auth`.
    pub headers: HeaderMap,
    /// Holds signed reasoning and stored replies between this tenant's requests.
    pub store: Option<ScopedStore>,
    /// Hears of every decision, call and attempt.
    pub observer: Option<Arc<dyn Observer>>,
}

impl Caller {
    /// Claude Code and Codex compact only on their own provider's words for an overflow, so
    /// another server's are retold even within one format.
    pub(crate) fn goes_by_wording(&self) -> bool {
        let program = self.headers.get(header::USER_AGENT).map(|value| value.as_bytes());
        program.is_some_and(|it| it.starts_with(b"claude-cli/") || it.starts_with(b"codex"))
    }
}

/// A failure costs a later turn its reasoning, which is better than costing this one its answer.
pub(crate) async fn remember(store: ScopedStore, memories: Vec<Memory>) {
    for Memory { key, value, ttl, .. } in memories {
        if let Err(error) = store.put(&key, value, ttl).await {
            tracing::warn!(%error, "a reply was not remembered");
        }
    }
}
