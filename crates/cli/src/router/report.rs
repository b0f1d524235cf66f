//! What `router train` and `router eval` print for people.

use std::io::{self, Write};
use std::path::Path;

use switchyard_learn::{Cascades, CostSource, Estimate, Evaluation, Router};

use super::chart;
use crate::show::{self, Align, percent};
use crate::toml_text::{key, quoted};

pub(super) fn training(
    out: &mut impl Write,
    router: &Router,
    found: &Evaluation,
    rows: usize,
    file: &Path,
) -> io::Result<()> {
    let how = if found.rows == rows { "in cross-validation" } else { "set aside" };
    writeln!(out, "Wrote {} from {rows} rows. On {} rows {how}:\n", file.display(), found.rows)?;
    figures(out, router, found)?;

    let best = &router.models()[0].name;
    let verdict = match (router.cost_weight(), router.bound()) {
        (None, _) if router.models().iter().all(|it| it.cost >= router.models()[0].cost) => {
            format!("No model is cheaper than the best, so the router stays on {best}.")
        }
        (None, _) => format!(
            "There is too little evidence that any saving keeps the loss small enough, so the router \
             stays on the best model, {best}.\nMore rows or a larger `--max-loss` may allow one."
        ),
        (Some(_), Some(bound)) => format!(
            "With {}% confidence, the loss against {best} is at most {} on traffic like this data.",
            (bound.confidence() * 1e6).round() / 1e4,
            bound.max_loss()
        ),
        (Some(_), None) => "The loss is an estimate. `--max-loss` gives a bound.".into(),
    };
    writeln!(out, "\n{verdict}\n\nTo serve it, name a target for each model:\n")?;
    let file = quoted(&file.to_string_lossy());
    writeln!(out, "[routes.learned]\nid = \"learned\"\ntype = \"learned\"\nfile = {file}")?;
    for model in router.models() {
        writeln!(out, "targets.{} = {}", key(&model.name), quoted(&model.name))?;
    }
    Ok(())
}

pub(super) fn evaluation(
    out: &mut impl Write,
    router: &Router,
    found: &Evaluation,
) -> io::Result<()> {
    if found.is_training_data {
        writeln!(out, "These are the prompts that it was trained on, so the figures flatter it.")?;
    }
    writeln!(out, "On {} rows:\n", found.rows)?;
    figures(out, router, found)?;
    writeln!(out)?;
    chart::draw(out, found)
}

pub(super) fn cascades(out: &mut impl Write, found: &Cascades) -> io::Result<()> {
    let (best, miss) = (&found.best_model, percent(found.miss));
    writeln!(out, "Chains, with a check that misses {miss} of failures (see `--miss`):\n")?;
    let (score, cost) = (format!("{:.3}", found.alone.score), chart::cost(found.alone.cost));
    let alone = [format!("{best} alone"), score, cost, String::new(), String::new()];
    let chains = found.chains.iter().map(|it| {
        let (score, cost) = (format!("{:.3}", it.score), chart::cost(it.cost));
        [
            it.models.join(" > "),
            score,
            cost,
            interval(it.loss, decimal),
            interval(it.saved, percent),
        ]
    });
    table(out, ["Chain", "Score", "Cost", "Loss", "Saved"], [alone].into_iter().chain(chains))?;
    writeln!(out)?;
    match &found.best_chain {
        Some(models) => writeln!(
            out,
            "The best chain is {}: it reaches the score of {best} for {} less.",
            models.join(" > "),
            percent(found.chains[0].saved.value)
        )?,
        None => writeln!(out, "No chain reaches the score of {best} for less.")?,
    }
    for (model, &rows) in &found.missing_scores {
        let rows = show::counted(rows as u64, "row");
        writeln!(out, "{model} has no score in {rows}, where it counts as having failed.")?;
    }
    for model in &found.unpriced {
        writeln!(out, "{model} has no cost, so it counts as the dearest. See `--cost`.")?;
    }
    writeln!(
        out,
        "The attempts are independent: no model saw another's work. The check is taken to be free,\n\
         and to pass every success. Chains are picked on these same rows, which flatters them."
    )
}

fn figures(out: &mut impl Write, router: &Router, found: &Evaluation) -> io::Result<()> {
    let models = router.models();
    let rows = models.iter().zip(&found.alone).zip(&found.shares).map(|((model, alone), share)| {
        let (score, cost) = (format!("{:.3}", alone.score), chart::cost(alone.cost));
        [model.name.clone(), score, cost, percent(*share)]
    });
    let (score, cost) = (format!("{:.3}", found.routed.score), chart::cost(found.routed.cost));
    let routed = ["(routed)".into(), score, cost, String::new()];
    table(out, ["Model", "Score", "Cost", "Picked"], rows.chain([routed]))?;

    let (loss, saved) = (interval(found.loss, decimal), interval(found.saved, percent));
    writeln!(out, "\nLoss {loss}, cost saved {saved}, against {}.", models[0].name)?;
    writeln!(out, "{} of the prompts are unlike the training data.", percent(found.unfamiliar))?;
    if let Some(weight) = router.cost_weight() {
        writeln!(out, "The router's `cost_weight` is {weight:.3}.")?;
    }
    if found.missing_scores > 0 {
        writeln!(out, "{} scores are missing, and count as 0 here.", found.missing_scores)?;
    }
    if models[0].cost_source == CostSource::Ranked {
        writeln!(out, "No costs are known, so a lower score counts as cheaper. See `--cost`.")?;
    }
    for model in models.iter().filter(|model| model.cost_source == CostSource::Dearest) {
        writeln!(out, "{} has no cost, so it counts as the dearest. See `--cost`.", model.name)?;
    }

    writeln!(out)?;
    let rows = found.routers.iter().map(|it| {
        let calls = format!("{} / {}", percent(it.cpt_50.value), percent(it.cpt_80.value));
        let saved = [it.saved_at_equal_score, it.saved_at_95_percent];
        let [equal, nearly] = saved.map(|saved| interval(saved, percent));
        [it.name.into(), interval(it.apgr, decimal), calls, equal, nearly]
    });
    let header = ["Router", "APGR", "CPT 50 / 80", "Saved at equal score", "At 95% of it"];
    table(out, header, rows)?;
    let (best, weak) = (&models[0].name, &models[found.weak].name);
    writeln!(out, "\nAPGR and CPT pair {best} with {weak}. Brackets are 95% intervals.")
}

fn table<const N: usize>(
    out: &mut impl Write,
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> io::Result<()> {
    let rows: Vec<_> = [header.map(String::from)].into_iter().chain(rows).collect();
    for line in show::table(&rows, Align::Left) {
        writeln!(out, "  {line}")?;
    }
    Ok(())
}

fn interval(estimate: Estimate, show: fn(f64) -> String) -> String {
    match estimate.value.is_finite() {
        true => {
            format!("{} [{}, {}]", show(estimate.value), show(estimate.low), show(estimate.high))
        }
        false => "-".into(),
    }
}

fn decimal(value: f64) -> String {
    // Adding 0 turns a rounded -0 into 0.
    format!("{:.3}", (value * 1e3).round() / 1e3 + 0.0)
}
