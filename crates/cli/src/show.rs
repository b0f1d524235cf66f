//! How reports show numbers and tables.

use crate::printable;

/// Columns are padded to this width at most, so that one long cell does not widen every line.
const WIDEST_COLUMN: usize = 60;

/// Which side of their column cells keep to. Those of the first column are names, and keep left.
#[derive(Clone, Copy)]
pub(crate) enum Align {
    Left,
    Right,
    /// As `Right`, with this many columns of names.
    RightAfter(usize),
}

/// A line for each of `rows`, which are equally long. Its cells are made [`printable`].
pub(crate) fn table(rows: &[impl AsRef<[String]>], align: Align) -> Vec<String> {
    let cells = |row: &[String]| Vec::from_iter(row.iter().map(|cell| printable::line(cell)));
    let rows = Vec::from_iter(rows.iter().map(|row| cells(row.as_ref())));
    let columns = rows.first().map_or(0, Vec::len);
    let names = match align {
        Align::Left => columns,
        Align::Right => 1,
        Align::RightAfter(names) => names,
    };
    let widths = Vec::from_iter((0..columns).map(|column| {
        let lengths = rows.iter().map(|row| row[column].chars().count());
        lengths.max().unwrap_or(0).min(WIDEST_COLUMN)
    }));
    let line = |row: &[String]| {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
            if column < names { format!("{cell:width$}  ") } else { format!("{cell:>width$}  ") }
        });
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(|row| line(row)).collect()
}

pub(crate) fn percent(share: f64) -> String {
    // Adding zero turns a negative zero into a plain one.
    if share.is_finite() {
        format!("{:.1}%", (share * 1e3).round() / 10.0 + 0.0)
    } else {
        "-".into()
    }
}

/// A sum of `dollars` that leaves out `unpriced_calls`. What is unknown never shows as zero.
pub(crate) fn amount(dollars: Option<f64>, unpriced_calls: u64) -> String {
    let money = |sum: f64| format!("{}${:.4}", if sum < 0.0 { "-" } else { "" }, sum.abs());
    match (dollars, unpriced_calls) {
        (Some(dollars), 0) => money(dollars),
        (Some(dollars), _) if dollars != 0.0 => format!("{} + unknown", money(dollars)),
        _ => "unknown".into(),
    }
}

pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

pub(crate) fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}
