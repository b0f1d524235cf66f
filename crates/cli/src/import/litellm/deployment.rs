//! One entry of `model_list`.

use std::collections::HashMap;

use serde_json::{Map, Value, json};
use switchyard_protocol::WireFormat::{AnthropicMessages, OpenAiChat};

use super::client::{self, Params};
use super::providers::Model;
use super::variables::{Variables, variable_in};
use crate::import::draft::{Draft, Keys};
use crate::import::secrets::is_secret_member;
use crate::import::tree::Node;

/// Members of a request that LiteLLM takes as defaults.
const BODY_MEMBERS: &[&str] = &[
    "dimensions",
    "frequency_penalty",
    "input_type",
    "max_completion_tokens",
    "max_tokens",
    "presence_penalty",
    "seed",
    "service_tier",
    "stop",
    "task_type",
    "temperature",
    "thinking",
    "top_k",
    "top_p",
];
/// Those that have the same name and shape in Messages as in LiteLLM's config.
const MESSAGES_MEMBERS: &[&str] = &["max_tokens", "temperature", "thinking", "top_k", "top_p"];
const EMBEDDING_MEMBERS: &[&str] = &["dimensions", "input_type", "task_type"];
/// The parts of a price, and LiteLLM's names for them.
const PRICES: [(&str, &str); 4] = [
    ("input", "input_cost_per_token"),
    ("output", "output_cost_per_token"),
    ("cached_input", "cache_read_input_token_cost"),
    ("cache_write", "cache_creation_input_token_cost"),
];

#[derive(Clone)]
pub(super) struct Deployment {
    pub(super) line: usize,
    /// Its `model_info.id`.
    pub(super) name: Option<String>,
    pub(super) client: String,
    pub(super) id: String,
    /// False for a model that embeds, reranks or moderates.
    pub(super) answers: bool,
    pub(super) weight: Option<f64>,
    pub(super) order: Option<f64>,
    pub(super) requests_per_minute: Option<u64>,
    pub(super) tokens_per_minute: Option<u64>,
    /// Those that a target can have too.
    pub(super) keys: Keys,
}

/// What every entry is read with.
pub(super) struct FileSettings<'a> {
    pub(super) variables: &'a Variables<'a>,
    pub(super) client_keys: Keys,
    /// The entries of `credential_list`, by name.
    pub(super) credentials: HashMap<&'a str, &'a Node>,
}

impl Deployment {
    /// Also returns its `model_name`. Fails with the reason why it cannot be carried over.
    pub(super) fn read<'a>(
        entry: &'a Node,
        settings: &FileSettings<'_>,
        draft: &mut Draft,
    ) -> Result<(&'a str, Self), String> {
        let text = |node: Option<&'a Node>, name: &str| node?.get(name)?.text();
        let group = text(Some(entry), "model_name").ok_or("it has no `model_name`")?;
        let params = entry.get("litellm_params").ok_or("it has no `litellm_params`")?;
        let info = entry.get("model_info");
        let variables = settings.variables;
        let name = variables.text(params.get("model").ok_or("it names no `model`")?)?;
        let mode = text(info, "mode");
        let model = Model::read(&name, text(Some(params), "custom_llm_provider"), mode)?;
        let answers = answers(&model.id, mode)?;
        let stars = |name: &str| name.matches('*').count();
        if stars(group) > 1 || stars(&model.id) > stars(group) {
            return Err(
                "a wildcard takes one `*` in `model_name`, and at most one in `model`".into()
            );
        }

        let credentials = match text(Some(params), "litellm_credential_name") {
            Some(name) => {
                (settings.credentials.get(name).and_then(|it| it.get("credential_values")))
                    .map(Some)
                    .ok_or("its credentials are not in the file's `credential_list`")?
            }
            None => None,
        };
        let all = Params { own: params, credentials };
        let client = client::keys(&model, all, &settings.client_keys, variables, draft)?;

        let places: Vec<_> = [Some(params), info, Some(entry)].into_iter().flatten().collect();
        let get = |name: &str| places.iter().find_map(|place| place.get(name));
        let number = |name: &str| variables.number(get(name)?);
        let count = |name: &str| variables.count(get(name)?, 1.0);
        let base_model = get("base_model").and_then(Node::text);
        let mut keys = Keys::default()
            .with("model", base_model.and_then(|name| name.rsplit('/').next()))
            .with("price", price(get, answers, variables))
            .with("context_window", count("max_input_tokens"))
            .with("extra_body", extra_body(params, &model, answers))
            .with("rules", rules(params, count("max_output_tokens")));
        if let Some(effort) = params.get("reasoning_effort") {
            effort.remark("here it replaces the effort that a caller asks for");
            keys.set("reasoning_effort", effort.text());
        }
        let deployment = Self {
            line: entry.line,
            name: text(info, "id").map(str::to_owned),
            client: draft.add_client(&model.provider, entry.line, client),
            id: model.id,
            answers,
            weight: number("weight"),
            order: number("order"),
            requests_per_minute: count("rpm"),
            tokens_per_minute: count("tpm"),
            keys,
        };
        Ok((group, deployment))
    }
}

