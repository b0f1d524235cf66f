//! `switchyard init`.

use std::fs::File;
use std::io::{ErrorKind, Write, stdout};
use std::path::PathBuf;

use anyhow::{Context, bail};
use switchyard_server::Loader;

use crate::presets::Models;
use crate::source::FLAGS;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The file to write. `-` prints it
    #[arg(default_value = "switchyard.toml")]
    file: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    models: Models,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let text = args.models.config_text()?;
    // The keys may be set later, or on another machine.
    Loader::default().with_variables(|_| Some("unused".into())).parse(&text, FLAGS.as_ref())?;
    if args.file.as_os_str() == "-" {
        return Ok(stdout().write_all(text.as_bytes())?);
    }
    let path = args.file.display();
    let file = if args.force { File::create(&args.file) } else { File::create_new(&args.file) };
    match file.and_then(|mut file| file.write_all(text.as_bytes())) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{path} exists; name another file, or replace it with `--force`")
        }
        written => written.with_context(|| format!("cannot write {path}"))?,
    }
    let keys = args.models.check_keys().err().map(|missing| format!("{missing}, and then "));
    let name = path.to_string();
    let word = shlex::try_quote(&name)?;
    Ok(writeln!(
        stdout(),
        "Wrote {path}. Next, {}try one of these:\n\n  \
         switchyard check --online {word}\n  \
         switchyard launch claude --config {word}\n  \
         switchyard serve --config {word}",
        keys.unwrap_or_default()
    )?)
}
