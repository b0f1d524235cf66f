//! Calls that a caller's own subscription pays for.

use http::HeaderMap;
use switchyard_protocol::{ErrorKind, LlmError};

use crate::{Provider, headers};

impl Provider {
    /// Whether its callers' subscriptions pay for its calls.
    #[doc(hidden)]
    pub fn is_subscription(&self) -> bool {
        self.config.subscription
    }

    /// Refuses a caller who brings an API key in place of a login. That would be billed, and no
    /// ledger or budget would know.
    #[doc(hidden)]
    pub fn check_login(&self, caller: &HeaderMap) -> Result<(), LlmError> {
        if !self.config.subscription {
            return Ok(());
        }
        let has_key = headers::text(caller, "x-api-key").is_some_and(|key| !key.is_empty())
            || headers::text(caller, "authorization").is_some_and(|it| it.contains("sk-ant-api"));
        if !has_key {
            return Ok(());
        }
        let message = "this request has an API key, but the route is for a subscription's login. \
            Remove the key, and any `apiKeyHelper`, from Claude Code's settings and sign in with `/login`, \
            or leave out `--subscription` to pay with the key";
        Err(LlmError::new(ErrorKind::InvalidRequest, message))
    }
}
