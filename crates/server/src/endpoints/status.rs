//! Readiness, stats, metrics and session totals.

use std::sync::atomic::Ordering::Relaxed;

use axum::response::Response;
use http::{StatusCode, Uri};
use serde_json::json;
use switchyard_ledger::dropped_calls;
use switchyard_protocol::{ErrorKind, LlmError};

use crate::config::Config;
use crate::errors::{endpoint_not_found, internal, invalid_query};
use crate::reply;
use crate::request_facts::recorded_name;
use crate::services::Services;
use crate::telemetry::{Readings, dropped_lines};
use crate::traces::dropped_spans;

/// A store that is down is down for every replica, so it takes none of them out of service.
pub(super) async fn ready(services: &Services) -> Result<Response, LlmError> {
    let fault = services.tenants.store_fault().await;
    let (status, word) = match services.is_withdrawn.load(Relaxed) {
        true => (StatusCode::SERVICE_UNAVAILABLE, "draining"),
        false => (StatusCode::OK, "ready"),
    };
    let mut response = reply::serialized(match fault {
        None => json!({"status": word, "store": "up"}),
        Some(fault) => json!({"status": word, "store": "down", "store_fault": fault}),
    })?;
    *response.status_mut() = status;
    Ok(response)
}

pub(super) fn reset(services: &Services) -> Result<Response, LlmError> {
    services.stats.reset();
    Ok(reply::json(r#"{"status":"reset"}"#))
}

pub(super) async fn metrics(services: &Services, config: &Config) -> Result<Response, LlmError> {
    let readings = Readings {
        refusals: &services.refusals,
        budget_warnings: &services.limiter.warnings,
        is_store_up: services.tenants.store_fault().await.is_none(),
        bytes_in_flight: services.in_flight.bytes(),
        dropped_log_lines: dropped_lines(),
        dropped_ledger_calls: dropped_calls(),
        dropped_spans: dropped_spans(),
    };
    let text = services.metrics.report(config.routes(), &readings).map_err(internal)?;
    Ok(reply::typed("application/openmetrics-text; version=1.0.0; charset=utf-8", text))
}

pub(super) async fn session(services: &Services, uri: Uri) -> Result<Response, LlmError> {
    let log = services.routing_log.load_full().ok_or_else(|| {
        let message =
            "session totals come from the routing log; start the gateway with `--routing-log-file`";
        endpoint_not_found(message)
    })?;
    let query = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    let key = query.into_iter().find(|(name, _)| name == "key").map(|(_, key)| key.into_owned());
    let id = query
        .into_iter()
        .find(|(name, id)| name == "session_id" && !id.is_empty())
        .map(|(_, id)| recorded_name(&id))
        .ok_or_else(|| invalid_query("add `?session_id=` and the session's id"))?;
    let totals = tokio::task::spawn_blocking(move || log.session_totals(&id, key))
        .await
        .map_err(internal)?
        .map_err(internal)?;
    reply::serialized(totals.ok_or_else(|| {
        LlmError::new(ErrorKind::NotFound, "the routing log has no calls of this session")
            .with_code("routing_session_not_found")
    })?)
}
