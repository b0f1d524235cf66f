//! One model at one provider.

mod deployments;
mod wildcard;

use std::fmt;
use std::sync::Arc;

use http::Uri;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;
use switchyard_catalog::Catalog;
use switchyard_libsy::Price;
use switchyard_libsy::labels::check_labels;
use switchyard_protocol::{LlmError, LlmRequest, ModelId, RawJson, Text};
use switchyard_translation::{InputApi, Operation, Profile, Target, decision_formats};
use tokio::time::Instant;

pub use self::wildcard::CompleteConfig;
use crate::breaker::Breaker;
use crate::deployment::Deployment;
use crate::learned::Learned;
use crate::platform::PlatformCall;
use crate::progress::HiddenReasoning;
use crate::quota::SpentQuotas;
use crate::{Provider, SettingError, TargetConfig, headers, profile};

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
/// Sizes are estimated, so a prompt has to exceed a window by this factor to be sure not to fit.
const ESTIMATE_MARGIN: f64 = 1.25;
/// These have limits and failures of their own, which must not take out a model that answers.
const OWN_BREAKERS: [Operation; 4] =
    [Operation::Count, Operation::Embed, Operation::Rerank, Operation::Moderate];

/// A target, ready to be called.
#[derive(Clone)]
pub struct Upstream {
    name: ModelId,
    config: TargetConfig,
    pub(crate) provider: Arc<Provider>,
    pub(crate) target: Target,
    pub(crate) system_prompt: Option<Text>,
    breaker: Arc<Breaker>,
    /// One for each of `OWN_BREAKERS`.
    other_breakers: [Arc<Breaker>; OWN_BREAKERS.len()],
    endpoints: Arc<[Endpoint]>,
    pub(crate) learned: Arc<Learned>,
    pub(crate) spent_quotas: Arc<SpentQuotas>,
    pub(crate) hidden_reasoning: Arc<HiddenReasoning>,
    pub(crate) catalog: Catalog,
    pub(crate) key_header: Option<(HeaderName, HeaderValue)>,
    /// Present if it is one of the deployments of its target.
    pub(crate) deployment: Option<Arc<Deployment>>,
    /// If it has any, they are called in its place.
    pub(crate) deployments: Vec<Arc<Upstream>>,
    /// The `id` in the config, if a star there stands for a caller's text.
    pattern: Option<ModelId>,
}

/// Where one kind of call to a target goes.
pub(crate) struct Endpoint {
    operation: Operation,
    stream: bool,
    usual_path: Option<String>,
    pub(crate) url: Uri,
}

impl fmt::Debug for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Upstream")
            .field("name", &self.name)
            .field("model", &self.config.id)
            .field("provider", &self.provider)
            .finish_non_exhaustive()
    }
}

impl Upstream {
    /// Checks `config`. Algorithms know the target as `name`.
    pub fn new(
        name: &str,
        config: TargetConfig,
        provider: Arc<Provider>,
    ) -> Result<Self, SettingError> {
        Self::with_catalog(name, config, provider, &Catalog::built_in())
    }

    /// As [`new`](Self::new), with what `catalog` lists of the model.
    #[doc(hidden)]
    pub fn with_catalog(
        name: &str,
        mut config: TargetConfig,
        provider: Arc<Provider>,
        catalog: &Catalog,
    ) -> Result<Self, SettingError> {
        config.labels.retain(|label| !provider.labels().contains(label));
        config.labels.extend_from_slice(provider.labels());
        check_labels(&config.labels).map_err(|problem| SettingError::new("labels", problem))?;
        let model = config.id.as_str();
        if model.is_empty() || model.trim() != model {
            return Err(SettingError::new("id", "must not be empty, or start or end with a space"));
        }
        if config.model_name().is_empty() {
            return Err(SettingError::new("model", "must not be blank"));
        }
        let effort = config.reasoning_effort.as_deref().map(str::trim);
        if effort == Some("") {
            return Err(SettingError::new("reasoning_effort", "must not be blank"));
        }
        if config.price.is_some_and(|price| !price.is_valid()) {
            return Err(SettingError::new("price", "must hold numbers that are 0 or more"));
        }
        let mut target = Target::new(provider.format().clone());
        target.model = Some(model.to_owned());
        target.origin = provider.config.origin.as_ref().unwrap_or(&provider.name).clone();
        target.profile =
            profile::resolve(&provider.config, Some(&config), config.model_name(), catalog)?;
        target.reasoning_effort = effort.map(|effort| effort.to_ascii_lowercase().into());
        target.omit_body_fields.clone_from(&config.omit_body_fields);
        let reasoning = provider.config.responses_reasoning;
        target.reasoning_items = reasoning.map(|it| it.items(target.profile.name(), model));
        let raw = |(name, value): (&String, &Value)| (name.clone(), RawJson::from(value.clone()));
        target.extra_body = config.extra_body.iter().map(raw).collect();
        Ok(Self {
            name: name.into(),
            system_prompt: config
                .system_prompt
                .clone()
                .filter(|text| !text.trim().is_empty())
                .map(Text::from),
            breaker: provider.breaker(name, model, Operation::Answer),
            other_breakers: OWN_BREAKERS.map(|operation| provider.breaker(name, model, operation)),
            endpoints: endpoints(&provider, model)?.into(),
            learned: Arc::default(),
            spent_quotas: Arc::default(),
            hidden_reasoning: Arc::default(),
            catalog: catalog.clone(),
            key_header: provider
                .key
                .as_deref()
                .map(|key| key_header(key, &provider, &target.profile))
                .transpose()?,
            deployment: None,
            deployments: Vec::new(),
            pattern: None,
            config,
            provider,
            target,
        })
    }

