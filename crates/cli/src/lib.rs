//! The `switchyard` command, with a module for each subcommand. It is a library so that the Python
//! package can install the same command.

mod budget;
mod capture;
mod check;
mod completions;
mod demo;
mod environment;
mod explain;
mod feedback;
mod files;
mod findings;
mod headers;
mod import;
mod init;
mod inspect;
mod keys;
mod launch;
mod ledger;
mod lines;
mod models;
mod period;
mod pipe;
mod presets;
mod printable;
mod process;
mod progress_line;
mod quality;
mod reload;
mod router;
mod run_check;
mod schema;
mod serve;
mod show;
mod source;
mod status;
mod toml_text;
mod translate;
mod ui;
mod usage;
mod whatif;

use std::ffi::OsString;

use clap::Parser;
use switchyard_server::ConfigReport;

/// Picks the right model for each LLM request, and translates between provider formats.
#[derive(Parser)]
#[command(name = "switchyard", bin_name = "switchyard", version)]
enum Command {
    /// Start a coding agent on the models that you name
    Launch(launch::Args),
    /// Run the gateway
    Serve(serve::Args),
    /// Write a config file for the models that you name
    Init(init::Args),
    /// Print a config made from that of LiteLLM or claude-code-router
    Import(import::Args),
    /// Report every mistake in a config, and try its models
    Check(check::Args),
    /// Report calls, costs and savings from the ledger
    Usage(usage::Args),
    /// Print the model that answered last, why, and the conversation's cost and saving
    Status(status::Args),
    /// Score the latest conversation in this folder
    Feedback(feedback::Args),
    /// Compare routed conversations with their holdout: scores, signs and costs
    Quality(quality::Args),
    /// Open the dashboard, with no gateway running
    Ui(ui::Args),
    /// Show what was really sent and received for a request
    Inspect(inspect::Args),
    /// Show the price, window and abilities of a model, or refresh the list of them
    Models(models::Args),
    /// Show which model a route picks for a request, and why
    Explain(explain::Args),
    /// Collect outcomes, train a router on them, and measure it
    Router(router::Args),
    /// Price recorded conversations on each route, with no model call
    Whatif(whatif::Args),
    /// Convert a request, a reply or a stream to another format, offline
    Translate(translate::Args),
    /// Show the gateway at work, with no key, config or network
    Demo(demo::Args),
    /// Make and manage the keys of callers
    #[command(subcommand)]
    Keys(keys::Command),
    /// Print the JSON Schema of config files, for editors
    Schema(schema::Args),
    /// Print a script that completes this command in a shell
    Completions(completions::Args),
    /// Run the check of a `launch`, for an agent that starts it itself
    #[command(hide = true)]
    RunCheck(run_check::Args),
}

/// Runs the command line `arguments`, program name included, and returns its exit status.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let command = Command::parse_from(arguments);
    // The loader only logs that the user's list of models is broken. These commands do not show
    // that log, so the list is read here for the sake of its warning.
    if matches!(command, Command::Launch(_) | Command::Check(_)) {
        models::user_catalog();
    }
    let outcome = match command {
        Command::Launch(args) => return launch::run(&args).unwrap_or_else(fail),
        Command::RunCheck(args) => return run_check::run(&args).unwrap_or_else(fail),
        Command::Serve(args) => serve::run(args),
        Command::Init(args) => init::run(&args),
        Command::Import(args) => import::run(&args),
        Command::Check(args) => check::run(args),
        Command::Usage(args) => usage::run(&args),
        Command::Status(args) => status::run(&args),
        Command::Feedback(args) => feedback::run(&args),
        Command::Quality(args) => quality::run(&args),
        Command::Ui(args) => ui::run(&args),
        Command::Inspect(args) => inspect::run(&args),
        Command::Models(args) => models::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Router(args) => router::run(args),
        Command::Whatif(args) => whatif::run(&args),
        Command::Translate(args) => translate::run(&args),
        Command::Demo(args) => demo::run(args),
        Command::Keys(command) => keys::run(command),
        Command::Schema(args) => schema::run(&args),
        Command::Completions(args) => completions::run(&args),
    };
    outcome.map_or_else(fail, |()| 0)
}

fn fail(error: anyhow::Error) -> u8 {
    match error.downcast_ref::<ConfigReport>() {
        Some(report) => pipe::tell_in_colour(report.coloured()),
        None => pipe::tell(format_args!("error: {error:#}")),
    }
    1
}
