//! Why a request was refused or a model call failed, in no provider's terms.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{FormatId, Usage};

/// The class of a failure. It decides the status, the retry and the wording in each format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request is malformed, or the provider found fault with it.
    InvalidRequest,
    /// The request needs something that the target cannot give. Another target might.
    Unsupported,
    /// The prompt does not fit the model's context window.
    ContextOverflow,
    /// The provider's safety filter refused the prompt.
    ContentPolicy,
    /// The provider does not accept the signed reasoning in the history.
    ReasoningRejected,
    /// The credential is missing or wrong.
    Authentication,
    /// The credential does not allow this.
    Permission,
    /// The model or path is unknown.
    NotFound,
    /// The body is over a size limit.
    TooLarge,
    /// The account has no credit left, so waiting does not help.
    OutOfCredit,
    /// Too many requests.
    RateLimited,
    /// The server has no capacity at the moment.
    Overloaded,
    /// The provider reported a failure of its own, in a reply or inside a stream.
    Provider,
    /// A deadline passed.
    Timeout,
    /// The connection failed, or ended before the reply did.
    Transport,
    /// The provider's bytes are not a reply in its format.
    Decode,
    /// The host or an algorithm failed.
    Internal,
}

impl ErrorKind {
    /// The HTTP status of such a failure, where no provider gave one.
    pub fn status(self) -> u16 {
        match self {
            Self::InvalidRequest
            | Self::Unsupported
            | Self::ContextOverflow
            | Self::ContentPolicy
            | Self::ReasoningRejected => 400,
            Self::Authentication => 401,
            Self::Permission => 403,
            Self::NotFound => 404,
            Self::TooLarge => 413,
            Self::OutOfCredit | Self::RateLimited => 429,
            Self::Internal => 500,
            Self::Provider | Self::Transport | Self::Decode => 502,
            Self::Overloaded => 503,
            Self::Timeout => 504,
        }
    }

    /// The class that an HTTP error status stands for.
    pub fn from_status(status: u16) -> Self {
        match status {
            401 => Self::Authentication,
            402 => Self::OutOfCredit,
            403 => Self::Permission,
            404 => Self::NotFound,
            408 | 504 => Self::Timeout,
            413 => Self::TooLarge,
            429 => Self::RateLimited,
            // 498 is Groq's, for a tier that has no capacity.
            498 | 503 | 529 => Self::Overloaded,
            400..500 => Self::InvalidRequest,
            _ => Self::Provider,
        }
    }
}

/// The sizes that a provider named when it reported a context overflow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overflow {
    /// Tokens in the prompt, without the output limit. It is 0 if the provider refused the output
    /// limit for the window's size without counting the prompt.
    pub prompt_tokens: u64,
    /// Tokens that the model takes.
    pub window: u64,
}

