//! LiteLLM's price file: a JSON object of models, with prices in dollars for one token.

use std::collections::HashMap;
use std::error::Error;
use std::path::Path;

use serde_json::value::RawValue;
use serde_json::{Map, Value};
use switchyard_libsy::{LongPrompt, Price};

const INPUT: &str = "input_cost_per_token";
const OUTPUT: &str = "output_cost_per_token";

/// Entries are read when they are asked for, since the published file has thousands.
#[derive(Default)]
pub(super) struct PriceFile(HashMap<String, Box<RawValue>>);

struct Entry(Map<String, Value>);

impl PriceFile {
    pub(super) fn read(path: &Path) -> Result<Self, Box<dyn Error>> {
        let text = String::from_utf8(std::fs::read(path)?)
            .map_err(|_| "it is not UTF-8 text; save it as UTF-8")?;
        let file = Self(serde_json::from_str(text.trim_start_matches('\u{feff}'))?);
        if file.0.keys().any(|name| file.named(name).is_some()) {
            Ok(file)
        } else {
            Err(format!("no model in it has an `{INPUT}` and an `{OUTPUT}`").into())
        }
    }

    /// The price of `model` at the provider that LiteLLM calls `seller`.
    pub(super) fn sold_by(&self, seller: &str, model: &str) -> Option<Price> {
        let is_own =
            |entry: &Entry| entry.0.get("litellm_provider").is_none_or(|name| name == seller);
        self.named(&format!("{seller}/{model}"))
            .or_else(|| self.entry(model).filter(is_own)?.price())
    }

    pub(super) fn named(&self, name: &str) -> Option<Price> {
        self.entry(name)?.price()
    }

    fn entry(&self, name: &str) -> Option<Entry> {
        serde_json::from_str(self.0.get(name)?.get()).ok().map(Entry)
    }
}

impl Entry {
    fn price(&self) -> Option<Price> {
        let mut price = Price::new(self.per_million(INPUT)?, self.per_million(OUTPUT)?);
        price.cached_input = self.per_million("cache_read_input_token_cost");
        // A zero here stands for no surcharge: the tokens are still paid as input.
        price.cache_write =
            self.per_million("cache_creation_input_token_cost").filter(|price| *price > 0.0);
        price.long_prompt = self.0.keys().find_map(|key| self.long_prompt(key));
        price.is_valid().then_some(price)
    }

    /// Reads a key such as `input_cost_per_token_above_200k_tokens`.
    fn long_prompt(&self, key: &str) -> Option<LongPrompt> {
        let tier = key.strip_prefix(INPUT)?;
        let thousands: u32 =
            tier.strip_prefix("_above_")?.strip_suffix("k_tokens")?.parse().ok()?;
        let factor = |usual: &str| {
            let factor = self.per_million(&format!("{usual}{tier}"))? / self.per_million(usual)?;
            factor.is_finite().then_some(factor)
        };
        Some(LongPrompt {
            above: u64::from(thousands) * 1000,
            input_factor: factor(INPUT)?,
            output_factor: factor(OUTPUT).unwrap_or(1.0),
        })
    }

    fn per_million(&self, key: &str) -> Option<f64> {
        let value = self.0.get(key)?;
        Some(value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())? * 1e6)
    }
}
