//! The settings of providers and targets, as config files spell them.

use std::collections::BTreeMap;
use std::fmt;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use switchyard_libsy::Price;
use switchyard_protocol::{FormatId, ModelId, WireFormat};

use crate::ResponsesReasoning;

/// A server that answers model calls, and the account to use there.
#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ClientConfig {
    /// The format that it speaks: `openai_chat`, `openai_responses`, `anthropic_messages`, `gemini` or `bedrock_converse`.
    #[schemars(with = "String")]
    pub format: FormatId,
    /// Its address, such as `https://api.openai.com/v1`. A query is kept. Bedrock and Vertex AI need none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub base_url: String,
    /// The environment variable that holds its address, in place of `base_url`.
    pub base_url_env: Option<String>,
    /// The cloud that hosts the models: `bedrock`, `vertex` or `azure`. A host that embeds the gateway can add platforms.
    pub platform: Option<String>,
    /// The cloud's region, which Bedrock and Vertex AI need. At Azure it is `us` or `eu`, for a data zone's prices.
    pub region: Option<String>,
    /// The id of the Google Cloud project, at Vertex AI.
    pub project: Option<String>,
    /// The profile in AWS's config files whose credentials sign calls to Bedrock, in place of the usual search.
    pub aws_profile: Option<String>,
    /// The environment variable that holds the API key. Without one, a cloud's own credentials are used, and any other server gets no key.
    pub api_key_env: Option<String>,
    /// Send the caller's own credentials and headers. Excludes `api_key_env`.
    #[serde(default)]
    pub forward_auth: bool,
    /// With `forward_auth`: callers bring the login of a Claude subscription, so their calls cost no dollars.
    #[serde(default)]
    pub subscription: bool,
    /// Headers to add to every call.
    #[serde(default)]
    pub extra_headers: BTreeMap<String, String>,
    /// Attempts after the first, from 0 to 10.
    #[serde(default = "default_retries")]
    pub max_retries: u32,
    /// One deadline for all attempts at a target and the whole reply.
    pub timeout_ms: Option<NonZeroU64>,
    /// The longest wait for a connection, with its proxy tunnel and TLS.
    #[serde(default = "milliseconds::<10_000>")]
    pub connect_timeout_ms: NonZeroU64,
    /// The longest that the provider may send nothing.
    #[serde(default = "milliseconds::<600_000>")]
    pub idle_timeout_ms: NonZeroU64,
    /// An HTTP proxy's URL, in place of the proxy variables. An empty string means no proxy.
    pub proxy: Option<String>,
    /// A PEM file of certificate authorities to trust beside the system's.
    pub ca_file: Option<PathBuf>,
    /// When a failing target is passed over.
    #[serde(default)]
    pub breaker: BreakerConfig,
    /// In place of `breaker`: one failed call takes a target out for this long. 0 never does.
    pub failure_cooldown_ms: Option<u64>,
    /// `false` gives the caller a 429 that outlasts the retries. No fallback is then tried, and the target is not taken out.
    #[serde(default = "falls_back")]
    pub fallback_on_rate_limit: bool,
    /// For `openai_responses`: which reasoning items of the history are sent. By default, all that are this server's own.
    pub responses_reasoning: Option<ResponsesReasoning>,
    /// Labels that each of its targets has. As the `fallback_client`, it has them itself.
    #[serde(default)]
    pub labels: Vec<String>,
    /// Clients with one label accept each other's signed reasoning. Defaults to the client's name.
    pub origin: Option<String>,
    /// Ask the server, whenever the config is loaded, for each target's window and abilities.
    #[serde(default)]
    pub discover: bool,
    /// The kind of server, where it cannot be recognised from `base_url`.
    pub profile: Option<String>,
    /// Changes to single rules of the profile.
    #[schemars(with = "Option<Map<String, Value>>")]
    pub rules: Option<toml::Table>,
}

impl ClientConfig {
    /// A server of `format` at `base_url`, with every default.
    pub fn new(format: impl Into<FormatId>, base_url: &str) -> Self {
        let required = serde_json::json!({"format": format.into(), "base_url": base_url});
        Self::deserialize(required).expect("every other key has a default")
    }

    /// The breaker that `breaker` or `failure_cooldown_ms` describes, unless that turns it off.
    pub(crate) fn effective_breaker(&self) -> Option<BreakerConfig> {
        let Some(cooldown_ms) = self.failure_cooldown_ms else { return Some(self.breaker) };
        Some(BreakerConfig {
            failures: NonZeroU32::MIN,
            cooldown_ms: NonZeroU64::new(cooldown_ms)?,
        })
    }

