//! The results in words, for the terminal and for the page.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use super::recorded::{RecordedCost, UNNAMED};
use super::report::{Report, RouteReport};
use super::tally::{Tally, Totals};
use crate::printable;
use crate::show::{Align, counted, grouped, percent, table};

pub(super) const COLUMNS: [&str; 7] =
    ["Route", "Cost", "Saving", "Turns by model", "Switches", "Lost cache", "Moves down"];

pub(super) struct Summary {
    pub(super) heading: String,
    /// The routes, the baselines, and then the recorded models.
    pub(super) rows: Vec<[String; COLUMNS.len()]>,
    pub(super) notes: Vec<String>,
}

impl Summary {
    pub(super) fn of(report: &Report) -> Self {
        let tokens = &report.tokens;
        let heading = format!(
            "{}, {}: {} prompt tokens ({} cached) and {} reply tokens",
            counted(report.conversations, "conversation"),
            counted(report.turns, "turn"),
            grouped(tokens.input),
            percent(tokens.cached_input as f64 / tokens.input.max(1) as f64),
            grouped(tokens.output),
        );
        let baselines = report.baselines.iter().map(|baseline| {
            let mut row: [String; COLUMNS.len()] = Default::default();
            row[0] = format!("always {}", baseline.target);
            row[1] = dollars(baseline.cost);
            row
        });
        let recorded = report.recorded.iter().map(|recorded| recorded_row(report, recorded));
        let routes = report.routes.iter().map(|route| row(report, route));
        let rows = routes.chain(baselines).chain(recorded).collect();
        Self { heading, rows, notes: notes(report) }
    }
}

impl Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{}\n", self.heading)?;
        let rows = [&[COLUMNS.map(String::from)], &self.rows[..]].concat();
        for line in table(&rows, Align::Left) {
            writeln!(out, "{line}")?;
        }
        write!(out, "\n{}", self.notes.join("\n"))
    }
}

fn row(report: &Report, route: &RouteReport) -> [String; COLUMNS.len()] {
    let both = |read: &dyn Fn(&Tally) -> f64| [read(&route.low), read(&route.high)];
    let count =
        |read: fn(&Tally) -> u64| span(both(&|it| read(it) as f64), |it| grouped(it as u64));
    let costs = route.costs();
    let saving = costs.zip(report.baseline_of(route)).and_then(|(costs, baseline)| {
        let whole = baseline.cost.filter(|cost| *cost > 0.0)?;
        Some(format!("{} vs {}", span(costs.map(|it| 1.0 - it / whole), percent), baseline.target))
    });
    let shares = report.baselines.iter().filter_map(|baseline| {
        let shares = both(&|it| it.turns_of(&baseline.target) as f64 / report.turns as f64);
        (shares != [0.0; 2]).then(|| format!("{} {}", baseline.target, span(shares, percent)))
    });
    let lost = match costs {
        Some(_) => span(both(&|it| it.lost_cache_cost), |it| dollars(Some(it))),
        None => count(|it| it.lost_cache_tokens) + " tokens",
    };
    let (made, withheld) = (count(|it| it.moves_down_made), count(|it| it.moves_down_withheld));
    let is_weighed = made != "0" || withheld != "0";
    [
        route.route.clone(),
        costs.map_or(dollars(None), |costs| span(costs, |it| dollars(Some(it)))),
        saving.unwrap_or_default(),
        shares.collect::<Vec<_>>().join(", "),
        count(|it| it.switches),
        lost,
        if is_weighed { format!("{made} made, {withheld} withheld") } else { String::new() },
    ]
}

fn recorded_row(report: &Report, recorded: &RecordedCost) -> [String; COLUMNS.len()] {
    let known: f64 = recorded.models.iter().filter_map(|model| model.cost).sum();
    let named = recorded.models.iter().filter(|model| model.target.as_str() != UNNAMED);
    let shares = named.map(|model| {
        let share = percent(model.turns as f64 / report.turns as f64);
        format!("{:.60} {share}", printable::line(model.target.as_str()))
    });
    let mut row: [String; COLUMNS.len()] = Default::default();
    row[0] = "as recorded".into();
    row[1] = match recorded.cost {
        None if known > 0.0 => format!("over {}", dollars(Some(known))),
        cost => dollars(cost),
    };
    row[3] = shares.collect::<Vec<_>>().join(", ");
    row
}

