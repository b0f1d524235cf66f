//! The client of one entry of `model_list`: its address, credentials, timeout and retries.

use serde_json::{Map, Value};
use switchyard_llm_client::names_a_secret;

use super::providers::{Cloud, Model};
use super::variables::{Variables, is_hidden_address, secret, variable_in};
use crate::import::draft::{Draft, Keys};
use crate::import::tree::Node;
use crate::presets::provider_defaults;

const MOST_RETRIES: f64 = 10.0;
/// What LiteLLM takes if neither the file nor the environment names a region.
const USUAL_AWS_REGION: &str = "us-west-2";
const USUAL_VERTEX_REGION: &str = "us-central1";

/// An entry's `litellm_params`, and the named credentials that fill in what those lack.
#[derive(Clone, Copy)]
pub(super) struct Params<'a> {
    pub(super) own: &'a Node,
    pub(super) credentials: Option<&'a Node>,
}

impl<'a> Params<'a> {
    fn get(self, names: &[&str]) -> Option<&'a Node> {
        self.own.get_any(names).or_else(|| self.credentials?.get_any(names))
    }
}

/// The settings of the whole file that are a client's here.
pub(super) fn shared_keys(sections: &[&Node], variables: &Variables<'_>) -> Keys {
    let get = |names: &[&str]| sections.iter().find_map(|section| section.get_any(names));
    let mut keys = Keys::default();
    add_timeout_and_retries(
        &mut keys,
        get(&["timeout", "request_timeout"]),
        get(&["num_retries"]),
        variables,
    );
    let mut breaker = Map::new();
    if let Some(allowed) = get(&["allowed_fails"]).and_then(|node| variables.number(node)) {
        breaker.insert("failures".into(), (allowed as u32).saturating_add(1).into());
    }
    if let Some(time) = get(&["cooldown_time"]).and_then(|node| variables.count(node, 1e3)) {
        breaker.insert("cooldown_ms".into(), time.into());
    }
    keys.with("breaker", breaker)
}

pub(super) fn keys(
    model: &Model,
    params: Params<'_>,
    shared: &Keys,
    variables: &Variables<'_>,
    draft: &mut Draft,
) -> Result<Keys, String> {
    let mut keys = Keys::default().with("format", model.format.as_str());
    if let Some(cloud) = model.cloud {
        add_cloud(&mut keys, cloud, params, variables)?;
    }
    add_address(&mut keys, model, params, variables, draft)?;
    keys.set("profile", model.profile);
    let uses_entra = params.get(&["azure_ad_token", "tenant_id", "client_id"]).is_some();
    match params.get(&["api_key"]) {
        Some(key) => {
            keys.set("api_key_env", secret(key, &format!("{}_API_KEY", model.provider), draft));
        }
        None => keys.set("api_key_env", model.key_variable.filter(|_| !uses_entra)),
    }
    keys.set("extra_headers", headers(params, variables));
    keys.extend(shared.clone());
    let (timeout, retries) = (["timeout", "request_timeout"], ["num_retries", "max_retries"]);
    add_timeout_and_retries(&mut keys, params.get(&timeout), params.get(&retries), variables);
    Ok(keys)
}

fn add_cloud(
    keys: &mut Keys,
    cloud: Cloud,
    params: Params<'_>,
    variables: &Variables<'_>,
) -> Result<(), String> {
    // Without the setting, LiteLLM looks in the environment, and then takes the `usual` value.
    let setting = |names: &[&str], in_environment: &[&str], usual: Option<&str>| {
        if let Some(node) = params.get(names) {
            return variables.text(node);
        }
        let found = in_environment.iter().find_map(|name| variables.get(name));
        let (name, variable) = (names[0], in_environment[0]);
        let value = found.or(usual.map(str::to_owned)).ok_or_else(|| {
            format!("it has no `{name}`, so add one or import again with {variable} set")
        })?;
        params.own.remark(format!("`{name}` is not given, so check that `{value:.60}` is right"));
        Ok(value)
    };
    match cloud {
        Cloud::Azure => keys.set("platform", "azure"),
        Cloud::Bedrock => {
            let in_environment = ["AWS_REGION_NAME", "AWS_REGION", "AWS_DEFAULT_REGION"];
            let region = setting(&["aws_region_name"], &in_environment, Some(USUAL_AWS_REGION))?;
            keys.set("platform", "bedrock");
            keys.set("region", region);
            let profile = params.get(&["aws_profile_name"]).map(|node| variables.text(node));
            keys.set("aws_profile", profile.transpose()?);
        }
        Cloud::Vertex => {
            let (projects, regions) = (
                ["vertex_project", "vertex_ai_project"],
                ["vertex_location", "vertex_ai_location"],
            );
            let usual = Some(USUAL_VERTEX_REGION);
            keys.set("platform", "vertex");
            keys.set("project", setting(&projects, &["VERTEXAI_PROJECT"], None)?);
            keys.set("region", setting(&regions, &["VERTEXAI_LOCATION"], usual)?);
        }
    }
    Ok(())
}