    /// Whether a 429 is left to the caller, and so says nothing against the target. With
    /// `forward_auth`, it is one caller's account that is limited.
    pub(crate) fn leaves_rate_limits_to_callers(&self) -> bool {
        self.forward_auth || !self.fallback_on_rate_limit
    }

    /// Checks the keys that depend on others.
    pub(crate) fn check_combinations(&self) -> Result<(), SettingError> {
        if self.failure_cooldown_ms.is_some() && self.breaker != BreakerConfig::default() {
            let problem = "is another way to set `breaker`, so keep one of the two";
            return Err(SettingError::new("failure_cooldown_ms", problem));
        }
        if self.responses_reasoning.is_some() && self.format != WireFormat::OpenAiResponses.id() {
            let problem = "is only for `format = \"openai_responses\"`; other formats have the rule `reasoning_history`";
            return Err(SettingError::new("responses_reasoning", problem));
        }
        Ok(())
    }
}

impl fmt::Debug for ClientConfig {
    /// Leaves out the address, the headers and the proxy, each of which may hold a secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientConfig")
            .field("format", &self.format)
            .field("platform", &self.platform)
            .field("profile", &self.profile)
            .finish_non_exhaustive()
    }
}

/// When a failing target is passed over.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct BreakerConfig {
    /// The failed calls in a row that take a target out.
    pub failures: NonZeroU32,
    /// How long it stays out before one call tries it again.
    pub cooldown_ms: NonZeroU64,
}

impl Default for BreakerConfig {
    fn default() -> Self {
        Self {
            failures: const { NonZeroU32::new(5).unwrap() },
            cooldown_ms: milliseconds::<10_000>(),
        }
    }
}

/// A model at a provider.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct TargetConfig {
    /// The model's name at the provider.
    #[schemars(with = "String")]
    pub id: ModelId,
    /// The model that `id` stands for, where a deployment's name or an ARN hides it. Prices and rules go by this.
    pub model: Option<String>,
    /// The name of its entry in `llm_clients`.
    pub llm_client: String,
    /// Top-level members to add to a request that lacks them.
    #[serde(default)]
    pub extra_body: Map<String, Value>,
    /// Top-level members to take out of a request, before `extra_body` and `reasoning_effort` add theirs.
    #[serde(default)]
    pub omit_body_fields: Vec<String>,
    /// What a key, a team or a host may require of it, such as `eu`. It has its client's labels too.
    #[serde(default)]
    pub labels: Vec<String>,
    /// Instructions to put ahead of the caller's when this target writes an answer.
    pub system_prompt: Option<String>,
    /// The reasoning effort to ask for, in place of the caller's.
    pub reasoning_effort: Option<String>,
    /// The most tokens that the model takes. A plainly larger request tries other targets first.
    pub context_window: Option<NonZeroU64>,
    /// What it charges, in dollars for a million tokens.
    pub price: Option<Price>,
    /// The kind of server, in place of the client's.
    pub profile: Option<String>,
    /// Changes to single rules of the profile, after the client's.
    #[schemars(with = "Option<Map<String, Value>>")]
    pub rules: Option<toml::Table>,
}

impl TargetConfig {
    /// The name by which prices and rules find its model.
    #[doc(hidden)]
    pub fn model_name(&self) -> &str {
        self.model.as_deref().map_or(self.id.as_str(), str::trim)
    }

    /// The model `id` at the client `llm_client`, with every default.
    pub fn new(id: &str, llm_client: &str) -> Self {
        let required = serde_json::json!({"id": id, "llm_client": llm_client});
        Self::deserialize(required).expect("every other key has a default")
    }
}

/// A setting that cannot be used. Its message never quotes a secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("`{key}` {problem}")]
pub struct SettingError {
    key: &'static str,
    problem: String,
}

impl SettingError {
    /// `problem` continues a sentence that starts with `key`.
    pub(crate) fn new(key: &'static str, problem: impl Into<String>) -> Self {
        Self { key, problem: problem.into() }
    }

    /// The key at fault.
    pub fn key(&self) -> &'static str {
        self.key
    }
}

fn falls_back() -> bool {
    true
}

fn default_retries() -> u32 {
    2
}

fn milliseconds<const N: u64>() -> NonZeroU64 {
    const { NonZeroU64::new(N).unwrap() }
}
