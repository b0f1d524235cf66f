//! Builds any algorithm from the table that describes a route.

mod configured;
mod error;
pub(super) mod shape;

use std::path::Path;
use std::sync::Arc;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use self::configured::Common;
pub use self::configured::{Configured, TargetMention};
pub use self::error::ConfigError;
pub(super) use self::error::{
    ensure, ensure_at_least, ensure_distinct, ensure_fraction, ensure_not_blank, regex,
};
pub use self::shape::suggestion;
use super::noop::NoopConfig;
use super::passthrough::PassthroughConfig;
use super::stage::AutoConfig;
use super::{
    AdvisorConfig, CapabilityConfig, CompositeConfig, DirectConfig, EscalationConfig,
    LearnedConfig, PlanExecuteConfig, RandomConfig, StageRouterConfig, conditions, eligibility,
};
use crate::Algorithm;

pub(super) type Table = Map<String, Value>;

const CLASSIFIER: &str = "llm_classifier";

const KINDS: &[Kind] = &[
    Kind::of::<NoopConfig>("noop", None),
    Kind::of::<PassthroughConfig>("passthrough", None),
    Kind::of::<RandomConfig>("random", None),
    Kind::of::<AutoConfig>("auto", None),
    Kind::of::<StageRouterConfig>("stage_router", None),
    Kind::of::<CapabilityConfig>(CLASSIFIER, Some("capability")),
    Kind::of::<EscalationConfig>(CLASSIFIER, Some("escalation")),
    #[cfg(feature = "custom-classifier")]
    Kind::of::<super::CustomConfig>(CLASSIFIER, Some("custom")),
    Kind::of::<DirectConfig>(CLASSIFIER, Some("direct")),
    Kind::of::<CompositeConfig>("composite", None),
    Kind::of::<PlanExecuteConfig>("plan_execute", None),
    Kind::of::<AdvisorConfig>("advisor", None),
    Kind::of::<LearnedConfig>("learned", None),
    #[cfg(feature = "checked")]
    Kind::of::<super::CheckedConfig>("checked", None),
];

/// Types that NVIDIA's Switchyard has and this one lacks, each with the nearest that it has.
const UNSUPPORTED: &[(&str, &str)] = &[
    ("prefill_router", "`learned` and `llm_classifier` also pick a model from the prompt"),
    (
        "vgr",
        "`checked`, `advisor` and the escalation mode of `llm_classifier` also check a cheap draft",
    ),
];

/// The settings of one kind of route.
pub(super) trait RouteTable: DeserializeOwned + JsonSchema {
    /// Whether the route may have a `subagents` table.
    const TAKES_SUBAGENTS: bool = false;

    /// The targets that it names. Those that answer come in their order of precedence.
    fn mentions(&self) -> Vec<TargetMention>;

    fn build(self) -> Result<Arc<dyn Algorithm>, ConfigError>;

    /// Builds it for a `subagents` table.
    fn build_for_subagents(self) -> Result<Arc<dyn Algorithm>, ConfigError> {
        let hint = "use `passthrough`, or `llm_classifier` with `mode = \"custom\"`";
        Err(ConfigError::new("type", "cannot route sub-agents").with_hint(hint))
    }

    /// The keys that `table` lacks or must not have, where that depends on its other keys.
    fn key_mistakes(_table: &Table) -> Vec<ConfigError> {
        Vec::new()
    }

    /// Makes its relative paths start from `folder`.
    fn locate_files(&mut self, _folder: &Path) {}

    /// Removes keys that files may hold but that have no effect here.
    fn drop_unused_keys(_table: &mut Table) {}
}

/// Builds the algorithm that a route's table describes, `type` included.
///
/// `table` is any self-describing value, such as a TOML or JSON one. An error gives the
/// [path](ConfigError::path) of its key, from which a host that keeps positions finds the line.
pub fn from_table<'de>(table: impl Deserializer<'de>) -> Result<Configured, ConfigError> {
    from_table_in(Path::new(""), table, &[])
}

/// Like [`from_table`], for a table in a host's own file. Its relative paths start from `folder`,
/// and `host_keys` are the keys of it that the host reads itself.
pub fn from_table_in<'de>(
    folder: &Path,
    table: impl Deserializer<'de>,
    host_keys: &[&str],
) -> Result<Configured, ConfigError> {
    let mut table = route_table(table)?;
    table.retain(|key, _| !host_keys.contains(&key.as_str()));
    let common = Common::take(&mut table);
    let place = Place::Route { host_keys, folder };
    match (Kind::named_in(&table).and_then(|kind| (kind.read)(table, place)), common) {
        (Err(own), Err(of_common)) => Err(own.and(of_common)),
        (configured, common) => Ok(configured?.with_common(common?)),
    }
}

