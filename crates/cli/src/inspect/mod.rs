//! `switchyard inspect`.

mod part;

mod view;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use switchyard_server::Loader;
use switchyard_server::capture::{Exchange, Folder};

use self::part::Part;
use crate::pipe::{print, tell};
use crate::printable;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The exchange, as `--list` names it [default: the latest]
    #[arg(value_parser = id)]
    id: Option<u64>,
    /// List the exchanges that are kept
    #[arg(long, conflicts_with_all = ["id", "full", "part", "attempt", "out"])]
    list: bool,
    /// Show every header, and the bodies whole
    #[arg(long, conflicts_with_all = ["part", "attempt", "out"])]
    full: bool,
    /// Print JSON
    #[arg(long, conflicts_with_all = ["part", "attempt", "out"])]
    json: bool,
    /// Write one body to this file, which `translate` and `explain` take. `-` is standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The body to write [default: `request`, or `sent` with `--attempt`]
    #[arg(long, value_enum, ignore_case = true)]
    part: Option<Part>,
    /// The attempt whose body to write, from 1 [default: the last]
    #[arg(long, value_name = "N")]
    attempt: Option<NonZeroUsize>,
    /// The folder of captures [default: the user's own]
    #[arg(long, value_name = "FOLDER")]
    folder: Option<PathBuf>,
    /// Read the folder that this config file names
    #[arg(long, value_name = "FILE", conflicts_with = "folder")]
    config: Option<PathBuf>,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let folder = args.folder()?;
    if args.list {
        return list(&folder, args.json);
    }
    let exchange = find(&folder, args.id)?;
    if args.out.is_some() || args.part.is_some() || args.attempt.is_some() {
        return part::write(&exchange, args.part, args.attempt, args.out.as_deref());
    }
    print(match args.json {
        true => printable::json(&exchange)?,
        false => view::Whole { exchange: &exchange, is_full: args.full }.to_string(),
    })
}

impl Args {
    fn folder(&self) -> anyhow::Result<Folder> {
        if let Some(path) = &self.folder {
            ensure!(path.is_dir(), "{} is not a folder", path.display());
            return Ok(Folder::new(path.clone()));
        }
        Ok(match &self.config {
            Some(path) => Folder::of(&Loader::default().offline().load(path)?)?,
            None => Folder::of_user()?,
        })
    }
}

fn find(folder: &Folder, id: Option<u64>) -> anyhow::Result<Exchange> {
    let Some(id) = id else { return folder.latest()?.with_context(|| nothing_in(folder)) };
    folder.find(id)?.with_context(|| {
        let path = folder.path().display();
        format!("{path} has no exchange {id}; only the latest are kept, and `--list` shows them")
    })
}

fn list(folder: &Folder, as_json: bool) -> anyhow::Result<()> {
    let mut exchanges = Vec::new();
    for exchange in folder.list()? {
        match exchange {
            Ok(exchange) => exchanges.push(exchange),
            Err(error) => tell(format_args!("warning: {}", printable::line(&error.to_string()))),
        }
    }
    print(match as_json {
        true => printable::json(&exchanges)?,
        false if exchanges.is_empty() => nothing_in(folder) + "\n",
        false => view::list(&exchanges),
    })
}

fn nothing_in(folder: &Folder) -> String {
    format!(
        "nothing is captured in {}; give `serve` or `launch` the flag `--capture failed` or `--capture all`",
        folder.path().display()
    )
}

fn id(text: &str) -> Result<u64, &'static str> {
    text.trim().parse().map_err(|_| "an id is a number, which `switchyard inspect --list` shows")
}
