//! Keeps credentials, and fetches new ones before they expire.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use futures_util::future::BoxFuture;
use switchyard_protocol::LlmError;
use tokio::sync::watch;
use tokio::time::timeout;

use super::failure;
use crate::ClientConfig;
use crate::sync::lock;

/// Credentials are renewed this long before they expire, or after half their life if that is later.
const RENEWAL_MARGIN: Duration = Duration::from_secs(300);
/// The least time between two renewals while the old credentials are still good.
const RENEWAL_PAUSE: Duration = Duration::from_secs(10);
/// A call needs time to arrive, so credentials are not used in their last moments.
const TRAVEL_TIME: Duration = Duration::from_secs(10);
/// A fetch goes on when its calls give up, since a person may be answering a login prompt.
const LONGEST_FETCH: Duration = Duration::from_secs(120);

pub(super) struct Issued<T> {
    pub(super) credentials: T,
    /// By the wall clock, which goes on while a laptop sleeps.
    pub(super) expires_at: SystemTime,
}

type Fetch<T> = dyn Fn() -> BoxFuture<'static, Result<Issued<T>, String>> + Send + Sync;
type Outcome<T> = watch::Receiver<Option<Result<T, String>>>;

/// Calls that come together share one fetch, and none waits while the old credentials are good.
pub(super) struct Renewing<T> {
    fetch: Box<Fetch<T>>,
    wait: Wait,
    state: Arc<Mutex<State<T>>>,
}

struct State<T> {
    held: Option<Held<T>>,
    /// Of the fetch that is under way.
    outcome: Option<Outcome<T>>,
}

struct Held<T> {
    credentials: T,
    renew_at: SystemTime,
    usable_until: SystemTime,
}

/// How long a call waits for credentials.
#[derive(Clone, Copy)]
pub(super) struct Wait {
    longest: Duration,
    sources: &'static str,
}

impl Wait {
    /// It ends a little before the attempt's own deadline, so that its error can name the `sources`.
    pub(super) fn new(config: &ClientConfig, sources: &'static str) -> Self {
        let longest = Duration::from_millis(config.connect_timeout_ms.get()).mul_f64(0.9);
        Self { longest, sources }
    }

    pub(super) async fn limit<T>(self, work: impl Future<Output = T>) -> Result<T, LlmError> {
        timeout(self.longest, work).await.map_err(|_| {
            failure(format!("none came in time (`connect_timeout_ms`) from {}", self.sources))
        })
    }
}

impl<T: Clone + Send + Sync + 'static> Renewing<T> {
    pub(super) fn new<F>(wait: Wait, fetch: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Issued<T>, String>> + Send + 'static,
    {
        let state = Arc::new(Mutex::new(State { held: None, outcome: None }));
        Self { fetch: Box::new(move || Box::pin(fetch())), wait, state }
    }

    pub(super) async fn current(&self) -> Result<T, LlmError> {
        let mut outcome = {
            let (mut state, now) = (lock(&self.state), SystemTime::now());
            match state.held.as_mut().filter(|held| now < held.usable_until) {
                Some(held) => {
                    let credentials = held.credentials.clone();
                    if now >= held.renew_at {
                        held.renew_at = now + RENEWAL_PAUSE;
                        self.join_or_start_fetch(&mut state);
                    }
                    return Ok(credentials);
                }
                None => self.join_or_start_fetch(&mut state),
            }
        };
        let fetched = self.wait.limit(outcome.wait_for(Option::is_some)).await?;
        let fetched = fetched.ok().and_then(|fetched| fetched.clone());
        fetched.unwrap_or_else(|| Err("their fetch was stopped".to_owned())).map_err(failure)
    }

    /// Makes the next call fetch new credentials.
    pub(super) fn forget(&self) {
        lock(&self.state).held = None;
    }

    fn join_or_start_fetch(&self, state: &mut State<T>) -> Outcome<T> {
        // A fetch whose runtime has shut down leaves a closed channel behind.
        if let Some(outcome) = state.outcome.as_ref().filter(|it| it.has_changed().is_ok()) {
            return outcome.clone();
        }
        let (sender, outcome) = watch::channel(None);
        let (fetch, shared, sources) = ((self.fetch)(), self.state.clone(), self.wait.sources);
        tokio::spawn(async move {
            let issued = timeout(LONGEST_FETCH, fetch).await;
            let issued = issued.unwrap_or_else(|_| Err(format!("none came from {sources}")));
            let mut state = lock(&shared);
            match &issued {
                Ok(issued) => state.held = Some(Held::new(issued)),
                Err(cause) if state.held.is_some() => {
                    tracing::warn!("a cloud's credentials could not be renewed: {cause}");
                }
                Err(_) => {}
            }
            state.outcome = None;
            sender.send_replace(Some(issued.map(|issued| issued.credentials)));
        });
        state.outcome.insert(outcome).clone()
    }
}

impl<T: Clone> Held<T> {
    fn new(issued: &Issued<T>) -> Self {
        let life = issued.expires_at.duration_since(SystemTime::now()).unwrap_or_default();
        Self {
            credentials: issued.credentials.clone(),
            renew_at: issued.expires_at - RENEWAL_MARGIN.min(life / 2),
            usable_until: issued.expires_at - TRAVEL_TIME.min(life / 10),
        }
    }
}
