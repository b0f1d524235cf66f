//! What Qwen Code has to be told.

use std::path::Path;
use std::process::Command;

use serde_json::{Map, Value, json};
use switchyard_server::Route;

use super::connection::{Connection, KEY_VARIABLE};
use super::settings_file;
use crate::environment;
use crate::files;

/// Its picker's rows come only from a settings file, and this one outranks the user's.
const SYSTEM_FILE_VARIABLE: &str = "QWEN_CODE_SYSTEM_SETTINGS_PATH";
/// Without it, Qwen Code looks for an administrator's defaults beside the system file.
const DEFAULTS_FILE_VARIABLE: &str = "QWEN_CODE_SYSTEM_DEFAULTS_PATH";
const SYSTEM_FILE: &str = if cfg!(windows) {
    r"C:\ProgramData\qwen-code\settings.json"
} else if cfg!(target_os = "macos") {
    "/Library/Application Support/QwenCode/settings.json"
} else {
    "/etc/qwen-code/settings.json"
};

pub(super) fn prepare(
    command: &mut Command,
    connection: &Connection<'_>,
    folder: &Path,
) -> anyhow::Result<()> {
    let (url, choices) = (connection.openai_url(), connection.choices);

    let system_file = environment::path(SYSTEM_FILE_VARIABLE).unwrap_or_else(|| SYSTEM_FILE.into());
    if environment::path(DEFAULTS_FILE_VARIABLE).is_none() {
        command.env(DEFAULTS_FILE_VARIABLE, system_file.with_file_name("system-defaults.json"));
    }
    // What an administrator has set must still hold when our file takes the place of theirs.
    let mut settings = settings_file::read(&system_file)?;
    let models: Value = choices.all().map(|route| model(route, &url)).collect();
    set(&mut settings, &["modelProviders"], json!({"openai": models}));
    set(&mut settings, &["model", "name"], json!(choices.main.name()));
    // It saves the address of a chosen model, and that of an earlier launch would find no row.
    set(&mut settings, &["model", "baseUrl"], json!(url));
    set(&mut settings, &["security", "auth", "selectedType"], json!("openai"));
    set(&mut settings, &["general", "enableAutoUpdate"], json!(false));
    set(&mut settings, &["privacy", "usageStatisticsEnabled"], json!(false));
    let path = folder.join("settings.json");
    files::write(&path, Value::from(settings).to_string())?;
    connection.prepare_sdks(command);
    command.env(SYSTEM_FILE_VARIABLE, path).env("OPENAI_MODEL", choices.main.name());
    Ok(())
}

fn model(route: &Route, url: &str) -> Value {
    let mut generation = json!({"modalities": {"image": route.takes_images()}});
    if let Some(window) = route.context_window() {
        generation["contextWindowSize"] = json!(window);
    }
    json!({
        "id": route.name(),
        "description": route.description(),
        "baseUrl": url,
        "envKey": KEY_VARIABLE,
        "generationConfig": generation,
    })
}

/// Sets the member at `path`, and keeps the others of each object on the way.
fn set(object: &mut Map<String, Value>, path: &[&str], value: Value) {
    let [key, rest @ ..] = path else { return };
    let value = match rest {
        [] => value,
        _ => {
            let mut inner =
                object.get(*key).and_then(Value::as_object).cloned().unwrap_or_default();
            set(&mut inner, rest, value);
            inner.into()
        }
    };
    object.insert((*key).to_owned(), value);
}
