//! What each server and model accepts. `profiles.toml` and `cloud_profiles.toml` have the facts about
//! servers and families of models, and the catalogue those about single models.

mod listed;
mod rules;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use switchyard_catalog::Catalog;
use switchyard_protocol::{FormatId, WireFormat};

use listed::Listed;
pub use rules::Rules;
pub(crate) use rules::{
    Allowed, Documents, FinalAssistant, LateInstructions, PrefillSwitch, ReasoningHistory,
    Strictness,
};

/// The profile of a server that nothing is known about.
const GENERIC: &str = "generic";

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let text = concat!(
        include_str!("profiles.toml"),
        include_str!("../formats/gemini/profiles.toml"),
        include_str!("cloud_profiles.toml")
    );
    toml::from_str(text).expect("a test reads the built-in table")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    servers: BTreeMap<String, Vec<String>>,
    row: Vec<Row>,
}

#[derive(Deserialize)]
struct Row {
    #[serde(default)]
    formats: Vec<FormatId>,
    #[serde(default)]
    servers: Vec<String>,
    #[serde(default)]
    models: Vec<String>,
    #[serde(default)]
    cautious: bool,
    #[serde(flatten)]
    rules: toml::Table,
}

/// A profile or rule that does not exist, or a rule with a value of the wrong type.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ProfileError(String);

/// The rules of one model at one server. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Profile(Arc<Resolved>);

#[derive(Debug)]
struct Resolved {
    name: &'static str,
    format: FormatId,
    model: String,
    /// For requests from another format.
    translated: Rules,
    /// For requests in the server's own format: only what it is known to refuse.
    known: Rules,
    is_known: bool,
}

impl Profile {
    /// The profile for `model` at `base_url`, or a cautious one if neither is known.
    pub fn recognise(format: &FormatId, base_url: &str, model: &str) -> Self {
        let authority = base_url
            .split_once("://")
            .map_or(base_url, |(_, rest)| rest)
            .split(['/', '?', '#'])
            .next();
        let authority = authority
            .unwrap_or_default()
            .rsplit('@')
            .next()
            .unwrap_or_default()
            .trim_end_matches(":443");
        let server = TABLE
            .servers
            .iter()
            .find(|(_, hosts)| hosts.iter().any(|host| matches(host, authority)));
        Self::resolve(server.map_or(GENERIC, |(name, _)| name), format, model)
    }

    /// The profile for `model` at a server of the family `name`, one of [`names`](Self::names).
    pub fn named(name: &str, format: &FormatId, model: &str) -> Result<Self, ProfileError> {
        match Self::names().find(|known| known.eq_ignore_ascii_case(name.trim())) {
            // Naming the generic profile also turns off what the model's name would bring.
            Some(GENERIC) => Ok(Self::cautious(format)),
            Some(name) => Ok(Self::resolve(name, format, model)),
            None => {
                let names = Self::names().collect::<Vec<_>>().join(", ");
                Err(ProfileError(format!("unknown profile `{name}`; the profiles are {names}")))
            }
        }
    }