fn add_address(
    keys: &mut Keys,
    model: &Model,
    params: Params<'_>,
    variables: &Variables<'_>,
    draft: &mut Draft,
) -> Result<(), String> {
    let is_ollama = model.profile == Some("ollama");
    let Some(node) = params.get(&["api_base", "base_url", "aws_bedrock_runtime_endpoint"]) else {
        // A variable that is set takes LiteLLM's calls away from the provider's own address.
        let names = model.address_variables();
        let needs_one = model.base_url.is_none() || model.provider == "hosted_vllm";
        let set = names.iter().find(|name| variables.get(name).is_some());
        match set.or(names.first().filter(|_| needs_one)) {
            Some(name) if is_ollama => {
                params.own.remark(format!("its address is in {name}, which has to end in `/v1`"));
                keys.set("base_url_env", name.as_str());
            }
            Some(name) => keys.set("base_url_env", name.as_str()),
            None => keys.set("base_url", model.base_url.clone()),
        }
        return Ok(());
    };
    if is_hidden_address(node) {
        let variable = secret(node, &format!("{}_URL", model.provider), draft);
        if is_ollama {
            node.remark("the variable for it has to end in `/v1`");
        }
        keys.set("base_url_env", variable);
        return Ok(());
    }
    let url = node.text().ok_or("its `api_base` is not text")?;
    // LiteLLM calls Ollama's own API, which lies beside the one in OpenAI's format.
    let with_path = provider_defaults("ollama", Some(url)).filter(|_| is_ollama);
    let url = with_path.map_or(url.to_owned(), |(_, url)| url);
    // The API that takes a deployment's name in the body serves every deployment and operation.
    let resource =
        url.split_once("/openai/deployments/").filter(|_| model.cloud == Some(Cloud::Azure));
    match resource {
        Some((resource, rest)) if rest.split(['/', '?']).next() == Some(&model.id) => {
            keys.set("base_url", resource);
        }
        _ => keys.set("base_url", url),
    }
    Ok(())
}

fn headers(params: Params<'_>, variables: &Variables<'_>) -> Map<String, Value> {
    let mut headers = Map::new();
    let listed = params.get(&["extra_headers", "headers"]).map_or(&[][..], Node::members);
    for (name, value) in listed {
        if names_a_secret(name) || value.is_secret.get() || variable_in(value).is_some() {
            value.leave_out("a header cannot come from a variable, and a secret is never copied");
        } else if let Some(text) = value.text() {
            headers.insert(name.clone(), text.into());
        }
    }
    if let Some(node) = params.get(&["organization"]) {
        match variables.text(node) {
            Ok(id) => drop(headers.insert("OpenAI-Organization".into(), id.into())),
            Err(cause) => node.leave_out(cause),
        }
    }
    headers
}

fn add_timeout_and_retries(
    keys: &mut Keys,
    timeout: Option<&Node>,
    retries: Option<&Node>,
    variables: &Variables<'_>,
) {
    keys.set("timeout_ms", timeout.and_then(|node| variables.count(node, 1e3)));
    if let Some(node) = retries
        && let Some(retries) = variables.number(node)
    {
        if retries > MOST_RETRIES {
            node.remark(format!("it is lowered to {MOST_RETRIES}, the most that is allowed"));
        }
        keys.set("max_retries", retries.min(MOST_RETRIES) as u64);
    }
}
