//! A request or reply together with what the host knows about it.

use crate::{LlmRequest, LlmResponse, Metadata, ModelId, RawJson};

/// What an algorithm routes.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The conversation and its settings. Encoders read this and nothing else.
    pub llm_request: LlmRequest,
    /// The whole body as received, for the host alone.
    pub raw_request: Option<RawJson>,
    /// Who is asking, and as part of what.
    pub metadata: Option<Metadata>,
}

impl From<LlmRequest> for Request {
    fn from(llm_request: LlmRequest) -> Self {
        Self { llm_request, ..Self::default() }
    }
}

/// A model's answer.
#[derive(Debug)]
pub struct Response {
    /// The reply, whole or streamed.
    pub llm_response: LlmResponse,
    /// What the host noted about the call.
    pub metadata: Option<Metadata>,
}

impl Response {
    /// The target that answered, after any fallback.
    pub fn served_model(&self) -> Option<&ModelId> {
        self.metadata.as_ref()?.served_model.as_ref()
    }

    /// Records the target that answered.
    pub fn set_served_model(&mut self, model: &ModelId) {
        self.metadata.get_or_insert_default().served_model = Some(model.clone());
    }
}

impl<T: Into<LlmResponse>> From<T> for Response {
    fn from(llm_response: T) -> Self {
        Self { llm_response: llm_response.into(), metadata: None }
    }
}
