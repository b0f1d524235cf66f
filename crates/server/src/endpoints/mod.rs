//! What is served at each path. A request goes one way: it is admitted, its key's limits are reserved,
//! its route is run, and the reply is written.

mod admission;
mod arrival;
mod assign;
mod auxiliary;
mod azure_paths;
mod dashboard;
mod decision;
mod feedback;
mod inference;
mod input_only;
mod keys;
mod models;
mod relay;
mod reserve;
mod small_body;
mod standings;
mod status;
mod stored_response;
mod table;
mod turns;
mod usage;

use std::ops::ControlFlow;
use std::sync::Arc;

use axum::extract::Request;
use axum::response::Response;
use http::{HeaderValue, header};
use switchyard_protocol::{ErrorKind, LlmError};
use switchyard_translation::Operation;

use admission::Admitted;
use arrival::Arrival;
pub use dashboard::dashboard_of;
pub(crate) use table::Endpoint;
use table::FormatEndpoint;

use crate::access::{CallerIdentity, PresentedKey};
use crate::config::Config;
use crate::errors::internal;
use crate::services::Services;
use crate::{intake, reply};

pub(crate) async fn serve(
    endpoint: &Endpoint,
    services: &Arc<Services>,
    config: &Config,
    mut request: Request,
) -> Result<Response, LlmError> {
    // Without keys these paths are free for a `fallback_client`.
    let is_unserved = match endpoint {
        Endpoint::Keys => !config.has_keys(),
        Endpoint::Usage => {
            !config.has_keys() && request.extensions().get::<CallerIdentity>().is_none()
        }
        _ => false,
    };
    let endpoint = if is_unserved { &Endpoint::Unknown } else { endpoint };
    let binding = match endpoint {
        Endpoint::OfFormat(endpoint) => config.engine.http(&endpoint.format).ok(),
        _ => None,
    };
    if let Some(binding) = binding
        && let Some(parameter) = binding.key_parameter
    {
        copy_key_to_header(parameter, binding.key_header, &mut request);
    }
    let admitted =
        config.key_set.admit(endpoint.access(), binding, &services.api_keys, &mut request).await;
    let key = request.extensions().get::<PresentedKey>().map(|presented| presented.key.clone());
    let count = |error: &LlmError| services.count_refusal(key.as_ref().map(|it| &*it.name), error);
    if let Err(error) = admitted {
        // The dashboard finds out whether it needs a key by asking without one.
        if !matches!(endpoint, Endpoint::DashboardData) {
            count(&error);
        }
        if let Endpoint::OfFormat(endpoint) = endpoint
            && (endpoint.asked.operation == Operation::Answer || endpoint.is_input_only())
        {
            Arrival::of(services, endpoint, &request).refused(&error);
        }
        intake::discard(request.into_body().into_data_stream());
        return Err(error);
    }
    if let Some(allowed) = endpoint.method().filter(|_| !endpoint.takes(request.method())) {
        let error =
            LlmError::new(ErrorKind::InvalidRequest, format!("this endpoint takes {allowed} only"))
                .with_status(405);
        let mut response = reply::error(&config.engine, &endpoint.error_format(), &error);
        response.headers_mut().insert(header::ALLOW, HeaderValue::from_static(allowed));
        return Ok(response);
    }
    if let Endpoint::OfFormat(endpoint) = endpoint
        && endpoint.relays_other_models
        && config.fallback_client.is_some()
    {
        let relaying = Box::pin(relay::relay_unless_routed(services, config, endpoint, request));
        request = match relaying.await.inspect_err(count)? {
            ControlFlow::Continue(request) => request,
            ControlFlow::Break(response) => return Ok(response),
        };
    }
    let caller = || key.as_deref().ok_or_else(|| internal("the request has no key"));
    // The rare ones are boxed, so that they add nothing to the size of every connection.
    let served = match endpoint {
        Endpoint::OfFormat(endpoint) => match endpoint.asked.operation {
            Operation::Answer => inference::answer(services, config, endpoint, request).await,
            Operation::Count => {
                Box::pin(auxiliary::count(services, config, endpoint, request)).await
            }
            Operation::Compact => {
                Box::pin(auxiliary::compact(services, config, endpoint, request)).await
            }
            Operation::ListModels => models::in_format(config, endpoint, &request),
            _ if endpoint.is_input_only() => {
                Box::pin(input_only::serve(services, config, endpoint, request)).await
            }
            other => Err(LlmError::new(
                ErrorKind::Unsupported,
                format!("the gateway does not serve the operation {other:?}"),
            )),
        },
        Endpoint::Decision => Box::pin(decision::decide(services, config, request)).await,
        Endpoint::Feedback => Box::pin(feedback::accept(services, config, request)).await,
        Endpoint::Keys => Box::pin(keys::manage(services, config, caller()?, request)).await,
        Endpoint::Usage => {
            Box::pin(usage::report(services, config, caller()?, request.into_parts().0.uri)).await
        }
        Endpoint::Unknown => Box::pin(relay::relay(services, config, request)).await,
        Endpoint::StoredResponse => {
            Box::pin(stored_response::serve(services, config, request)).await
        }
        Endpoint::Models => models::list(config, &request),
        Endpoint::Model => models::one(config, &request),
        Endpoint::Stats => reply::serialized(services.stats.report()),
        Endpoint::ResetStats => status::reset(services),
        Endpoint::SessionStats => status::session(services, request.into_parts().0.uri).await,
        Endpoint::Metrics => Box::pin(status::metrics(services, config)).await,
        Endpoint::Dashboard => dashboard::file(request.uri().path()),
        Endpoint::DashboardData => Box::pin(dashboard::data(services, config, request)).await,
        Endpoint::Health => Ok(reply::json(r#"{"status":"ok"}"#)),
        Endpoint::Ready => Box::pin(status::ready(services)).await,
    };
    served.inspect_err(count)
}

/// A key in the query counts as one in the format's header.
fn copy_key_to_header(parameter: &str, header: &'static str, request: &mut Request) {
    let mut query = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    let key = query.find(|(name, _)| name == parameter);
    if let Some(Ok(mut key)) = key.map(|(_, key)| HeaderValue::from_str(&key)) {
        key.set_sensitive(true);
        request.headers_mut().entry(header).or_insert(key);
    }
}
