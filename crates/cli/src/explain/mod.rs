//! `switchyard explain`.

mod input;
mod report;

use std::io::stdout;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail};
use futures_util::StreamExt;
use http::{HeaderMap, HeaderName, HeaderValue};
use switchyard_libsy::{Decision, MemoryStore, Purpose, ScopedStore, Step};
use switchyard_llm_client::Caller;
use switchyard_protocol::{
    AggLlmResponse, ErrorKind, LlmError, LlmRequest, Message, Metadata, ModelId, Request, Role,
};
use switchyard_server::Route;
use tracing::Level;

use self::report::Report;
use crate::pipe::allow_closed;
use crate::process;
use crate::source::{self, Source};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A file with a request body, or several one after another. `-` reads standard input
    request: PathBuf,
    /// The route, if it is not the request's `model`
    #[arg(long, value_name = "ID")]
    route: Option<String>,
    /// Decide each turn of the conversation, and end with the totals
    #[arg(long)]
    turns: bool,
    /// Call judges and advisors, and have the drafts written that they read. This may cost money
    #[arg(long)]
    call_judges: bool,
    /// Print one JSON object for each decision
    #[arg(long)]
    json: bool,
    /// The request's format, such as `openai_chat`, if it is not to be recognised
    #[arg(long)]
    format: Option<String>,
    /// A header of the request, such as one that marks a sub-agent
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE", value_parser = header)]
    headers: Vec<(HeaderName, HeaderValue)>,
    #[command(flatten)]
    source: Source,
}

/// How far routing got with one request.
#[derive(Default)]
struct Outcome {
    decision: Option<Decision>,
    /// The targets that the route wanted to call, and was not allowed to.
    not_called: Vec<ModelId>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    allow_closed(process::run(Level::WARN, explain(args)))
}

async fn explain(args: Args) -> anyhow::Result<()> {
    let config =
        if args.call_judges { args.source.load() } else { args.source.load_without_keys() }?;
    let headers: HeaderMap = args.headers.iter().cloned().collect();
    let mut metadata = Metadata::from_headers(|name| headers.get(name)?.to_str().ok());
    metadata.session_id.get_or_insert_with(|| "explain".into());

    let mut report = Report::new(stdout(), args.json, args.turns);
    for request in input::requests(&args.request, args.format.as_deref())? {
        let route = match (&args.route, &request.model) {
            (Some(id), _) => source::route(&config, id)?,
            (None, Some(model)) => config.route(model)?,
            (None, None) => bail!("the request has no `model`, so name a route with `--route`"),
        };
        // A store of its own keeps each conversation apart from the others.
        let mut caller = Caller::default();
        caller.headers = headers.clone();
        caller.store = Some(ScopedStore::new(Arc::new(MemoryStore::default()), ""));
        report.begin_conversation();
        for (llm_request, recorded) in turns(&request, args.turns) {
            let turn = Request { llm_request, raw_request: None, metadata: Some(metadata.clone()) };
            let outcome = decide(route, turn, recorded, &caller, args.call_judges).await?;
            report.add(route, &outcome)?;
        }
    }
    Ok(report.finish()?)
}

/// The requests that the conversation was made of, each with the reply that it got.
fn turns(whole: &LlmRequest, each: bool) -> impl Iterator<Item = (LlmRequest, Option<&Message>)> {
    let messages = &whole.messages;
    let is_reply = |at: usize| messages.get(at).is_some_and(|it| it.role == Role::Assistant);
    let is_turn = move |&end: &usize| match each {
        true => !is_reply(end - 1) && (is_reply(end) || end == messages.len()),
        false => end == messages.len(),
    };
    let settings = LlmRequest { messages: Vec::new(), ..whole.clone() };
    (1..=messages.len()).filter(is_turn).map(move |end| {
        (LlmRequest { messages: messages[..end].to_vec(), ..settings.clone() }, messages.get(end))
    })
}

/// Runs the route up to its answer call. The `recorded` reply stands in for a draft.
async fn decide(
    route: &Route,
    request: Request,
    recorded: Option<&Message>,
    caller: &Caller,
    may_call: bool,
) -> Result<Outcome, LlmError> {
    let (mut steps, mut outcome) = (route.start(request, caller).await, Outcome::default());
    while let Some(step) = steps.next().await {
        let call = match step? {
            Step::CallLlm(call) => call,
            Step::Decision(decision) => {
                outcome.decision = Some(decision);
                continue;
            }
            _ => continue,
        };
        let result = match (call.purpose, recorded) {
            (Purpose::Answer, _) => break,
            (Purpose::Draft, Some(recorded)) => {
                let mut draft = AggLlmResponse::default();
                draft.content = recorded.content.to_vec();
                Ok(draft.into())
            }
            _ if may_call => route.client().call(&call, caller).await.map(|(response, _)| response),
            (purpose, _) => {
                outcome.not_called.push(call.candidates[0].clone());
                if purpose == Purpose::Draft {
                    break;
                }
                Err(LlmError::new(ErrorKind::Internal, "the route needs `--call-judges`"))
            }
        };
        call.respond(result);
    }
    Ok(outcome)
}

fn header(line: &str) -> anyhow::Result<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once(':').context("write it as `NAME: VALUE`")?;
    Ok((name.trim().parse()?, value.trim().parse()?))
}