/// A refused request or a failed model call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{}", .0.message)]
pub struct LlmError(Box<Details>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Details {
    kind: ErrorKind,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    param: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    overflow: Option<Overflow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u64>,
    #[serde(skip)]
    headers: Vec<(String, String)>,
    #[serde(skip)]
    retry_after: Option<Duration>,
    #[serde(skip)]
    should_retry: Option<bool>,
    #[serde(skip)]
    body: Option<(FormatId, Bytes)>,
    #[serde(skip)]
    forbids_fallback: bool,
    #[serde(skip)]
    usage: Option<Box<Usage>>,
}

impl LlmError {
    /// A failure of this class. The message is for the caller to read.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            status: None,
            code: None,
            param: None,
            overflow: None,
            max_output_tokens: None,
            headers: Vec::new(),
            retry_after: None,
            should_retry: None,
            body: None,
            forbids_fallback: false,
            usage: None,
        }))
    }

    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What went wrong, in words.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The HTTP status that was set, or else the usual one for the class.
    pub fn status(&self) -> u16 {
        self.0.status.unwrap_or(self.0.kind.status())
    }

    /// A code for programs.
    pub fn code(&self) -> Option<&str> {
        self.0.code.as_deref()
    }

    /// The request field at fault.
    pub fn param(&self) -> Option<&str> {
        self.0.param.as_deref()
    }

    /// The sizes behind a context overflow, if the provider named them.
    pub fn overflow(&self) -> Option<Overflow> {
        self.0.overflow
    }

    /// The highest output limit that the model takes, if the provider refused a higher one.
    pub fn max_output_tokens(&self) -> Option<u64> {
        self.0.max_output_tokens
    }

    /// The provider's headers that the caller should get too, such as its request id.
    pub fn headers(&self) -> &[(String, String)] {
        &self.0.headers
    }

    /// How long the provider asked to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// Whether a retry can help, if the provider said so.
    pub fn should_retry(&self) -> Option<bool> {
        self.0.should_retry
    }

    /// Whether another target may do better. If not, the request is at fault, or the operator has to know.
    pub fn allows_fallback(&self) -> bool {
        use ErrorKind::*;
        match self.kind() {
            _ if self.0.forbids_fallback => false,
            Transport | Timeout | Decode | Provider | Overloaded | RateLimited => true,
            ContextOverflow | ContentPolicy | Unsupported | OutOfCredit | Permission => true,
            _ => self.invites_retry(),
        }
    }

    /// Providers' SDKs also retry a conflict, and whatever the provider asks them to.
    #[doc(hidden)]
    pub fn invites_retry(&self) -> bool {
        self.should_retry().unwrap_or(self.status() == 409)
    }

    /// The provider's own error body and its format, which a caller of that format gets unchanged.
    pub fn body(&self) -> Option<(&FormatId, &Bytes)> {
        self.0.body.as_ref().map(|(format, body)| (format, body))
    }

    /// The tokens that the provider bills although the reply failed.
    #[doc(hidden)]
    pub fn usage(&self) -> Option<&Usage> {
        self.0.usage.as_deref()
    }

    /// Replaces the class, and with it the status.
    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        (self.0.kind, self.0.status) = (kind, None);
        self
    }

    /// Replaces the message, and so drops the provider's body.
    pub fn with_message(mut self, message: impl Into<String>) -> Self {
        self.0.message = message.into();
        self.0.body = None;
        self
    }

    /// Puts `context` before the message. A caller of the provider's format still gets its body.
    pub fn with_context(mut self, context: &str) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// Sets [`status`](Self::status).
    pub fn with_status(mut self, status: u16) -> Self {
        self.0.status = Some(status);
        self
    }

    /// Sets [`code`](Self::code).
    pub fn with_code(mut self, code: impl Into<String>) -> Self {
        self.0.code = Some(code.into());
        self
    }

    /// Sets [`param`](Self::param).
    pub fn with_param(mut self, param: impl Into<String>) -> Self {
        self.0.param = Some(param.into());
        self
    }

    /// Sets [`overflow`](Self::overflow).
    pub fn with_overflow(mut self, overflow: Overflow) -> Self {
        self.0.overflow = Some(overflow);
        self
    }

    /// Sets [`max_output_tokens`](Self::max_output_tokens).
    pub fn with_max_output_tokens(mut self, limit: u64) -> Self {
        self.0.max_output_tokens = Some(limit);
        self
    }

    /// Adds to [`headers`](Self::headers).
    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.headers.push((name.into(), value.into()));
        self
    }

    /// Sets [`retry_after`](Self::retry_after).
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        self.0.retry_after = Some(wait);
        self
    }

    /// Sets [`should_retry`](Self::should_retry).
    pub fn with_should_retry(mut self, should_retry: bool) -> Self {
        self.0.should_retry = Some(should_retry);
        self
    }

    /// Has it go to the caller, though its kind [allows a fallback](Self::allows_fallback).
    #[doc(hidden)]
    pub fn without_fallback(mut self) -> Self {
        self.0.forbids_fallback = true;
        self
    }

    /// Sets [`usage`](Self::usage).
    #[doc(hidden)]
    pub fn with_usage(mut self, usage: Option<Box<Usage>>) -> Self {
        self.0.usage = usage;
        self
    }

    /// Sets [`body`](Self::body).
    pub fn with_body(mut self, format: FormatId, body: Bytes) -> Self {
        self.0.body = Some((format, body));
        self
    }
}
