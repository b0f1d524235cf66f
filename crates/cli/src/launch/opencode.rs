//! What opencode has to be told.

use std::process::Command;

use anyhow::Context;
use serde_json::{Map, Value, json};
use switchyard_server::Route;

use super::connection::{Connection, KEY_VARIABLE, PROVIDER};
use crate::environment;

const CONFIG_VARIABLE: &str = "OPENCODE_CONFIG_CONTENT";
/// opencode's default limit on a reply.
const OUTPUT_TOKENS: u64 = 32_000;
/// In a smaller window its own prompt leaves nothing to compact, and it would try for ever.
const SMALLEST_WINDOW: u64 = 16_000;

pub(super) fn prepare(command: &mut Command, connection: &Connection<'_>) -> anyhow::Result<()> {
    let choices = connection.choices;
    if choices.main.context_window().is_some_and(|tokens| tokens.get() < SMALLEST_WINDOW) {
        command.env("OPENCODE_DISABLE_AUTOCOMPACT", "1");
    }
    let mut config: Map<String, Value> = match environment::text(CONFIG_VARIABLE) {
        Some(text) => serde_json::from_str(&text)
            .with_context(|| format!("{CONFIG_VARIABLE} must be a JSON object, or be unset"))?,
        None => Map::new(),
    };
    let name = |route: &Route| format!("{PROVIDER}/{}", route.name());
    let small = config.get("small_model").and_then(Value::as_str);
    let small = choices.all().find(|route| small == Some(&name(route))).unwrap_or(&choices.main);
    let models: Map<_, _> = choices.all().map(|it| (it.name().to_owned(), model(it))).collect();
    let provider = json!({
        "npm": "@ai-sdk/openai-compatible",
        "name": "Switchyard",
        "options": {"baseURL": connection.openai_url(), "apiKey": format!("{{env:{KEY_VARIABLE}}}")},
        "models": models,
    });
    config.extend([
        ("model".into(), json!(name(&choices.main))),
        ("small_model".into(), json!(name(small))),
        // opencode would otherwise also use any provider whose key is in the environment.
        ("enabled_providers".into(), json!([PROVIDER])),
        ("provider".into(), json!({PROVIDER: provider})),
    ]);
    command
        .env(CONFIG_VARIABLE, Value::from(config).to_string())
        .env("OPENCODE_DISABLE_AUTOUPDATE", "1")
        .env("OPENCODE_DISABLE_MODELS_FETCH", "1");
    Ok(())
}

fn model(route: &Route) -> Value {
    let input: &[_] = if route.takes_images() { &["text", "image"] } else { &["text"] };
    let mut model = json!({"modalities": {"input": input, "output": ["text"]}});
    if let Some(window) = route.context_window().map(u64::from) {
        model["limit"] = json!({"context": window, "output": OUTPUT_TOKENS.min(window / 4)});
    }
    model
}
