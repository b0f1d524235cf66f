//! What a target has refused, so that later requests are right at once.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use http::{HeaderName, HeaderValue};
use switchyard_translation::Adjustment;
use tokio::time::Instant;

use crate::sync::lock;

const MOST_ENTRIES: usize = 64;
/// A server may be updated, or given another model under the same name.
const LIFETIME: Duration = Duration::from_secs(60 * 60);

#[derive(Default)]
pub(crate) struct Learned {
    /// Most targets never refuse anything, and never take the lock.
    has_entries: AtomicBool,
    /// Oldest first, which is the order in which they were found to work.
    entries: Mutex<Vec<Entry>>,
}

struct Entry {
    adjustment: Adjustment,
    account: Account,
    expires: Instant,
}

/// Stands for the headers of a caller that can change what a provider accepts: its own
/// credentials, where those are forwarded, and the beta features that it turns on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Account(u64);

impl Account {
    pub(crate) fn of<'a>(headers: impl Iterator<Item = (&'a HeaderName, &'a HeaderValue)>) -> Self {
        let hash = |header| BuildHasherDefault::<DefaultHasher>::new().hash_one(header);
        // A sum, so that their order does not count.
        Self(headers.map(hash).fold(0, u64::wrapping_add))
    }
}

impl Learned {
    pub(crate) fn is_empty(&self) -> bool {
        !self.has_entries.load(Relaxed)
    }

    pub(crate) fn recall(&self, account: Account, now: Instant) -> Vec<Adjustment> {
        let entries = self.live_entries(now);
        self.has_entries.store(!entries.is_empty(), Relaxed);
        let own = entries.iter().filter(|entry| entry.account == account);
        own.map(|entry| entry.adjustment.clone()).collect()
    }

    /// Returns whether `adjustment` is new.
    pub(crate) fn remember(&self, adjustment: &Adjustment, account: Account, now: Instant) -> bool {
        let mut entries = self.live_entries(now);
        if entries.iter().any(|it| it.account == account && it.adjustment == *adjustment) {
            return false;
        }
        if entries.len() >= MOST_ENTRIES {
            // A caller can make any number of entries about single values, so those go first.
            let narrow = entries.iter().position(|entry| !entry.adjustment.is_general());
            entries.remove(narrow.unwrap_or(0));
        }
        entries.push(Entry { adjustment: adjustment.clone(), account, expires: now + LIFETIME });
        self.has_entries.store(true, Relaxed);
        true
    }

    fn live_entries(&self, now: Instant) -> MutexGuard<'_, Vec<Entry>> {
        let mut entries = lock(&self.entries);
        entries.retain(|entry| entry.expires > now);
        entries
    }
}

#[cfg(test)]
mod tests {
    use switchyard_protocol::WireFormat::OpenAiChat;
    use switchyard_protocol::{ErrorKind, LlmError, LlmRequest, Message, Role};
    use switchyard_translation::{Target, TranslationEngine};

    use super::*;

    const ACCOUNT: Account = Account(0);

    fn after_refusal(temperature: f64, message: &str) -> Adjustment {
        let (engine, target) = (TranslationEngine::default(), Target::new(OpenAiChat));
        let messages = vec![Message::text(Role::User, "Hi")];
        let mut request = LlmRequest { messages, ..LlmRequest::default() };
        request.sampling_params.get_or_insert_default().temperature = Some(temperature);
        let sent = engine.encode_request(&request, &target).unwrap();
        let error = LlmError::new(ErrorKind::InvalidRequest, message);
        engine.adjustments(&error, &request, &target, &sent).remove(0)
    }

    #[test]
    fn an_entry_expires() {
        let (learned, start) = (Learned::default(), Instant::now());
        assert!(learned.remember(&after_refusal(0.5, "unknown field temperature"), ACCOUNT, start));
        assert_eq!(learned.recall(ACCOUNT, start + LIFETIME / 2).len(), 1);
        assert!(learned.recall(ACCOUNT, start + LIFETIME).is_empty() && learned.is_empty());
    }

    #[test]
    fn many_odd_values_stay_within_the_bound_and_leave_what_holds_for_everyone() {
        let (learned, now) = (Learned::default(), Instant::now());
        let general = after_refusal(0.5, "unknown field temperature");
        learned.remember(&general, ACCOUNT, now);
        for odd in 3..300 {
            learned.remember(&after_refusal(odd.into(), "bad temperature"), ACCOUNT, now);
        }
        let known = learned.recall(ACCOUNT, now);
        assert_eq!((known.len(), &known[0]), (MOST_ENTRIES, &general));
    }
}
