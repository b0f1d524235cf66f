//! What Aider has to be told.

use std::path::Path;
use std::process::Command;

use anyhow::Context;
use serde_json::{Map, Value, json};
use switchyard_server::Route;

use super::connection::Connection;
use super::{choices, own_command};
use crate::files;

pub(super) fn prepare(
    command: &mut Command,
    connection: &Connection<'_>,
    folder: &Path,
) -> anyhow::Result<()> {
    let choices = connection.choices;
    connection.prepare_sdks(command);
    // A project's `.env` outranks the environment, and the file that is named here outranks that.
    let variables = connection.sdk_variables().into_iter();
    let variables: String = variables.map(|(name, it)| format!("{name}={}\n", json!(it))).collect();
    let models: Map<_, _> = choices.all().map(|it| (model_name(it), metadata(it))).collect();
    for (flag, name, text) in [
        ("--env-file", "variables.env", variables),
        ("--model-metadata-file", "models.json", Value::from(models).to_string()),
    ] {
        let path = folder.join(name);
        files::write(&path, text)?;
        command.arg(flag).arg(path);
    }
    command.args(["--model", &model_name(&choices.main)]);
    // This one outranks an address in the user's config file.
    command.args(["--openai-api-base", &connection.openai_url()]);
    for route in choices.all() {
        // Aider ends an alias at its first colon, and has no patterns.
        for name in choices::names(route).filter(|name| !name.contains([':', '*'])) {
            command.arg(format!("--alias={name}:{}", model_name(route)));
        }
    }
    // Aider applies its edits only after a reply has ended, so it has to start the check itself.
    if let Some(check) = choices.main.check().and_then(|check| check.for_agent()) {
        let path = folder.join("check.json");
        files::write(&path, serde_json::to_vec(&check)?)?;
        let line = own_command::line("run-check", &path)
            .context("Aider needs `switchyard` on PATH to run the check")?;
        command.args(["--auto-test", "--test-cmd", &line]);
    }
    command
        .args(["--no-check-update", "--no-analytics"])
        .env("LITELLM_LOCAL_MODEL_COST_MAP", "True");
    Ok(())
}

/// The prefix picks the format, and Aider takes it off the name that it sends.
fn model_name(route: &Route) -> String {
    format!("openai/{}", route.name())
}

/// Aider warns of a model that it has nothing on, and goes online to look it up.
fn metadata(route: &Route) -> Value {
    let mut known = json!({"litellm_provider": "openai", "mode": "chat", "supports_vision": route.takes_images()});
    if let Some(window) = route.context_window() {
        known["max_input_tokens"] = json!(window);
    }
    known
}
