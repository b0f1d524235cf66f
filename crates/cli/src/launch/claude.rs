//! What Claude Code has to be told.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::ffi::OsString;
use std::num::NonZeroU64;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};
use switchyard_protocol::WireFormat;
use switchyard_server::Route;

use super::choices::{self, Choices};
use super::connection::Connection;
use super::{claude_flags, claude_settings};
use crate::files;

/// A user, or a sub-agent, may ask for a tier in place of a model.
const TIERS: [(&str, &str); 4] = [
    ("fable", "ANTHROPIC_DEFAULT_FABLE_MODEL"),
    ("opus", "ANTHROPIC_DEFAULT_OPUS_MODEL"),
    ("sonnet", "ANTHROPIC_DEFAULT_SONNET_MODEL"),
    ("haiku", HAIKU_VARIABLE),
];
const HAIKU_VARIABLE: &str = "ANTHROPIC_DEFAULT_HAIKU_MODEL";
/// The model for titles and other side requests. Without it, that is the Haiku tier.
const SIDE_VARIABLE: &str = "ANTHROPIC_SMALL_FAST_MODEL";
const SUBAGENT_VARIABLE: &str = "CLAUDE_CODE_SUBAGENT_MODEL";
/// Each of these chooses another provider, or another way to sign in to one.
const PROVIDER_SWITCHES: [&str; 8] = [
    "CLAUDE_CODE_USE_ANTHROPIC_AWS",
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_GATEWAY",
    "CLAUDE_CODE_USE_GATEWAY_AUTH",
    "CLAUDE_CODE_USE_MANTLE",
    "CLAUDE_CODE_USE_VERTEX",
];
/// Claude Code finds a Claude model anywhere in a name, and then goes by its own window for that model.
const KNOWN_NAME: &str = "claude-";
/// The windows that it lets `CLAUDE_CODE_AUTO_COMPACT_WINDOW` set for a model that it knows.
const SETTABLE_WINDOWS: RangeInclusive<u64> = 100_000..=1_000_000;
/// The most that it allows some of those models, unless the name ends in [`LONG_WINDOW_MARK`].
const USUAL_WINDOW: u64 = 200_000;
/// Claude Code takes this off the name before it sends a request.
pub(super) const LONG_WINDOW_MARK: &str = "[1m]";
/// In a smaller window its own prompt leaves nothing to compact, and it may refuse to send anything.
const SMALLEST_WINDOW: u64 = 32_000;

/// The names that Claude Code asks for in place of the routes' ids.
pub(super) fn aliases(choices: &Choices) -> impl Iterator<Item = (String, Arc<Route>)> {
    choices.all().filter_map(|route| Some((alias(route, choices)?, route.clone())))
}

/// The name to ask for in place of the route's id, if it would not obey the window under that id.
fn alias(route: &Route, choices: &Choices) -> Option<String> {
    let tokens = overruled_window(route)?;
    // It takes one window for all models, and that is the main route's.
    let is_set = route.name() == choices.main.name() && SETTABLE_WINDOWS.contains(&tokens);
    (!is_set).then(|| route.name().to_ascii_lowercase().replace(KNOWN_NAME, "claude_"))
}

/// The name that Claude Code is given for `route`.
fn model_name(route: &Route, choices: &Choices) -> String {
    if let Some(alias) = alias(route, choices) {
        return alias;
    }
    let is_long = overruled_window(route).is_some_and(|tokens| tokens > USUAL_WINDOW);
    let needs_mark = is_long && !route.name().ends_with(LONG_WINDOW_MARK);
    [route.name(), if needs_mark { LONG_WINDOW_MARK } else { "" }].concat()
}

/// A window that the route was given, and that Claude Code would replace by its own. One that is
/// only listed is left to it, since a subscription may not include the longer window.
fn overruled_window(route: &Route) -> Option<u64> {
    let is_known = route.name().to_ascii_lowercase().contains(KNOWN_NAME);
    if !is_known || !route.states_window() {
        return None;
    }
    route.context_window().map(NonZeroU64::get)
}

/// Takes from the user's `arguments` what it has given to `command` in another way. `folder` makes one
/// for a temporary file.
pub(super) fn prepare(
    command: &mut Command,
    connection: &Connection<'_>,
    arguments: &mut Vec<OsString>,
    folder: impl FnOnce() -> anyhow::Result<PathBuf>,
) -> anyhow::Result<()> {
    let Connection { url, key, choices, status_line } = connection;
    let route = &choices.main;
    let compaction = overruled_window(route).filter(|tokens| SETTABLE_WINDOWS.contains(tokens));
    let own_settings = claude_settings::read(arguments);
    let models = model_variables(choices, &own_settings);
    let window = route.context_window().map(|tokens| tokens.to_string());
    let mut variables = BTreeMap::from([
        ("ANTHROPIC_BASE_URL", *url),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
    ]);
    variables.extend(models.iter().map(|(name, model)| (*name, model.as_str())));
    variables.extend(PROVIDER_SWITCHES.map(|name| (name, "0")));
    if let Some(tokens) = &window {
        variables.insert("CLAUDE_CODE_MAX_CONTEXT_TOKENS", tokens);
        if compaction.is_some() {
            variables.insert("CLAUDE_CODE_AUTO_COMPACT_WINDOW", tokens);
        }
    }
    if route.context_window().is_some_and(|tokens| tokens.get() < SMALLEST_WINDOW) {
        // The user has been warned, and the server says what it does with a longer prompt.
        variables.insert("DISABLE_AUTO_COMPACT", "1");
        variables.insert("CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE", "1000000");
    }
    let mut settings = json!({"env": variables, "modelPicker": picker(choices)});
    if let Some(names) = available_models(choices, &own_settings) {
        settings["availableModels"] = json!(names);
    }
    if let Some(status_line) = status_line {
        settings["statusLine"] = status_line.clone();
    }
    if !allows_auto_mode(route) {
        settings["permissions"] = json!({"disableAutoMode": "disable"});
    }
    // The user's settings file outranks the environment, and `--settings` outranks that file.
    // If a `--settings` of the user's own replaces ours, that leaves the environment.
    let settings = settings_argument(settings, arguments, folder)?;
    command.envs(&variables).arg(claude_settings::FLAG).arg(settings);

    if !choices::forwards_key(route) {
        // With both variables set, Claude Code warns and asks which to use.
        command.env("ANTHROPIC_AUTH_TOKEN", key).env_remove("ANTHROPIC_API_KEY");
    } else {
        // The usual headers hold its own login, which is passed on.
        const HEADERS: &str = "ANTHROPIC_CUSTOM_HEADERS";
        let own = env::var(HEADERS).unwrap_or_default();
        command.env(HEADERS, format!("{}\nx-switchyard-key: {key}", own.trim_end()).trim_start());
    }
    Ok(())
}

