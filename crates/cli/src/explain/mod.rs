//! `switchyard explain`.

mod input;
mod report;

use std::io::stdout;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::bail;
use futures_util::StreamExt;
use switchyard_libsy::{Decision, MemoryStore, Purpose, ScopedStore, Step};
use switchyard_llm_client::{Caller, Upstream};
use switchyard_protocol::{
    AggLlmResponse, ErrorKind, LlmError, LlmRequest, Message, Metadata, ModelId, Request, Role,
};
use switchyard_server::{Config, Route};
use tracing::Level;

use self::report::Report;
use crate::headers::Headers;
use crate::pipe::{allow_closed, tell};
use crate::source::{self, Source};
use crate::{keys, process};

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
    /// Call judges, advisors and a `checked` route's check, and have the drafts written that they read. This may cost money
    #[arg(long)]
    call_judges: bool,
    /// Decide as for a key that requires these labels of its targets
    #[arg(long, value_name = "LABELS", value_delimiter = ',', value_parser = keys::listed_name)]
    required_labels: Vec<String>,
    /// Print one JSON object for each decision
    #[arg(long)]
    json: bool,
    /// The request's format, such as `openai_chat`, if it is not to be recognised
    #[arg(long)]
    format: Option<String>,
    #[command(flatten)]
    headers: Headers,
    #[command(flatten)]
    source: Source,
}

/// How far routing got with one request.
#[derive(Default)]
struct Outcome {
    decision: Option<Decision>,
    /// The targets that the route wanted to call, and was not allowed to.
    not_called: Vec<ModelId>,
    /// The deployments of the chosen target, in the order in which this conversation tries them.
    deployments: Vec<String>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    allow_closed(process::run(Level::WARN, explain(args)))
}

async fn explain(args: Args) -> anyhow::Result<()> {
    let (config, headers) = (load(&args)?, args.headers.to_map());
    let mut metadata = Metadata::from_headers(|name| headers.get(name)?.to_str().ok());
    metadata.session_id.get_or_insert_with(|| "explain".into());

    let mut report = Report::new(stdout(), args.json, args.turns);
    for request in input::requests(&args.request, args.format.as_deref())? {
        let route = &match (&args.route, &request.model) {
            (Some(id), _) => source::route(&config, id)?,
            (None, Some(model)) => config.route(model)?.for_model(model)?,
            (None, None) => bail!("the request has no `model`, so name a route with `--route`"),
        };
        // A store of its own keeps each conversation apart from the others.
        let mut caller = Caller::default();
        caller.headers = headers.clone();
        let has_labels = route.takes_labels() || !args.required_labels.is_empty();
        caller.required_labels = has_labels.then(|| args.required_labels.as_slice().into());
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

/// A client with `discover` is asked for its windows, as the gateway asks it. That needs the keys.
fn load(args: &Args) -> anyhow::Result<Config> {
    if args.call_judges {
        return args.source.load();
    }
    let offline = args.source.load_without_keys()?;
    let is_asked =
        |it: &Upstream| it.provider().discovers() && it.config().context_window.is_none();
    if !offline.routes().iter().any(|route| route.client().answering_deployments().any(is_asked)) {
        return Ok(offline);
    }
    Ok(args.source.load().unwrap_or_else(|_| {
        tell(
            "warning: no server was asked for its windows; `switchyard check` says what is missing",
        );
        offline
    }))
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
    route.admit_labels(&request, caller)?;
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
            (Purpose::Answer, _) => {
                let (client, request) = (route.client(), &call.request.llm_request);
                outcome.decision = outcome.decision.map(|it| client.apply_windows(it, request));
                let target = outcome.decision.as_ref().and_then(|it| client.upstream(&it.model));
                // The request's metadata may hold a made-up id, so the headers decide.
                let order = target.map(|it| it.deployments_for(request, None, &caller.headers));
                let usable = order.into_iter().flatten().filter(|it| caller.may_use(it));
                let names = usable.filter_map(|it| it.deployment_name());
                outcome.deployments = names.map(str::to_owned).collect();
                break;
            }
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
