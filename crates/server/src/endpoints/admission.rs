//! The first step of a request: reads it, finds its route, and refuses what that route or its key
//! does not allow.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use axum::extract::Request;
use http::HeaderMap;
use http::request::Parts;
use switchyard_llm_client::Caller;
use switchyard_protocol::{ErrorKind, LlmError, Metadata};

use super::FormatEndpoint;
use crate::access::{Key, PresentedKey};
use crate::capture::OpenCapture;
use crate::config::Config;
use crate::errors::unknown_model;
use crate::in_flight::Share;
use crate::intake::JsonBody;
use crate::limits::Limits;
use crate::recorder::Recorder;
use crate::refusal::Cause;
use crate::route::Route;
use crate::services::Services;

/// A request that has been read, and that its route has accepted.
pub(super) struct Admitted {
    pub(super) route: Arc<Route>,
    pub(super) request: switchyard_protocol::Request,
    pub(super) caller: Caller,
    pub(super) key: Option<Arc<Key>>,
    /// The key's, or else those that all callers share.
    pub(super) limits: Option<Arc<Limits>>,
    pub(super) share: Arc<Share>,
    pub(super) capture: Option<Arc<OpenCapture>>,
}

impl Admitted {
    pub(super) async fn read(
        services: &Services,
        config: &Config,
        endpoint: &FormatEndpoint,
        request: Request,
    ) -> Result<Self, LlmError> {
        let (head, body) = request.into_parts();
        let body = services.in_flight.read_json(&head.headers, body, &config.server).await?;
        Self::decode(services, config, endpoint, head, body).await
    }

    pub(super) async fn decode(
        services: &Services,
        config: &Config,
        endpoint: &FormatEndpoint,
        head: Parts,
        body: JsonBody,
    ) -> Result<Self, LlmError> {
        let (presented, headers) = (head.extensions.get::<PresentedKey>(), head.headers);
        let key = presented.map(|presented| presented.key.clone());
        let capture = head.extensions.get::<Arc<OpenCapture>>().cloned();
        if let Some(capture) = &capture {
            capture.received(&body.bytes, key.as_ref().map(|key| key.name.as_str()));
        }
        let mut request = body.decode(&config.engine, &endpoint.format, &endpoint.asked).await?;
        let route = match request.llm_request.model.as_deref() {
            // The default route would embed with another model than the one that was asked for.
            model
                if endpoint.is_input_only()
                    && model.and_then(|it| config.named_route(it)).is_none() =>
            {
                return Err(no_own_route(model));
            }
            Some(model) => config.route_for(model, key.as_deref())?.for_model(model)?,
            None => config
                .default_route()
                .filter(|it| !it.is_wildcard())
                .cloned()
                .ok_or_else(|| no_own_route(None))?,
        };
        if let Some(presented) = presented {
            presented.check_route(&route)?;
        }
        route.admit(&request.llm_request, config.engine.http(&endpoint.format)?)?;
        if let Some(check) = route.check()
            && services.is_exposed.load(Relaxed)
        {
            check
                .admit_from_afar(route.id(), key.as_ref().is_some_and(|key| key.allows_commands))?;
        }
        route.check_login(&headers)?;
        request.metadata = Some(metadata_of(&headers));
        let mut caller = Caller::default();
        caller.headers = headers;
        // An agent's user only knows the route's name, and sees no headers.
        caller.names_failed_targets =
            services.serves_only_agents.load(Relaxed) || caller.agent().is_some();
        caller.store = Some(services.tenants.memories(key.as_ref().map(|key| &*key.name)));
        caller.required_labels = key.as_ref().and_then(|key| key.required_labels.clone());
        route.admit_labels(&request, &caller).map_err(|error| Cause::Labels.mark(error))?;
        let limits = key.as_ref().map(|key| &key.limits).or(config.key_set.shared_limits.as_ref());
        let limits = limits.cloned();
        Ok(Self { route, request, caller, key, limits, share: body.share, capture })
    }

    /// Makes the recorder that hears of this request's calls, for the ledger and the key's limits.
    pub(super) fn recorder(&self, services: &Arc<Services>) -> Recorder {
        let mut recorder = Recorder::new(
            services,
            &self.route,
            &self.request,
            &self.caller.headers,
            self.key.as_ref(),
        );
        if let Some(capture) = &self.capture {
            recorder.add_capture(capture.clone(), &self.route, &self.request);
        }
        recorder
    }
}

/// Some thirty names are asked for. To compare each with the few headers is quicker than to hash it.
fn metadata_of(headers: &HeaderMap) -> Metadata {
    let given = Vec::from_iter(headers.iter().map(|(name, value)| (name.as_str(), value)));
    Metadata::from_headers(|wanted| {
        let (_, value) = given.iter().find(|(name, _)| *name == wanted)?;
        str::from_utf8(value.as_bytes()).ok()
    })
}

fn no_own_route(model: Option<&str>) -> LlmError {
    let advice = "set `model` to the id of a route, as `/v1/models` lists them";
    let Some(model) = model else {
        let message = format!("`model` is missing; {advice}");
        return LlmError::new(ErrorKind::InvalidRequest, message).with_param("model");
    };
    unknown_model(model, advice)
}