    /// Its name in the config, and to algorithms.
    pub fn name(&self) -> &ModelId {
        &self.name
    }

    /// Its settings. `id` is the model's name at the provider.
    pub fn config(&self) -> &TargetConfig {
        &self.config
    }

    /// What its calls are billed at. Under a subscription that is nothing, and its own price only
    /// tells routing how fast the quota goes.
    #[doc(hidden)]
    pub fn billed_price(&self) -> Option<Price> {
        if self.provider.config.subscription {
            Some(Price::new(0.0, 0.0))
        } else {
            self.config.price
        }
    }

    /// Where it is served.
    pub fn provider(&self) -> &Provider {
        &self.provider
    }

    /// The catalogue that it was made with.
    #[doc(hidden)]
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// How requests are written for it.
    #[doc(hidden)]
    pub fn target_mut(&mut self) -> &mut Target {
        &mut self.target
    }

    /// Whether it answers only a judge's question, with probabilities.
    #[doc(hidden)]
    pub fn is_decision_model(&self) -> bool {
        decision_formats().any(|format| format == self.provider.format().as_str())
    }

    /// Whether its circuit breaker has taken it out, or else every one of its deployments.
    pub fn is_taken_out(&self) -> bool {
        self.deployments().all(|it| it.breaker.keeps_calls_away())
    }

    /// As [`is_taken_out`](Self::is_taken_out), but also if that holds only for embeddings or the like.
    #[doc(hidden)]
    pub fn is_taken_out_of_any_work(&self) -> bool {
        let mut billed = OWN_BREAKERS.into_iter().filter(|it| it.is_input_only());
        self.is_taken_out() || billed.any(|operation| self.breaker(operation).keeps_calls_away())
    }

    /// Whether to call it now. Counting also waits while answers fail, but is no trial of those.
    pub(crate) fn admits(&self, operation: Operation, now: Instant) -> bool {
        (operation != Operation::Count || !self.is_taken_out())
            && self.breaker(operation).admit(now)
    }

    pub(crate) fn breaker(&self, operation: Operation) -> &Breaker {
        let own = OWN_BREAKERS.iter().position(|it| *it == operation);
        own.map_or(&self.breaker, |index| &self.other_breakers[index])
    }

