//! `switchyard feedback`.

use std::env;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use clap::ValueEnum;
use switchyard_server::{Latest, LedgerEditor, StatusOf, Subject};

use crate::ledger::LedgerChoice;
use crate::pipe::print_line;
use crate::printable;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Whether the work got done. It replaces an earlier score
    #[arg(value_enum, ignore_case = true)]
    verdict: Verdict,
    #[command(flatten)]
    ledger: LedgerChoice,
    /// The conversation [default: the latest in this folder or above it]
    #[arg(long, value_name = "ID")]
    conversation: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Verdict {
    Good,
    Bad,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let ledger = LedgerEditor::open(&args.ledger.path()?)?;
    let latest = match &args.conversation {
        Some(id) => ledger.latest(StatusOf::Conversation(id.trim()))?.with_context(|| {
            format!("the ledger has no conversation `{id}`; `switchyard usage --by conversation` lists them")
        })?,
        None => latest_in_folder(&ledger)?,
    };
    let (word, score) = match args.verdict {
        Verdict::Good => ("good", 1.0),
        Verdict::Bad => ("bad", 0.0),
    };
    ledger.score(&latest, score)?;
    let subject = match &latest.subject {
        Subject::Conversation(id) => format!("conversation {}", printable::line(id)),
        Subject::Request(id) => format!("request {id}"),
    };
    print_line(format_args!("Scored {subject} as {word}."))
}

/// Unlike a status line, a score must not go to another folder's conversation.
fn latest_in_folder(ledger: &LedgerEditor) -> anyhow::Result<Latest> {
    let folder = env::current_dir().context("cannot tell the current folder")?;
    let Some(latest) = ledger.latest(StatusOf::Folder(&folder))? else {
        bail!("the ledger has no conversation yet; `switchyard launch` begins one");
    };
    let is_here = |project: &str| folder.ancestors().any(|it| it == Path::new(project));
    ensure!(
        latest.project.as_deref().is_some_and(is_here),
        "no conversation was launched in {}; name one with `--conversation ID`, as `switchyard usage --by conversation` lists them",
        folder.display()
    );
    Ok(latest)
}
