//! A usage report as a table, JSON or CSV.

use std::io::{self, Write};

use switchyard_server::{UsageDetail, UsageGroup, UsageTable, UsageTotals};

use crate::show::{self, Align};

const SUM_TITLES: [&str; 8] =
    ["calls", "errors", "input", "cached", "output", "cost", "lost to misses", "saved (estimate)"];

pub(super) fn table(out: &mut dyn Write, report: &UsageTable) -> io::Result<()> {
    let UsageTable { lines, total, .. } = report;
    if lines.is_empty() {
        return writeln!(out, "The ledger has no calls in that time.");
    }
    // A key stands in brackets behind its conversation.
    let mut details = report.details();
    let shows_keys = details.contains(&UsageDetail::Key);
    details.retain(|detail| *detail != UsageDetail::Key);

    let titles = report.titles().chain(details.iter().map(|detail| detail.title()));
    let mut rows = vec![Vec::from_iter(titles.chain(SUM_TITLES).map(String::from))];
    for line in lines {
        let names = report.by.iter().zip(&line.names).map(|(by, name)| match &line.key {
            Some(key) if shows_keys && *by == UsageGroup::Conversation => format!("{name} ({key})"),
            _ if name.is_empty() => "(none)".to_owned(),
            _ => name.clone(),
        });
        let details = details.iter().map(|detail| detail.of(line).unwrap_or_else(|| "-".into()));
        rows.push(names.chain(details).chain(cells(&line.totals)).collect());
    }
    let name_columns = report.by.len() + details.len();
    let mut last = vec![String::new(); name_columns];
    last[0] = "total".into();
    last.extend(cells(total));
    rows.push(last);
    for line in show::table(&rows, Align::RightAfter(name_columns)) {
        writeln!(out, "{line}")?;
    }

    writeln!(out, "\nSavings are an estimate, against always using each route's capable model.")?;
    let UsageTotals { unpriced_calls, estimated_calls, .. } = *total;
    if unpriced_calls > 0 {
        writeln!(
            out,
            "Calls that the amounts leave out, for lack of a `price`: {unpriced_calls}."
        )?;
    }
    if estimated_calls > 0 {
        writeln!(out, "Calls whose tokens are estimated: {estimated_calls}.")?;
    }
    Ok(())
}

fn cells(totals: &UsageTotals) -> [String; SUM_TITLES.len()] {
    let amount = |dollars| show::amount(dollars, totals.unpriced_calls.unsigned_abs());
    let cached = 100.0 * totals.cached_tokens as f64 / totals.input_tokens.max(1) as f64;
    [
        totals.calls.to_string(),
        totals.errors.to_string(),
        totals.input_tokens.to_string(),
        format!("{cached:.0}%"),
        totals.output_tokens.to_string(),
        amount(totals.cost_usd),
        if totals.cache_misses == 0 { "-".to_owned() } else { amount(totals.cache_miss_cost_usd) },
        amount(totals.estimated_savings_usd),
    ]
}

pub(super) fn json(out: &mut dyn Write, report: &UsageTable) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, report)?;
    writeln!(out)
}

pub(super) fn csv(out: &mut dyn Write, report: &UsageTable) -> io::Result<()> {
    let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(out);
    let unwrapped = |error: csv::Error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    };
    // The details come last, so that the sums have the same places in every report by one group.
    let details = report.details();
    let titles = report.titles().chain(UsageTotals::NAMES.iter().copied());
    writer.write_record(titles.chain(details.iter().map(|it| it.title()))).map_err(unwrapped)?;
    for line in &report.lines {
        let names = Vec::from_iter(line.names.iter().map(|name| without_formulas(name)));
        let details = details.iter().map(|it| without_formulas(&it.of(line).unwrap_or_default()));
        writer.serialize((names, line.totals, Vec::from_iter(details))).map_err(unwrapped)?;
    }
    writer.flush()
}

/// A spreadsheet takes a cell for a formula unless an apostrophe leads it. Where the list separator
/// is a semicolon or a tab, a cell also starts after those.
fn without_formulas(name: &str) -> String {
    let cells = name.split_inclusive([';', '\t', '\r', '\n']);
    let guarded = cells.flat_map(|cell| {
        let is_formula = cell.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
        [if is_formula { "'" } else { "" }, cell]
    });
    guarded.collect()
}
