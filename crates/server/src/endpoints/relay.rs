//! What goes to the `fallback_client`: paths that the gateway does not know, and at some that it
//! does know, models that name no route.

use std::ops::ControlFlow;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use http::header;
use switchyard_protocol::LlmError;

use super::FormatEndpoint;
use crate::access::PresentedKey;
use crate::config::Config;
use crate::errors::endpoint_not_found;
use crate::intake::is_json;
use crate::offload::leave_io_thread;
use crate::services::Services;

pub(super) async fn relay(
    services: &Arc<Services>,
    config: &Config,
    request: Request,
) -> Result<Response, LlmError> {
    let (mut head, body) = request.into_parts();
    let Some(provider) = &config.fallback_client else {
        let path = head.uri.path();
        let hint = match path.strip_prefix("/v1/") {
            _ if path == "/" => "the dashboard is at `/ui`",
            Some(rest) if !rest.starts_with("v1/") => {
                "a `fallback_client` in the config would be passed such paths"
            }
            _ => "an OpenAI client's base URL ends in `/v1`, and an Anthropic client's does not",
        };
        let message = format!("nothing is served at `{path:.200}`; {hint}");
        return Err(endpoint_not_found(message));
    };
    let body = services.in_flight.read(body, &config.server).await?;
    if let Some(presented) = head.extensions.get::<PresentedKey>() {
        presented.check_relay(provider)?;
        services.limiter.count_request(&presented.key.limits).await?;
        config.key_set.remove_keys(&services.api_keys, &mut head);
    }
    Ok(provider.relay(http::Request::from_parts(head, body)).await?.map(Body::from_stream))
}

/// Relays `request` if its model names no route, and otherwise gives it back.
pub(super) async fn relay_unless_routed(
    services: &Arc<Services>,
    config: &Config,
    endpoint: &FormatEndpoint,
    request: Request,
) -> Result<ControlFlow<Response, Request>, LlmError> {
    if !is_json(request.headers()) {
        return relay(services, config, request).await.map(ControlFlow::Break);
    }
    let (mut head, body) = request.into_parts();
    let body = services.in_flight.read_json(&head.headers, body, &config.server).await?;
    if body.share.is_large() {
        leave_io_thread().await;
    }
    // It has been unpacked.
    head.headers.remove(header::CONTENT_ENCODING);
    head.headers.remove(header::CONTENT_LENGTH);
    let model = config.engine.model_named(&endpoint.asked, body.bytes.clone());
    let request = Request::from_parts(head, Body::from(body.bytes));
    match model.is_some_and(|model| config.named_route(&model).is_some()) {
        true => Ok(ControlFlow::Continue(request)),
        false => relay(services, config, request).await.map(ControlFlow::Break),
    }
}
