//! `switchyard usage import`.

use std::path::PathBuf;

use switchyard_server::{LedgerEditor, LedgerReader};

use crate::ledger::{distinct, path_under, refuse_config};
use crate::pipe::print_line;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The ledgers to take from, which are only read. What has been imported before is left out
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Add to the ledger that this config file names
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Add to this ledger: a file, or a `postgres://` URL [default: the user's own]
    #[arg(long, value_name = "LEDGER", conflicts_with = "config")]
    into: Option<PathBuf>,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    // All are opened first, so that a wrong name stops it before anything is written.
    let sources = distinct(&args.files)?.into_iter().map(|path| LedgerReader::open(&path));
    let sources = sources.collect::<Result<Vec<_>, _>>()?;
    let target = match &args.into {
        Some(target) => refuse_config(target).map(|()| target.clone())?,
        None => path_under(args.config.as_deref())?,
    };
    let ledger = LedgerEditor::create(&target)?;
    for source in sources {
        let added = ledger.import(&source)?;
        let (from, into) = (source.name(), ledger.name());
        print_line(format_args!(
            "{from} -> {into}\n  calls added: {}, there already: {}, keys added: {}",
            added.calls, added.known_calls, added.keys
        ))?;
    }
    Ok(())
}