fn notes(report: &Report) -> Vec<String> {
    let tallies = || report.routes.iter().flat_map(|route| [&route.low, &route.high]);
    let mut notes = vec![report.caveat.to_owned()];
    if tallies().any(|tally| tally.judgements > tally.unknown_verdicts) {
        notes.push(
            "No judge was called. A range runs from the cheapest verdicts to the dearest, and \
             includes what the judge would cost."
                .into(),
        );
    }
    for RouteReport { route, .. } in report.routes.iter().filter(|it| it.low.unknown_verdicts > 0) {
        notes.push(format!(
            "No verdict could be made up for the schema of `{route}`, so it is priced as if its \
             judge always failed."
        ));
    }
    for RouteReport { route, replayed, .. } in &report.routes {
        notes.extend(replayed.check().map(|check| match check.escalates_to() {
            None => format!(
                "The check of `{route}` was not run. Its range runs from every reply passing to \
                 every reply failing, and leaves out the further turns that a failure brings."
            ),
            Some(capable) => format!(
                "The check of `{route}` was not run, so it is priced as if that always passed. \
                 Each failure would add turns of `{capable}`."
            ),
        }));
        notes.extend(replayed.holdout().map(|(share, target)| {
            format!(
                "`{route}` is priced without its holdout, which gives {} of conversations to `{target}`.",
                percent(share)
            )
        }));
    }
    let called = tallies().flat_map(|tally| &tally.models).map(|it| (&it.target, it.cost));
    let targets = called.chain(report.baselines.iter().map(|it| (&it.target, it.cost)));
    let unpriced: BTreeSet<_> = targets.filter(|it| it.1.is_none()).map(|it| it.0).collect();
    notes.extend(unpriced.iter().map(|target| {
        format!(
            "The target `{target}` has no price. Give it one with `price` in a config file, or with \
             `--price` if flags name the models. A local model's may be 0."
        )
    }));
    let recorded = report.recorded.iter().flat_map(|recorded| &recorded.models);
    notes.extend(recorded.filter(|model| model.cost.is_none()).map(|model| match model.target.as_str() {
        UNNAMED => "Some turns record neither a model nor a cost, so `as recorded` lacks them.".into(),
        name => format!(
            "The recorded model `{:.60}` has no price. A target with that `id` can give it one.",
            printable::line(name)
        ),
    }));
    if report.undated_turns > 0 {
        let turns = counted(report.undated_turns, "turn");
        notes.push(format!("`--since` left out {turns} without a recorded time."));
    }
    if report.estimated_turns > 0 {
        let turns = counted(report.estimated_turns, "turn");
        notes.push(format!("Tokens are estimated for {turns} without a recorded usage."));
    }
    let Totals { input, output, .. } = report.unreplayed_tokens;
    if input > 0 {
        notes.push(format!(
            "{} prompt and {} reply tokens are in no cost. Claude Code counted them, for calls such \
             as compactions, and left nothing to replay.",
            grouped(input),
            grouped(output),
        ));
    }
    if report.turns_with_recorded_cost > 0 {
        let turns = counted(report.turns_with_recorded_cost, "turn");
        let cost = dollars(Some(report.recorded_cost));
        notes.push(format!(
            "The program that wrote the files put the cost of {turns} at {cost}, on the models \
             that really answered. That is part of `as recorded`, and of no route."
        ));
    }
    if !report.skipped.is_empty() {
        let lines = counted(report.skipped.len() as u64, "line");
        notes.push(format!("Skipped: {lines}. `--json` lists each, with the cause."));
    }
    notes
}

/// A range, from low to high, or one value if both ends read alike.
pub(super) fn span([a, b]: [f64; 2], show: impl Fn(f64) -> String) -> String {
    let (low, high) = (show(a.min(b)), show(a.max(b)));
    if low == high { low } else { format!("{low} to {high}") }
}

pub(super) fn dollars(amount: Option<f64>) -> String {
    match amount {
        None => "no price".into(),
        Some(amount) if amount > 0.0 && amount < 0.1 => format!("${amount:.4}"),
        Some(amount) => format!("${amount:.2}"),
    }
}
