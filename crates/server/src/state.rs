//! Where tenants' state and keys' counters are kept.

use std::sync::Arc;
use std::time::Duration;

use switchyard_libsy::{MemoryStore, ScopedStore, Store, StoreError};
use switchyard_protocol::{ErrorKind, LlmError};

use crate::access::Key;

/// No key has an empty name.
const NOBODY: &str = "";

pub(crate) struct State {
    memories: Arc<dyn Store>,
    counters: Arc<dyn Store>,
    /// The state of all callers while there are no keys, and then what belongs to no tenant.
    common: ScopedStore,
    pub(crate) is_in_memory: bool,
}

impl State {
    /// Keeps everything in `store`, or else in memory.
    pub(crate) fn new(store: Option<Arc<dyn Store>>) -> Self {
        // Counters get a memory of their own, so that no flood of conversations pushes one out.
        let or_memory = || store.clone().unwrap_or_else(|| Arc::new(MemoryStore::default()));
        let (memories, counters) = (or_memory(), or_memory());
        Self {
            common: ScopedStore::new(memories.clone(), NOBODY),
            memories,
            counters,
            is_in_memory: store.is_none(),
        }
    }

    pub(crate) fn of_tenant(&self, key: Option<&Key>) -> ScopedStore {
        key.map_or_else(
            || self.common.clone(),
            |key| ScopedStore::new(self.memories.clone(), &key.name),
        )
    }

    pub(crate) fn counters_of(&self, key: &Key) -> ScopedStore {
        ScopedStore::new(self.counters.clone(), &key.name)
    }

    pub(crate) async fn is_reachable(&self) -> bool {
        self.common.get("probe").await.is_ok()
    }
}

/// The cause stays in the log, since it describes the operator's network.
pub(crate) fn unreachable_store(error: StoreError) -> LlmError {
    tracing::debug!(%error, "a request needed the store");
    LlmError::new(ErrorKind::Overloaded, "the gateway's store is down, and this request needs it")
        .with_retry_after(Duration::from_secs(1))
}
