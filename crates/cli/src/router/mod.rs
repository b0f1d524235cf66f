//! `switchyard router`.

mod cells;
mod chart;
mod collect;
mod csv_text;
mod export;
mod mistakes;

mod report;
mod rows;
mod shape;
mod table;
mod written_row;

use std::io::{BufWriter, Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use switchyard_learn::{Bound, CascadeOptions, Cascades, Evaluation, Model, Router, TrainOptions};

use self::mistakes::Mistakes;
use crate::files::{self, is_same_file};
use crate::lines::Lines;
use crate::pipe::allow_closed;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Ask each model each prompt, grade the answers, and write the rows that `train` reads
    Collect(Box<collect::Args>),
    /// Write the scored traffic of a ledger as rows that `train` reads
    Export(export::Args),
    /// Learn from recorded outcomes which model to pick for a prompt
    Train(Train),
    /// Print each model's expected score for each prompt
    Predict {
        /// The router file
        file: PathBuf,
        /// JSON Lines of `{"id", "prompt"}`, gzipped or not. `-` reads standard input
        prompts: PathBuf,
    },
    /// Measure a router beside baselines, and price chains of models with a check between them
    Eval(Eval),
}

#[derive(clap::Args)]
#[command(
    override_usage = "switchyard router eval [OPTIONS] <FILE> <DATA>\n       switchyard router eval [OPTIONS] <DATA>"
)]
struct Eval {
    /// The router file. With the rows in its place, only chains are priced
    file: PathBuf,
    /// Rows as `train` takes them, which the router was not trained on
    #[arg(conflicts_with = "ModelChoice")]
    data: Option<PathBuf>,
    /// The share of failures that a chain's check lets pass, such as 0.2 or 20% [default: 0]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    miss: Option<f64>,
    #[command(flatten)]
    choice: ModelChoice,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
struct ModelChoice {
    /// A model to pick from. Repeat it for each; without it, all are used
    #[arg(long = "model", value_name = "MODEL")]
    models: Vec<String>,
    /// What an answer of a model costs, in place of what the rows say. Repeat it for each
    #[arg(long = "cost", value_name = "MODEL=COST", value_parser = cost)]
    costs: Vec<(String, f64)>,
}

#[derive(clap::Args)]
struct Train {
    /// Prompts with each model's score, as JSON Lines or CSV, gzipped or not. `-` reads standard input
    data: PathBuf,
    /// Where to write the router
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Set rows aside, and prove on them that the mean score falls by no more than this, such as 0.02
    #[arg(long, value_name = "LOSS", value_parser = share)]
    max_loss: Option<f64>,
    /// How sure that bound has to be
    #[arg(long, default_value_t = 0.95, requires = "max_loss", value_parser = share)]
    confidence: f64,
    #[command(flatten)]
    choice: ModelChoice,
    /// Decides how the rows are split
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
struct Output {
    /// Print the figures and the curves as one JSON object
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let out = &mut BufWriter::new(stdout().lock());
    let outcome = match args.action {
        Action::Collect(args) => collect::run(*args, out),
        Action::Export(args) => export::run(&args, out),
        Action::Train(args) => train(args, out),
        Action::Predict { file, prompts } => predict(&Router::load(&file)?, &prompts, out),
        Action::Eval(args) => eval(args, out),
    };
    allow_closed(out.flush().map_err(anyhow::Error::from).and(outcome))
}

fn train(args: Train, out: &mut impl Write) -> anyhow::Result<()> {
    let mut options = TrainOptions::default();
    options.bound = args.max_loss.map(|loss| Bound::new(loss, args.confidence)).transpose()?;
    (options.models, options.seed) = (args.choice.models, args.seed);
    options.costs = args.choice.costs.into_iter().collect();
    ensure!(!is_same_file(&args.out, &args.data), "`--out` would overwrite the data");

    let data = rows::read(&args.data)?;
    let trained = Router::train(&data, &options)
        .with_context(|| format!("cannot train on {}", args.data.display()))?;
    files::replace(&args.out, trained.router.to_bytes())?;

    let (router, evaluation) = (&trained.router, &trained.evaluation());
    if args.output.json {
        return print_json(router, evaluation, None, out);
    }
    Ok(report::training(out, router, evaluation, data.len(), &args.out)?)
}

fn predict(router: &Router, prompts: &Path, out: &mut impl Write) -> anyhow::Result<()> {
    #[derive(Deserialize)]
    #[serde(expecting = "an object with `id` and `prompt`")]
    struct Question<'a> {
        #[serde(borrow)]
        id: Option<&'a RawValue>,
        prompt: cells::Prompt,
    }

