//! The flag `--budget`, and the other flags that take dollars.

use std::str::FromStr;

use anyhow::{Context, bail, ensure};
use switchyard_server::{Loader, Period};

use crate::pipe::tell;

/// What a shell makes of `$20/day` is `0/day`, and of `$5/day` it is `/day`.
const SHELL_HINT: &str =
    "a shell drops an unquoted `$` and the digit after it, so leave the `$` out";

#[derive(clap::Args)]
pub(crate) struct BudgetFlag {
    /// The most dollars that all your gateways together may spend, as in `20/day`, `100/week` or `300/month`
    #[arg(long, value_name = "USD/PERIOD", allow_hyphen_values = true)]
    budget: Option<Budget>,
}

impl BudgetFlag {
    /// A loader whose configs have this budget in place of their own.
    pub(crate) fn loader(&self) -> Loader {
        match self.budget {
            Some(Budget { dollars, period }) => Loader::default().with_budget(dollars, period),
            None => Loader::default(),
        }
    }

    /// The table that stands for it at the end of a config file.
    pub(crate) fn config_text(&self) -> String {
        self.budget.map_or_else(String::new, |Budget { dollars, period }| {
            format!(
                "\n# For all your gateways together.\n[budget]\nusd = {dollars:?}\nperiod = \"{}\"\n",
                period.name()
            )
        })
    }

    pub(crate) fn warn_of_zero(&self) {
        if let Some(warning) = self.warning() {
            tell(format_args!("warning: {warning}"));
        }
    }

    pub(crate) fn warning(&self) -> Option<String> {
        self.budget.filter(|budget| budget.dollars == 0.0)?;
        Some(format!("a budget of $0 allows only free models. If you meant more: {SHELL_HINT}."))
    }
}

#[derive(Clone, Copy)]
struct Budget {
    dollars: f64,
    period: Period,
}

impl FromStr for Budget {
    type Err = anyhow::Error;

    /// Reads `20/day`, `$20 a Day`, `0.40/d`, `1,000 USD per month` and their like.
    fn from_str(text: &str) -> anyhow::Result<Self> {
        const EXAMPLE: &str = "as in `20/day`, `100/week` or `300/month`";
        let mut plain = text.to_lowercase();
        for dollar_word in ["us$", "$", "usd", "dollars", "dollar"] {
            plain = plain.replace(dollar_word, " ");
        }
        ensure!(!plain.contains(['€', '£', '¥', '₹']), "write the amount in US dollars, {EXAMPLE}");
        let plain = plain.trim();
        ensure!(!plain.starts_with('-'), "write an amount that is not negative, {EXAMPLE}");
        let is_in_number = |it: char| it.is_ascii_digit() || matches!(it, '.' | ',' | '_');
        let (number, rest) =
            plain.split_at(plain.find(|it| !is_in_number(it)).unwrap_or(plain.len()));
        ensure!(!number.is_empty(), "start with the dollars, {EXAMPLE}; {SHELL_HINT}");
        let dollars = amount(number).context(
            "write the amount with a point before the cents, as in `0.40/day` or `1,000/month`",
        )?;
        let words = rest.split(|it: char| it == '/' || it.is_whitespace());
        let words: Vec<_> = words.filter(|it| !matches!(*it, "" | "a" | "per" | "each")).collect();
        let period = match words[..] {
            ["d" | "day" | "daily"] => Period::Day,
            ["w" | "wk" | "week" | "weekly"] => Period::Week,
            ["m" | "mo" | "month" | "monthly"] if rest != "m" => Period::Month,
            [] => bail!("add the period: `{number}/day`, `{number}/week` or `{number}/month`"),
            _ => bail!("write US dollars and then day, week or month, {EXAMPLE}"),
        };
        Ok(Self { dollars, period })
    }
}

/// Reads the value of a flag that takes dollars alone.
pub(crate) fn dollars(text: &str) -> Result<f64, &'static str> {
    // JSON has no infinity, so one would reach a gateway as no budget at all.
    let dollars = amount(text.trim().trim_matches('$')).filter(|it| it.is_finite() && *it >= 0.0);
    dollars.ok_or("write US dollars with no `$`, such as 20 or 0.50")
}

/// Reads `1,000.50`. It refuses `0,40` and `0,400`, where the comma stands for a point.
fn amount(number: &str) -> Option<f64> {
    let (whole, cents) = number.split_once('.').unwrap_or((number, ""));
    let groups_thousands = whole.split(',').skip(1).all(|group| group.len() == 3);
    let is_comma_a_point =
        whole.contains(',') && (whole.starts_with(['0', ',']) || !groups_thousands);
    if is_comma_a_point || cents.contains(',') {
        return None;
    }
    number.replace([',', '_'], "").parse().ok()
}
