//! Keeps tenants and routes apart within one store.

use std::fmt;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use crate::{BoundedAmount, Counter, MemoryStore, Store, StoreError};

/// The part of a store that belongs to one tenant or route. It cannot name another scope's keys.
#[derive(Clone)]
pub struct ScopedStore {
    store: Arc<dyn Store>,
    prefix: Arc<str>,
}

impl ScopedStore {
    /// The part of `store` that belongs to `scope`.
    pub fn new(store: Arc<dyn Store>, scope: &str) -> Self {
        Self { store, prefix: "".into() }.within(scope)
    }

    /// The part of this scope that belongs to `scope`.
    pub fn within(&self, scope: &str) -> Self {
        // The length goes first, so that the scope `a/b` cannot be confused with `b` within `a`.
        Self {
            store: self.store.clone(),
            prefix: [&self.prefix, &*scope.len().to_string(), ":", scope, "/"].concat().into(),
        }
    }

    /// What the whole store calls `key`, for reading many scopes at once.
    #[doc(hidden)]
    pub fn key(&self, key: &str) -> String {
        [&self.prefix, "=", key].concat()
    }
}

/// The scope is left out, since a host may make it from a caller's key.
impl fmt::Debug for ScopedStore {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("ScopedStore").finish_non_exhaustive()
    }
}

#[async_trait]
impl Store for ScopedStore {
    async fn get(&self, key: &str) -> Result<Option<Bytes>, StoreError> {
        self.store.get(&self.key(key)).await
    }

    async fn get_many(&self, keys: &[String]) -> Result<Vec<Option<Bytes>>, StoreError> {
        self.store.get_many(&keys.iter().map(|key| self.key(key)).collect::<Vec<_>>()).await
    }

    async fn put(&self, key: &str, value: Bytes, ttl: Duration) -> Result<(), StoreError> {
        self.store.put(&self.key(key), value, ttl).await
    }

    async fn renew(&self, keys: &[String], ttl: Duration) -> Result<(), StoreError> {
        self.store.renew(&keys.iter().map(|key| self.key(key)).collect::<Vec<_>>(), ttl).await
    }

    async fn delete(&self, key: &str) -> Result<(), StoreError> {
        self.store.delete(&self.key(key)).await
    }

    async fn compare_and_swap(
        &self,
        key: &str,
        expected: Option<&[u8]>,
        value: Bytes,
        ttl: Duration,
    ) -> Result<bool, StoreError> {
        self.store.compare_and_swap(&self.key(key), expected, value, ttl).await
    }

    async fn increment(
        &self,
        key: &str,
        amount: i64,
        fresh: Counter,
    ) -> Result<Counter, StoreError> {
        self.store.increment(&self.key(key), amount, fresh).await
    }

    async fn increment_within(
        &self,
        key: &str,
        amount: BoundedAmount,
        fresh: Counter,
    ) -> Result<(i64, Counter), StoreError> {
        self.store.increment_within(&self.key(key), amount, fresh).await
    }
}

/// The store of a run whose host supplied none: one scope for each live algorithm, within one
/// budget for the process.
pub(crate) fn store_of<A: Send + Sync + ?Sized + 'static>(algorithm: &Arc<A>) -> ScopedStore {
    static STORE: LazyLock<Arc<MemoryStore>> = LazyLock::new(Arc::default);
    static OWNERS: Mutex<Vec<Owner>> = Mutex::new(Vec::new());

    /// `is_alive` holds a weak reference, so no other algorithm can be allocated at `address`.
    struct Owner {
        address: usize,
        is_alive: Box<dyn Fn() -> bool + Send>,
        store: ScopedStore,
    }

    let address = Arc::as_ptr(algorithm).addr();
    let mut owners = OWNERS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(owner) = owners.iter().find(|owner| owner.address == address) {
        return owner.store.clone();
    }
    owners.retain(|owner| (owner.is_alive)());
    let store = ScopedStore::new(STORE.clone(), &format!("{:x}", rand::random::<u128>()));
    let weak = Arc::downgrade(algorithm);
    owners.push(Owner {
        address,
        is_alive: Box::new(move || weak.strong_count() > 0),
        store: store.clone(),
    });
    store
}