    /// The server families.
    pub fn names() -> impl Iterator<Item = &'static str> {
        [GENERIC].into_iter().chain(TABLE.servers.keys().map(String::as_str))
    }

    /// This profile with single rules changed.
    pub fn with_rules(self, rules: &toml::Table) -> Result<Self, ProfileError> {
        let changed = |base: &Rules| {
            let mut changed = base.clone();
            match changed.set(rules) {
                Ok(()) => Ok(changed),
                Err(error) => Err(ProfileError(error.to_string().trim().replace('\n', " "))),
            }
        };
        Ok(Self(Arc::new(Resolved {
            name: self.0.name,
            format: self.0.format.clone(),
            model: self.0.model.clone(),
            translated: changed(&self.0.translated)?,
            known: changed(&self.0.known)?,
            // This rule is the user's wish and no fact about the server, so it does not make the
            // server a known one.
            is_known: self.0.is_known || rules.keys().any(|name| name != "media_notes"),
        })))
    }

    /// This profile as it is with `catalog` in place of the built-in one, and no changed rules.
    #[doc(hidden)]
    pub fn with_catalog(self, catalog: &Catalog) -> Self {
        Self::resolve_in(catalog, self.0.name, &self.0.format, &self.0.model)
    }

    /// The server family.
    pub fn name(&self) -> &'static str {
        self.0.name
    }

    /// The header in which this server takes a bare key, if not its format's usual one.
    pub fn key_header(&self) -> Option<&str> {
        self.0.known.key_header.as_deref()
    }

    /// The betas to send for those that were `asked` for, if the server takes only some.
    #[doc(hidden)]
    pub fn accepted_betas<'a>(
        &'a self,
        asked: impl Iterator<Item = &'a str>,
    ) -> Option<Vec<&'a str>> {
        let Rules { betas, renamed_betas, .. } = &self.0.known;
        let known = betas.as_ref()?;
        let mut accepted = Vec::new();
        for beta in asked.map(|beta| renamed_betas.get(beta).map_or(beta, String::as_str)) {
            if known.iter().any(|known| known == beta) && !accepted.contains(&beta) {
                accepted.push(beta);
            }
        }
        Some(accepted)
    }

    /// Whether the model can be asked to reason, as far as is known.
    #[doc(hidden)]
    pub fn may_reason(&self) -> bool {
        let Rules { efforts, thinking_modes, .. } = &self.0.translated;
        !(efforts.as_ref().is_some_and(Vec::is_empty)
            && thinking_modes.as_ref().is_some_and(Vec::is_empty))
    }

    pub(crate) fn cautious(format: &FormatId) -> Self {
        static BUILT_IN: LazyLock<Vec<Profile>> = LazyLock::new(|| {
            WireFormat::BUILT_IN
                .iter()
                .map(|format| Profile::resolve(GENERIC, &format.id(), ""))
                .collect()
        });
        match WireFormat::BUILT_IN.iter().position(|known| known.id() == *format) {
            Some(at) => BUILT_IN[at].clone(),
            None => Self::resolve(GENERIC, format, ""),
        }
    }

    pub(crate) fn is_known(&self) -> bool {
        self.0.is_known
    }

    /// The rules to apply. A request in an unknown server's own format has none.
    pub(crate) fn rules(&self, translating: bool) -> Option<&Rules> {
        match translating {
            true => Some(&self.0.translated),
            false => self.0.is_known.then_some(&self.0.known),
        }
    }

    fn resolve(name: &'static str, format: &FormatId, model: &str) -> Self {
        Self::resolve_in(&Catalog::built_in(), name, format, model)
    }

    fn resolve_in(catalog: &Catalog, name: &'static str, format: &FormatId, id: &str) -> Self {
        // Routers and clouds put the vendor in front of a model's name, and spell versions with dots.
        let model = id.rsplit('/').next().unwrap_or_default().replace('.', "-");
        let applies = |row: &&Row| {
            (row.formats.is_empty() || row.formats.contains(format))
                && (row.servers.is_empty() || row.servers.iter().any(|server| server == name))
                && (row.models.is_empty()
                    || row.models.iter().any(|pattern| matches(pattern, &model)))
        };
        let rows = || TABLE.row.iter().filter(applies);
        let listed = Listed::find(catalog, name, format, id);
        let rules = |translating: bool| {
            let rows = rows().filter(|row| translating || !row.cautious);
            let table: toml::Table = rows.flat_map(|row| row.rules.clone()).collect();
            let mut rules = table.try_into().expect("a test resolves every built-in profile");
            if let Some(listed) = &listed {
                listed.apply(&mut rules, translating);
            }
            rules
        };
        Self(Arc::new(Resolved {
            name,
            format: format.clone(),
            model: id.to_owned(),
            translated: rules(true),
            known: rules(false),
            is_known: name != GENERIC || rows().any(|row| !row.models.is_empty()),
        }))
    }
}

/// Matches `text` against a lower-case pattern that may start or end with `*`.
fn matches(pattern: &str, text: &str) -> bool {
    let (text, core) = (text.to_ascii_lowercase(), pattern.trim_matches('*'));
    match (pattern.starts_with('*'), pattern.ends_with('*')) {
        (true, true) => text.contains(core),
        (true, false) => text.ends_with(core),
        (false, true) => text.starts_with(core),
        (false, false) => text == core,
    }
}
