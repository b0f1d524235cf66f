//! `switchyard whatif`.

mod conclusion;
mod conversation;
mod page;
mod pricing;
mod progress;
mod read;
mod recorded;
mod replay;
mod report;
mod summary;
mod tally;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::ensure;
use switchyard_server::{Config, Route};

use self::progress::Progress;
use self::read::{Found, Reader};
use self::recorded::Recorded;
use self::report::Report;
use self::summary::Summary;
use crate::files;
use crate::headers::Headers;
use crate::period;
use crate::pipe::print_line;
use crate::source::{self, Source};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Transcripts of Claude Code or Codex, JSON Lines of conversations, or folders of them. `-`
    /// reads standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// A route to replay, in place of all. May be repeated
    #[arg(long = "route", value_name = "ID")]
    routes: Vec<String>,
    /// Count only the turns from a day in UTC, such as 2027-01-31, or a time ago, such as 7d or 12h
    #[arg(long, value_name = "WHEN", value_parser = period::start)]
    since: Option<SystemTime>,
    /// Print JSON in place of the table
    #[arg(long)]
    json: bool,
    /// Also write a page with charts to this file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    headers: Headers,
    #[command(flatten)]
    source: Source,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    // In `--html a.jsonl b.jsonl`, the page would otherwise overwrite a transcript.
    if let Some(path) = args.html.as_ref().filter(|path| path.is_file()) {
        let ending = path.extension().unwrap_or_default();
        ensure!(
            ending.eq_ignore_ascii_case("html") || ending.eq_ignore_ascii_case("htm"),
            "`--html` would replace {}; give it the name of a page, such as whatif.html",
            path.display()
        );
    }
    let report = replay_all(args, &args.source.load_without_keys()?)?;
    let summary = Summary::of(&report);
    if let Some(path) = &args.html {
        files::write(path, page::render(&report, &summary))?;
    }
    let text = if args.json { serde_json::to_string_pretty(&report)? } else { summary.to_string() };
    print_line(text)
}

fn chosen(config: &Config, ids: &[String]) -> anyhow::Result<Vec<Arc<Route>>> {
    let named = ids.iter().map(|id| source::route(config, id));
    let mut routes = named.collect::<anyhow::Result<Vec<_>>>()?;
    if ids.is_empty() {
        // A wildcard has a model, and so a price, only for a name.
        let has_models =
            |route: &&Arc<Route>| !route.client().deployments().any(|it| it.is_wildcard());
        routes.extend(config.routes().iter().filter(has_models).cloned());
        anyhow::ensure!(
            !routes.is_empty(),
            "every route has a star; give `--route` a model's whole name"
        );
    }
    routes.sort_by(|a, b| a.name().cmp(b.name()));
    routes.dedup_by(|a, b| a.name() == b.name());
    Ok(routes)
}

fn replay_all(args: &Args, config: &Config) -> anyhow::Result<Report> {
    let routes = chosen(config, &args.routes)?;
    let (files, headers) = (read::files(&args.paths)?, args.headers.to_map());
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let (mut reader, mut report) = (Reader::default(), Report::new(&routes));
    let (mut recorded, mut earlier_turns) = (Recorded::new(config.routes()), 0);
    let mut progress = Progress::new(files.len());
    for file in &files {
        progress.next_file();
        reader.read(file, |found| {
            match found {
                Found::Conversation(mut conversation) => {
                    if let Some(since) = args.since {
                        conversation.count_from(since);
                    }
                    for turn in &conversation.turns[..conversation.first_counted] {
                        match turn.recorded_time {
                            Some(_) => earlier_turns += 1,
                            None => report.undated_turns += 1,
                        }
                    }
                    let counted = conversation.counted_turns();
                    if !counted.is_empty() {
                        runtime.block_on(report.add(&conversation, &headers))?;
                        counted.iter().for_each(|turn| recorded.add(turn));
                        progress.replayed(counted.len());
                    }
                }
                Found::Skipped(why) => {
                    progress.skipped(&why);
                    report.skipped.push(why);
                }
            }
            Ok(())
        })?;
    }
    progress.finish();
    ensure!(
        report.turns > 0 || earlier_turns + report.undated_turns == 0,
        "`--since` leaves no turn ({earlier_turns} earlier, {} without a time); give an earlier \
         day, or leave it out",
        report.undated_turns
    );
    ensure!(report.turns > 0, "no model's reply was found; {}", read::ADVICE);
    report.recorded = recorded.finish();
    Ok(report.finish(reader.unreplayed(args.since)))
}
