//! The scores, costs and prompts of a row, as people write them.

use anyhow::anyhow;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use switchyard_learn::Outcome;
use switchyard_protocol::Text;
use switchyard_protocol::json::Document;

/// The outcome that a score and a cost stand for, as people write them. A blank score is no run.
pub(super) fn outcome(model: &str, score: &str, cost: &str) -> anyhow::Result<Option<Outcome>> {
    let read = |what: &str, text: &str| {
        let plain = text.trim_matches(|c: char| c.is_whitespace() || "$€£".contains(c));
        let number = match plain.to_ascii_lowercase().as_str() {
            "" | "na" | "n/a" | "nan" | "null" => return Ok(None),
            "true" if what == "score" => Some(1.0),
            "false" if what == "score" => Some(0.0),
            other => number(other),
        };
        number.map(Some).ok_or_else(|| {
            anyhow!("the {what} of `{model}` is `{text:.40}`; write a number such as 0.5")
        })
    };
    let (score, cost) = (read("score", score)?, read("cost", cost)?);
    let Some(score) = score else { return Ok(None) };
    let outcome = Outcome::new(model, score).with_cost(cost);
    outcome.check()?;
    Ok(Some(outcome))
}

/// A number, which may be a percentage.
pub(super) fn number(text: &str) -> Option<f64> {
    match text.strip_suffix('%') {
        Some(percent) => percent.trim_end().parse().ok().map(|percent: f64| percent / 100.0),
        None => text.parse().ok(),
    }
}

/// A string that may hold half a surrogate pair, as one that was cut in JavaScript does.
pub(super) struct Prompt(pub(super) String);

impl<'de> Deserialize<'de> for Prompt {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = <&RawValue>::deserialize(deserializer)?.get().to_owned();
        let document = Document::parse(json.into()).map_err(D::Error::custom)?;
        let text: Text =
            document.root().to().ok_or_else(|| D::Error::custom("`prompt` must be a string"))?;
        Ok(Self(text.to_str().into_owned()))
    }
}
