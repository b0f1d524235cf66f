//! The config file that stands for models named by flags. `init` saves it, and the rest load it.

use std::num::NonZeroU64;

use super::ModelName;

pub(super) struct Target<'a> {
    /// The flag that named it, and its name in the file.
    pub(super) role: &'static str,
    pub(super) name: &'a ModelName,
    pub(super) base_url: String,
    pub(super) price: Option<&'a Price>,
    pub(super) context_window: Option<NonZeroU64>,
}

/// Dollars a million tokens, for the first few of [`Self::PARTS`].
#[derive(Clone)]
pub(super) struct Price(pub(super) Vec<f64>);

impl Price {
    pub(super) const PARTS: [&str; 4] = ["input", "output", "cached_input", "cache_write"];
}

/// `targets` is one model, or a capable and an efficient one.
pub(super) fn write(targets: &[Target<'_>]) -> String {
    let (table, id) = match targets {
        [only] => ("main", quoted(&only.name.to_string())),
        _ => ("auto", quoted("auto")),
    };
    let mut clients: Vec<_> = targets.iter().map(|it| client(it, targets)).collect();
    clients.dedup();
    let clients = clients.join("\n");
    let models: Vec<_> = targets.iter().map(|it| target(it, targets)).collect();
    let models = models.join("\n");
    let choice = match targets {
        [only] => format!("type = \"passthrough\"\ntarget = \"{}\"", only.role),
        _ => "type = \"auto\" # the efficient model, until tool results show failures or a stall\n\
              capable_target = \"capable\"\n\
              efficient_target = \"efficient\"\n\
              cache_aware = true # goes back down only if that saves more than the lost cache costs"
            .to_owned(),
    };
    // What outgrows the efficient model goes to the capable one, so that one's window counts.
    let window = window(&targets[0]);
    format!(
        r#"# `switchyard schema --markdown` lists every key.
schema_version = 1
default_route = {id} # takes any model name

# Where models are served.
{clients}
# The models. Well-known ones have a listed window and price, in dollars a million tokens.
{models}
# What callers ask for.
[routes.{table}]
id = {id}
{choice}
{window}
reply_model = "requested" # Claude Code drops its reasoning if a reply names another model
codex_catalog = true # tells Codex the window and the tools
"#
    )
}

/// Two models of one provider share a client, unless their addresses differ.
fn client_name(target: &Target<'_>, all: &[Target<'_>]) -> String {
    let provider = target.name.preset.name;
    match all.iter().any(|it| it.name.preset.name == provider && it.base_url != target.base_url) {
        true => format!("{provider}_{}", target.role),
        false => provider.to_owned(),
    }
}

fn client(target: &Target<'_>, all: &[Target<'_>]) -> String {
    let preset = target.name.preset;
    let key = preset.key_variable().map(|variable| format!("api_key_env = \"{variable}\"\n"));
    format!(
        "[llm_clients.{}]\nformat = \"{}\"\nbase_url = {}\nprofile = \"{}\"\n{}",
        client_name(target, all),
        preset.format.id(),
        quoted(&target.base_url),
        preset.name,
        key.unwrap_or_default(),
    )
}

fn target(target: &Target<'_>, all: &[Target<'_>]) -> String {
    let price = match target.price {
        Some(Price(dollars)) => {
            let parts = Price::PARTS.iter().zip(dollars);
            let parts: Vec<_> = parts.map(|(part, it)| format!("{part} = {it:?}")).collect();
            format!("price = {{ {} }}", parts.join(", "))
        }
        None => "# price = { input = 3.0, output = 15.0, cached_input = 0.3 }".to_owned(),
    };
    format!(
        "[targets.{}]\nid = {}\nllm_client = \"{}\"\n{}\n{price}\n",
        target.role,
        quoted(&target.name.id),
        client_name(target, all),
        window(target),
    )
}

fn window(target: &Target<'_>) -> String {
    match target.context_window {
        Some(tokens) => format!("context_window = {tokens}"),
        None => "# context_window = 131072".to_owned(),
    }
}

/// TOML reads JSON's strings.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
