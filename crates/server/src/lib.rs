//! The Switchyard gateway: its config, endpoints, limits and metrics.
//!
//! A [`Loader`] reads a [`Config`], and a [`Gateway`] serves it: on its own [`Listener`], or as an
//! axum router within another server.
//!
//! ```
//! use switchyard_server::{Gateway, Loader};
//!
//! let text = "schema_version = 1\nroutes.main = { id = 'demo', type = 'noop' }";
//! let config = Loader::default().parse(text, "routes.toml".as_ref())?;
//! let app: axum::Router = axum::Router::new().nest_service("/llm", Gateway::new(config).router());
//! # Ok::<(), switchyard_server::ConfigReport>(())
//! ```

mod access;
#[doc(hidden)]
pub mod capture;
mod check;
mod config;
mod end_user;
mod endpoints;
mod errors;
mod failed_calls;
mod gateway;
mod guard;
mod idle_map;
mod in_flight;
mod intake;
mod ledger;
mod limits;
mod listener;
mod observed;
mod offload;
mod outcomes;
mod pattern;
mod price_source;
mod recorder;
mod redis_connection;
mod redis_store;
mod redis_url;
mod refusal;
mod reply;
#[doc(hidden)]
pub mod report_period;
mod request_facts;
mod route;
mod services;
mod state;
mod streaming;
mod sync;
mod telemetry;
mod tenants;
mod traces;
mod trial_reviews;

pub use access::CallerIdentity;
#[doc(hidden)]
pub use access::NewKey;
#[doc(hidden)]
pub use check::{AgentCheck, CheckCommand, CheckTally, RouteCheck};
#[doc(hidden)]
pub use config::config_reference;
pub use config::{Config, ConfigReport, Loader, config_schema};
#[doc(hidden)]
pub use endpoints::dashboard_of;
pub use gateway::Gateway;
pub use ledger::Ledger;
#[doc(hidden)]
pub use limits::{BudgetUse, Period};
pub use listener::Listener;
pub use observed::ObservedCall;
pub use redis_store::RedisStore;
pub use route::Route;
#[doc(hidden)]
pub use switchyard_ledger::{
    ArmQuality, Latest, LedgerEditor, LedgerReader, QualityReport, RouteQuality, ScoredPrompt,
    ScoredPrompts, Status, StatusOf, Subject, UsageDetail, UsageTable, is_postgres_url,
    user_catalog, user_catalog_path,
};
pub use switchyard_ledger::{LedgerError, UsageGroup, UsageReport, UsageTotals};
#[doc(hidden)]
pub use telemetry::LogWriter;
pub use telemetry::RoutingLog;
pub use traces::{TraceExporter, TraceSettingError};
