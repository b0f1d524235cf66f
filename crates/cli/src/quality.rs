//! `switchyard quality`.

use std::io::{self, BufWriter, Write};

use anyhow::ensure;
use switchyard_server::{ArmQuality, LedgerEditor, QualityReport, RouteQuality};

use crate::ledger::Ledgers;
use crate::period::Period;
use crate::pipe::{allow_closed, print_line, tell};
use crate::printable;
use crate::show::{self, Align, amount, grouped, percent};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    ledgers: Ledgers,
    #[command(flatten)]
    period: Period,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Lift the stop of the route with this id, and begin its comparison afresh
    #[arg(long, value_name = "ROUTE", conflicts_with_all = ["since", "until", "json"])]
    reset: Option<String>,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    if let Some(route) = &args.reset {
        return reset(&args.ledgers, route);
    }
    let report = QualityReport::read(&args.ledgers.paths()?, args.period.range()?)?;
    let mut out = BufWriter::new(io::stdout().lock());
    let written =
        if args.json { json(&mut out, &report) } else { text(&mut out, &report, &args.ledgers) };
    allow_closed(written.and_then(|()| out.flush()))
}

/// One ledger is enough, since gateways pass a reset on to each other.
fn reset(ledgers: &Ledgers, route: &str) -> anyhow::Result<()> {
    let mut known = Vec::new();
    for path in ledgers.paths()? {
        let ledger = LedgerEditor::open(&path)?;
        ledger.reset(route)?;
        known.extend(ledger.routes_with_holdout()?);
    }
    known.sort();
    known.dedup();
    ensure!(!known.is_empty(), "no route in this ledger has had a `holdout`");
    ensure!(
        known.iter().any(|id| id == route),
        "no route with a holdout has the id `{route}`; those that have one are: {}",
        known.join(", ")
    );
    let done =
        "is reset. Its gateways route again within two seconds, and the comparison begins afresh.";
    print_line(format_args!("The route `{route}` {done}"))
}

fn json(out: &mut impl Write, report: &QualityReport) -> io::Result<()> {
    for route in &report.routes {
        if let Some(warning) = route.warning() {
            tell(format_args!(
                "warning: on the route `{}`, {warning}",
                printable::line(&route.route)
            ));
        }
    }
    serde_json::to_writer_pretty(&mut *out, report)?;
    writeln!(out)
}

fn text(out: &mut impl Write, report: &QualityReport, ledgers: &Ledgers) -> io::Result<()> {
    if report.routes.is_empty() {
        return writeln!(
            out,
            "No route has a holdout or a score yet. Give one `holdout = {{ share = 0.2 }}`, and score its conversations with `switchyard feedback`."
        );
    }
    for (at, route) in report.routes.iter().enumerate() {
        if at > 0 {
            writeln!(out)?;
        }
        writeln!(out, "{}\n", show::table(&rows(route), Align::Right).join("\n"))?;
        let loss = route.comparison().loss();
        if let Some(estimate) = loss.estimate {
            writeln!(
                out,
                "Loss: {estimate:.3}, with a 95% interval from {:.3} to {:.3}",
                loss.low, loss.high
            )?;
        }
        writeln!(out, "{}", route.summary())?;
        if route.is_stopped() {
            let (ledgers, id) = (ledgers.arguments(), show::shell_word(&route.route));
            writeln!(out, "To route again: switchyard quality{ledgers} --reset {id}")?;
        }
        if let Some(warning) = route.warning() {
            writeln!(out, "Warning: {warning}.")?;
        }
    }
    Ok(())
}

fn rows(route: &RouteQuality) -> Vec<Vec<String>> {
    type Cell = fn(&ArmQuality) -> Option<String>;
    let measures: [(_, Cell); 8] = [
        ("conversations", |arm| Some(grouped(arm.conversations))),
        ("scored", |arm| Some(grouped(arm.scores.scored))),
        ("mean score", |arm| Some(format!("{:.3}", arm.scores.mean()?))),
        ("mean measured cost", |arm| {
            (arm.conversations > 0).then(|| amount(arm.mean_cost_usd(), 0))
        }),
        ("sign: last test run passed", |arm| {
            Some(format!("{} of {}", percent(arm.tests.mean()?), grouped(arm.tests.scored)))
        }),
        ("sign: failed tool calls", |arm| Some(format!("{:.2}", arm.mean_failed_tools()?))),
        ("sign: turns", |arm| Some(format!("{:.2}", arm.mean_turns()?))),
        ("sign: user spoke again", |arm| Some(format!("{:.2}", arm.mean_user_spoke_again()?))),
    ];
    let heading = vec![format!("route {}", route.route), "routed".into(), "holdout".into()];
    let rows = measures.iter().map(|(name, cell)| {
        let [routed, holdout] =
            [&route.routed, &route.holdout].map(|arm| cell(arm).unwrap_or_else(|| "-".into()));
        vec![(*name).to_owned(), routed, holdout]
    });
    [heading].into_iter().chain(rows).collect()
}