/// Claude Code takes only the last `--settings`, so the user's own is joined with `ours`.
fn settings_argument(
    ours: Value,
    arguments: &mut Vec<OsString>,
    folder: impl FnOnce() -> anyhow::Result<PathBuf>,
) -> anyhow::Result<OsString> {
    let Some(own) = claude_settings::of_flag(arguments) else { return Ok(ours.to_string().into()) };
    claude_flags::remove(arguments, claude_settings::FLAG);
    // Our status line runs the user's. In all else the user's settings outrank ours.
    let mut joined = match ours.get("statusLine") {
        Some(line) => json!({"statusLine": line}),
        None => json!({}),
    };
    claude_settings::fill_in(&mut joined, own);
    claude_settings::fill_in(&mut joined, ours);
    // They may hold a secret, and other users can see a program's arguments.
    let path = folder()?.join("settings.json");
    files::write(&path, joined.to_string())?;
    Ok(path.into())
}

/// Claude Code's default permission mode has Anthropic check each action. With a provider of another
/// format, it would refuse them all.
fn allows_auto_mode(route: &Route) -> bool {
    let messages = WireFormat::AnthropicMessages.id();
    route.client().answering_deployments().all(|upstream| *upstream.provider().format() == messages)
}

/// The variables that name a model, without the tiers that the user has set.
fn model_variables(choices: &Choices, own_settings: &[Value]) -> Vec<(&'static str, String)> {
    let is_own = |variable| claude_settings::variable(own_settings, variable).is_some();
    let main = &choices.main;
    let mut routes = vec![("ANTHROPIC_MODEL", main), ("ANTHROPIC_DEFAULT_MODEL", main)];
    let tiers = TIERS.into_iter().filter(|(_, variable)| !is_own(variable));
    routes.extend(tiers.map(|(tier, variable)| (variable, route_of_tier(tier, choices))));
    // The main route's conditions have to see the side requests.
    if !is_own(HAIKU_VARIABLE) && !is_own(SIDE_VARIABLE) {
        routes.push((SIDE_VARIABLE, main));
    }
    routes.into_iter().map(|(variable, route)| (variable, model_name(route, choices))).collect()
}

/// A model of that tier, or else the one that comes closest to it.
fn route_of_tier<'a>(tier: &str, choices: &'a Choices) -> &'a Arc<Route> {
    let algorithm = choices.main.algorithm();
    let closest = match tier {
        "fable" | "opus" => algorithm.capable_target(),
        "haiku" => algorithm.efficient_target(),
        _ => None,
    };
    choices
        .direct(|target| target.config().id.as_str().to_ascii_lowercase().contains(tier))
        .or_else(|| choices.direct(|target| Some(target.name()) == closest))
        .unwrap_or(&choices.main)
}

fn picker(choices: &Choices) -> Value {
    let rows = choices.all().map(|route| {
        let model = model_name(route, choices);
        let mut description = route.description();
        if allows_auto_mode(&choices.main) && !allows_auto_mode(route) {
            description += ". Leave auto mode first, with Shift+Tab";
        }
        json!({"model": model, "label": route.name(), "description": description})
    });
    json!({"replaceBuiltInOptions": true, "options": rows.collect::<Value>()})
}

/// The names that `/model` may take. It would confirm any other, and the main route would answer.
/// A route with a pattern takes names that cannot be listed.
fn available_models(choices: &Choices, own_settings: &[Value]) -> Option<BTreeSet<String>> {
    let of_routes = choices.all().flat_map(|route| choices::names(route));
    let mut names: BTreeSet<_> = of_routes.map(str::to_owned).collect();
    if names.iter().any(|name| name.contains('*')) {
        return None;
    }
    names.extend(choices.all().map(|route| model_name(route, choices)));
    names.extend(choices.by_model().into_iter().map(|(name, _)| name));
    let variables = TIERS.map(|(_, variable)| variable);
    let variables = variables.into_iter().chain([SIDE_VARIABLE, SUBAGENT_VARIABLE]);
    names.extend(variables.filter_map(|name| claude_settings::variable(own_settings, name)));
    Some(names)
}
