//! What a session used and cost, by model.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use clap::builder::styling::Style;
use serde::{Deserialize, Serialize};
use switchyard_server::Gateway;
use switchyard_server::capture::Folder;

use super::check::CheckSummary;
use super::payment::Payment;
use crate::printable;
use crate::show::{Align, amount, shell_word, table};

#[derive(Serialize)]
pub(super) struct Summary {
    models: BTreeMap<String, Row>,
    total: Row,
    /// Of the prompt tokens, from 0 to 1.
    cache_hit_rate: Option<f64>,
    #[serde(flatten)]
    pub(super) payment: Payment,
    /// Those of the `errors` after which no fallback answered.
    failed_calls: u64,
    calls_answered_by_fallback: u64,
    /// The command that shows the last exchange that failed, if that was captured.
    inspect_command: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) check: Option<CheckSummary>,
    pub(super) log_file: Option<PathBuf>,
    /// Without `--json`, these are printed before the agent starts, and not in the summary.
    pub(super) warnings: Vec<String>,
}

/// Named as in `/v1/stats`.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Row {
    calls: u64,
    errors: u64,
    prompt_tokens: u64,
    cached_tokens: u64,
    completion_tokens: u64,
    /// Of the calls that have a price.
    cost_usd: Option<f64>,
    unpriced_calls: u64,
    estimated_calls: u64,
}

impl Summary {
    /// Reads the stats of `gateway`. A model's judgements are counted with its answers.
    pub(super) fn of(gateway: &Gateway) -> serde_json::Result<Self> {
        let (stats, calls_answered_by_fallback) = (gateway.stats(), gateway.recovered_calls());
        let (mut models, mut total) = (BTreeMap::<_, Row>::new(), Row::default());
        for group in [&stats["models"], &stats["classifier"]["models"]] {
            for (model, row) in BTreeMap::<String, Row>::deserialize(group)? {
                models.entry(model).or_default().add(row);
                total.add(row);
            }
        }
        total.cost_usd = stats["total_cost_usd"].as_f64();
        let cache_hit_rate = total.cache_hit_rate();
        Ok(Self {
            models,
            total,
            cache_hit_rate,
            payment: Payment::default(),
            failed_calls: total.errors.saturating_sub(calls_answered_by_fallback),
            calls_answered_by_fallback,
            inspect_command: inspect_command(gateway),
            check: None,
            log_file: None,
            warnings: Vec::new(),
        })
    }

    pub(super) fn has_errors(&self) -> bool {
        self.total.errors > 0
    }

    fn write_failures(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let see_log = self.log_file.as_ref().map(|path| format!(" See {}", path.display()));
        for (label, count) in [
            ("Calls that a fallback answered", self.calls_answered_by_fallback),
            ("Calls that failed", self.failed_calls),
        ] {
            if count > 0 {
                writeln!(f, "{label}: {count}.{}", see_log.as_deref().unwrap_or_default())?;
            }
        }
        match &self.inspect_command {
            Some(command) => writeln!(f, "To see the last request that went wrong: {command}"),
            None => Ok(()),
        }
    }
}

fn inspect_command(gateway: &Gateway) -> Option<String> {
    let mut command = format!("switchyard inspect {}", gateway.last_failed_capture()?);
    let folder = Folder::of(&gateway.config()).ok()?;
    if Folder::of_user().ok().as_ref() != Some(&folder) {
        command += &format!(" --folder {}", shell_word(folder.path().to_str()?));
    }
    Some(command)
}

impl Row {
    /// The sums of tokens saturate, since a provider may report any number.
    fn add(&mut self, more: Self) {
        self.calls += more.calls;
        self.errors += more.errors;
        self.prompt_tokens = self.prompt_tokens.saturating_add(more.prompt_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(more.cached_tokens);
        self.completion_tokens = self.completion_tokens.saturating_add(more.completion_tokens);
        self.cost_usd = self.cost_usd.into_iter().chain(more.cost_usd).reduce(|a, b| a + b);
        self.unpriced_calls += more.unpriced_calls;
        self.estimated_calls += more.estimated_calls;
    }

    fn cache_hit_rate(&self) -> Option<f64> {
        (self.prompt_tokens > 0).then(|| self.cached_tokens as f64 / self.prompt_tokens as f64)
    }

    fn cells(&self, name: &str) -> [String; 6] {
        let hits = self.cache_hit_rate().map_or("-".into(), |rate| format!("{:.0}%", rate * 100.0));
        let [calls, input, output] =
            [self.calls, self.prompt_tokens, self.completion_tokens].map(|it| it.to_string());
        [name.into(), calls, input, output, hits, amount(self.cost_usd, self.unpriced_calls)]
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let payment = printable::lines(&self.payment.to_string());
        if self.models.is_empty() {
            write!(f, "Switchyard: no model was called.\n{payment}")?;
            return self.write_failures(f);
        }
        let titles = ["Switchyard", "calls", "input", "output", "cache hits", "cost"];
        let mut rows = vec![titles.map(String::from)];
        rows.extend(self.models.iter().map(|(model, row)| row.cells(model)));
        rows.push(self.total.cells("total"));
        for (at, line) in table(&rows, Align::Right).iter().enumerate() {
            let is_model = (1..=self.models.len()).contains(&at);
            let style = if is_model { Style::new() } else { Style::new().bold() };
            writeln!(f, "{style}{line}{style:#}")?;
        }
        let Row { unpriced_calls, estimated_calls, .. } = self.total;
        if unpriced_calls > 0 {
            writeln!(f, "Give a model a price with `--price`, or with `price` in a config file.")?;
        }
        if estimated_calls > 0 {
            writeln!(f, "Calls whose tokens are estimated: {estimated_calls}.")?;
        }
        f.write_str(&payment)?;
        if let Some(check) = &self.check {
            f.write_str(&printable::lines(&check.to_string()))?;
        }
        self.write_failures(f)
    }
}