    let mut mistakes = Mistakes::default();
    for line in Lines::open(prompts)? {
        let line = line?;
        let Some(Question { id, prompt }) = mistakes.note(line.parse()) else { continue };
        let names = router.models().iter().map(|model| model.name.clone());
        let scores: serde_json::Value = names.zip(router.predict(&prompt.0).scores).collect();
        writeln!(out, r#"{{"id":{},"scores":{scores}}}"#, id.unwrap_or(RawValue::NULL))?;
    }
    mistakes.finish(prompts)
}

fn eval(args: Eval, out: &mut impl Write) -> anyhow::Result<()> {
    let Some(path) = &args.data else { return eval_cascades(args, out) };
    let (router, data) = (Router::load(&args.file)?, rows::read(path)?);
    let evaluation =
        router.evaluate(&data).with_context(|| format!("cannot evaluate on {}", path.display()))?;
    let mut options = CascadeOptions::of(&router);
    options.miss = args.miss.unwrap_or(0.0);
    let cascades = match Cascades::price(&data, &options) {
        // A router can be measured without costs, so their lack matters only if chains were asked for.
        Err(_) if args.miss.is_none() => None,
        priced => Some(priced.context("cannot price chains")?),
    };
    if args.output.json {
        return print_json(&router, &evaluation, cascades.as_ref(), out);
    }
    report::evaluation(out, &router, &evaluation)?;
    if let Some(cascades) = &cascades {
        writeln!(out)?;
        report::cascades(out, cascades)?;
    }
    Ok(())
}

fn eval_cascades(args: Eval, out: &mut impl Write) -> anyhow::Result<()> {
    let is_router = args.file.is_file() && Router::load(&args.file).is_ok();
    ensure!(!is_router, "{} is a router; name the rows after it", args.file.display());
    let mut options = CascadeOptions::default();
    (options.models, options.miss) = (args.choice.models, args.miss.unwrap_or(0.0));
    options.costs = args.choice.costs.into_iter().collect();
    let data = rows::read(&args.file)?;
    let cascades = Cascades::price(&data, &options)
        .with_context(|| format!("cannot price chains on {}", args.file.display()))?;
    if args.output.json {
        return Ok(writeln!(out, "{}", json!({"rows": data.len(), "cascades": cascades}))?);
    }
    writeln!(out, "On {} rows:\n", data.len())?;
    Ok(report::cascades(out, &cascades)?)
}

fn print_json(
    router: &Router,
    evaluation: &Evaluation,
    cascades: Option<&Cascades>,
    out: &mut impl Write,
) -> anyhow::Result<()> {
    #[derive(Serialize)]
    struct Figures<'a> {
        models: &'a [Model],
        cost_weight: Option<f64>,
        bound: Option<Bound>,
        #[serde(flatten)]
        evaluation: &'a Evaluation,
        #[serde(skip_serializing_if = "Option::is_none")]
        cascades: Option<&'a Cascades>,
    }

    let (models, cost_weight, bound) = (router.models(), router.cost_weight(), router.bound());
    let figures = Figures { models, cost_weight, bound, evaluation, cascades };
    Ok(writeln!(out, "{}", serde_json::to_string(&figures)?)?)
}

fn cost(text: &str) -> anyhow::Result<(String, f64)> {
    let parts = text.rsplit_once('=');
    let cost =
        parts.and_then(|(model, cost)| Some((model.trim().into(), cost.trim().parse().ok()?)));
    cost.ok_or_else(|| anyhow!("write it as `MODEL=COST`, such as `small=0.2`"))
}

fn share(text: &str) -> Result<f64, &'static str> {
    cells::number(text.trim()).ok_or("write a share, such as 0.05 or 5%")
}
