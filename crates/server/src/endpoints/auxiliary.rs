//! Counting tokens, compacting, and paths that the gateway does not know.

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use http::HeaderValue;
use switchyard_protocol::{ErrorKind, FormatId, LlmError};

use super::Admitted;
use crate::{Config, Gateway, reply};

pub(super) async fn count(
    gateway: &Gateway,
    config: &Config,
    format: &FormatId,
    request: Request,
) -> Result<Response, LlmError> {
    let Admitted { route, mut request, caller } =
        Admitted::read(gateway, config, format, request).await?;
    route.client().recall(&mut request.llm_request, &caller).await;
    let (tokens, was_counted) = route.client().count_tokens(&request.llm_request, &caller).await?;
    let mut response = reply::json(config.engine.encode_count(format, tokens)?);
    let method = if was_counted { "counted" } else { "estimated" };
    response.headers_mut().insert("x-switchyard-token-count", HeaderValue::from_static(method));
    Ok(response)
}

pub(super) async fn compact(
    gateway: &Gateway,
    config: &Config,
    format: &FormatId,
    request: Request,
) -> Result<Response, LlmError> {
    let Admitted { route, request, caller } =
        Admitted::read(gateway, config, format, request).await?;
    route.client().compact(request.llm_request, &caller).await.map(reply::json)
}

pub(super) async fn relay(
    gateway: &Gateway,
    config: &Config,
    request: Request,
) -> Result<Response, LlmError> {
    let (head, body) = request.into_parts();
    let Some(provider) = &config.fallback_client else {
        let message = format!(
            "nothing is served at `{:.200}`; an OpenAI client's base URL ends in `/v1`, and an Anthropic client's does not",
            head.uri.path()
        );
        return Err(LlmError::new(ErrorKind::NotFound, message).with_code("endpoint_not_found"));
    };
    let body = gateway.shared.in_flight.read(body, &config.server).await?;
    Ok(provider.relay(http::Request::from_parts(head, body)).await?.map(Body::from_stream))
}
