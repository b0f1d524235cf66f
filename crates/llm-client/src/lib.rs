//! Calls LLM providers, and drives a routing algorithm to its answer.
//!
//! A [`Provider`] is a server with its credentials and connections, and an [`Upstream`] is one
//! model there. An [`LlmClient`] holds the upstreams of one route, and answers an algorithm's calls
//! with deadlines, retries, fallback and a circuit breaker. Dropping a future or a reply's stream
//! hangs up on the provider.
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! use switchyard_libsy::Algorithm;
//! use switchyard_libsy::algorithms::Passthrough;
//! use switchyard_llm_client::{Caller, ClientConfig, LlmClient, Provider, TargetConfig, Upstream};
//! use switchyard_protocol::{Request, WireFormat};
//! use switchyard_translation::TranslationEngine;
//!
//! # async fn answer(request: Request) -> Result<(), Box<dyn std::error::Error>> {
//! let engine = TranslationEngine::default();
//! let config = ClientConfig::new(WireFormat::OpenAiChat, "http://127.0.0.1:11434/v1");
//! let provider = Arc::new(Provider::new("local", config, None, &engine)?);
//! let small = Upstream::new("small", TargetConfig::new("qwen3", "local"), provider)?;
//! let client = LlmClient::new(engine, [small]);
//!
//! let steps = Arc::new(Passthrough::new("small", [])).run_stream(request);
//! let answer = client.run(steps, &Caller::default()).await?;
//! println!("{}", answer.response.llm_response.into_agg().await?.joined_text());
//! # Ok(()) }
//! ```

mod address;
mod allowance;
mod attempt;
mod auxiliary;
mod breaker;
mod call;
mod caller;
mod client;
mod clouds;
mod config;
mod deployment;
mod discovery;
mod download;
mod events;
mod headers;
mod http_client;
mod learned;
mod naming;
mod observer;
mod platform;
mod profile;
mod progress;
mod provider;
mod quota;
mod recovery;
mod redact;
mod redactor;
mod relay;
mod responses_reasoning;
mod run;
mod subscription;
mod sync;
mod tap;
mod transport;
mod upstream;

#[doc(hidden)]
pub use allowance::{Allowance, PlannedCall};
pub use auxiliary::TokenCount;
pub use call::Served;
pub use caller::Caller;
pub use client::LlmClient;
pub use config::{BreakerConfig, ClientConfig, SettingError, TargetConfig};
#[doc(hidden)]
pub use deployment::DeploymentConfig;
#[doc(hidden)]
pub use discovery::{Discovered, discover};
#[doc(hidden)]
pub use download::download;
#[doc(hidden)]
pub use http_client::HttpClient;
pub use observer::{AttemptRecord, CallRecord, Observer};
pub use platform::{Platform, PlatformCall, UnsignedRequest};
pub use provider::Provider;
#[doc(hidden)]
pub use recovery::asked_wait;
#[doc(hidden)]
pub use redact::names_a_secret;
#[doc(hidden)]
pub use redactor::Redactor;
pub use responses_reasoning::ResponsesReasoning;
pub use run::{Answer, Decided};
#[doc(hidden)]
pub use tap::AttemptTap;
pub use transport::Unframer;
#[doc(hidden)]
pub use transport::{TlsClient, read_http1_reply};
#[doc(hidden)]
pub use upstream::CompleteConfig;
pub use upstream::Upstream;
