//! What is served at each path.

mod auxiliary;
mod decision;
mod inference;
mod models;
mod status;

use std::sync::Arc;

use axum::extract::Request;
use axum::response::Response;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, header};
use switchyard_llm_client::Caller;
use switchyard_protocol::{ErrorKind, FormatId, LlmError, Metadata, WireFormat};
use switchyard_translation::TranslationEngine;

use crate::{Config, Gateway, Route, reply};

pub(crate) enum Endpoint {
    Inference(FormatId),
    Count(FormatId),
    Compact(FormatId),
    Decision,
    Models,
    Model,
    Stats,
    ResetStats,
    SessionStats,
    Metrics,
    Health,
    Unknown,
}

impl Endpoint {
    pub(crate) fn at(path: &str, engine: &TranslationEngine) -> Self {
        match path.trim_end_matches('/') {
            "/health" => Self::Health,
            "/metrics" => Self::Metrics,
            "/v1/decision" => Self::Decision,
            "/v1/models" => Self::Models,
            "/v1/routing/session-stats" => Self::SessionStats,
            "/v1/stats" => Self::Stats,
            "/v1/stats/reset" => Self::ResetStats,
            path if path.starts_with(models::PREFIX) => Self::Model,
            path => Self::of_a_format(path, engine).unwrap_or(Self::Unknown),
        }
    }

    fn of_a_format(path: &str, engine: &TranslationEngine) -> Option<Self> {
        let name = Some(path.strip_prefix("/v1/")?);
        WireFormat::ALL.iter().map(|format| format.id()).find_map(|format| {
            match engine.http(&format).ok()? {
                binding if name == Some(binding.path) => Some(Self::Inference(format)),
                binding if name == binding.count_path => Some(Self::Count(format)),
                binding if name == binding.compact_path => Some(Self::Compact(format)),
                _ => None,
            }
        })
    }

    /// The format in which its callers read an error.
    pub(crate) fn error_format(&self) -> FormatId {
        match self {
            Self::Inference(format) | Self::Count(format) | Self::Compact(format) => format.clone(),
            _ => WireFormat::OpenAiChat.id(),
        }
    }

    /// The one method that it takes, as the `allow` header spells it.
    fn method(&self) -> Option<&'static str> {
        match self {
            Self::Inference(_)
            | Self::Count(_)
            | Self::Compact(_)
            | Self::Decision
            | Self::ResetStats => Some("POST"),
            Self::Models
            | Self::Model
            | Self::Stats
            | Self::SessionStats
            | Self::Metrics
            | Self::Health => Some("GET"),
            Self::Unknown => None,
        }
    }
}

pub(crate) async fn serve(
    endpoint: Endpoint,
    gateway: &Gateway,
    config: &Config,
    request: Request,
) -> Result<Response, LlmError> {
    let method = if request.method() == Method::HEAD { "GET" } else { request.method().as_str() };
    if let Some(allowed) = endpoint.method().filter(|allowed| *allowed != method) {
        let error =
            LlmError::new(ErrorKind::InvalidRequest, format!("this endpoint takes {allowed} only"))
                .with_status(405);
        let mut response = reply::error(&config.engine, &endpoint.error_format(), &error);
        response.headers_mut().insert(header::ALLOW, HeaderValue::from_static(allowed));
        return Ok(response);
    }
    // The rare ones are boxed, so that they add nothing to the size of every connection.
    match endpoint {
        Endpoint::Inference(format) => inference::answer(gateway, config, &format, request).await,
        Endpoint::Count(format) => {
            Box::pin(auxiliary::count(gateway, config, &format, request)).await
        }
        Endpoint::Compact(format) => {
            Box::pin(auxiliary::compact(gateway, config, &format, request)).await
        }
        Endpoint::Decision => Box::pin(decision::decide(gateway, config, request)).await,
        Endpoint::Unknown => Box::pin(auxiliary::relay(gateway, config, request)).await,
        Endpoint::Models => models::list(config),
        Endpoint::Model => models::one(config, request.uri().path()),
        Endpoint::Stats => reply::serialized(gateway.stats()),
        Endpoint::ResetStats => status::reset(gateway),
        Endpoint::SessionStats => status::session(gateway, request.into_parts().0.uri).await,
        Endpoint::Metrics => status::metrics(gateway, config),
        Endpoint::Health => Ok(reply::json(r#"{"status":"ok"}"#)),
    }
}

/// A request that has been read, and that its route has accepted.
struct Admitted {
    route: Arc<Route>,
    request: switchyard_protocol::Request,
    caller: Caller,
}

impl Admitted {
    async fn read(
        gateway: &Gateway,
        config: &Config,
        format: &FormatId,
        request: Request,
    ) -> Result<Self, LlmError> {
        let (head, body) = request.into_parts();
        let body = gateway.shared.in_flight.read_json(&head.headers, body, &config.server).await?;
        Self::decode(gateway, config, format, head.headers, body)
    }

    fn decode(
        gateway: &Gateway,
        config: &Config,
        format: &FormatId,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Self, LlmError> {
        let mut request = config.engine.decode_request(format, body)?;
        let route = match request.llm_request.model.as_deref() {
            Some(model) => config.route(model)?,
            None => config.default_route().ok_or_else(|| {
                let message =
                    "`model` is missing; set it to the id of a route, as `/v1/models` lists them";
                LlmError::new(ErrorKind::InvalidRequest, message).with_param("model")
            })?,
        };
        route.admit(&request.llm_request, config.engine.http(format)?)?;
        request.metadata =
            Some(Metadata::from_headers(|name| str::from_utf8(headers.get(name)?.as_bytes()).ok()));
        let mut caller = Caller::default();
        (caller.headers, caller.store) = (headers, Some(gateway.shared.store.clone()));
        Ok(Self { route: route.clone(), request, caller })
    }
}
