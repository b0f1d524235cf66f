//! The config file that stands for models named by flags. `init` saves it, and the rest load it.

use std::collections::HashSet;
use std::num::NonZeroU64;

use switchyard_llm_client::Discovered;
use switchyard_server::Config;

use super::route_text;
use super::target::{Price, Target, window_line};
use crate::toml_text::quoted;

/// How the config uses what servers say of their models.
#[derive(Clone, Copy)]
pub(crate) enum Discovery<'a> {
    Off,
    /// The servers are asked when the config is loaded.
    AtLoad,
    /// The answers that this loaded config holds are written into the text.
    Done(&'a Config),
}

impl<'a> Discovery<'a> {
    fn found(self, target: &Target<'_>) -> Option<&'a Discovered> {
        let Self::Done(config) = self else { return None };
        config.discovered(config.default_route()?.client().upstream(&target.role.name().into())?)
    }
}

/// `targets` starts with one model, or with a capable one, perhaps a middle one, and an efficient one.
pub(super) fn write(
    targets: &[Target<'_>],
    long_prompt: NonZeroU64,
    discovery: Discovery<'_>,
) -> String {
    let (id, route) = (quoted(&route_text::id(targets)), route_text::write(targets, long_prompt));
    let mut seen = HashSet::new();
    let clients = targets.iter().map(|it| client(it, targets, discovery));
    let clients: Vec<_> = clients.filter(|text| seen.insert(text.clone())).collect();
    let clients = clients.join("\n");
    let models: Vec<_> =
        targets.iter().map(|it| target(it, targets, discovery.found(it))).collect();
    let models = models.join("\n");
    format!(
        r#"# `switchyard schema --markdown` lists every key.
schema_version = 1
default_route = {id} # takes any model name

# Where models are served.
{clients}
# The models. Well-known ones have a listed window and price, in dollars a million tokens.
{models}
# What callers ask for.
{route}"#
    )
}

/// Two models of one provider share a client, unless their addresses or formats differ.
fn client_name(target: &Target<'_>, all: &[Target<'_>]) -> String {
    let provider = target.name.preset.name;
    let differs = |it: &Target<'_>| it.base_url != target.base_url || it.cloud != target.cloud;
    match all.iter().any(|it| it.name.preset.name == provider && differs(it)) {
        true => format!("{provider}_{}", target.role.name()),
        false => provider.to_owned(),
    }
}

fn client(target: &Target<'_>, all: &[Target<'_>], discovery: Discovery<'_>) -> String {
    if let Some(keys) = &target.cloud {
        let lines = keys.iter().map(|(key, value)| format!("{key} = {}\n", quoted(value)));
        return format!("[llm_clients.{}]\n{}", client_name(target, all), String::from_iter(lines));
    }
    let preset = target.name.preset;
    let key = preset.key_variable().map(|variable| format!("api_key_env = \"{variable}\"\n"));
    let login = "forward_auth = true # sends Claude Code's own login\n\
                 subscription = true # its calls cost no dollars\n";
    let key = if target.takes_login { Some(login.to_owned()) } else { key };
    let discover = match discovery {
        _ if !preset.is_asked() => "",
        Discovery::AtLoad => "discover = true\n",
        _ => "# discover = true # asks the server for what a target does not state\n",
    };
    format!(
        "[llm_clients.{}]\nformat = \"{}\"\nbase_url = {}\nprofile = \"{}\"\n{}{discover}",
        client_name(target, all),
        target.format.id(),
        quoted(&target.base_url),
        preset.name,
        key.unwrap_or_default(),
    )
}

fn target(target: &Target<'_>, all: &[Target<'_>], found: Option<&Discovered>) -> String {
    let dollars = match (target.price, found.and_then(|found| found.facts.price)) {
        (Some(Price(dollars)), _) => dollars.iter().copied().map(Some).collect(),
        (None, Some(it)) => vec![Some(it.input), Some(it.output), it.cached_input, it.cache_write],
        (None, None) => Vec::new(),
    };
    let parts = Price::PARTS.iter().zip(dollars);
    let parts = parts.filter_map(|(part, it)| Some(format!("{part} = {:?}", it?)));
    let price = inline_table("price", parts);
    let price = price
        .as_deref()
        .unwrap_or("# price = { input = 3.0, output = 15.0, cached_input = 0.3 }\n");
    let rules = found.into_iter().flat_map(Discovered::rules);
    let rules = rules.map(|(name, value)| format!("{name} = {}", serde_json::json!(value)));
    let rules = inline_table("rules", rules).unwrap_or_default();
    format!(
        "[targets.{}]\nid = {}\nllm_client = \"{}\"\n{}\n{price}{rules}",
        target.role.name(),
        quoted(&target.name.id),
        client_name(target, all),
        window_line(target.context_window.or(found.and_then(|found| found.facts.context_window))),
    )
}

/// The line that sets `key` to a table of `members`, if there are any.
fn inline_table(key: &str, members: impl Iterator<Item = String>) -> Option<String> {
    let members: Vec<_> = members.collect();
    (!members.is_empty()).then(|| format!("{key} = {{ {} }}\n", members.join(", ")))
}
