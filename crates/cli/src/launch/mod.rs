//! `switchyard launch`: a coding agent, with a gateway that lives as long as it does.

mod agents;
mod aider;
mod check;
mod child;
mod choices;
mod claude;
mod claude_flags;
mod claude_settings;
mod codex;
mod connection;
mod gemini;
mod opencode;
mod own_command;
mod payment;
mod qwen;
mod saved_model;
mod settings_file;
mod status_line;
mod summary;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use anstream::stderr;
use anyhow::Context;
use futures_util::FutureExt;
use switchyard_server::capture::Keep;
use switchyard_server::{Config, Route};
use tempfile::TempPath;
use tokio::time::sleep;
use tracing::Level;

use self::agents::{Agent, Prepared};
use self::check::{CheckFlags, CheckSummary};
use self::choices::Choices;
use self::connection::Connection;
use self::payment::Payment;
use self::saved_model::SettingsBefore;
use self::summary::Summary;
use crate::budget::BudgetFlag;
use crate::capture::{self, Capture};
use crate::source::{LOADING_TIME, Source};
use crate::{findings, ledger, pipe, printable, process};

/// Time for the calls that the agent left open to end, and be counted.
const GRACE: Duration = Duration::from_secs(1);
/// The target of `--background`. A title needs neither tools nor a large window.
const BACKGROUND: &str = "background";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The agent, which has to be on PATH, or `exec` for any program that uses OpenAI's or Anthropic's SDK
    #[arg(ignore_case = true)]
    agent: Agent,
    /// The agent's own arguments. For `exec`, the program and its arguments
    #[arg(last = true)]
    arguments: Vec<OsString>,
    /// The route to use, if a config file has several and no default
    #[arg(long, value_name = "ID")]
    route: Option<String>,
    /// Append the gateway's log to this file [default: a temporary file, kept if a call fails]
    #[arg(long, value_name = "FILE")]
    log_file: Option<PathBuf>,
    /// Keep the last exchanges, for `switchyard inspect` [default: failed]
    #[arg(long, value_enum, value_name = "WHICH", ignore_case = true)]
    capture: Option<Capture>,
    /// Leave Claude Code's status line as it is, without the model and the cost
    #[arg(long)]
    no_status_line: bool,
    /// Print the summary as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    check: CheckFlags,
    #[command(flatten)]
    budget: BudgetFlag,
    #[command(flatten)]
    source: Source,
}

/// Returns the agent's exit status.
pub(crate) fn run(args: &Args) -> anyhow::Result<u8> {
    // An agent sends a screenshot again with every turn, so one refusal would end the conversation.
    let loader = args.budget.loader().with_default_rule("media_notes", true);
    let mut config = args.source.load_online(args.check.add_to(loader)?, LOADING_TIME)?;
    let choices = Choices::of(&config, args.route.as_deref())?;
    args.agent.adapt(&mut config, &choices);
    let mut warnings = warnings(args.agent, &config, &choices.main);
    warnings.extend(args.budget.warning());
    let of_check = args.check.try_out(args.agent, &choices.main, args.json)?;
    // A check that fails already makes every turn dear, so that cannot wait for a JSON summary.
    for warning in warnings.iter().filter(|_| !args.json).chain(&of_check) {
        pipe::tell(format_args!("warning: {warning}"));
    }
    warnings.extend(of_check);
    let settings = SettingsBefore::read(args.agent);
    let (log, temporary) = open_log(args.log_file.as_ref())?;
    let (status, mut summary) = process::run_with_log(
        process::LogFormat::Text,
        log,
        Level::INFO,
        launch(args, config, &choices),
    )?;
    let saved_model = settings.and_then(|settings| settings.warning(&choices));
    summary.warnings = warnings.into_iter().chain(saved_model.clone()).collect();
    summary.log_file = match temporary {
        Some(path) if summary.has_errors() => path.keep().ok(),
        _ => args.log_file.clone(),
    };
    // Standard output is the agent's, and a closed terminal must not change its status.
    let _ = match args.json {
        true => writeln!(stderr(), "{}", printable::json_text(&serde_json::to_string(&summary)?)),
        false => write!(stderr(), "\n{summary}"),
    };
    if let Some(warning) = saved_model.filter(|_| !args.json) {
        pipe::tell(format_args!("warning: {warning}"));
    }
    Ok(status)
}

