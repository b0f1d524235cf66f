//! The gateway as its host sees it: a config that can be replaced, and a handler of requests.

use std::fmt;
use std::future::poll_fn;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use arc_swap::ArcSwap;
use axum::Router;
use axum::extract::Request;
use axum::response::Response;
use switchyard_libsy::Store;

use crate::capture::{Capturer, Folder, Keep, OpenCapture, capture_reply};
use crate::config::Config;
use crate::endpoints::{self, Endpoint};
use crate::ledger::Ledger;
use crate::limits::BudgetUse;
use crate::observed::{CallObserver, ObservedCall};
use crate::offload::movable;
use crate::services::Services;
use crate::telemetry::RoutingLog;
use crate::tenants::Backend;
use crate::traces::TraceExporter;
use crate::{guard, reply};

/// A collector that is down must not hold up the exit.
const SPAN_FLUSH_TIME: Duration = Duration::from_secs(3);

/// Serves a [`Config`]. Clones share everything.
#[derive(Clone)]
pub struct Gateway {
    shared: Arc<Shared>,
}

struct Shared {
    config: ArcSwap<Config>,
    services: Arc<Services>,
}

impl Gateway {
    /// A gateway with its state in the config's `[store]`, or else in memory.
    pub fn new(config: Config) -> Self {
        Self::with_own_store(config, None)
    }

    /// As [`new`](Self::new), but without a `[store]` the keys' counters, and who owns what at a
    /// provider, are kept in the file at `path`. It is created once there are keys or a budget.
    pub fn with_state_file(config: Config, path: impl Into<PathBuf>) -> Self {
        Self::with_own_store(config, Some(path.into()))
    }

    fn with_own_store(config: Config, state_file: Option<PathBuf>) -> Self {
        let backend = match &config.store {
            Some(store) => Backend::Redis(store.redis.clone()),
            None => Backend::local(state_file),
        };
        Self::with_backend(config, backend)
    }

    /// A gateway with its state in `store`, which decides for itself what it evicts.
    pub fn with_store(config: Config, store: Arc<dyn Store>) -> Self {
        Self::with_backend(config, Backend::Host(store))
    }

    fn with_backend(config: Config, backend: Backend) -> Self {
        let services = Services::new(backend);
        if config.has_guards() {
            services.tenants.expect_guards();
        }
        services.trials.configure(&config);
        services.api_keys.configure(config.key_set.policy.clone());
        let shared = Shared { config: ArcSwap::from_pointee(config), services: services.into() };
        Self { shared: shared.into() }
    }

    /// Writes a line to `log` for each model call from now on.
    pub fn log_routing_to(&self, log: RoutingLog) {
        self.shared.services.routing_log.store(Some(log.into()));
    }

    /// Records each model call in `ledger` from now on. Without this, a gateway keeps none.
    /// One with keys also takes those that the ledger holds, and waits up to 5 s to read them.
    pub fn record_to(&self, ledger: Ledger) {
        self.shared.services.limiter.resume_from(ledger.calls.clone(), ledger.is_remote);
        self.shared.services.ledger.store(Some(ledger.into()));
        self.shared.services.follow_api_keys(&self.config().key_set);
        self.shared.services.start_trial_reviews();
    }

    /// Sends `exporter` the spans of each inference request from now on.
    pub fn trace_to(&self, exporter: Arc<TraceExporter>) {
        self.shared.services.exporter.store(Some(exporter));
    }