/// Fails for a kind of model that the gateway has no endpoint for.
fn answers(id: &str, mode: Option<&str>) -> Result<bool, String> {
    let has_any = |words: &[&str]| words.iter().any(|word| id.contains(word));
    match mode {
        Some("chat" | "responses") => Ok(true),
        Some("embedding" | "rerank" | "moderation") => Ok(false),
        None if !has_any(&["dall-e", "gpt-image", "realtime", "transcribe", "tts", "whisper"]) => {
            Ok(!has_any(&["embed", "moderation", "rerank", "voyage"]))
        }
        _ => Err("only models that chat, embed, rerank or moderate are served".into()),
    }
}

/// Dollars for a million tokens, from dollars for one.
fn price<'a>(
    get: impl Fn(&str) -> Option<&'a Node>,
    answers: bool,
    variables: &Variables<'_>,
) -> Map<String, Value> {
    let mut price = Map::new();
    for (part, name) in PRICES {
        let dollars = get(name).and_then(|node| variables.number(node));
        // Rounding undoes the error of the multiplication, as in 0.15000000000000002.
        price.extend(dollars.map(|it| (part.to_owned(), json!((it * 1e15).round() / 1e9))));
    }
    if !answers && price.contains_key("input") {
        price.entry("output").or_insert(json!(0.0));
    }
    if !(price.contains_key("input") && price.contains_key("output")) {
        for (_, name) in PRICES.iter().filter(|(part, _)| price.contains_key(*part)) {
            if let Some(node) = get(name) {
                node.leave_out("a price needs the costs of both input and output tokens");
            }
        }
        price.clear();
    }
    price
}

/// `extra_body` is in the provider's format, and LiteLLM's defaults are in OpenAI's.
fn extra_body(params: &Node, model: &Model, answers: bool) -> Map<String, Value> {
    let fits = |name: &str| match &model.format {
        _ if !answers => EMBEDDING_MEMBERS.contains(&name),
        format if *format == OpenAiChat.id() => name != "thinking",
        format if *format == AnthropicMessages.id() => MESSAGES_MEMBERS.contains(&name),
        _ => false,
    };
    let mut members = Vec::new();
    for (name, node) in BODY_MEMBERS.iter().filter_map(|name| Some((*name, params.get(name)?))) {
        match fits(name) {
            true => members.push((name, node)),
            false => {
                node.leave_out("add it to the target's `extra_body`, as its provider spells it")
            }
        }
    }
    let listed = params.get("extra_body").map_or(&[][..], Node::members);
    members.extend(listed.iter().map(|(name, node)| (name.as_str(), node)));

    let is_allowed =
        |name: &str, node: &Node| !is_secret_member(name, node) && variable_in(node).is_none();
    let mut body = Map::new();
    for (name, node) in members {
        match node.json(&is_allowed).filter(|_| is_allowed(name, node)) {
            Some(value) => drop(body.insert(name.to_owned(), value)),
            None => node.leave_out("`extra_body` holds no secret, variable or null"),
        }
    }
    body
}

fn rules(params: &Node, max_output_tokens: Option<u64>) -> Map<String, Value> {
    let mut rules = Map::new();
    rules.extend(max_output_tokens.map(|tokens| ("max_output_tokens".to_owned(), json!(tokens))));
    if let Some(dropped) = params.get("additional_drop_params") {
        let names: Vec<_> = dropped.items().iter().filter_map(Node::text).collect();
        rules.insert("omit".to_owned(), json!(names));
    }
    rules
}
