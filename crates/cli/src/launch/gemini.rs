//! What Gemini CLI has to be told. It takes system settings only from a file that root owns, so
//! all of it goes in variables.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::ensure;
use serde_json::Value;
use switchyard_server::Route;

use super::choices::Choices;
use super::connection::{Connection, PROVIDER};
use super::settings_file;
use crate::environment;

/// The status with which it asks to be started again, as after you have trusted a folder.
pub(super) const RESTART: u8 = 199;

/// The only way of logging in with which it calls `GOOGLE_GEMINI_BASE_URL`.
const BY_API_KEY: &str = "gemini-api-key";
/// It puts a Gemini model of its own choice in place of these names, and of some with these starts.
const OWN_NAMES: [&str; 5] = ["auto", "flash", "flash-lite", "none", "pro"];
const OWN_STARTS: [&str; 2] = ["auto-gemini-", "gemini-"];

/// It takes this to be the window of any model, and compacts at a share of it.
const ASSUMED_WINDOW: f64 = 1_048_576.0;
const USUAL_THRESHOLD: f64 = 0.5;
/// An overflow ends its run, so this leaves room for a long result and for the summary.
const SHARE_OF_WINDOW: f64 = 0.7;

/// In the home folder, and in a project.
const SETTINGS_FILE: &str = ".gemini/settings.json";
const SYSTEM_FILE: &str = if cfg!(windows) {
    r"C:\ProgramData\gemini-cli\settings.json"
} else if cfg!(target_os = "macos") {
    "/Library/Application Support/GeminiCli/settings.json"
} else {
    "/etc/gemini-cli/settings.json"
};

/// Each route under a name that Gemini CLI sends as it is.
pub(super) fn aliases(choices: &Choices) -> impl Iterator<Item = (String, Arc<Route>)> {
    choices.all().map(|route| (model_name(route), route.clone()))
}

fn model_name(route: &Route) -> String {
    let id = route.name();
    let is_replaced = OWN_NAMES.contains(&id) || OWN_STARTS.iter().any(|it| id.starts_with(it));
    if is_replaced { format!("{PROVIDER}/{id}") } else { id.to_owned() }
}

pub(super) fn prepare(command: &mut Command, connection: &Connection<'_>) -> anyhow::Result<()> {
    let system_file = environment::path("GEMINI_CLI_SYSTEM_SETTINGS_PATH");
    check_login(&system_file.unwrap_or_else(|| SYSTEM_FILE.into()))?;
    // In the home folder that file holds the user's own settings, which the variable below outranks.
    if env::current_dir().ok() != home() {
        check_login(Path::new(SETTINGS_FILE))?;
    }
    let route = &connection.choices.main;
    command
        .env("GOOGLE_GEMINI_BASE_URL", connection.url)
        .env("GEMINI_API_KEY", &connection.key)
        .env("GEMINI_MODEL", model_name(route))
        .env("GEMINI_CLI_AUTH_OVERRIDE", BY_API_KEY)
        // If it restarted itself, it would go back to the user's own login, and past the gateway.
        .env("GEMINI_CLI_NO_RELAUNCH", "true");
    Ok(())
}

/// What to set, if it would not compact before the window of `route` is full. No variable says that.
pub(super) fn window_warning(route: &Route) -> Option<String> {
    let (window, own_file) = (route.context_window()?.get(), user_file()?);
    let threshold_in = |path: &Path| {
        Value::from(settings_file::read(path).ok()?)["model"]["compressionThreshold"].as_f64()
    };
    let set = threshold_in(Path::new(SETTINGS_FILE)).or_else(|| threshold_in(&own_file));
    let share = window as f64 / ASSUMED_WINDOW;
    (set.unwrap_or(USUAL_THRESHOLD) >= share).then(|| {
        format!(
            "Gemini CLI would not compact before the window of {window} tokens is full. Set `model.compressionThreshold` to {:.3} in {}.",
            SHARE_OF_WINDOW * share,
            own_file.display()
        )
    })
}

/// The user's own settings.
pub(super) fn user_file() -> Option<PathBuf> {
    Some(home()?.join(SETTINGS_FILE))
}

fn home() -> Option<PathBuf> {
    environment::path("GEMINI_CLI_HOME").or_else(env::home_dir)
}

/// Fails if the settings at `path`, which no variable outranks, would send requests to Google.
fn check_login(path: &Path) -> anyhow::Result<()> {
    let settings = Value::from(settings_file::read(path)?);
    let login = settings["security"]["auth"]["selectedType"].as_str().unwrap_or(BY_API_KEY);
    ensure!(
        login == BY_API_KEY,
        "{} sets `security.auth.selectedType` to `{login}`, with which Gemini CLI would not use the gateway; remove it, or set it to `{BY_API_KEY}`",
        path.display()
    );
    Ok(())
}
