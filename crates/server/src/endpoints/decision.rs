//! `/v1/decision`: where a request would go, for a caller who makes the call itself.

use std::sync::Arc;

use axum::extract::Request;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use switchyard_libsy::Decision;
use switchyard_llm_client::{Decided, Upstream};
use switchyard_protocol::{LlmError, RawJson, WireFormat};
use switchyard_translation::ExchangeContext;

use super::{Admitted, FormatEndpoint};
use crate::config::Config;
use crate::errors::internal;
use crate::intake::{JsonBody, invalid};
use crate::offload::leave_io_thread;
use crate::reply;
use crate::services::Services;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Question<'a> {
    input_format: WireFormat,
    #[serde(borrow)]
    request: &'a RawValue,
}

#[derive(Serialize)]
struct Explanation<'a> {
    selected: Option<Value>,
    fallbacks: Vec<Value>,
    algorithm: Option<&'a str>,
    reason: Option<&'a str>,
    evidence: Option<&'a switchyard_libsy::Evidence>,
    #[serde(skip_serializing_if = "Option::is_none")]
    response: Option<RawJson>,
}

pub(super) async fn decide(
    services: &Arc<Services>,
    config: &Config,
    request: Request,
) -> Result<Response, LlmError> {
    let (head, body) = request.into_parts();
    let body = services.in_flight.read_json(&head.headers, body, &config.server).await?;
    if body.share.is_large() {
        leave_io_thread().await;
    }
    let question: Question<'_> = serde_json::from_slice(&body.bytes).map_err(|cause| {
        invalid(
            if cause.is_data() { 422 } else { 400 },
            format!("the body must hold `input_format` and `request`: {cause}"),
        )
    })?;
    let endpoint = FormatEndpoint::answering(question.input_format.id());
    let inner = JsonBody { bytes: body.bytes.slice_ref(question.request.get().as_bytes()), ..body };
    let mut admitted = Admitted::decode(services, config, &endpoint, head, inner).await?;
    let recorder = Arc::new(admitted.recorder(services));
    let constraints = admitted.reserve(services, Some(&recorder)).await?;
    let Admitted { route, request, caller, .. } = admitted;
    let context = ExchangeContext::for_caller(&request.llm_request);

    let steps = route.run(request.clone(), &caller, constraints.fixed_decision);
    let Decided { decision, response, .. } = route.client().decide(steps, &caller).await?;
    let decision = match response {
        None => decision.map(|it| route.client().apply_windows(it, &request.llm_request)),
        Some(_) => decision,
    };
    let response = match response {
        Some(response) => {
            let body = config.engine.encode_response(
                &endpoint.format,
                &response.llm_response.into_agg().await?,
                &context,
            )?;
            Some(RawJson::parse(body).map_err(internal)?)
        }
        None => None,
    };
    let decision = decision.as_ref();
    let candidates = decision.into_iter().flat_map(Decision::candidates);
    let mut targets = candidates
        .filter_map(|name| route.client().upstream(name))
        .map(|upstream| describe(upstream.likely_deployment(&request.llm_request, &caller)));
    reply::serialized(Explanation {
        selected: targets.next(),
        fallbacks: targets.collect(),
        algorithm: decision.map(|decision| &*decision.algorithm),
        reason: decision.map(|decision| &*decision.reason),
        evidence: decision.map(|decision| &decision.evidence),
        response,
    })
}

fn describe(upstream: &Upstream) -> Value {
    let mut described = json!({
        "target": upstream.name(),
        "model": upstream.config().id,
        "llm_client": {"format": upstream.provider().format(), "base_url": upstream.provider().base_url()},
        "extra_body": upstream.config().extra_body,
    });
    if let Some(name) = upstream.deployment_name() {
        described["deployment"] = name.into();
    }
    described
}
