//! Asks one target, and tells what that cost.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, ensure};
use serde_json::json;
use switchyard_libsy::{Call, Price, Purpose};
use switchyard_llm_client::{CallRecord, Caller, LlmClient, Observer, Upstream};
use switchyard_protocol::{AggLlmResponse, LlmError, LlmRequest, Message, Role, Usage};
use switchyard_server::Config;
use switchyard_translation::TranslationEngine;

use super::journal::Key;

/// What a chat template may add to a prompt.
const TEMPLATE_TOKENS: u64 = 64;

pub(super) struct Model {
    client: LlmClient,
    pub(super) max_tokens: u64,
    /// Changes with whatever in the config could change an answer.
    pub(super) key: Key,
}

/// A call that has ended. One that failed may have cost something too.
pub(super) struct Called {
    pub(super) reply: Result<AggLlmResponse, LlmError>,
    pub(super) cost: Option<f64>,
}

impl Model {
    pub(super) fn find(config: &Config, name: &str, max_tokens: u64) -> anyhow::Result<Self> {
        let targets = config.targets();
        let target = targets.iter().find(|it| it.name().as_str() == name).with_context(|| {
            let known: Vec<_> = targets.iter().map(|it| it.name().as_str()).collect();
            format!("no target is named `{name}`; the targets are: {}", known.join(", "))
        })?;
        ensure!(!target.is_wildcard(), "`{name}` has a star in its `id`, and so is no one model");
        ensure!(
            target.deployments().all(|it| it.provider().forwarded_family().is_none()),
            "`{name}` takes each caller's own API key; give its client an `api_key_env`, or name \
             other targets with `--target`"
        );
        // The address is left out, since a local server may come back on another port.
        let own = target.config();
        let settings = json!([own.system_prompt, own.reasoning_effort, own.extra_body]);
        let key = Key::of(&(name, own.id.as_str(), settings));
        let client = LlmClient::new(TranslationEngine::default(), [target.clone()]);
        Ok(Self { client, max_tokens, key })
    }

    /// The target's name, which is the model's name in the rows.
    pub(super) fn name(&self) -> &str {
        self.target().name().as_str()
    }

    /// The model's name at its provider.
    pub(super) fn id(&self) -> &str {
        self.target().config().id.as_str()
    }

    pub(super) fn price(&self) -> Option<Price> {
        self.target().billed_price()
    }

    /// What a call of these sizes costs, or nothing without a price.
    pub(super) fn cost(&self, prompt_tokens: u64, reply_tokens: u64) -> f64 {
        let usage = Usage::new(prompt_tokens + TEMPLATE_TOKENS, reply_tokens.min(self.max_tokens));
        self.price().map_or(0.0, |price| price.cost(&usage))
    }

    /// The size of the system prompt that the target adds to a request for an answer.
    pub(super) fn added_bytes(&self) -> usize {
        self.target().config().system_prompt.as_ref().map_or(0, String::len)
    }

    pub(super) fn request(&self, system: Option<&str>, text: &str) -> LlmRequest {
        let mut request = LlmRequest::default();
        request.messages.push(Message::text(Role::User, text.to_owned()));
        if let Some(system) = system {
            request.prepend_instruction(system.to_owned());
        }
        request.limit_output(self.max_tokens);
        request
    }

    pub(super) async fn call(&self, purpose: Purpose, request: LlmRequest) -> Called {
        let (observer, mut caller) = (Arc::new(CostObserver::default()), Caller::default());
        caller.observer = Some(observer.clone());
        let mut call = Call::new(purpose, request.into(), [self.target().name().clone()]);
        // Nobody waits for this judge, and no grade can be had without it.
        (call.deadline, call.is_optional) = (None, false);
        let reply = match self.client.call(&call, &caller).await {
            Ok((response, _)) => response.llm_response.into_agg().await,
            Err(error) => Err(error),
        };
        Called { reply, cost: observer.0.get().copied().flatten() }
    }

    fn target(&self) -> &Upstream {
        &self.client.upstreams()[0]
    }
}

/// Hears what a call to one target cost.
#[derive(Default)]
struct CostObserver(OnceLock<Option<f64>>);

impl Observer for CostObserver {
    fn called(&self, call: &CallRecord) {
        self.0.get_or_init(|| call.cost());
    }
}