    /// How it takes `operation`, which is input only.
    pub(crate) fn input_api(&self, operation: Operation) -> Result<&'static InputApi, LlmError> {
        input_api(&self.provider, operation, self.config.id.as_str())
    }

    /// Where it takes `operation`, if it does. Only an answer can be streamed.
    pub(crate) fn endpoint(&self, operation: Operation, stream: bool) -> Option<&Endpoint> {
        let stream = stream && operation == Operation::Answer;
        self.endpoints.iter().find(|it| (it.operation, it.stream) == (operation, stream))
    }

    pub(crate) fn platform_call<'a>(&'a self, endpoint: &'a Endpoint) -> PlatformCall<'a> {
        let Endpoint { operation, stream, usual_path, .. } = endpoint;
        self.provider.platform_call(
            self.config.id.as_str(),
            *operation,
            *stream,
            usual_path.as_deref(),
        )
    }

    pub(crate) fn is_too_small_for(&self, request: &LlmRequest) -> bool {
        let exceeds =
            |window: u64| request.estimated_tokens() as f64 > window as f64 * ESTIMATE_MARGIN;
        self.config.context_window.is_some_and(|window| exceeds(window.get()))
    }

    /// The headers of a call, but for its credentials. Its body needs `needed`, and came in this
    /// format if `is_own_format`.
    pub(crate) fn headers(
        &self,
        caller: &HeaderMap,
        is_own_format: bool,
        needed: &[(&'static str, String)],
    ) -> HeaderMap {
        let Provider { binding, config, extra_headers, .. } = &*self.provider;
        let mut sent = HeaderMap::with_capacity(8);
        let forwarded = config.forward_auth.then(|| headers::end_to_end(caller));
        for (name, value) in forwarded.as_ref().unwrap_or(caller) {
            let travels = match binding.body_header_prefix {
                Some(prefix) if name.as_str().starts_with(prefix) => is_own_format,
                _ => name == REQUEST_ID || (config.forward_auth && !headers::is_computed(name)),
            };
            if travels {
                let mut value = value.clone();
                value.set_sensitive(config.forward_auth && self.provider.is_credential(name));
                sent.append(name, value);
            }
        }
        let is_list = |name: &HeaderName| binding.list_headers.contains(&name.as_str());
        for (name, value) in needed {
            if let (Ok(name), Ok(value)) =
                (HeaderName::try_from(*name), HeaderValue::try_from(value))
            {
                if is_list(&name) {
                    extend_list(&mut sent, name, &value);
                } else {
                    sent.entry(name).or_insert(value);
                }
            }
        }
        keep_accepted_betas(&mut sent, &self.target.profile);
        sent.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        // Without this header, a server may choose any coding.
        sent.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        sent.entry(header::USER_AGENT).or_insert(HeaderValue::from_static(headers::OWN_AGENT));
        for (name, value) in extra_headers {
            if is_list(name) {
                extend_list(&mut sent, name.clone(), value);
            } else {
                sent.insert(name, value.clone());
            }
        }
        sent
    }
}

fn input_api(
    provider: &Provider,
    operation: Operation,
    model: &str,
) -> Result<&'static InputApi, LlmError> {
    let platform = provider.config.platform.as_deref();
    provider.engine.input_api(operation, provider.format(), platform, model)
}

fn endpoints(provider: &Provider, model: &str) -> Result<Vec<Endpoint>, SettingError> {
    use Operation::{Answer, Compact, Count, Embed, Moderate, Rerank};
    let mut endpoints = Vec::new();
    let buffered = [Answer, Count, Compact, Embed, Rerank, Moderate].map(|it| (it, false));
    for (operation, stream) in [(Answer, true)].into_iter().chain(buffered) {
        let name = if operation.is_input_only() {
            let Ok(api) = input_api(provider, operation, model) else { continue };
            Some(api.path(model))
        } else {
            provider.engine.path(provider.format(), operation, model, stream)
        };
        let usual_path = name.map(|name| provider.address.path_of(&name));
        let call = provider.platform_call(model, operation, stream, usual_path.as_deref());
        let Some(path) = provider.platform.path(&call) else { continue };
        let url = provider.address.url(&path).map_err(|cause| {
            SettingError::new("id", format!("cannot be a part of a URL: {cause}"))
        })?;
        endpoints.push(Endpoint { operation, stream, usual_path, url });
    }
    Ok(endpoints)
}

/// A cloud refuses a whole request for one beta that it does not know.
fn keep_accepted_betas(sent: &mut HeaderMap, profile: &Profile) {
    let Some(accepted) = profile.accepted_betas(headers::betas(sent)) else { return };
    match HeaderValue::try_from(accepted.join(",")) {
        Ok(list) if !list.is_empty() => sent.insert(headers::BETAS, list),
        _ => sent.remove(headers::BETAS),
    };
}

fn extend_list(headers: &mut HeaderMap, name: HeaderName, more: &HeaderValue) {
    let values =
        headers.get_all(&name).into_iter().chain([more]).filter_map(|value| value.to_str().ok());
    let mut items = Vec::new();
    for item in values.flat_map(|value| value.split(',')).map(str::trim) {
        if !item.is_empty() && !items.contains(&item) {
            items.push(item);
        }
    }
    if let Ok(joined) = HeaderValue::try_from(items.join(",")) {
        headers.insert(name, joined);
    }
}

fn key_header(
    key: &str,
    provider: &Provider,
    profile: &Profile,
) -> Result<(HeaderName, HeaderValue), SettingError> {
    let usual = (provider.binding.key_header, provider.binding.key_prefix);
    let (name, prefix) = profile.key_header().map_or(usual, |name| (name, ""));
    let (Ok(name), Ok(mut value)) =
        (HeaderName::try_from(name), HeaderValue::try_from([prefix, key].concat()))
    else {
        return Err(SettingError::new(
            "rules",
            format!("puts the key in `{name}`, which is not a header name"),
        ));
    };
    value.set_sensitive(true);
    Ok((name, value))
}
