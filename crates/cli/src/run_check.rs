//! `switchyard run-check`, which `launch` gives Aider as its test command.

use std::path::PathBuf;

use anyhow::Context;
use switchyard_server::AgentCheck;

use crate::pipe::print_line;
use crate::process;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The file in which `launch` has described the check
    file: PathBuf,
}

/// Returns 1 if the check does not pass.
pub(crate) fn run(args: &Args) -> anyhow::Result<u8> {
    let unreadable = || format!("cannot read the check in {}", args.file.display());
    let described = std::fs::read(&args.file).with_context(unreadable)?;
    let check: AgentCheck = serde_json::from_slice(&described).with_context(unreadable)?;

    let Err(notice) = process::block_on(check.run())? else { return Ok(0) };
    print_line(notice)?;
    Ok(1)
}
