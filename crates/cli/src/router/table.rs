//! Reads outcomes from CSV: with a column for each model, or with a row for each answer.

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, bail};
use csv::StringRecord;
use switchyard_learn::{Dataset, Outcome};

use super::cells::outcome;
use super::csv_text::{self, Table};
use super::mistakes::Mistakes;
use crate::lines::mistake;
use crate::pipe::tell;

/// Columns that describe a row, and are no models.
const LABELS: [&str; 7] = ["", "id", "index", "prompt", "source", "split", "task"];

pub(super) fn read(
    path: &Path,
    source: impl Read,
    data: &mut Dataset,
    mistakes: &mut Mistakes,
) -> anyhow::Result<()> {
    let text = csv_text::read(path, source)?;
    let Some(table) = Table::find(&text, is_header) else {
        bail!(mistake(path, 1, "this is no JSON object, and no CSV header with a `prompt` column"));
    };
    let (line, header) = table.header(path)?;
    let mut layout = Layout::of(&header, &table).map_err(|error| mistake(path, line, error))?;
    for name in layout.drop_columns_without_scores(table.rows().map(|(_, record)| record)) {
        tell(format_args!(
            "note: {}:{line}: `{name}` has no scores, and is left out",
            path.display()
        ));
    }

    let (mut rows, mut positions) = (Vec::<(u64, String, Vec<Outcome>)>::new(), HashMap::new());
    for (line, record) in table.rows() {
        let outcomes = layout.outcomes(&record).map_err(|error| mistake(path, line, error));
        let Some(outcomes) = mistakes.note(outcomes) else { continue };
        let prompt = record[layout.prompt].to_owned();
        let mut at = rows.len();
        if layout.model.is_some() {
            // The nth answer of each model to a prompt belongs to the nth row with that prompt.
            let id = layout.id.map(|id| record[id].to_owned());
            let (found, repeats): &mut (Vec<usize>, HashMap<String, usize>) =
                positions.entry((id, prompt.clone())).or_default();
            let repeat = repeats.entry(layout.name(&record, "").to_ascii_lowercase()).or_default();
            if *repeat == found.len() {
                found.push(at);
            }
            at = found[*repeat];
            *repeat += 1;
        }
        match rows.get_mut(at) {
            Some((_, _, earlier)) => earlier.extend(outcomes),
            None => rows.push((line, prompt, outcomes)),
        }
    }
    for (line, prompt, outcomes) in rows {
        mistakes.note(data.add(&prompt, &outcomes).map_err(|error| mistake(path, line, error)));
    }
    Ok(())
}

pub(super) fn is_header(names: &StringRecord) -> bool {
    names.len() > 1 && names.iter().any(|name| name.eq_ignore_ascii_case("prompt"))
}

/// What each column holds.
struct Layout {
    width: usize,
    prompt: usize,
    id: Option<usize>,
    /// The column that names the model, if there is a row for each answer.
    model: Option<usize>,
    /// A model's name, and the columns of its score and its cost.
    runs: Vec<(String, usize, Option<usize>)>,
    has_decimal_commas: bool,
}

impl Layout {
    fn of(header: &StringRecord, table: &Table<'_>) -> anyhow::Result<Self> {
        let column = |name: &str| header.iter().position(|it| it.eq_ignore_ascii_case(name));
        let ending_in = |suffix: &'static str| {
            header.iter().zip(0..).filter_map(move |(name, at)| Some((stem(name, suffix)?, at)))
        };
        let model = column("model");
        let runs = if model.is_some() {
            let score = column("score").context("there is a `model` column, but no `score`")?;
            vec![(String::new(), score, column("cost"))]
        } else {
            let mut scores: Vec<_> = ending_in("score").collect();
            if scores.is_empty() {
                let is_label = |name: &str| LABELS.iter().any(|it| it.eq_ignore_ascii_case(name));
                let is_model =
                    |(name, _): &(&str, _)| !is_label(name) && stem(name, "cost").is_none();
                scores = header.iter().zip(0..).filter(is_model).collect();
            }
            let cost = |model: &str| ending_in("cost").find(|it| it.0.eq_ignore_ascii_case(model));
            let runs: Vec<_> = scores
                .into_iter()
                .map(|(model, score)| (model.to_owned(), score, cost(model).map(|it| it.1)))
                .collect();
            let is_alone = |(_, at): &(_, _)| runs.iter().all(|(_, _, cost)| *cost != Some(*at));
            if let Some((model, _)) = ending_in("cost").find(is_alone) {
                bail!(
                    "`{model}` has a column of costs, but none of scores; name it `{model} score`"
                );
            }
            runs
        };
        Ok(Self {
            width: header.len(),
            prompt: column("prompt").context("there is no `prompt` column")?,
            id: column("id"),
            model,
            runs,
            has_decimal_commas: table.has_decimal_commas(),
        })
    }

    /// Drops columns that hold no score, such as remarks, and returns their names. The header alone
    /// cannot tell those from models.
    fn drop_columns_without_scores(
        &mut self,
        records: impl Iterator<Item = StringRecord>,
    ) -> Vec<String> {
        let is_score = |cell: &str| {
            cell.starts_with(|c: char| c.is_ascii_digit())
                || matches!(outcome("-", cell, ""), Ok(Some(_)))
        };
        let mut empty = self.runs.clone();
        for record in records {
            empty.retain(|(_, column, _)| !record.get(*column).is_some_and(is_score));
            if empty.is_empty() {
                break;
            }
        }
        // If no column has a score, all are kept, so that each row reports what is wrong with it.
        if empty.len() == self.runs.len() {
            empty.clear();
        }
        self.runs.retain(|run| !empty.contains(run));
        empty.into_iter().map(|(name, ..)| name).collect()
    }

    fn name<'a>(&self, record: &'a StringRecord, from_header: &'a str) -> &'a str {
        self.model.map_or(from_header, |column| &record[column])
    }

    fn outcomes(&self, record: &StringRecord) -> anyhow::Result<Vec<Outcome>> {
        csv_text::check_width(record, self.width)?;
        let number = |column: usize| match self.has_decimal_commas {
            true => record[column].replace(',', "."),
            false => record[column].to_owned(),
        };
        let outcomes = self.runs.iter().map(|(model, score, cost)| {
            let cost = cost.map(number).unwrap_or_default();
            outcome(self.name(record, model), &number(*score), &cost)
        });
        outcomes.filter_map(Result::transpose).collect()
    }
}

/// The model in a column's name such as `big score`, `big_cost` or `models.big.score`.
fn stem<'a>(name: &'a str, suffix: &str) -> Option<&'a str> {
    let (stem, last) = name.rsplit_once([' ', '_', '.', ':', '-'])?;
    last.eq_ignore_ascii_case(suffix).then(|| stem.strip_prefix("models.").unwrap_or(stem).trim())
}