    /// Tells `observer` of each model call of later requests when it is over, in place of any
    /// earlier observer. That happens on the request's path, so it must not wait.
    pub fn observe_calls(&self, observer: impl Fn(&ObservedCall<'_>) + Send + Sync + 'static) {
        self.shared.services.call_observer.store(Some(CallObserver(Box::new(observer)).into()));
    }

    /// Writes the exchanges that `keep` names to `folder` from now on, within the config's limits.
    #[doc(hidden)]
    pub fn capture_to(&self, folder: Folder, keep: Keep) -> std::io::Result<()> {
        let start = || Capturer::start(keep, folder, &self.config().capture);
        self.shared.services.capturer.store((keep != Keep::Off).then(start).transpose()?);
        Ok(())
    }

    /// The id of the last failed exchange that it has captured.
    #[doc(hidden)]
    pub fn last_failed_capture(&self) -> Option<u64> {
        self.shared.services.capturer.load().as_ref()?.last_failed_id()
    }

    /// Takes every caller for a coding agent, whose errors name the model and the provider.
    #[doc(hidden)]
    pub fn serve_only_agents(&self) {
        self.shared.services.serves_only_agents.store(true, Relaxed);
    }

    /// Gives any caller a 400 in place of the 429 of a spent shared budget.
    #[doc(hidden)]
    pub fn refuse_spent_budget_with_400(&self) {
        self.shared.services.limiter.callers_retry_429.store(true, Relaxed);
    }

    /// How many of the errors in its [`stats`](Self::stats) were followed by a fallback's answer.
    #[doc(hidden)]
    pub fn recovered_calls(&self) -> u64 {
        self.shared.services.stats.recovered_calls()
    }

    /// The config in force.
    pub fn config(&self) -> Arc<Config> {
        self.shared.config.load_full()
    }

    /// The totals that `/v1/stats` serves.
    pub fn stats(&self) -> serde_json::Value {
        self.shared.services.stats.report()
    }

    /// How much is used of the budget that all callers share, if there is one.
    #[doc(hidden)]
    pub async fn budget_use(&self) -> Option<BudgetUse> {
        let limits = self.config().key_set.shared_limits.clone()?;
        self.shared.services.limiter.budget_use(&limits).await
    }

    /// Serves `config` from now on. Open requests finish under the one that they began with.
    /// The store stays as it is, and a gateway that has had keys goes on asking for one.
    pub fn reload(&self, mut config: Config) {
        let running = self.config();
        self.shared.services.limiter.keep_counting(running.key_set.limits());
        let budgets_users =
            |it: &Config| it.key_set.sign_on.iter().any(|it| it.budget_period().is_some());
        if budgets_users(&running) && !budgets_users(&config) {
            self.shared.services.limiter.keep_counting_open_accounts();
        }
        config.key_set.take_over(&running.key_set);
        if config.store != running.store {
            tracing::warn!("the change to `[store]` takes effect at the next start");
            config.store.clone_from(&running.store);
        }
        if config.has_guards() {
            self.shared.services.tenants.expect_guards();
        }
        self.shared.services.trials.configure(&config);
        self.shared.services.start_trial_reviews();
        self.shared.services.api_keys.configure(config.key_set.policy.clone());
        if !running.has_keys() {
            self.shared.services.follow_api_keys(&config.key_set);
        }
        self.shared.config.store(config.into());
    }

    /// Makes `/ready` fail, so that a load balancer sends no more. Requests are still served.
    pub fn withdraw(&self) {
        self.shared.services.is_withdrawn.store(true, Relaxed);
    }

    /// Hands over what the requests so far have left to write. A [`Listener`](crate::Listener) does
    /// this when it stops.
    pub async fn flush(&self) {
        self.shared.services.limiter.flush().await;
        if let Some(ledger) = self.shared.services.ledger.load_full() {
            let _ = tokio::task::spawn_blocking(move || ledger.calls.finish()).await;
        }
        if let Some(capturer) = self.shared.services.capturer.load_full() {
            let _ = tokio::task::spawn_blocking(move || capturer.drain()).await;
        }
        if let Some(exporter) = self.shared.services.exporter.load_full() {
            let _ = tokio::time::timeout(SPAN_FLUSH_TIME, exporter.flush()).await;
        }
    }

    /// Every endpoint, for a host with a server of its own. Its names go in `allowed_hosts`.
    /// That server may listen anywhere, so a check's command then needs a key that allows it.
    pub fn router(&self) -> Router {
        self.expose();
        let gateway = self.clone();
        Router::new().fallback(move |request: Request| gateway.clone().handle(request, true))
    }

    /// Answers one request. `is_local` says that it may have come over loopback.
    pub(crate) async fn handle(self, mut request: Request, is_local: bool) -> Response {
        let config = self.config();
        let endpoint = Endpoint::of(&request, &config.engine);
        let origin = match guard::check(&request, &config.server, is_local) {
            Ok(origin) => origin,
            Err(error) => return reply::error(&config.engine, &endpoint.error_format(), &error),
        };
        if let Some(preflight) = origin.as_ref().and_then(|origin| origin.preflight(&request)) {
            return preflight;
        }
        let services = &self.shared.services;
        let capture = self.begin_capture(&config, &endpoint, &mut request);
        let serving = {
            let (endpoint, services, config) = (endpoint.clone(), services.clone(), config.clone());
            async move { endpoints::serve(&endpoint, &services, &config, request).await }
        };
        let mut serving = pin!(movable(Box::pin(serving)));
        let served = poll_fn(|cx| match serving.as_mut().poll(cx) {
            Poll::Pending => {
                services.shutdown_error().map_or(Poll::Pending, |error| Poll::Ready(Err(error)))
            }
            served => served,
        });
        let served = served.await;
        let mut response = served.unwrap_or_else(|error| {
            let response = reply::error(&config.engine, &endpoint.error_format(), &error);
            if let Some(capture) = &capture {
                capture.ended(response.status().as_u16(), Some(&error));
            }
            response
        });
        if let Some(origin) = origin {
            origin.allow(&mut response);
        }
        match capture {
            Some(capture) => capture_reply(capture, response),
            None => response,
        }
    }

    /// The later steps of `request` find the capture among its extensions.
    fn begin_capture(
        &self,
        config: &Arc<Config>,
        endpoint: &Endpoint,
        request: &mut Request,
    ) -> Option<Arc<OpenCapture>> {
        let capturer =
            self.shared.services.capturer.load_full().filter(|_| endpoint.is_captured())?;
        let (format, url, headers) = (endpoint.error_format(), request.uri(), request.headers());
        let capture = OpenCapture::begin(capturer, config.clone(), &format, url, headers);
        request.extensions_mut().insert(capture.clone());
        Some(capture)
    }

    /// Takes callers to come from beyond loopback from now on.
    pub(crate) fn expose(&self) {
        self.shared.services.is_exposed.store(true, Relaxed);
    }

    /// Has each open request end in an error when it is next polled.
    pub(crate) fn halt(&self) {
        self.shared.services.is_halted.store(true, Relaxed);
    }
}

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gateway").field("config", &self.config()).finish_non_exhaustive()
    }
}
