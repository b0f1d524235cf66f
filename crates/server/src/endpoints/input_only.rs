//! The endpoints for embeddings, reranking and moderation.

use std::sync::Arc;

use axum::extract::Request;
use axum::response::Response;
use switchyard_ledger::OpenRequest;
use switchyard_protocol::{ErrorKind, LlmError};
use switchyard_translation::Operation;

use super::{Admitted, Arrival, FormatEndpoint};
use crate::config::Config;
use crate::limits::worded_for;
use crate::offload::leave_io_thread;
use crate::recorder::Recorder;
use crate::reply;
use crate::route::{ReplyModel, Route};
use crate::services::Services;

/// The vectors for more inputs than this may be megabytes, though the request is small.
const MOST_INPUTS_ON_IO_THREAD: usize = 16;

pub(super) async fn serve(
    services: &Arc<Services>,
    config: &Config,
    endpoint: &FormatEndpoint,
    request: Request,
) -> Result<Response, LlmError> {
    let arrival = Arrival::of(services, endpoint, &request);
    let admitted = Admitted::read(services, config, endpoint, request)
        .await
        .and_then(|admitted| check_type(&admitted.route).map(|()| admitted))
        .inspect_err(|error| arrival.refused(error))?;
    let recorder = arrival.admitted(&admitted);
    let replied = call(admitted, endpoint.asked.operation, &recorder).await;
    recorder.ended(replied.as_ref().map_or_else(LlmError::status, |_| 200), replied.as_ref().err());
    reply::with_request_id(replied, recorder.in_ledger().map(OpenRequest::id))
}

fn check_type(route: &Route) -> Result<(), LlmError> {
    match route.algorithm().name() {
        "passthrough" => Ok(()),
        other => {
            let message = format!(
                "the route `{}` is of the type `{other}`, and only a `passthrough` route embeds, reranks or moderates",
                route.id()
            );
            Err(LlmError::new(ErrorKind::InvalidRequest, message).with_param("model"))
        }
    }
}

async fn call(
    mut admitted: Admitted,
    operation: Operation,
    recorder: &Arc<Recorder>,
) -> Result<Response, LlmError> {
    let services = recorder.services();
    let constraints = admitted.recall_and_hold(services, Some(recorder)).await?;
    let Admitted { route, request, caller, .. } = admitted;
    if request.llm_request.messages.iter().any(|it| it.content.len() > MOST_INPUTS_ON_IO_THREAD) {
        leave_io_thread().await;
    }
    // A low budget moves the request to another model only if the route itself says so.
    let fixed = constraints.fixed_decision.filter(|_| route.keys.low_budget.is_some());
    let steps = route.run(request.clone(), &caller, fixed);
    let decision = route.client().decide(steps, &caller).await?.decision;
    let candidates: Vec<_> = decision.iter().flat_map(|it| it.candidates()).cloned().collect();
    let requested = request.llm_request.model.as_deref();
    let reply_model = requested.filter(|_| route.keys.reply_model == ReplyModel::Requested);

    let calling =
        route.client().call_input_only(operation, &request, &candidates, reply_model, &caller);
    let (body, served) =
        calling.await.map_err(|error| worded_for(&services.limiter, &caller.headers, error))?;
    let mut response = reply::json(body);
    reply::explain(response.headers_mut(), decision.as_ref(), Some(served));
    Ok(response)
}
