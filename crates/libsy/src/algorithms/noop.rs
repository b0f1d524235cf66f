//! An answer without a model.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use switchyard_protocol::{LlmError, LlmResponse, Request, Response, text_response};

use super::config::{ConfigError, RouteTable, TargetMention};
use crate::{Algorithm, Driver, async_trait};

/// Answers `OK` itself, and calls no model.
#[derive(Clone, Copy, Debug, Default)]
pub struct Noop;

#[async_trait]
impl Algorithm for Noop {
    async fn route(&self, _: &Driver, request: Request) -> Result<Response, LlmError> {
        let model = request.llm_request.model.unwrap_or_else(|| "switchyard/noop".into());
        let mut reply = text_response(Some(model), "OK");
        reply.id = Some("switchyard-noop".into());
        Ok(match request.llm_request.stream {
            true => LlmResponse::Stream(LlmResponse::Agg(reply).into_stream()).into(),
            false => reply.into(),
        })
    }

    fn name(&self) -> &str {
        "noop"
    }
}

/// Answers `OK` without calling a model, to test a deployment.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NoopConfig {}

impl RouteTable for NoopConfig {
    fn mentions(&self) -> Vec<TargetMention> {
        Vec::new()
    }

    fn build(self) -> Result<Arc<dyn Algorithm>, ConfigError> {
        Ok(Arc::new(Noop))
    }
}
