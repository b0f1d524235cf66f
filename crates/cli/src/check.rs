//! `switchyard check`.

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use switchyard_server::Loader;

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Args {
    /// The config file
    file: Option<PathBuf>,
    /// The config file, as `serve` takes it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    args.file.iter().chain(&args.config).try_for_each(|path| check(path))
}

pub(crate) fn check(path: &Path) -> anyhow::Result<()> {
    let config = Loader::default().load(path)?;
    let ids: Vec<_> = config.routes().iter().map(|route| route.id()).collect();
    Ok(writeln!(stdout(), "server OK: {}", ids.join(", "))?)
}
