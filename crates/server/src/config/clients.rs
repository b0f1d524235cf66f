//! Reads an entry of `llm_clients`.

use std::path::Path;
use std::sync::Arc;

use switchyard_llm_client::{ClientConfig, Platform, Provider, SettingError};
use switchyard_translation::decision_formats;

use super::Loader;
use super::report::Mistakes;
use super::table::Table;

const ADDRESS_KEY: &str = "base_url_env";
/// Stands in for an address in a config that is only looked into. No such host can exist.
const UNREAD: &str = "https://unread.invalid";

pub(super) fn read(
    loader: &Loader,
    table: &Table<'_>,
    folder: &Path,
    mistakes: &mut Mistakes,
) -> Option<Arc<Provider>> {
    let mut config: ClientConfig = table.read(mistakes)?;
    config.ca_file = config.ca_file.map(|file| folder.join(file));
    let has_address = fill_in_address(loader, table, &mut config, mistakes);
    let key = config
        .api_key_env
        .as_deref()
        .and_then(|name| loader.variable(table, "api_key_env", name, mistakes));
    if decision_formats().any(|format| format == config.format.as_str()) {
        let hint = "move the table to `decision_clients`".to_owned();
        mistakes.add(table.span_of(&["format"]), "this is a format of decision models", Some(hint));
        return None;
    }
    if loader.engine.http(&config.format).is_err() {
        let names = loader.engine.formats().map(|format| format.as_str());
        mistakes.unknown(table.span_of(&["format"]), "format", config.format.as_str(), names);
        return None;
    }
    has_address?;
    let (name, key) = (&table.name, key.as_deref());
    // A host's own platform goes before a built-in one of the same name.
    let is_built_in =
        |name: &&str| Provider::CLOUDS.contains(name) && !loader.platforms.contains_key(*name);
    let provider = match config.platform.as_deref().filter(|name| !is_built_in(name)) {
        None => Provider::new(name, config, key, &loader.engine),
        Some(platform) => {
            let platform = own_platform(loader, platform, &config, table, mistakes)?;
            Provider::with_platform(name, config, key, &loader.engine, platform)
        }
    };
    let provider = provider.map_err(|error| note(&error, table, mistakes)).ok()?;
    let running = loader.running.get(name).filter(|running| running.has_settings_of(&provider));
    Some(running.cloned().unwrap_or_else(|| provider.into()))
}

fn own_platform(
    loader: &Loader,
    name: &str,
    client: &ClientConfig,
    table: &Table<'_>,
    mistakes: &mut Mistakes,
) -> Option<Arc<dyn Platform>> {
    let span = table.span_of(&["platform"]);
    let Some(make) = loader.platforms.get(name) else {
        let known = loader.platforms.keys().map(String::as_str).chain(Provider::CLOUDS);
        mistakes.unknown(span, "platform", name, known);
        return None;
    };
    make(client).map_err(|problem| mistakes.add(span, problem, None)).ok()
}

/// Gives `config` the address in the variable that it names, if it names one.
fn fill_in_address(
    loader: &Loader,
    table: &Table<'_>,
    config: &mut ClientConfig,
    mistakes: &mut Mistakes,
) -> Option<()> {
    let Some(name) = &config.base_url_env else { return Some(()) };
    if !config.base_url.is_empty() {
        mistakes.add(
            table.span_of(&[ADDRESS_KEY]),
            "give `base_url` or `base_url_env`, not both",
            None,
        );
        return None;
    }
    let address = loader.variable(table, ADDRESS_KEY, name, mistakes)?;
    if address.trim().is_empty() {
        // A cloud would otherwise be called at its public address.
        mistakes.add(
            table.span_of(&[ADDRESS_KEY]),
            "`base_url_env` names a variable that is empty",
            None,
        );
        return None;
    }
    config.base_url = if loader.is_offline { UNREAD.to_owned() } else { address };
    Some(())
}

/// Notes `error` at the key that it is about, which for an address may be `base_url_env`.
fn note(error: &SettingError, table: &Table<'_>, mistakes: &mut Mistakes) {
    if error.key() == "base_url" && table.text(ADDRESS_KEY).is_some() {
        let message = format!("in the variable that `{ADDRESS_KEY}` names, {error}");
        mistakes.add(table.span_of(&[ADDRESS_KEY]), message, None);
    } else {
        mistakes.add(table.span_of(&[error.key()]), error, None);
    }
}
