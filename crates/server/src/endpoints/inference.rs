//! The endpoints at which a model answers, one for each format.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use axum::response::Response;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Either, select};
use http::header;
use switchyard_ledger::OpenRequest;
use switchyard_llm_client::Answer;
use switchyard_protocol::{FormatId, LlmError};
use switchyard_translation::ExchangeContext;
use tokio::time::sleep;

use super::reserve::Constraints;
use super::{Admitted, Arrival, FormatEndpoint};
use crate::config::Config;
use crate::limits::worded_for;
use crate::offload::in_same_place;
use crate::recorder::Recorder;
use crate::reply;
use crate::route::{CheckedTurn, ReplyModel};
use crate::services::Services;
use crate::streaming::{EventBody, Source, as_array};

/// A request on its way through its route.
struct Routed {
    answer: BoxFuture<'static, Result<Answer, LlmError>>,
    context: ExchangeContext,
    recorder: Arc<Recorder>,
    is_streamed: bool,
}

pub(super) async fn answer(
    services: &Arc<Services>,
    config: &Config,
    endpoint: &FormatEndpoint,
    request: Request,
) -> Result<Response, LlmError> {
    let format = &endpoint.format;
    let arrival = Arrival::of(services, endpoint, &request);
    let routed = match Admitted::read(services, config, endpoint, request).await {
        Ok(admitted) => Routed::new(admitted, arrival),
        Err(error) => {
            arrival.refused(&error);
            return Err(error);
        }
    };
    let recorder = routed.recorder.clone();
    let replied = if routed.is_streamed {
        let response = routed.streamed(config, format).await;
        if endpoint.asked.streams_as_array { response.map(as_array) } else { response }
    } else {
        routed.buffered(config, format).await
    };
    if let Err(error) = &replied {
        recorder.ended(error.status(), Some(error));
    }
    reply::with_request_id(replied, recorder.in_ledger().map(OpenRequest::id))
}

async fn reserve_and_route(
    mut admitted: Admitted,
    recorder: Arc<Recorder>,
) -> Result<Answer, LlmError> {
    let Constraints { fixed_decision, ownership } =
        admitted.reserve(recorder.services(), Some(&recorder)).await?;
    let Admitted { route, request, caller, .. } = admitted;
    let client = route.client();
    let to_compact =
        client.asks_to_compact(&request.llm_request).then(|| Box::new(request.llm_request.clone()));
    let checked_turn =
        if to_compact.is_none() { CheckedTurn::of(&route, &request, &caller) } else { None };
    let steps = route.run(request, &caller, fixed_decision);
    let answer = match to_compact {
        // Boxed, so that this rare call adds nothing to the size of every request.
        Some(request) => Box::pin(client.run_compaction(&request, steps, &caller)).await,
        None => client.run(steps, &caller).await,
    };
    let mut answer =
        answer.map_err(|error| worded_for(&recorder.services().limiter, &caller.headers, error))?;
    if let Some(turn) = checked_turn {
        answer = Box::pin(turn.follow(answer)).await;
    }
    if let Some(ownership) = ownership {
        answer.response.llm_response =
            Box::pin(ownership.record(answer.response.llm_response)).await;
    }
    if let Some(trace) = recorder.trace() {
        answer.response.llm_response = trace.follow(answer.response.llm_response);
    }
    Ok(answer)
}

impl Routed {
    fn new(admitted: Admitted, arrival: Arrival<'_>) -> Self {
        let recorder = arrival.admitted(&admitted);
        let Admitted { route, request, caller, .. } = &admitted;
        let mut context = ExchangeContext::for_caller(&request.llm_request);
        if let Some(user_agent) =
            caller.headers.get(header::USER_AGENT).and_then(|value| value.to_str().ok())
        {
            context = context.with_user_agent(user_agent);
        }
        if route.keys.reply_model == ReplyModel::Requested {
            context = context
                .with_reply_model(request.llm_request.model.as_deref().unwrap_or(route.id()));
        }
        let is_streamed = request.llm_request.stream;
        Self {
            answer: reserve_and_route(admitted, recorder.clone()).boxed(),
            context,
            recorder,
            is_streamed,
        }
    }

    async fn buffered(self, config: &Config, format: &FormatId) -> Result<Response, LlmError> {
        let Answer { response, decision, served, .. } = self.answer.await?;
        let whole = response.llm_response.into_agg().await?;
        let mut response =
            reply::json(config.engine.encode_response(format, &whole, &self.context)?);
        reply::explain(response.headers_mut(), decision.as_ref(), served);
        self.recorder.ended(200, None);
        Ok(response)
    }

    /// Holds the status back until there is content or a keep-alive is due, so that an early
    /// failure is a real HTTP error.
    async fn streamed(self, config: &Config, format: &FormatId) -> Result<Response, LlmError> {
        let keepalive = Duration::from_millis(config.server.keepalive_ms.get());
        let mut keepalive_timer = Box::pin(sleep(keepalive));
        let (source, decision, served) = match select(self.answer, &mut keepalive_timer).await {
            Either::Left((answer, _)) => {
                let Answer { response, decision, served, .. } = answer?;
                (Source::Flowing(response.llm_response.into_stream()), decision, served)
            }
            Either::Right(((), answer)) => (Source::Awaited(in_same_place(answer)), None, None),
        };
        let encoder = config.engine.stream_encoder(format, &self.context)?;
        let mut response =
            EventBody::response(source, encoder, self.recorder, keepalive, keepalive_timer);
        reply::explain(response.headers_mut(), decision.as_ref(), served);
        Ok(response)
    }
}
