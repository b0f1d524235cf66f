//! `switchyard demo`: the real gateway, over a scripted provider on loopback.

mod caller;
mod clock;
mod provider;
mod simulation;
mod team;
mod traffic;

use std::io::{Write, stdout};
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use switchyard_protocol::WireFormat::{self, AnthropicMessages, OpenAiChat, OpenAiResponses};
use switchyard_protocol::{Block, LlmRequest, Message, Role, Tool, ToolKind, ToolResult};
use switchyard_server::capture::{Folder, Keep};
use switchyard_server::{Gateway, Ledger, Loader};
use switchyard_translation::TranslationEngine;
use tempfile::TempDir;
use tokio::net::TcpListener;
use tracing::Level;

use self::caller::Agent;
use self::clock::RewoundClock;
use self::simulation::Simulation;
use crate::pipe::allow_closed;
use crate::process;

/// Each route, and the format in which it calls the provider.
const ROUTES: [(&str, WireFormat); 3] =
    [("chat", OpenAiChat), ("responses", OpenAiResponses), ("messages", AnthropicMessages)];
const PRICE: &str = "{ input = 1.0, output = 5.0 }";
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
    let mut records = None;
    // Each scripted failure would be a warning.
    let outcome = process::run(Level::ERROR, demo(args, &mut records));
    records.map_or(Ok(()), Records::remove)?;
    allow_closed(outcome)
}

/// The folder of the demo's ledger and captures, and the gateway that writes there.
struct Records {
    folder: TempDir,
    gateway: Gateway,
}

impl Records {
    /// For when the runtime has ended, since a request that ends later would make the folder again.
    fn remove(self) -> anyhow::Result<()> {
        let Self { folder, gateway } = self;

        process::block_on(async move { gateway.flush().await })?;
        // A last reader can add SQLite's side files during the first try, but not once the ledger is gone.
        let path = folder.path().to_owned();
        Ok(folder.close().or_else(|_| std::fs::remove_dir_all(path))?)
    }
}

async fn demo(args: Args, records: &mut Option<Records>) -> anyhow::Result<()> {
    let (engine, clock) = (TranslationEngine::default(), Arc::<RewoundClock>::default());
    let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let provider_url = format!("http://{}/v1", socket.local_addr()?);
    let provider = provider::router(&engine, Simulation::new(clock.clone()))?;
    tokio::spawn(axum::serve(socket, provider).into_future());

    let mut config = config(&provider_url);
    if !args.once {
        config += &[&traffic::tables(&provider_url), team::TABLES].concat();
    }
    let loader = Loader::default().with_variables(|name| Some(team::secret(name)));
    let gateway = Gateway::new(loader.parse(&config, "demo".as_ref())?);
    if args.once {
        let listener = process::listen((Ipv4Addr::LOCALHOST, 0).into(), process::DEFAULT_BACKLOG)?;
        let agent = Agent { engine, url: listener.url()?, headers: Vec::new() };
        tokio::spawn(listener.serve_forever(gateway));
        return converse(&agent).await;
    }

    let address = (Ipv4Addr::LOCALHOST, args.port).into();
    let socket =
        TcpListener::bind(address).await.with_context(|| process::cannot_listen(address))?;
    let agent =
        Agent { engine, url: format!("http://{}", socket.local_addr()?), headers: Vec::new() };
    let stop = process::stop_signal(Duration::ZERO)?;
    tokio::spawn(axum::serve(socket, team::open_to_visitors(&gateway)).into_future());
    converse(&agent).await?;

    // The made-up calls get a ledger and captures of their own, which go when the demo ends.
    let folder =
        &records.insert(Records { folder: tempfile::tempdir()?, gateway: gateway.clone() }).folder;
    let path = folder.path().join("demo.sqlite");
    gateway.record_to(Ledger::open(&path, &gateway.config())?.with_clock(clock.clone()));
    gateway.capture_to(Folder::new(folder.path().join("captures")), Keep::Failed)?;
    print_next_steps(&agent.url, &path)?;
    tokio::select! {
        played = traffic::play(&agent, &clock) => played,
        _ = stop => Ok(()),
    }
}

fn config(provider_url: &str) -> String {
    let tables = ROUTES.map(|(name, format)| {
        format!(
            "llm_clients.{name} = {{ format = '{}', base_url = '{provider_url}', max_retries = 0 }}\n\
             targets.{name} = {{ id = 'scripted-{name}', llm_client = '{name}', price = {PRICE} }}\n\
             routes.{name} = {{ id = '{name}', type = 'passthrough', target = '{name}' }}\n",
            format.id()
        )
    });
    format!("schema_version = 1\ndefault_route = 'chat'\n{}", tables.concat())
}

/// Holds one conversation, in which the caller and the provider change format at every turn.
async fn converse(agent: &Agent) -> anyhow::Result<()> {
    let (out, url) = (&mut stdout(), &agent.url);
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
        let reply = agent.ask(caller, route, "three-formats", request.clone()).await?;
        writeln!(out, "  assistant  {}", reply.joined_text())?;
        if let Some(call) = reply.tool_calls().next() {
            writeln!(out, "  assistant  {}({})", call.name, call.arguments.to_str())?;
            open_call = Some(call.id.clone());
        }
        request.messages.push(Message::new(Role::Assistant, reply.content));
    }
    Ok(())
}

fn print_next_steps(url: &str, ledger: &Path) -> anyhow::Result<()> {
    Ok(writeln!(
        stdout(),
        r#"
Made-up agents are now at work on made-up models. Your own ledger is not touched. See what they spend:

  {url}/ui
  switchyard usage --by model {ledger:?}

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
