//! Tries each target with a real call, and says what to do about a failure.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use clap::builder::styling::AnsiColor;
use futures_util::{StreamExt, stream};
use serde::Serialize;
use switchyard_libsy::{Call, Purpose};
use switchyard_llm_client::{Caller, LlmClient, Upstream};
use switchyard_protocol::{ErrorKind, LlmError, LlmRequest, Message, Role};
use switchyard_server::Config;

const AT_ONCE: usize = 8;
/// The least that every format allows.
const OUTPUT_TOKENS: u16 = 16;

#[derive(Serialize)]
pub(super) struct Trial {
    target: String,
    model: String,
    base_url: String,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
enum Outcome {
    Ok { milliseconds: u128 },
    Skipped { message: &'static str },
    Failed { kind: ErrorKind, message: String, hint: String },
}

/// Tries each target that a route uses, once.
pub(super) async fn try_all(config: &Config, timeout: Duration) -> Vec<Trial> {
    let mut targets = BTreeMap::new();
    for client in config.routes().iter().map(|route| route.client()) {
        for upstream in client.upstreams() {
            targets.insert(upstream.name().as_str(), (client, upstream));
        }
    }
    let trials = targets.into_iter().map(async |(name, (client, upstream))| Trial {
        target: name.to_owned(),
        model: upstream.config().id.to_string(),
        base_url: upstream.provider().base_url(),
        outcome: try_one(client, upstream, timeout).await,
    });
    stream::iter(trials).buffered(AT_ONCE).collect().await
}

async fn try_one(client: &LlmClient, upstream: &Upstream, timeout: Duration) -> Outcome {
    if upstream.provider().forwarded_family().is_some() {
        return Outcome::Skipped { message: "it takes each caller's own key" };
    }
    let messages = vec![Message::text(Role::User, "Say OK.")];
    let mut request = LlmRequest { messages, ..LlmRequest::default() };
    request.output.max_tokens = Some(OUTPUT_TOKENS.into());
    let mut call = Call::new(Purpose::Answer, request.into(), [upstream.name().clone()]);
    call.deadline = Some(timeout);
    let started = Instant::now();
    match client.call(&call, &Caller::default()).await {
        Ok(_) => Outcome::Ok { milliseconds: started.elapsed().as_millis() },
        Err(error) => Outcome::Failed {
            kind: error.kind(),
            message: error.message().to_owned(),
            hint: hint(&error, upstream),
        },
    }
}

fn hint(error: &LlmError, upstream: &Upstream) -> String {
    let (client, model) = (upstream.provider().name(), &upstream.config().id);
    let format = upstream.provider().format();
    match error.kind() {
        ErrorKind::Authentication => format!("the key for `{client}` is missing, wrong or revoked"),
        ErrorKind::Permission => format!("the key for `{client}` may not use `{model}`"),
        ErrorKind::NotFound => format!(
            "check that the server has a model named `{model}` and speaks `{format}`, and the address's path, which often ends in `/v1`"
        ),
        ErrorKind::OutOfCredit => format!("add credit to the account at `{client}`"),
        ErrorKind::RateLimited => "the key works, but is over its rate limit".into(),
        ErrorKind::Overloaded | ErrorKind::Provider => "the server is in trouble; try later".into(),
        ErrorKind::Timeout => "a model that is loading may need a longer `--timeout`".into(),
        ErrorKind::Transport => {
            "check that the server runs, its address, `http` or `https`, and any proxy".into()
        }
        ErrorKind::Decode => {
            format!("this is no reply in the format `{format}`; check the address and the format")
        }
        _ => format!("check the name `{model}`, and the target's profile and settings"),
    }
}

impl Trial {
    pub(super) fn has_failed(&self) -> bool {
        matches!(self.outcome, Outcome::Failed { .. })
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (word, colour, detail) = match &self.outcome {
            Outcome::Ok { milliseconds } => {
                ("ok", AnsiColor::Green, format!(", {milliseconds} ms"))
            }
            Outcome::Skipped { message } => ("skipped", AnsiColor::Yellow, format!(": {message}")),
            Outcome::Failed { message, hint, .. } => {
                // The provider's words must not steer the terminal.
                let message = message.replace(char::is_control, " ");
                (
                    "failed",
                    AnsiColor::Red,
                    format!("\n{:8}{message:.400}\n{:8}help: {hint}", "", ""),
                )
            }
        };
        let (style, Self { target, model, base_url, .. }) = (colour.on_default().bold(), self);
        write!(f, "{style}{word:7}{style:#} {target}: {model} at {base_url}{detail}")
    }
}