async fn launch(args: &Args, config: Config, choices: &Choices) -> anyhow::Result<(u8, Summary)> {
    let route = &choices.main;
    let listener = process::listen((Ipv4Addr::LOCALHOST, 0).into(), process::DEFAULT_BACKLOG)?;
    let url = listener.url()?;
    let mut connection = Connection::new(&url, choices, config.has_keys())?;
    if matches!(args.agent, Agent::Claude)
        && !args.no_status_line
        && let Ok(Some(ledger)) = config.ledger_to_read()
        // A URL may hold a password, which must not reach the agent's settings.
        && !switchyard_server::is_postgres_url(&ledger)
    {
        connection.status_line = status_line::setting(&ledger, &args.arguments);
    }
    let Prepared { mut command, files: _files } =
        args.agent.prepare(&connection, &args.arguments)?;
    payment::keep_login(&mut command, args.agent, route)?;
    let gateway = ledger::lasting_gateway(config);
    ledger::keep_in_folder(
        &gateway,
        matches!(args.agent, Agent::Gemini | Agent::Qwen | Agent::Aider),
    );
    capture::keep(&gateway, args.capture, Keep::Failed)?;
    gateway.serve_only_agents();
    if args.agent == Agent::Aider {
        // It retries any 429 for a minute, and its requests look like those of any SDK.
        gateway.refuse_spent_budget_with_400();
    }
    if !args.json {
        payment::warn_of_low_budget(&gateway).await;
        if io::stderr().is_terminal() {
            pipe::tell(format_args!("Switchyard's dashboard: {url}/ui"));
        }
    }
    let program = command.get_program().to_owned();
    let mut status = Ok(0);
    let session = child::run(command, args.agent.restart_status()).map(|ended| {
        status = ended;
        sleep(GRACE)
    });
    listener.serve(gateway.clone(), session).await;
    let status = status.with_context(|| format!("cannot run `{}`", program.display()))?;
    let mut summary = Summary::of(&gateway)?;
    summary.check = CheckSummary::of(route);
    summary.payment = Payment::of(&gateway, route).await;
    Ok((status, summary))
}

/// What will keep `agent` from working well on `route`.
fn warnings(agent: Agent, config: &Config, route: &Route) -> Vec<String> {
    let mut warnings = Vec::new();
    let Some(need) = agent.window_need() else { return warnings };
    if agent == Agent::Gemini {
        warnings.extend(gemini::window_warning(route));
    }
    for upstream in
        route.client().answering_deployments().filter(|it| it.name().as_str() != BACKGROUND)
    {
        let found = config.discovered(upstream);
        warnings.extend(findings::window_warning(upstream, found, need));
        if found.is_some_and(|found| found.facts.tools == Some(false)) {
            warnings.push(format!(
                "the server says that `{}` is not made for tools, which an agent needs. Choose another model.",
                upstream.config().id
            ));
        }
    }
    warnings
}

/// The log, and its path if it is to be removed.
fn open_log(path: Option<&PathBuf>) -> anyhow::Result<(File, Option<TempPath>)> {
    if let Some(path) = path {
        let file = File::options().append(true).create(true).open(path);
        return Ok((file.with_context(|| format!("cannot open {}", path.display()))?, None));
    }
    let file = tempfile::Builder::new().prefix("switchyard-").suffix(".log").tempfile();
    let (file, path) = file.context("cannot make a log; name one with `--log-file`")?.into_parts();
    Ok((file, Some(path)))
}
