//! `switchyard status`. Prompts and status lines run it again and again, so it starts no runtime
//! and reads nothing but the ledger.

use std::env;
use std::io::{self, IsTerminal, Read};

use anyhow::{Context, ensure};
use serde::Deserialize;
use switchyard_server::{LedgerReader, Status, StatusOf, is_postgres_url};

use crate::ledger::LedgerChoice;
use crate::pipe::print_line;
use crate::printable;
use crate::show::amount;

/// Claude Code sends a few thousand.
const MOST_INPUT_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    ledger: LedgerChoice,
    /// The conversation [default: the latest in this folder or above it, or else the latest of all]
    #[arg(long, value_name = "ID")]
    conversation: Option<String>,
    /// Take the conversation from the JSON that Claude Code gives a status line on standard input
    #[arg(long, conflicts_with = "conversation")]
    claude: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let conversation =
        if args.claude { Some(claude_session()?) } else { args.conversation.clone() };
    // A folder that has been deleted is no project.
    let folder = env::current_dir().unwrap_or_default();
    let of = conversation.as_deref().map_or(StatusOf::Folder(&folder), StatusOf::Conversation);

    let path = args.ledger.path()?;
    // Before the first call there is no ledger, and that must not put an error in every prompt.
    let status = match args.ledger.names_a_file() || is_postgres_url(&path) || path.exists() {
        true => LedgerReader::open(&path)?.status(of)?,
        false => None,
    };
    let text = match status {
        Some(status) if args.json => serde_json::to_string(&status)?,
        None if args.json => serde_json::to_string(&Status { conversation, ..Status::default() })?,
        Some(status) => line(&status),
        None => "Switchyard: no calls yet".to_owned(),
    };
    print_line(text)
}

fn claude_session() -> anyhow::Result<String> {
    const NEED: &str = "`--claude` needs a JSON object with a `session_id` on standard input";
    #[derive(Deserialize)]
    struct Session {
        session_id: String,
    }
    ensure!(!io::stdin().is_terminal(), NEED);
    let input = io::stdin().lock().take(MOST_INPUT_BYTES);
    // Not to the end of the input, which its writer may keep open.
    let session = Session::deserialize(&mut serde_json::Deserializer::from_reader(input));
    Ok(session.context(NEED)?.session_id)
}

/// The reason comes last, since a narrow terminal cuts the line's end off.
fn line(status: &Status) -> String {
    let Status { answer, totals, .. } = status;
    let mut parts = vec![answer.as_ref().map_or("no answer yet", |it| &it.model).to_owned()];
    let unpriced_calls = totals.unpriced_calls.unsigned_abs();
    let cost = amount(totals.cost_usd, unpriced_calls);
    let cost = if cost.contains('$') { cost } else { format!("cost {cost}") };
    parts.push(if status.conversation.is_some() {
        cost
    } else {
        format!("{cost} for one request")
    });
    if let Some(saved) = totals.estimated_savings_usd.filter(|saved| *saved > 0.0) {
        parts.push(format!("saved {}", amount(Some(saved), unpriced_calls)));
    }
    parts.extend(status.error_status.map(|status| format!("the last call failed with {status}")));
    parts.extend(answer.as_ref().and_then(|answer| answer.reason.clone()));
    printable::line(&parts.join(" · "))
}
