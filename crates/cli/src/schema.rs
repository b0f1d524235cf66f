//! `switchyard schema`.

use switchyard_server::{config_reference, config_schema};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print a reference of every key instead
    #[arg(long)]
    markdown: bool,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    crate::pipe::print(if args.markdown { config_reference() } else { config_schema() })
}
