//! The size of a prompt, from a provider that can count it.

use std::time::Duration;

use bytes::Bytes;
use switchyard_libsy::Purpose;
use switchyard_protocol::{ErrorKind, LlmError, LlmRequest, ModelId};
use switchyard_translation::Operation;

use crate::attempt::Reply;
use crate::call::{Job, Replied};
use crate::{Caller, LlmClient, Upstream};

/// After this an estimate serves better than more waiting.
const DEADLINE: Duration = Duration::from_secs(15);

/// The size of a prompt, as a provider has counted it.
#[doc(hidden)]
#[derive(Debug)]
pub struct ProviderCount {
    /// The number of tokens.
    pub tokens: u64,
    /// The provider's whole reply, if it is in the caller's format.
    pub own_reply: Option<Bytes>,
}

/// The size of a prompt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TokenCount {
    /// Its tokens.
    pub tokens: u64,
    /// Whether no provider counted them.
    pub is_estimate: bool,
}

impl LlmClient {
    /// As [`count_tokens`](Self::count_tokens), with names for the two parts of its result.
    pub async fn token_count(
        &self,
        request: &LlmRequest,
        caller: &Caller,
    ) -> Result<TokenCount, LlmError> {
        let (tokens, was_counted) = self.count_tokens(request, caller).await?;
        Ok(TokenCount { tokens, is_estimate: !was_counted })
    }

    /// The size of a prompt: counted by the first target of the caller's format, or else by the
    /// route's first if it can count, and otherwise estimated. Also returns whether it was counted.
    pub async fn count_tokens(
        &self,
        request: &LlmRequest,
        caller: &Caller,
    ) -> Result<(u64, bool), LlmError> {
        Ok(match self.count(request, caller).await? {
            Some(counted) => (counted.tokens, true),
            None => (request.estimated_tokens(), false),
        })
    }

    /// The count of [`count_tokens`](Self::count_tokens), unless that has to be estimated.
    #[doc(hidden)]
    pub async fn count(
        &self,
        request: &LlmRequest,
        caller: &Caller,
    ) -> Result<Option<ProviderCount>, LlmError> {
        match self.count_at_provider(request, caller).await {
            Ok(counted) => Ok(counted),
            Err(error)
                if matches!(error.status(), 400 | 401 | 413)
                    && error.kind() != ErrorKind::Unsupported =>
            {
                Err(error)
            }
            // Many servers of a format lack this endpoint, and an estimate serves better than an error.
            Err(_) => Ok(None),
        }
    }

    async fn count_at_provider(
        &self,
        request: &LlmRequest,
        caller: &Caller,
    ) -> Result<Option<ProviderCount>, LlmError> {
        let job = Job {
            operation: Operation::Count,
            request,
            metadata: None,
            candidates: &self.counting_targets(request, caller),
            purpose: Purpose::Answer,
            deadline: Some(DEADLINE),
            is_optional: true,
        };
        // Counting is free, so it is no call for an observer to bill.
        let caller = Caller { observer: None, ..caller.clone() };
        let Replied { reply, served, mut open, .. } = *self.perform(&job, &caller).await?;
        open.complete();
        let Reply::Body(body) = reply else { return Ok(None) };
        let format = served.upstream.provider.format();
        let tokens = self.engine.decode_count(format, body.clone())?;
        let own_reply = (request.preservation.source() == Some(format)).then_some(body);
        Ok(Some(ProviderCount { tokens, own_reply }))
    }

    /// Those of the caller's format come first. There are none if the first of all cannot count.
    fn counting_targets(&self, request: &LlmRequest, caller: &Caller) -> Vec<ModelId> {
        let can_count = |upstream: &&Upstream| upstream.endpoint(Operation::Count, false).is_some();
        let usable = self.answering().filter(|upstream| caller.may_use(upstream));
        let mut targets: Vec<_> = usable.map(|it| it.likely_deployment(request, caller)).collect();
        targets.sort_by_key(|upstream| {
            Some(upstream.provider.format()) != request.preservation.source()
        });
        if !targets.first().is_some_and(can_count) {
            return Vec::new();
        }
        targets.into_iter().filter(can_count).map(|upstream| upstream.name().clone()).collect()
    }
}
