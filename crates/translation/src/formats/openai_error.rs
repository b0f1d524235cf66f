//! Errors as the callers of OpenAI's two formats read them.

use std::borrow::Cow;

use switchyard_protocol::json::Writer;
use switchyard_protocol::{ErrorKind, LlmError};

/// An error in OpenAI's words.
pub(super) struct Failure<'a> {
    pub status: u16,
    kind: &'static str,
    pub code: Option<&'a str>,
    pub message: Cow<'a, str>,
    pub param: Option<&'a str>,
}

impl<'a> Failure<'a> {
    pub(super) fn of(error: &'a LlmError) -> Self {
        const REFUSED: &str = "invalid_request_error";
        let (status, kind, code) = match (error.kind(), error.status()) {
            (ErrorKind::ContextOverflow, _) => (400, REFUSED, Some("context_length_exceeded")),
            (ErrorKind::OutOfCredit, _) => (429, "insufficient_quota", Some("insufficient_quota")),
            (ErrorKind::RateLimited, status) => {
                (status, "rate_limit_error", Some("rate_limit_exceeded"))
            }
            (ErrorKind::Overloaded, _) => (503, "server_error", Some("server_is_overloaded")),
            (ErrorKind::Authentication, status) => {
                (status, REFUSED, error.code().or(Some("invalid_api_key")))
            }
            (ErrorKind::NotFound, status) => {
                (status, REFUSED, error.code().or(Some("model_not_found")))
            }
            (ErrorKind::ContentPolicy, status) => {
                (status, REFUSED, error.code().or(Some("content_policy_violation")))
            }
            (ErrorKind::Timeout, status) => {
                (status, "server_error", error.code().or(Some("upstream_timeout")))
            }
            (_, status @ 400..500) => (status, REFUSED, error.code()),
            (ErrorKind::Internal, status) => {
                (status, "server_error", error.code().or(Some("server_error")))
            }
            (_, status) => (status, "server_error", error.code().or(Some("upstream_error"))),
        };
        // Some clients recognise this error by its message, and look for these words.
        let message = match error.kind() == ErrorKind::ContextOverflow
            && !error.message().contains("maximum context length")
        {
            true => format!(
                "The request exceeds this model's maximum context length: {}",
                error.message()
            )
            .into(),
            false => error.message().into(),
        };
        Self { status, kind, code, message, param: error.param() }
    }

    pub(super) fn write(&self, out: &mut Writer<'_>) {
        out.object_member("error", |out| {
            out.member("message", &*self.message);
            out.member("type", self.kind);
            out.member("param", self.param);
            out.member("code", self.code);
        });
    }
}
