//! Where the gateway keeps each tenant's state, which is of two kinds.
//!
//! Guards are counters and ownership, and nothing evicts them. Memories are everything else, and
//! each key has a share for them.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use switchyard_libsy::{MemoryStore, ScopedStore, Store, StoreError};
use switchyard_protocol::{ErrorKind, LlmError};

use crate::idle_map::IdleMap;
use crate::redis_store::{RedisStore, StoreFault};
use crate::state::{FileStore, MemoryShare, RedisShare};
use crate::sync::lock;

/// No key has an empty name.
const COMMON_SCOPE: &str = "";

/// What holds the state.
pub(crate) enum Backend {
    /// Memories are in this process, and guards in the state file.
    Local {
        memories: Arc<MemoryShare>,
        guards: Arc<FileStore>,
        has_file: bool,
    },
    Redis(Arc<RedisStore>),
    /// The host's own store, which decides for itself what it evicts.
    Host(Arc<dyn Store>),
}

impl Backend {
    /// Without a `state_file`, guards are in this process too.
    pub(crate) fn local(state_file: Option<PathBuf>) -> Self {
        Self::Local {
            memories: MemoryShare::new(MemoryStore::default(), None).into(),
            has_file: state_file.is_some(),
            guards: FileStore::new(state_file).into(),
        }
    }

    fn guards(&self) -> Arc<dyn Store> {
        match self {
            Self::Local { guards, .. } => guards.clone(),
            Self::Redis(redis) => redis.clone(),
            Self::Host(store) => store.clone(),
        }
    }
}

pub(crate) struct Tenants {
    backend: Backend,
    common: ScopedStore,
    /// By the name of the key.
    memories: Mutex<IdleMap<String, Memories>>,
}

/// Those of one key.
struct Memories {
    store: ScopedStore,
    /// Present if they are in this process, and so would go with this.
    local: Option<Arc<MemoryShare>>,
}

impl Memories {
    fn are_unused(&self) -> bool {
        // Each request that is open holds a third reference.
        self.local.as_ref().is_none_or(|share| Arc::strong_count(share) == 2 && share.is_empty())
    }
}

impl Tenants {
    pub(crate) fn new(backend: Backend) -> Self {
        let common = match &backend {
            Backend::Local { memories, .. } => memories.clone(),
            shared => shared.guards(),
        };
        Self {
            backend,
            common: ScopedStore::new(common, COMMON_SCOPE),
            memories: IdleMap::new(Memories::are_unused).into(),
        }
    }

    /// The memories of the key with this name, or of all callers while there are no keys.
    pub(crate) fn memories(&self, key: Option<&str>) -> ScopedStore {
        let Some(name) = key else { return self.common.clone() };
        let (mut known, now) = (lock(&self.memories), Instant::now());
        if let Some(memories) = known.get(name, now) {
            return memories.store.clone();
        }
        let mut local = None;
        let share: Arc<dyn Store> = match &self.backend {
            Backend::Local { memories, .. } => {
                local.insert(Arc::new(memories.share_for(name))).clone()
            }
            Backend::Redis(redis) => Arc::new(RedisShare::new(redis.clone(), name)),
            Backend::Host(store) => store.clone(),
        };
        let store = ScopedStore::new(share, name);
        known.insert(name.to_owned(), Memories { store: store.clone(), local }, now);
        store
    }

    /// The guards of the key with this name, or those that all keys have in common.
    pub(crate) fn guards(&self, key: Option<&str>) -> ScopedStore {
        ScopedStore::new(self.backend.guards(), key.unwrap_or(COMMON_SCOPE))
    }

    /// Whether replicas with ledgers of their own may use the same store.
    pub(crate) fn is_shared(&self) -> bool {
        !matches!(self.backend, Backend::Local { .. })
    }

    /// Where counters outlast this process, if they can.
    pub(crate) fn counters(&self) -> Option<Arc<dyn Store>> {
        match &self.backend {
            Backend::Local { has_file: false, .. } => None,
            backend => Some(backend.guards()),
        }
    }

    /// Opens the state file, if there is to be one. It is not touched before.
    pub(crate) fn expect_guards(&self) {
        if let Backend::Local { guards, has_file: true, .. } = &self.backend {
            guards.start();
        }
    }

    /// Also writes, since a store that is read-only or out of room still answers reads.
    pub(crate) async fn store_fault(&self) -> Option<StoreFault> {
        match &self.backend {
            Backend::Local { guards, .. } if !guards.is_started() => return None,
            Backend::Redis(redis) => return redis.fault().await,
            _ => {}
        }
        let store = self.guards(None);
        let is_up = store.get("probe").await.is_ok()
            && store.put("probe", "1".into(), Duration::from_secs(1)).await.is_ok();
        (!is_up).then_some(StoreFault::Unavailable)
    }
}

/// The cause stays in the log, since it describes the operator's network.
pub(crate) fn unreachable_store(error: StoreError) -> LlmError {
    tracing::debug!(%error, "a request needed the store");
    LlmError::new(ErrorKind::Overloaded, "the gateway's store is down, and this request needs it")
        .with_retry_after(Duration::from_secs(1))
}
