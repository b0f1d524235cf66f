//! The config that an importer builds, and its text.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::Value;

use super::tree::Node;
use crate::toml_text::{self, is_bare};

/// Keys with their values, in the order of writing.
#[derive(Clone, Default)]
pub(super) struct Keys(Vec<(&'static str, Value)>);

impl Keys {
    pub(super) fn with(mut self, name: &'static str, value: impl Into<Value>) -> Self {
        self.set(name, value);
        self
    }

    /// `None`, and an empty list or table, set nothing.
    pub(super) fn set(&mut self, name: &'static str, value: impl Into<Value>) {
        match value.into() {
            Value::Null => {}
            Value::Array(items) if items.is_empty() => {}
            Value::Object(members) if members.is_empty() => {}
            value => {
                self.0.retain(|(own, _)| *own != name);
                self.0.push((name, value));
            }
        }
    }

    pub(super) fn extend(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    fn text(&self) -> String {
        self.0
            .iter()
            .map(|(name, value)| format!("{name} = {}\n", toml_text::value(value)))
            .collect()
    }
}

/// The parts of the file, in the order of writing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Section {
    Store,
    Keys,
    Clients,
    Targets,
    Routes,
}

impl Section {
    fn name(self) -> &'static str {
        match self {
            Self::Store => "store",
            Self::Keys => "keys",
            Self::Clients => "llm_clients",
            Self::Targets => "targets",
            Self::Routes => "routes",
        }
    }

    fn comment(self) -> &'static str {
        match self {
            Self::Store => "Where replicas share their limits and state.",
            Self::Keys => "Who may call. `switchyard keys` makes more.",
            Self::Clients => "Where models are served.",
            Self::Targets => {
                "The models. Well-known ones have a listed price, in dollars a million tokens."
            }
            Self::Routes => "The model names that callers send.",
        }
    }
}

struct Table {
    section: Section,
    header: String,
    /// The line of the imported file that it comes from.
    line: usize,
    keys: Keys,
}

#[derive(Default)]
pub(super) struct Draft {
    pub(super) top: Keys,
    tables: Vec<Table>,
    names: HashMap<Section, Names>,
    /// The name of each client, by its text.
    clients: HashMap<String, String>,
    /// The variable for each secret that the imported file holds.
    secrets: HashMap<String, String>,
    variables: Names,
}

impl Draft {
    /// Adds a table with a name like `wanted`, and returns that name.
    pub(super) fn add(
        &mut self,
        section: Section,
        wanted: &str,
        line: usize,
        keys: Keys,
    ) -> String {
        let name = self.names.entry(section).or_default().like(wanted);
        let header = format!("[{}.{name}]", section.name());
        self.tables.push(Table { section, header, line, keys });
        name
    }

    /// Adds an entry to the list `key` of the table `name`, which has to be the section's latest.
    pub(super) fn add_entry(
        &mut self,
        section: Section,
        name: &str,
        key: &str,
        line: usize,
        keys: Keys,
    ) {
        let header = format!("[[{}.{name}.{key}]]", section.name());
        self.tables.push(Table { section, header, line, keys });
    }

    pub(super) fn add_store(&mut self, line: usize, keys: Keys) {
        self.tables.push(Table { section: Section::Store, header: "[store]".into(), line, keys });
    }

    /// Models that are reached in the same way share a client.
    pub(super) fn add_client(&mut self, wanted: &str, line: usize, keys: Keys) -> String {
        let text = keys.text();
        if let Some(name) = self.clients.get(&text) {
            return name.clone();
        }
        let name = self.add(Section::Clients, wanted, line, keys);
        self.clients.insert(text, name.clone());
        name
    }

    pub(super) fn has_routes(&self) -> bool {
        self.names.contains_key(&Section::Routes)
    }

    /// The variable that takes the place of `secret`, which `node` holds.
    ///
    /// It is never a provider's usual one. That may be set already, to a key for another server.
    pub(super) fn variable_for(&mut self, node: &Node, secret: &str, purpose: &str) -> String {
        let name = self.secrets.entry(secret.to_owned()).or_insert_with(|| {
            let wanted = format!("SWITCHYARD_{purpose}").replace('-', "_");
            self.variables.like(&wanted).to_ascii_uppercase()
        });
        node.remark(format!("it is not copied, so set the variable {name} to it"));
        name.clone()
    }

    /// The variables that the config reads.
    pub(super) fn variables(&self) -> BTreeSet<&str> {
        let keys = self.tables.iter().flat_map(|table| &table.keys.0);
        keys.filter(|(name, _)| name.ends_with("_env")).filter_map(|(_, it)| it.as_str()).collect()
    }

    /// The text, and for each of its lines the line of the imported file that it comes from.
    pub(super) fn text(&self, product: &str) -> (String, Vec<usize>) {
        let mut text =
            format!("# Imported from {product}. `switchyard schema --markdown` lists every key.\n");
        let variables = self.variables();
        if !variables.is_empty() {
            text += "# It needs these environment variables:\n";
            text.extend(variables.iter().map(|name| format!("#   {}\n", name.escape_debug())));
        }
        text += "schema_version = 1\n";
        text += &self.top.text();
        let mut sources = vec![1; text.lines().count()];
        let mut tables: Vec<_> = self.tables.iter().collect();
        tables.sort_by_key(|table| table.section);
        for tables in tables.chunk_by(|a, b| a.section == b.section) {
            let mut lead = format!("\n# {}\n", tables[0].section.comment());
            for Table { header, line, keys, .. } in tables {
                let part = format!("{lead}{header} # from line {line}\n{}", keys.text());
                sources.extend(part.lines().map(|_| *line));
                text += &part;
                lead = "\n".into();
            }
        }
        (text, sources)
    }
}

/// Gives out names that need no quotes, and none twice.
#[derive(Default)]
pub(super) struct Names {
    taken: HashSet<String>,
    /// How often each has been asked for.
    counts: HashMap<String, usize>,
}

impl Names {
    pub(super) fn like(&mut self, wanted: &str) -> String {
        let wanted = wanted.to_ascii_lowercase().replace('*', "any");
        let words = wanted.split(|c| !is_bare(c) || c == '_').filter(|word| !word.is_empty());
        let mut stem = words.collect::<Vec<_>>().join("_");
        stem.truncate(56);
        if stem.is_empty() {
            stem = "unnamed".into();
        }
        let count = self.counts.entry(stem.clone()).or_default();
        loop {
            *count += 1;
            let name = if *count == 1 { stem.clone() } else { format!("{stem}_{count}") };
            if self.taken.insert(name.clone()) {
                return name;
            }
        }
    }
}
