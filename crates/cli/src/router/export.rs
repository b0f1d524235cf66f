//! `switchyard router export`: writes scored traffic as rows.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{bail, ensure};
use switchyard_server::{ScoredPrompt, ScoredPrompts};

use super::written_row::{GradedBy, WrittenRow, WrittenRun};
use crate::files::{self, is_same_file};
use crate::ledger::Ledgers;
use crate::pipe::tell;
use crate::show::{counted, grouped};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    ledgers: Ledgers,
    /// Take only the traffic of the route with this id
    #[arg(long, value_name = "ID")]
    route: Option<String>,
    /// Where to write the rows [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub(super) fn run(args: &Args, out: &mut impl Write) -> anyhow::Result<()> {
    let ledgers = args.ledgers.paths()?;
    if let Some(path) = &args.out {
        let is_ledger = ledgers.iter().any(|ledger| is_same_file(ledger, path));
        ensure!(!is_ledger, "`--out` would overwrite a ledger");
    }
    let found = ScoredPrompts::read(&ledgers, args.route.as_deref())?;
    report_left_out(&found);
    if found.prompts.is_empty() {
        match (&args.route, found.without_prompt + found.shared) {
            (_, 1..) => bail!("no score belongs to one recorded prompt and one target"),
            (Some(route), 0) => bail!("no traffic of the route `{route}` has a score"),
            (None, 0) => bail!("no traffic has a score; `switchyard feedback` gives one"),
        }
    }

    let mut by_prompt = BTreeMap::<&str, BTreeMap<&str, Vec<&ScoredPrompt>>>::new();
    for scored in &found.prompts {
        by_prompt
            .entry(&scored.prompt)
            .or_default()
            .entry(&scored.target)
            .or_default()
            .push(scored);
    }
    let mut bytes = Vec::new();
    for (prompt, by_target) in &by_prompt {
        let mut row = WrittenRow::new(None, prompt);
        row.models.extend(by_target.iter().map(|(&target, runs)| (target, mean_run(runs))));
        row.append_to(&mut bytes)?;
    }
    match args.out.as_ref().filter(|path| *path != "-") {
        Some(path) => files::replace(path, bytes)?,
        None => out.write_all(&bytes)?,
    }
    let compared = by_prompt.values().filter(|by_target| by_target.len() > 1).count();
    tell(format_args!(
        "Wrote {}, {} with the scores of several targets.",
        counted(by_prompt.len() as u64, "row"),
        grouped(compared as u64)
    ));
    if compared < by_prompt.len() {
        tell(
            "`router train` takes a missing score at its worst. `router collect` can ask every target these prompts.",
        );
    }
    Ok(())
}

fn report_left_out(found: &ScoredPrompts) {
    if found.without_prompt > 0 {
        tell(format_args!(
            "note: {} left out for want of a prompt; `record_prompts = true` under `[ledger]` keeps them",
            counted(found.without_prompt, "score")
        ));
    }
    if found.shared > 0 {
        tell(format_args!(
            "note: {} left out, as several targets shared the work; the rest may flatter the cheap one",
            counted(found.shared, "score")
        ));
    }
}

fn mean_run(runs: &[&ScoredPrompt]) -> WrittenRun<'static> {
    let count = runs.len() as f64;
    let is_feedback = runs.iter().any(|run| run.is_feedback);
    WrittenRun {
        score: runs.iter().map(|run| run.score).sum::<f64>() / count,
        cost: runs.iter().map(|run| run.cost).sum::<Option<f64>>().map(|sum| sum / count),
        graded_by: if is_feedback { GradedBy::Feedback } else { GradedBy::Check },
    }
}
