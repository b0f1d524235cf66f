//! Writes the graded answers as rows, and sums them up.

use std::io::{self, Write};
use std::path::Path;

use super::grader::Grader;
use super::journal::Journal;
use super::plan::{Plan, Stage, answer_key};
use super::prompts::Prompt;
use crate::files;
use crate::router::rows::MODEL_LABELLED;
use crate::router::written_row::{GradedBy, WrittenRow, WrittenRun};
use crate::show::{self, Align, amount, counted, grouped};

pub(super) struct Summary {
    rows: u64,
    /// In the order of the plan's models.
    models: Vec<Tally>,
}

#[derive(Clone, Default)]
struct Tally {
    answers: u64,
    score: f64,
    cost: f64,
    unpriced: u64,
    cut_short: u64,
}

/// Writes a row for each prompt that every model has been tried on, in the order of the prompts.
pub(super) fn write(plan: &Plan, journal: &Journal, path: &Path) -> anyhow::Result<Summary> {
    let mut summary = Summary { rows: 0, models: vec![Tally::default(); plan.models.len()] };
    let mut bytes = Vec::new();
    for prompt in plan.prompts.iter().filter(|prompt| was_tried(plan, prompt, journal)) {
        let mut row = WrittenRow::new(prompt.id(), &prompt.text);
        for (model, tally) in plan.models.iter().zip(&mut summary.models) {
            let Stage::Graded(answer, score) = plan.stage(prompt, model, journal) else { continue };
            let graded_by = match &plan.grader {
                Grader::Expected => GradedBy::Expected,
                Grader::Command { .. } => GradedBy::Command,
                Grader::Judge(judge) => {
                    GradedBy::Judge { judge: judge.model.id(), label: MODEL_LABELLED }
                }
            };
            row.models.insert(model.name(), WrittenRun { score, cost: answer.cost, graded_by });
            tally.answers += 1;
            tally.score += score;
            tally.cost += answer.cost.unwrap_or(0.0);
            tally.unpriced += u64::from(answer.cost.is_none());
            tally.cut_short += u64::from(answer.cut_at.is_some());
        }
        if !row.models.is_empty() {
            row.append_to(&mut bytes)?;
            summary.rows += 1;
        }
    }
    // A run that got nothing leaves the rows of an earlier one as they are.
    if summary.rows > 0 {
        files::replace(path, bytes)?;
    }
    Ok(summary)
}

fn was_tried(plan: &Plan, prompt: &Prompt, journal: &Journal) -> bool {
    plan.models.iter().all(|model| {
        matches!(plan.stage(prompt, model, journal), Stage::Graded(..))
            || journal.has_failed(answer_key(prompt, model))
    })
}

impl Summary {
    pub(super) fn print(
        &self,
        plan: &Plan,
        journal: &Journal,
        path: &Path,
        out: &mut impl Write,
    ) -> io::Result<()> {
        if self.rows == 0 {
            return writeln!(out, "\nNo row was written.");
        }
        let (rows, kept) = (counted(self.rows, "row"), journal.path().display());
        writeln!(out, "\nWrote {rows} to {}. The answers are in {kept}.\n", path.display())?;
        let mut table = vec![["Target", "Graded", "Mean score", "Cost"].map(String::from)];
        for (model, tally) in plan.models.iter().zip(&self.models) {
            let score = match tally.answers {
                0 => "-".to_owned(),
                answers => format!("{:.3}", tally.score / answers as f64),
            };
            let cost = amount(Some(tally.cost), tally.unpriced);
            table.push([model.name().to_owned(), grouped(tally.answers), score, cost]);
        }
        for line in show::table(&table, Align::Right) {
            writeln!(out, "  {line}")?;
        }
        writeln!(out)?;
        if let Some(judge) = plan.grader.judge() {
            writeln!(out, "The scores are {MODEL_LABELLED}: {} gave them.", judge.model.id())?;
        }
        let cut_short: u64 = self.models.iter().map(|tally| tally.cut_short).sum();
        if cut_short > 0 {
            let answers = counted(cut_short, "answer");
            writeln!(
                out,
                "{answers} ended at the token limit. A higher `--max-tokens` asks for those again."
            )?;
        }
        let path = show::shell_word(&path.to_string_lossy());
        writeln!(out, "Next: switchyard router train {path} --out router.bin")
    }
}
