//! `switchyard router collect`: asks each model each prompt, and grades the answers.

mod expected;
mod grader;
mod journal;
mod judge;
mod model;
mod outcomes;
mod plan;
mod progress;
mod prompts;
mod work;

use std::io::{Write, stderr};
use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{bail, ensure};
use switchyard_llm_client::Upstream;
use switchyard_server::{CheckCommand, Config, Loader};
use tracing::Level;

use self::grader::Grader;
use self::journal::Journal;
use self::judge::Judge;
use self::model::Model;
use self::plan::Plan;
use self::work::{Ending, Stop};
use crate::files::is_same_file;
use crate::pipe::{allow_closed, tell};
use crate::process::LogFormat;
use crate::show::{amount, counted};
use crate::source::{LOADING_TIME, Source};
use crate::{budget, process};

const USUAL_MAX_COST: f64 = 5.0;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Prompts as JSON Lines, a JSON list, CSV, or a `.txt` file with one on each line. `-` reads standard input
    prompts: PathBuf,
    /// Where to write the rows. The answers are kept beside them, so that a later run resumes
    #[arg(long, value_name = "FILE", default_value = "outcomes.jsonl")]
    out: PathBuf,
    /// A target to ask. Repeat it for each; without it, all but those that only judge are asked
    #[arg(long = "target", value_name = "TARGET")]
    targets: Vec<String>,
    /// Grade with this shell command, which gets each answer as JSON on standard input and passes with status 0
    #[arg(long, value_name = "COMMAND", conflicts_with = "judge")]
    check: Option<String>,
    /// How long the command may take for one answer
    #[arg(long, value_name = "DURATION", default_value = "1m", requires = "check", value_parser = humantime::parse_duration)]
    check_timeout: Duration,
    /// Grade with this target. Its grades are marked as model-labelled
    #[arg(long, value_name = "TARGET")]
    judge: Option<String>,
    /// What the judge is to look for in an answer
    #[arg(long, value_name = "TEXT", requires = "judge")]
    rubric: Option<String>,
    /// Grade the kept answers again, as after a change to the command's script
    #[arg(long)]
    regrade: bool,
    /// The most dollars to spend, over all runs with this `--out` [default: 5]
    #[arg(long, value_name = "USD", value_parser = budget::dollars)]
    max_cost: Option<f64>,
    /// The token limit of each reply
    #[arg(long, value_name = "TOKENS", default_value = "4096")]
    max_tokens: NonZeroU32,
    /// How many calls may be open at once
    #[arg(long, value_name = "N", default_value = "4")]
    concurrency: NonZeroU16,
    /// State the likely cost, and call no model
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    source: Source,
}

pub(super) fn run(args: Args, out: &mut impl Write) -> anyhow::Result<()> {
    let has_grader = args.check.is_some() || args.judge.is_some();
    let prompts = prompts::read(&args.prompts, has_grader)?;
    // The spending limit rests on prices, so a broken list of models must not go unmentioned.
    crate::models::user_catalog();
    let config = args.source.load_online(Loader::default().before_training(), LOADING_TIME)?;
    let (models, grader) = (models(&args, &config)?, grader(&args, &config)?);
    let max_cost = args.max_cost.unwrap_or(USUAL_MAX_COST);
    let plan = Plan { prompts, models, grader, max_cost };
    if let (Some(_), Some(model)) = (args.max_cost, plan.unpriced().next()) {
        bail!("`--max-cost` cannot count the calls to `{}`; {}", model.name(), plan::PRICE_ADVICE);
    }

    let journal_path = journal_path(&args)?;
    let mut journal = match args.dry_run {
        true => Journal::read(&journal_path)?,
        false => Journal::open(&journal_path)?,
    };
    if args.regrade {
        journal.forget_grades()?;
    }
    allow_closed(plan.state(&journal, out).and_then(|()| out.flush()))?;
    if args.dry_run {
        return Ok(());
    }

    let working = work::run(&plan, &mut journal, args.concurrency.get().into());
    let ending = process::run_with_log(LogFormat::Text, stderr(), Level::ERROR, working)?;
    let summary = outcomes::write(&plan, &journal, &args.out)?;
    allow_closed(summary.print(&plan, &journal, &args.out, out).and_then(|()| out.flush()))?;
    conclude(ending, &plan)
}