/// Puts the `when` and `eligibility` tables of a route's table ahead of an algorithm of your own. Its
/// other keys are not read, and the result mentions only the targets of the conditions.
pub fn with_conditions<'de>(
    algorithm: Arc<dyn Algorithm>,
    table: impl Deserializer<'de>,
) -> Result<Configured, ConfigError> {
    let common = Common::take(&mut route_table(table)?)?;
    Ok(Configured::new(algorithm, Vec::new()).with_common(common))
}

fn route_table<'de>(table: impl Deserializer<'de>) -> Result<Table, ConfigError> {
    Table::deserialize(table)
        .map_err(|error| ConfigError::new("type", format!("cannot be read: {error}")))
}

/// The keys of one kind of route.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TableSchema {
    /// The route's `type`.
    pub name: &'static str,
    /// Its `mode`, for a type that has several.
    pub mode: Option<&'static str>,
    /// Whether it may have a `subagents` table.
    pub takes_subagents: bool,
    /// A JSON Schema, without references, of its keys other than those three, `when` and `eligibility`.
    pub schema: Schema,
}

/// Describes every kind of route that [`from_table`] builds.
pub fn table_schemas() -> Vec<TableSchema> {
    let describe = |&Kind { name, mode, takes_subagents, schema, .. }| TableSchema {
        name,
        mode,
        takes_subagents,
        schema: schema(),
    };
    KINDS.iter().map(describe).collect()
}

struct Kind {
    name: &'static str,
    mode: Option<&'static str>,
    takes_subagents: bool,
    schema: fn() -> Schema,
    read: fn(Table, Place<'_>) -> Result<Configured, ConfigError>,
}

#[derive(Clone, Copy)]
enum Place<'a> {
    Route { host_keys: &'a [&'a str], folder: &'a Path },
    Subagents,
}

impl Kind {
    const fn of<T: RouteTable>(name: &'static str, mode: Option<&'static str>) -> Self {
        Self {
            name,
            mode,
            takes_subagents: T::TAKES_SUBAGENTS,
            schema: schema::<T>,
            read: read::<T>,
        }
    }

    fn named_in(table: &Table) -> Result<&'static Self, ConfigError> {
        let mut names: Vec<&str> = KINDS.iter().map(|kind| kind.name).collect();
        names.dedup();
        let name = table.get("type").ok_or_else(|| {
            ConfigError::new("type", "is required").with_hint(suggestion("", &names))
        })?;
        if let Some((name, hint)) = UNSUPPORTED.iter().find(|(known, _)| name == known) {
            let problem = format!("is `{name}`, which is not supported");
            return Err(ConfigError::new("type", problem).with_hint(*hint));
        }
        if name != CLASSIFIER {
            let kind = KINDS.iter().find(|kind| name == kind.name);
            return kind.ok_or_else(|| shape::not_a_choice("type", name, &names));
        }
        let implied = if table.contains_key("escalation") { "escalation" } else { "capability" };
        let mode = table.get("mode").cloned().unwrap_or(implied.into());
        let modes: Vec<&str> = KINDS.iter().filter_map(|kind| kind.mode).collect();
        let kind = KINDS.iter().find(|kind| kind.mode.is_some_and(|known| mode == known));
        kind.ok_or_else(|| shape::not_a_choice("mode", &mode, &modes))
    }
}

/// The JSON Schema of a table, without references.
pub fn schema<T: JsonSchema>() -> Schema {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    settings.into_generator().into_root_schema_for::<T>()
}

fn read<T: RouteTable>(mut table: Table, place: Place<'_>) -> Result<Configured, ConfigError> {
    T::drop_unused_keys(&mut table);
    let mut also_known = vec!["type"];
    if table.remove("type").is_some_and(|name| name == CLASSIFIER) {
        table.remove("mode");
        also_known.push("mode");
    }
    let mut subagents = None;
    if let Place::Route { host_keys, .. } = place {
        also_known.extend(host_keys);
        also_known.extend([conditions::KEY, eligibility::KEY]);
        if T::TAKES_SUBAGENTS {
            subagents = table.remove("subagents");
            also_known.push("subagents");
        }
    }
    ConfigError::gather(shape::mistakes(&table, schema::<T>().as_value(), &also_known))?;
    ConfigError::gather(T::key_mistakes(&table))?;
    let mut config = T::deserialize(&table)
        .map_err(|error| ConfigError::new("type", format!("does not fit its keys: {error}")))?;

    let mentions = config.mentions();
    let algorithm = match place {
        Place::Route { folder, .. } => {
            config.locate_files(folder);
            config.build()
        }
        Place::Subagents => config.build_for_subagents(),
    }
    .map_err(|error| shape::spelled_as_in(&table, error))?;
    let configured = Configured::new(algorithm, mentions);
    let Some(subagents) = subagents else { return Ok(configured) };
    let Value::Object(table) = subagents else {
        return Err(ConfigError::new("subagents", "must be a table"));
    };
    let nested = Kind::named_in(&table).and_then(|kind| (kind.read)(table, Place::Subagents));
    Ok(configured.with_subagents(nested.map_err(|error| error.within("subagents"))?))
}
