//! The gateway's own errors that several of its parts give.

use switchyard_protocol::{ErrorKind, LlmError};

use crate::refusal::Cause;

pub(crate) fn internal(cause: impl ToString) -> LlmError {
    LlmError::new(ErrorKind::Internal, cause.to_string())
}

pub(crate) fn invalid_query(message: impl Into<String>) -> LlmError {
    LlmError::new(ErrorKind::InvalidRequest, message).with_code("invalid_query")
}

pub(crate) fn endpoint_not_found(message: impl Into<String>) -> LlmError {
    LlmError::new(ErrorKind::NotFound, message).with_code("endpoint_not_found")
}

/// `advice` says how to name a route that exists.
pub(crate) fn unknown_model(model: &str, advice: &str) -> LlmError {
    let message = format!("no route is named `{model:.200}`; {advice}");
    let error = LlmError::new(ErrorKind::NotFound, message).with_code("model_not_found");
    Cause::UnknownModel.mark(error.with_param("model"))
}
