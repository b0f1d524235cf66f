//! `switchyard ui`: the dashboard of a ledger, with no gateway.

use std::io::{self, IsTerminal, Write};
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::Context;
use switchyard_server::{LedgerReader, dashboard_of};
use tokio::net::TcpListener;
use tracing::Level;

use crate::ledger::LedgerChoice;
use crate::{pipe, process};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    ledger: LedgerChoice,
    /// The port to listen on [default: a free one]
    #[arg(short, long)]
    port: Option<u16>,
    /// Only print the address. Without a terminal no browser is opened either
    #[arg(long)]
    no_open: bool,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let ledger = LedgerReader::open(&args.ledger.path()?)?;
    let (name, dashboard) = (ledger.name(), dashboard_of(ledger, args.ledger.captures()?));
    process::run(Level::WARN, async {
        let port = args.port.unwrap_or(0);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.with_context(|| {
            format!("cannot listen on port {port} (without `--port` it takes a free one)")
        })?;
        let stop = process::stop_signal(Duration::ZERO)?;
        let url = format!("http://{}/ui", listener.local_addr()?);
        writeln!(io::stdout(), "{url}")?;
        pipe::tell(format_args!("This is the dashboard of {name}. Ctrl-C stops it."));
        if !args.no_open
            && io::stdout().is_terminal()
            && let Err(error) = open::that_detached(&url)
        {
            pipe::tell(format_args!("Open the address yourself, since no browser starts: {error}"));
        }
        tokio::select! {
            served = axum::serve(listener, dashboard) => Ok(served?),
            _ = stop => Ok(()),
        }
    })
}
