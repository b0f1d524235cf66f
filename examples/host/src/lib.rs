//! A host that has a gateway of its own. It routes and translates with the libraries, and makes the
//! provider calls itself, with a client that hands it parsed events.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use serde_json::Value;
use switchyard_libsy::{Algorithm, CallLlmRequest, Step};
use switchyard_protocol::{
    ErrorKind, FormatId, LlmError, LlmResponse, ModelId, RawEvent, Response,
};
use switchyard_translation::{ExchangeContext, Target, TranslationEngine};

/// The host's own way to call a provider: a request body in, the payloads of its events out.
pub type Provider = Box<dyn Fn(&[u8]) -> Vec<Value>>;

/// The targets that an algorithm can name, and the engine that speaks their formats.
#[derive(Default)]
pub struct Host {
    /// Translates. A host registers any codecs of its own here.
    pub engine: TranslationEngine,
    /// Each target and its provider, by name.
    pub targets: HashMap<ModelId, (Target, Provider)>,
}

impl Host {
    /// The events for a caller who sent `body` in `format`.
    pub async fn serve(
        &self,
        algorithm: Arc<dyn Algorithm>,
        format: &FormatId,
        body: &Value,
    ) -> Result<Vec<RawEvent>, LlmError> {
        let request = self.engine.decode_request(format, body.to_string().into())?;
        let mut encoder = self
            .engine
            .stream_encoder(format, &ExchangeContext::for_caller(&request.llm_request))?;
        let mut sent = Vec::new();
        let mut steps = algorithm.run_stream(request);
        while let Some(step) = steps.next().await {
            match step? {
                Step::CallLlm(call) => {
                    let result = self.call(&call);
                    call.respond(result);
                }
                Step::ReturnToAgent(response) => {
                    let mut events = response.llm_response.into_stream();
                    while let Some(event) = events.next().await {
                        sent.extend(self.engine.encode_stream_event(&mut encoder, &event));
                    }
                    sent.extend(self.engine.finish_stream(&mut encoder));
                }
                _ => {}
            }
        }
        Ok(sent)
    }

    fn call(&self, call: &CallLlmRequest) -> Result<Response, LlmError> {
        let name = &call.candidates[0];
        let unknown = || LlmError::new(ErrorKind::NotFound, format!("there is no target `{name}`"));
        let (target, provider) = self.targets.get(name).ok_or_else(unknown)?;
        let encoded = self.engine.encode_request(&call.request.llm_request, target)?;

        let mut decoder = self.engine.stream_decoder(&target.format, &encoded.context)?;
        let payloads = provider(&encoded.body.to_bytes()).into_iter();
        let mut events: Vec<_> = payloads
            .map(|payload| self.engine.decode_stream_event(&mut decoder, payload))
            .collect();
        events.extend(decoder.finish());

        let mut response = Response::from(LlmResponse::Stream(stream::iter(events).boxed()));
        response.set_served_model(name);
        Ok(response)
    }
}
