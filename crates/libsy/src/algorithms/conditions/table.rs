//! Reads and checks the `when` tables.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::{Map, Value};
use switchyard_protocol::{Effort, ModelId, Request};

use super::Rule;
use super::condition::{Condition, has_documents, has_images, is_delegated, offers_web_search};
use crate::Decision;
use crate::algorithms::config::{ConfigError, ensure, regex, schema, shape};
use crate::algorithms::intent::is_background;

/// The key of a route's table that holds them.
pub(in crate::algorithms) const KEY: &str = "when";

/// The headers that carry a caller's key. A condition on one would put a secret into the config.
const KEY_HEADERS: [&str; 5] =
    ["authorization", "api-key", "x-api-key", "x-goog-api-key", "x-switchyard-key"];

/// Any route may have these. The first table whose conditions all hold picks the target, and
/// otherwise the route's algorithm does.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WhenTable {
    /// The target that answers.
    target: String,
    /// The targets to try, in order, if that one fails.
    #[serde(default)]
    fallbacks: Vec<String>,
    /// The conversation holds an image, in any turn or tool result.
    images: Option<bool>,
    /// The conversation holds a document such as a PDF, in any turn or tool result.
    documents: Option<bool>,
    /// The request lets the provider search the web.
    web_search: Option<bool>,
    /// An agent asks for a title or a summary.
    background: Option<bool>,
    /// The request is work that an agent has delegated.
    subagent: Option<bool>,
    /// The request asks for this reasoning effort or more: `minimal`, `low`, `medium`, `high`,
    /// `xhigh` or `max`.
    effort_at_least: Option<String>,
    /// The request has these headers, as in `{ x-team = "ml" }` or `"x-team: ml"`. A name alone takes
    /// any value.
    #[serde(default)]
    #[schemars(schema_with = "header_schema")]
    header: Option<Value>,
    /// The prompt has more tokens than this, by an estimate from its size.
    prompt_tokens_above: Option<u64>,
    /// This regular expression is found in the user's latest words.
    user_says: Option<String>,
}

fn header_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"oneOf": [{"type": "string"}, {"type": "object", "additionalProperties": {"type": "string"}}]})
}

/// The JSON Schema of one `when` table, without references.
#[doc(hidden)]
pub fn conditions_schema() -> Schema {
    schema::<WhenTable>()
}

/// The rules of the list `when`. An error holds the mistakes of all its tables.
pub(in crate::algorithms) fn read(when: Value) -> Result<Vec<Rule>, ConfigError> {
    let Value::Array(tables) = when else {
        let hint = "start each with `[[routes.NAME.when]]`, in two pairs of brackets";
        return Err(ConfigError::new(KEY, "must be a list of tables").with_hint(hint));
    };
    let (mut rules, mut mistakes, schema) = (Vec::new(), Vec::new(), conditions_schema());
    for (index, table) in tables.into_iter().enumerate() {
        let key = index.to_string();
        let rule = match table {
            Value::Object(table) => rule(table, &schema, index).map_err(|error| error.within(&key)),
            _ => Err(ConfigError::new(&key, "must be a table")),
        };
        match rule {
            Ok(rule) => rules.push(rule),
            Err(error) => mistakes.push(error.within(KEY)),
        }
    }
    ConfigError::gather(mistakes).map(|()| rules)
}

fn rule(table: Map<String, Value>, schema: &Schema, index: usize) -> Result<Rule, ConfigError> {
    ConfigError::gather(shape::mistakes(&table, schema.as_value(), &[]))?;
    let table = WhenTable::deserialize(table)
        .map_err(|error| ConfigError::new("target", format!("cannot be read: {error}")))?;
    let conditions = table.conditions()?;
    let names: Vec<String> = conditions.iter().map(Condition::to_string).collect();
    let reason = match &names[..] {
        [] => {
            let hint = "add one such as `images = true`, or leave the choice to the route's `type`";
            return Err(ConfigError::new("target", "has no condition").with_hint(hint));
        }
        [only] => format!("the condition {only} holds"),
        several => format!("the conditions {} hold", several.join(" and ")),
    };
    let fallbacks: Vec<ModelId> = table.fallbacks.into_iter().map(Into::into).collect();
    let decision = Decision::new(table.target, reason)
        .with_fallbacks(&fallbacks)
        .with_evidence("source", KEY)
        .with_evidence("table", (index + 1) as f64);
    Ok(Rule { conditions, decision })
}

impl WhenTable {
    /// The quickest to test come first.
    fn conditions(&self) -> Result<Vec<Condition>, ConfigError> {
        let mut conditions = self.header.as_ref().map(headers).transpose()?.unwrap_or_default();
        type Has = fn(&Request) -> bool;
        let properties: [(_, _, Has); 5] = [
            ("subagent", self.subagent, is_delegated),
            ("background", self.background, is_background),
            ("web_search", self.web_search, offers_web_search),
            ("images", self.images, has_images),
            ("documents", self.documents, has_documents),
        ];
        for (key, wanted, has) in properties {
            conditions.extend(wanted.map(|wanted| Condition::Property { key, has, wanted }));
        }
        conditions.extend(self.effort_at_least.as_deref().map(effort).transpose()?);
        conditions.extend(self.prompt_tokens_above.map(Condition::PromptTokensAbove));
        if let Some(pattern) = &self.user_says {
            conditions.push(Condition::UserSays(regex("user_says", pattern)?));
        }
        Ok(conditions)
    }
}

fn effort(name: &str) -> Result<Condition, ConfigError> {
    match Effort::from(name.trim().to_lowercase()) {
        Effort::Other(_) => {
            let levels: Vec<&str> = Effort::LEVELS.iter().map(Effort::as_str).collect();
            Err(shape::not_a_choice("effort_at_least", &name.into(), &levels))
        }
        level => Ok(Condition::EffortAtLeast(level)),
    }
}

fn headers(written: &Value) -> Result<Vec<Condition>, ConfigError> {
    let misshapen = || {
        ConfigError::new("header", "must give a header's name and its value")
            .with_hint("write it as `{ x-team = \"ml\" }` or `\"x-team: ml\"`")
    };
    let pairs: BTreeMap<String, String> = match written.as_str() {
        Some(line) => {
            let (name, value) = line.split_once(':').unwrap_or((line, ""));
            [(name.into(), value.into())].into()
        }
        None => Deserialize::deserialize(written).map_err(|_| misshapen())?,
    };
    if pairs.is_empty() || pairs.keys().eq(["name", "value"]) {
        return Err(misshapen());
    }
    let condition = |(name, value): (&String, &String)| {
        let name = name.trim().to_ascii_lowercase();
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        if name.is_empty() || !name.bytes().all(is_allowed) {
            return Err(misshapen());
        }
        let problem = "must not name a header that holds a key; give that key a route of its own";
        ensure(!KEY_HEADERS.contains(&&*name), "header", problem)?;
        let value = Some(value.trim().to_owned()).filter(|value| !value.is_empty());
        Ok(Condition::Header { name, value })
    };
    pairs.iter().map(condition).collect()
}
