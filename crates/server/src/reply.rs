//! HTTP replies: bodies, errors, and the headers that explain an answer.

use axum::body::Body;
use axum::response::Response;
use http::StatusCode;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use serde::Serialize;
use switchyard_libsy::Decision;
use switchyard_llm_client::Served;
use switchyard_protocol::{ErrorKind, FormatId, LlmError};
use switchyard_translation::TranslationEngine;

use crate::errors::internal;

const SELECTED_MODEL: HeaderName = HeaderName::from_static("x-model-router-selected-model");
const DEPLOYMENT: HeaderName = HeaderName::from_static("x-switchyard-deployment");
const REASON: HeaderName = HeaderName::from_static("x-switchyard-reason");
const DIAGNOSTICS: HeaderName = HeaderName::from_static("x-switchyard-diagnostics");
pub(crate) const REQUEST_ID: &str = "x-switchyard-request-id";
const LONGEST_HEADER: usize = 512;

pub(crate) fn typed(content_type: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub(crate) fn json(body: impl Into<Body>) -> Response {
    typed("application/json", body)
}

pub(crate) fn serialized(value: impl Serialize) -> Result<Response, LlmError> {
    serde_json::to_vec(&value).map(json).map_err(internal)
}

/// As [`serialized`], for what no cache may keep.
pub(crate) fn private(value: impl Serialize) -> Result<Response, LlmError> {
    let mut response = serialized(value)?;
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}

pub(crate) fn error(engine: &TranslationEngine, format: &FormatId, error: &LlmError) -> Response {
    let (status, body) = engine.encode_error(format, error);
    let mut response = json(body);
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
    let headers = response.headers_mut();
    if status == 401 {
        headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    for (name, value) in error.headers() {
        if let Ok(name) = HeaderName::try_from(name) {
            headers.append(name, header_text(value));
        }
    }
    if let Some(wait) = error.retry_after() {
        let milliseconds = u64::try_from(wait.as_millis()).unwrap_or(u64::MAX);
        headers.insert(header::RETRY_AFTER, milliseconds.div_ceil(1000).into());
        headers.insert("retry-after-ms", milliseconds.into());
    }
    if let Some(should_retry) =
        error.should_retry().or((error.kind() == ErrorKind::OutOfCredit).then_some(false))
    {
        headers.insert(
            "x-should-retry",
            HeaderValue::from_static(if should_retry { "true" } else { "false" }),
        );
    }
    response
}

/// Adds the request's id in the ledger, if there is one, to its reply or its error.
pub(crate) fn with_request_id(
    replied: Result<Response, LlmError>,
    id: Option<i64>,
) -> Result<Response, LlmError> {
    let Some(id) = id else { return replied };
    let mut response = replied.map_err(|error| error.with_header(REQUEST_ID, id.to_string()))?;
    response.headers_mut().insert(REQUEST_ID, id.into());
    Ok(response)
}

/// Says which model answered and why, and what was lost on the way there.
pub(crate) fn explain(
    headers: &mut HeaderMap,
    decision: Option<&Decision>,
    served: Option<Served>,
) {
    if let Some(decision) = decision {
        let reason = match &served {
            Some(served) if *served.upstream.name() != decision.model => {
                header_text(&format!("fallback from {}: {}", decision.model, decision.reason))
            }
            _ => header_text(&decision.reason),
        };
        headers.insert(REASON, reason);
    }
    let Some(served) = served else { return };
    headers.insert(SELECTED_MODEL, header_text(served.upstream.config().id.as_str()));
    if let Some(name) = served.upstream.deployment_name() {
        headers.insert(DEPLOYMENT, header_text(name));
    }
    if !served.diagnostics.is_empty() {
        let listed: Vec<_> = served.diagnostics.iter().map(ToString::to_string).collect();
        headers.insert(DIAGNOSTICS, header_text(&listed.join(", ")));
    }
    headers.extend(served.headers);
}

/// `text` as one short line of ASCII, which every client can read.
fn header_text(text: &str) -> HeaderValue {
    let printable = |c: char| match c {
        _ if c.is_ascii_graphic() => c as u8,
        _ if c.is_whitespace() => b' ',
        _ => b'?',
    };
    let mut line = Vec::with_capacity(text.len().min(LONGEST_HEADER));
    line.extend(text.chars().take(LONGEST_HEADER).map(printable));
    HeaderValue::from_bytes(line.trim_ascii()).unwrap_or(HeaderValue::from_static(""))
}
