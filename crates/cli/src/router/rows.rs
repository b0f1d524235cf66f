//! Reads recorded outcomes, from JSON Lines or a table.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{bail, ensure};
use serde::Deserialize;
use serde_json::Value;
use switchyard_learn::Dataset;

use super::cells::{Prompt, outcome};
use super::mistakes::Mistakes;
use super::shape::Shape;
use super::table;
use crate::lines::{Line, Lines};
use crate::pipe::tell;
use crate::show::grouped;

/// The `label` of a score that a judge gave.
pub(super) const MODEL_LABELLED: &str = "model-labelled";

/// All the rows at `path`. If any is bad, each such is named, and it fails.
pub(super) fn read(path: &Path) -> anyhow::Result<Dataset> {
    let (shape, text) = Shape::open(path, table::is_header)?;
    let (mut data, mut mistakes) = (Dataset::default(), Mistakes::default());
    match shape {
        Shape::List => bail!("{} is a JSON list; write one object on each line", path.display()),
        Shape::Lines => {
            let mut model_labelled = 0;
            for line in Lines::new(path, text) {
                model_labelled += mistakes.note(add(&line?, &mut data)).unwrap_or(0);
            }
            if model_labelled > 0 {
                tell(format_args!(
                    "note: a judge gave {} of the scores, so they are {MODEL_LABELLED}",
                    grouped(model_labelled)
                ));
            }
        }
        Shape::Table => table::read(path, text, &mut data, &mut mistakes)?,
    }
    mistakes.finish(path)?;
    ensure!(!data.is_empty(), "{} has no rows", path.display());
    Ok(data)
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `prompt` and `models`")]
struct Row {
    prompt: Prompt,
    models: BTreeMap<String, Option<Run>>,
}

#[derive(Deserialize)]
#[serde(expecting = r#"an object such as {"score": 1, "cost": 0.02}"#)]
struct Run {
    score: Value,
    #[serde(default)]
    cost: Value,
    #[serde(default)]
    label: Value,
}

/// Returns how many of the row's scores are model-labelled.
fn add(line: &Line<'_>, data: &mut Dataset) -> anyhow::Result<u64> {
    let Row { prompt, models } = line.parse()?;
    let add = || {
        let (mut outcomes, mut model_labelled) = (Vec::new(), 0);
        for (model, run) in models {
            let Some(Run { score, cost, label }) = run else { continue };
            outcomes.extend(outcome(&model, &cell(score), &cell(cost))?);
            model_labelled += u64::from(label == MODEL_LABELLED);
        }
        data.add(&prompt.0, &outcomes)?;
        anyhow::Ok(model_labelled)
    };
    add().map_err(|error| line.mistake(error))
}

fn cell(value: Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text,
        other => other.to_string(),
    }
}
