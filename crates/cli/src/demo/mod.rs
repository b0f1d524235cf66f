//! `switchyard demo`: the real gateway, over a scripted provider on loopback.

mod provider;

use std::future::ready;
use std::io::{Write, stdout};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use switchyard_libsy::{Call, Purpose};
use switchyard_llm_client::{Caller, ClientConfig, LlmClient, Provider, TargetConfig, Upstream};
use switchyard_protocol::WireFormat::{self, AnthropicMessages, OpenAiChat, OpenAiResponses};
use switchyard_protocol::{
    AggLlmResponse, Block, LlmRequest, Message, Role, Tool, ToolKind, ToolResult,
};
use switchyard_server::{Gateway, Loader};
use switchyard_translation::TranslationEngine;
use tokio::net::TcpListener;
use tracing::Level;

use crate::process;

/// Each route, and the format in which it calls the provider.
const ROUTES: [(&str, WireFormat); 3] =
    [("chat", OpenAiChat), ("responses", OpenAiResponses), ("messages", AnthropicMessages)];
const TEST_OUTPUT: &str = "parse_empty_input failed, index out of range";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Take a free port, and exit after the conversation
    #[arg(long)]
    once: bool,
    /// The port to listen on
    #[arg(short, long, default_value_t = process::DEFAULT_PORT, conflicts_with = "once")]
    port: u16,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    process::run(Level::WARN, demo(args))
}

async fn demo(args: Args) -> anyhow::Result<()> {
    let engine = TranslationEngine::default();
    let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let config = Loader::default()
        .parse(&config(&format!("http://{}/v1", socket.local_addr()?)), "demo".as_ref())?;
    tokio::spawn(axum::serve(socket, provider::router(&engine)?).into_future());

    let port = if args.once { 0 } else { args.port };
    let listener = process::listen((Ipv4Addr::LOCALHOST, port).into(), process::DEFAULT_BACKLOG)?;
    let (url, stop) = (listener.url()?, process::stop_signal(Duration::from_secs(1))?);
    let mut outcome = Ok(());
    let show = async {
        outcome = converse(&engine, &url).await;
        if outcome.is_ok() && !args.once {
            outcome = invite(&url);
            stop.await;
        }
    };
    listener.serve(Gateway::new(config), show.map(ready)).await;
    outcome
}

fn config(provider_url: &str) -> String {
    let tables = ROUTES.map(|(name, format)| {
        format!(
            "llm_clients.{name} = {{ format = '{}', base_url = '{provider_url}' }}\n\
             targets.{name} = {{ id = 'scripted-{name}', llm_client = '{name}' }}\n\
             routes.{name} = {{ id = '{name}', type = 'passthrough', target = '{name}' }}\n",
            format.id()
        )
    });
    format!("schema_version = 1\ndefault_route = 'chat'\n{}", tables.concat())
}

/// Holds one conversation, in which the caller and the provider change format at every turn.
async fn converse(engine: &TranslationEngine, url: &str) -> anyhow::Result<()> {
    let out = &mut stdout();
    writeln!(
        out,
        "Switchyard is listening on {url}, over a scripted provider. No model is called."
    )?;
    let mut request = LlmRequest {
        tools: vec![Tool::new(ToolKind::Function, provider::TOOL)],
        stream: true,
        ..LlmRequest::default()
    };
    request.output.max_tokens = Some(256);
    let mut questions = [provider::QUESTION, provider::FOLLOW_UP].into_iter();
    let mut open_call = None;
    for (caller, (route, format)) in
        [AnthropicMessages, OpenAiChat, OpenAiResponses].into_iter().zip(ROUTES)
    {
        writeln!(
            out,
            "\ncaller in {} -> route `{route}` -> provider in {}",
            caller.id(),
            format.id()
        )?;
        if let Some(id) = open_call.take() {
            writeln!(out, "  tool       {TEST_OUTPUT}")?;
            let result = ToolResult::new(id, vec![Block::text(TEST_OUTPUT)]);
            request.messages.push(Message::new(Role::Tool, vec![result.into()]));
        } else if let Some(question) = questions.next() {
            writeln!(out, "  user       {question}")?;
            request.messages.push(Message::text(Role::User, question));
        }
        let reply = ask(engine, url, caller, route, request.clone()).await?;
        writeln!(out, "  assistant  {}", reply.joined_text())?;
        if let Some(call) = reply.tool_calls().next() {
            writeln!(out, "  assistant  {}({})", call.name, call.arguments.to_str())?;
            open_call = Some(call.id.clone());
        }
        request.messages.push(Message::new(Role::Assistant, reply.content));
    }
    Ok(())
}

/// Calls the gateway over HTTP, as an SDK of `format` would.
async fn ask(
    engine: &TranslationEngine,
    url: &str,
    format: WireFormat,
    route: &str,
    request: LlmRequest,
) -> anyhow::Result<AggLlmResponse> {
    let gateway =
        Provider::new("gateway", ClientConfig::new(format, &format!("{url}/v1")), None, engine)?;
    let upstream = Upstream::new(route, TargetConfig::new(route, "gateway"), Arc::new(gateway))?;
    let call = Call::new(Purpose::Answer, request.into(), [route.into()]);
    let (response, _) =
        LlmClient::new(engine.clone(), [upstream]).call(&call, &Caller::default()).await?;
    Ok(response.llm_response.into_agg().await?)
}

fn invite(url: &str) -> anyhow::Result<()> {
    Ok(writeln!(
        stdout(),
        r#"
Try it from another terminal. Any endpoint works with any of the models `chat`, `responses` and `messages`.

  curl {url}/v1/chat/completions --json '{{"model": "messages", "messages": [{{"role": "user", "content": "Hi"}}]}}'
  curl {url}/v1/messages --json '{{"model": "responses", "max_tokens": 50, "stream": true, "messages": [{{"role": "user", "content": "Hi"}}]}}'
  curl {url}/v1/stats

Or point an SDK at it:

  export OPENAI_BASE_URL={url}/v1 OPENAI_API_KEY=unused
  export ANTHROPIC_BASE_URL={url} ANTHROPIC_API_KEY=unused

Ctrl-C stops it."#
    )?)
}
