//! The `[ledger]` table.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use switchyard_ledger::{Ledger, is_postgres_url};

use super::Loader;
use super::report::Mistakes;
use super::table::Table;

/// The record of calls and costs. A change takes effect at the next start.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LedgerKeys {
    /// `false` keeps no ledger.
    pub(crate) enabled: bool,
    /// The SQLite file. Defaults to `switchyard/ledger.sqlite` in the user's data folder. With a
    /// `url`, only calls that cannot be written at a stop are kept beside it.
    pub(crate) path: Option<PathBuf>,
    /// A Postgres database that replicas share, as in `postgres://user@host/database`.
    pub(crate) url: Option<String>,
    /// The environment variable that holds that URL, for one with a password.
    pub(crate) url_env: Option<String>,
    /// The days for which calls are kept, beside today.
    pub(crate) retention_days: NonZeroU32,
    /// Also keep the end of each user's message, and errors that may quote a request.
    pub(crate) record_prompts: bool,
}

impl Default for LedgerKeys {
    fn default() -> Self {
        let retention_days = const { NonZeroU32::new(90).unwrap() };
        Self {
            enabled: true,
            path: None,
            url: None,
            url_env: None,
            retention_days,
            record_prompts: false,
        }
    }
}

/// What `url_env` holds is put into `url`, unless the config is only looked into.
pub(super) fn read(
    loader: &Loader,
    file: &Table<'_>,
    folder: &Path,
    mistakes: &mut Mistakes,
) -> LedgerKeys {
    let Some(table) = file.table("ledger") else { return LedgerKeys::default() };
    let mut keys: LedgerKeys = table.read(mistakes).unwrap_or_default();
    if let Some(path) = &keys.path {
        let hint = if is_postgres_url(path) {
            Some("name a database in `url`")
        } else {
            let is_file = !path.starts_with("~") && path.file_name().is_some();
            (!is_file).then_some("write the path out: `~` is not expanded")
        };
        if let Some(hint) = hint {
            mistakes.add(
                table.span_of(&["path"]),
                "`path` must name a file",
                Some(hint.to_owned()),
            );
        }
    }
    let source = if keys.url.is_some() { "url" } else { "url_env" };
    match (&keys.url, &keys.url_env) {
        (Some(_), Some(_)) => {
            let message = "the ledger takes either `url` or `url_env`";
            mistakes.add(table.span_of(&["url_env"]), message, None);
        }
        (None, Some(name)) if keys.enabled && !loader.is_offline => {
            keys.url = loader.variable(&table, "url_env", name, mistakes);
        }
        _ => {}
    }
    keys.url = keys.url.map(|url| url.trim().to_owned());
    if let Some(Err(fault)) = keys.url.as_deref().map(Ledger::check_url) {
        mistakes.add(table.span_of(&[source]), fault, None);
    }
    LedgerKeys { path: keys.path.map(|path| folder.join(path)), ..keys }
}
