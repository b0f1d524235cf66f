//! How reports show numbers and tables.

use unicode_width::UnicodeWidthStr;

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
        let lengths = rows.iter().map(|row| row[column].width());
        lengths.max().unwrap_or(0).min(WIDEST_COLUMN)
    }));
    let line = |row: &[String]| {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
            let gap = padding(cell, width);
            if column < names { format!("{cell}{gap}  ") } else { format!("{gap}{cell}  ") }
        });
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(|row| line(row)).collect()
}

/// The spaces that fill `text` to `width` columns of a terminal. `format!` counts characters, of
/// which a Chinese or Japanese one takes two columns.
pub(crate) fn padding(text: &str, width: usize) -> String {
    " ".repeat(width.saturating_sub(text.width()))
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
    // What rounds to zero has no sign.
    let money = |sum: f64| format!("{}${:.4}", if sum <= -0.00005 { "-" } else { "" }, sum.abs());
    match (dollars, unpriced_calls) {
        (Some(dollars), 0) => money(dollars),
        (Some(dollars), _) if dollars != 0.0 => format!("{} + unknown", money(dollars)),
        _ => "unknown".into(),
    }
}

/// A price or a budget: with cents, and with as many more digits as it has.
pub(crate) fn exact_dollars(amount: f64) -> String {
    let (cents, exact) = (format!("{amount:.2}"), trimmed(amount));
    format!("${}", if exact.len() > cents.len() { exact } else { cents })
}

/// With up to six decimals, and no zeros at their end.
pub(crate) fn trimmed(number: f64) -> String {
    format!("{number:.6}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// `text` as one word of a command that the user is told to run.
pub(crate) fn shell_word(text: &str) -> String {
    printable::line(&shlex::try_quote(text).unwrap_or_default())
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
