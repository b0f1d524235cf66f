//! What each agent has to be told. It all goes in arguments and variables, and none in a file.

use std::collections::BTreeMap;
use std::env;
use std::process::Command;

use anyhow::{Context, ensure};
use serde_json::{Map, Value, json};
use switchyard_protocol::WireFormat;
use switchyard_server::Route;

/// Holds the key that the agent shows to the gateway.
const KEY_VARIABLE: &str = "SWITCHYARD_API_KEY";
/// The gateway's name among an agent's providers.
const PROVIDER: &str = "switchyard";

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Agent {
    Claude,
    Codex,
    Opencode,
}

impl Agent {
    pub(super) fn program(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Opencode => "opencode",
        }
    }

    /// The agent's command, pointed at `route` of the gateway at `url`, which may ask for a key.
    pub(super) fn command(
        self,
        url: &str,
        route: &Route,
        needs_key: bool,
    ) -> anyhow::Result<Command> {
        let program = self.program();
        // `Command` alone would miss the `.cmd` files that npm installs on Windows.
        let path = which::which(program)
            .ok()
            .with_context(|| format!("`{program}` is not on PATH; install it first"))?;
        let mut command = Command::new(path);
        // No agent starts without a key, even if the gateway asks for none.
        let key = env::var(KEY_VARIABLE).ok().filter(|key| !key.trim().is_empty());
        ensure!(
            key.is_some() || !needs_key,
            "this config asks callers for a key, so put the agent's in `{KEY_VARIABLE}`"
        );
        let key = key.as_deref().map_or("unused", str::trim);
        command.env(KEY_VARIABLE, key);
        bypass_proxy(&mut command);
        match self {
            Self::Claude => claude(&mut command, url, route, key),
            Self::Codex => codex(&mut command, url, route),
            Self::Opencode => opencode(&mut command, url, route)?,
        }
        Ok(command)
    }
}

fn claude(command: &mut Command, url: &str, route: &Route, key: &str) {
    let window = route.context_window().map(|tokens| tokens.to_string());
    let mut variables = BTreeMap::from([
        ("ANTHROPIC_BASE_URL", url),
        ("ANTHROPIC_MODEL", route.id()),
        // A sub-agent or a side request may ask for a tier.
        ("ANTHROPIC_DEFAULT_FABLE_MODEL", route.id()),
        ("ANTHROPIC_DEFAULT_HAIKU_MODEL", route.id()),
        ("ANTHROPIC_DEFAULT_OPUS_MODEL", route.id()),
        ("ANTHROPIC_DEFAULT_SONNET_MODEL", route.id()),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        // Each of these would lead past the gateway.
        ("CLAUDE_CODE_USE_BEDROCK", "0"),
        ("CLAUDE_CODE_USE_FOUNDRY", "0"),
        ("CLAUDE_CODE_USE_VERTEX", "0"),
    ]);
    variables.extend(window.as_deref().map(|tokens| ("CLAUDE_CODE_MAX_CONTEXT_TOKENS", tokens)));
    let mut settings = json!({"env": variables});
    let messages = WireFormat::AnthropicMessages.id();
    if route.client().answering().any(|upstream| *upstream.provider().format() != messages) {
        // That mode is its default, and refuses each action that the provider has not checked.
        settings["permissions"] = json!({"disableAutoMode": "disable"});
    }
    // The user's settings file outranks the environment, and `--settings` outranks that file.
    // A `--settings` of the user's own replaces ours, which leaves the environment.
    command.envs(&variables).arg("--settings").arg(settings.to_string());

    let mut upstreams = route.client().upstreams().iter();
    if upstreams.all(|upstream| upstream.provider().forwarded_family().is_none()) {
        // With both variables set, it warns and asks which to use.
        command.env("ANTHROPIC_AUTH_TOKEN", key).env_remove("ANTHROPIC_API_KEY");
    } else {
        // The usual headers hold its own login, which is passed on.
        const HEADERS: &str = "ANTHROPIC_CUSTOM_HEADERS";
        let own = env::var(HEADERS).unwrap_or_default();
        command.env(HEADERS, format!("{}\nx-switchyard-key: {key}", own.trim_end()).trim_start());
    }
}

fn codex(command: &mut Command, url: &str, route: &Route) {
    let provider = |key| format!("model_providers.{PROVIDER}.{key}");
    let settings = [
        ("model".into(), json!(route.id())),
        ("model_provider".into(), json!(PROVIDER)),
        ("model_context_window".into(), json!(route.context_window())),
        (provider("name"), json!("Switchyard")),
        (provider("base_url"), json!(format!("{url}/v1"))),
        (provider("model_catalog_url"), json!(format!("{url}/v1/models"))),
        (provider("env_key"), json!(KEY_VARIABLE)),
        ("analytics.enabled".into(), json!(false)),
        ("check_for_update_on_startup".into(), json!(false)),
    ];
    // TOML reads these JSON values.
    for (key, value) in settings.iter().filter(|(_, value)| !value.is_null()) {
        command.arg("-c").arg(format!("{key}={value}"));
    }
}

fn opencode(command: &mut Command, url: &str, route: &Route) -> anyhow::Result<()> {
    const CONFIG_VARIABLE: &str = "OPENCODE_CONFIG_CONTENT";
    /// What it asks for by itself.
    const OUTPUT_TOKENS: u64 = 32_000;

    let input: &[_] = if route.takes_images() { &["text", "image"] } else { &["text"] };
    let mut model = json!({"modalities": {"input": input, "output": ["text"]}});
    if let Some(window) = route.context_window().map(u64::from) {
        model["limit"] = json!({"context": window, "output": OUTPUT_TOKENS.min(window / 4)});
    }
    let mut config: Map<String, Value> = match env::var(CONFIG_VARIABLE) {
        Ok(text) if !text.trim().is_empty() => serde_json::from_str(&text)
            .with_context(|| format!("{CONFIG_VARIABLE} must be a JSON object, or be unset"))?,
        _ => Map::new(),
    };
    let name = format!("{PROVIDER}/{}", route.id());
    let provider = json!({
        "npm": "@ai-sdk/openai-compatible",
        "name": "Switchyard",
        "options": {"baseURL": format!("{url}/v1"), "apiKey": format!("{{env:{KEY_VARIABLE}}}")},
        "models": {route.id(): model},
    });
    config.extend([
        ("model".into(), json!(name)),
        ("small_model".into(), json!(name)),
        // It would take up any provider whose key is in the environment.
        ("enabled_providers".into(), json!([PROVIDER])),
        ("provider".into(), json!({PROVIDER: provider})),
    ]);
    command
        .env(CONFIG_VARIABLE, Value::from(config).to_string())
        .env("OPENCODE_DISABLE_AUTOUPDATE", "1")
        .env("OPENCODE_DISABLE_MODELS_FETCH", "1");
    Ok(())
}

/// A company's proxy cannot reach this machine's loopback.
fn bypass_proxy(command: &mut Command) {
    const NAMES: [&str; 2] = ["no_proxy", "NO_PROXY"];
    let hosts = |name| env::var(name).ok().filter(|hosts| !hosts.trim().is_empty());
    for name in NAMES {
        match hosts(name).or_else(|| NAMES.into_iter().find_map(hosts)) {
            // Some programs know the wildcard only when it stands alone.
            Some(hosts) if hosts.trim() == "*" => command.env(name, hosts),
            Some(hosts) => command.env(name, format!("{hosts},127.0.0.1")),
            None => command.env(name, "127.0.0.1"),
        };
    }
}
