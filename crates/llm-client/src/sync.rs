//! Locks that survive a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Other calls go on even if a thread panicked while it held the lock.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
