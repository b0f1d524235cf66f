//! The check that a host supplies: a function from a reply to a verdict.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::Serialize;
use switchyard_protocol::{AggLlmResponse, LlmRequest, ModelId};

/// A reply that ends a turn, as a check sees it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CheckInput {
    /// The target that replied.
    pub model: ModelId,
    /// The reply's text.
    pub text: String,
    /// What the caller asked.
    pub request: LlmRequest,
    /// The whole reply.
    pub reply: AggLlmResponse,
}

impl CheckInput {
    /// The `reply` that `model` gave to `request`.
    pub fn new(model: ModelId, request: LlmRequest, reply: AggLlmResponse) -> Self {
        Self { model, text: reply.joined_text().to_string(), request, reply }
    }
}

/// What a check says of a reply.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// The reply is good.
    Pass,
    /// The reply is not good.
    Fail {
        /// Why, for the next model to read.
        feedback: String,
    },
    /// The check hung or broke. The reply counts as failed.
    Broken {
        /// What went wrong. It goes into the decision's reason, so it must not quote the conversation.
        cause: String,
        /// What the check had said by then, if anything.
        feedback: String,
    },
}

impl Verdict {
    /// A check that broke for `cause` before it had said anything.
    pub fn broken(cause: impl Into<String>) -> Self {
        Self::Broken { cause: cause.into(), feedback: String::new() }
    }

    /// `passed`, `failed` or `broken`, as evidence and metrics name it.
    #[doc(hidden)]
    pub fn name(&self) -> &'static str {
        match self {
            Self::Pass => "passed",
            Self::Fail { .. } => "failed",
            Self::Broken { .. } => "broken",
        }
    }
}

pub(crate) type Check = Arc<dyn Fn(CheckInput) -> BoxFuture<'static, Verdict> + Send + Sync>;
