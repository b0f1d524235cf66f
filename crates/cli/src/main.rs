//! The `switchyard` command, with a module for each subcommand.

mod check;
mod demo;
mod process;
mod reload;
mod schema;
mod serve;

use std::process::ExitCode;

use clap::Parser;
use switchyard_server::ConfigReport;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Picks the right model for each LLM request, and translates between provider formats.
#[derive(Parser)]
#[command(name = "switchyard", version)]
enum Command {
    /// Run the gateway
    Serve(serve::Args),
    /// Report every mistake in a config file
    Check(check::Args),
    /// Show the gateway at work, with no key, config or network
    Demo(demo::Args),
    /// Print the JSON Schema of config files, for editors
    Schema(schema::Args),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Serve(args) => serve::run(args),
        Command::Check(args) => check::run(&args),
        Command::Demo(args) => demo::run(args),
        Command::Schema(args) => schema::run(&args),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    match error.downcast_ref::<ConfigReport>() {
        Some(report) => eprintln!("{report}"),
        None => eprintln!("error: {error:#}"),
    }
    ExitCode::FAILURE
}