fn models(args: &Args, config: &Config) -> anyhow::Result<Vec<Model>> {
    let mut names: Vec<&str> = args.targets.iter().map(|name| name.trim()).collect();
    if names.is_empty() {
        let clients = || config.routes().iter().map(|route| route.client());
        let only_judges = |name: &&str| {
            let is_named = |it: &Arc<Upstream>| it.name().as_str() == *name;
            let judges = args.judge.as_deref() == Some(name)
                || clients().flat_map(|client| client.upstreams()).any(is_named);
            judges && !clients().flat_map(|client| client.answering()).any(is_named)
        };
        let all = config
            .targets()
            .iter()
            .filter(|it| !it.is_wildcard())
            .map(|target| target.name().as_str());
        names = all.clone().filter(|name| !only_judges(name)).collect();
        // Of two targets, the judge is also one of the models to choose between.
        if names.len() < 2 {
            names = all.collect();
        }
    }
    names.sort_unstable();
    names.dedup();
    ensure!(
        !names.is_empty(),
        "the config has no targets; add one for each model under `[targets]`"
    );
    names.into_iter().map(|name| Model::find(config, name, args.max_tokens.get().into())).collect()
}

fn grader(args: &Args, config: &Config) -> anyhow::Result<Grader> {
    if let Some(line) = &args.check {
        ensure!(!line.trim().is_empty(), "`--check` is empty, and would pass every answer");
        ensure!(!args.check_timeout.is_zero(), "`--check-timeout` must be above 0");
        let command = CheckCommand::shell(line).with_timeout(args.check_timeout);
        return Ok(Grader::Command { line: line.clone(), command });
    }
    let Some(name) = &args.judge else { return Ok(Grader::Expected) };
    let model = Model::find(config, name.trim(), args.max_tokens.get().into())?;
    Ok(Grader::Judge(Judge::new(model, args.rubric.as_deref())))
}

/// Also makes sure that the rows would replace nothing but those of an earlier run.
fn journal_path(args: &Args) -> anyhow::Result<PathBuf> {
    let (out, found) = (&args.out, args.out.metadata().ok());
    let is_file = out != "-" && found.as_ref().is_none_or(|found| found.is_file());
    ensure!(is_file, "`--out` must name a file, since the answers are kept beside it");
    ensure!(!is_same_file(out, &args.prompts), "`--out` would overwrite the prompts");
    let journal = out.with_added_extension("answers");
    ensure!(
        journal.exists() || found.is_none_or(|found| found.len() == 0),
        "{} exists, but not {}, which would show that this command wrote it; move it, or give another `--out`",
        out.display(),
        journal.display()
    );
    Ok(journal)
}

fn conclude(ending: Ending, plan: &Plan) -> anyhow::Result<()> {
    const RESUME: &str = "run the same command again to go on, and nothing is paid for twice";
    if ending.refused > 0 {
        let refused = counted(ending.refused, "answer");
        tell(format_args!("note: the rows lack {refused}, for a prompt's size or content"));
    }
    match ending.stop {
        Some(Stop::Limit { needed }) => bail!(
            "stopped at the spending limit of {}, since the next prompt could cost {}; to go on, \
             run it again with a higher `--max-cost` or a lower `--max-tokens`",
            amount(Some(plan.max_cost), 0),
            amount(Some(needed), 0)
        ),
        Some(Stop::Interrupted) => bail!("interrupted; {RESUME}"),
        Some(Stop::Failing(cause)) => bail!("{cause:#}\nOnce that is mended, {RESUME}"),
        None if ending.failed > 0 => {
            bail!("the rows lack {}; {RESUME}", counted(ending.failed, "score"))
        }
        None => Ok(()),
    }
}
