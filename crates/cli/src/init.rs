//! `switchyard init`.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context, bail};
use switchyard_server::Loader;

use crate::budget::BudgetFlag;
use crate::findings::{self, WindowNeed};
use crate::pipe;
use crate::presets::{Discovery, Models};
use crate::show::shell_word;
use crate::source::{FLAGS, LOADING_TIME, explain_wait};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The file to write. `-` prints it
    #[arg(default_value = "switchyard.toml")]
    file: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    /// Ask the servers for their models' windows and abilities, and write those down too
    #[arg(long)]
    online: bool,
    #[command(flatten)]
    budget: BudgetFlag,
    #[command(flatten)]
    models: Models,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let text = match args.online {
        true => text_with_findings(&args.models)?,
        false => args.models.config_text(Discovery::Off)?,
    } + &args.budget.config_text();
    args.budget.warn_of_zero();
    args.models.warn_of_small_windows();
    // The keys may be set later, or on another machine.
    Loader::default().with_variables(|_| Some("unused".into())).parse(&text, FLAGS.as_ref())?;
    if args.file.as_os_str() == "-" {
        return pipe::print(text);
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
    let word = shell_word(&path.to_string());
    pipe::print_line(format_args!(
        "Wrote {path}. Next, {}try one of these:\n\n  \
         switchyard check --online {word}\n  \
         switchyard launch claude --config {word}\n  \
         switchyard serve --config {word}",
        keys.unwrap_or_default()
    ))
}

/// Tells the user what the servers said, on standard error, since the file may go to standard output.
fn text_with_findings(models: &Models) -> anyhow::Result<String> {
    let text = models.config_text(Discovery::AtLoad)?;
    models.check_keys()?;
    let loader = Loader::default().with_discovery_time(Some(LOADING_TIME));
    let config = explain_wait(|| loader.parse(&text, FLAGS.as_ref()))?;
    let upstreams = config.routes().iter().flat_map(|route| route.client().deployments());
    for upstream in upstreams.filter(|upstream| upstream.provider().discovers()) {
        let (model, found) = (&upstream.config().id, config.discovered(upstream));
        match found {
            Some(found) => pipe::tell(format_args!("`{model}` has {}.", findings::describe(found))),
            None => pipe::tell(format_args!(
                "warning: {} said nothing of `{model}`. `switchyard check --online` tries the model itself.",
                upstream.provider().base_url()
            )),
        }
        if let Some(warning) = findings::window_warning(upstream, found, WindowNeed::ANY_AGENT) {
            pipe::tell(format_args!("warning: {warning}"));
        }
    }
    models.config_text(Discovery::Done(&config))
}
