//! The clients for `bedrock/ID`, `vertex/ID` and `azure/DEPLOYMENT`, from each cloud's usual variables.

use anyhow::Context;

use super::{ModelName, is_set};
use crate::environment;

/// The keys of a client on a cloud, each with its value.
pub(super) type CloudKeys = Vec<(&'static str, String)>;

/// The keys of the client that calls `name`, if that is on a cloud. `address` is from `--base-url`.
pub(super) fn keys(name: &ModelName, address: Option<&str>) -> anyhow::Result<Option<CloudKeys>> {
    let (id, address) = (name.id.to_ascii_lowercase(), address.map(str::to_owned));
    let (format, settings) = match name.preset.name {
        "azure" => azure(&id, address)?,
        "bedrock" => bedrock(&id, address)?,
        "vertex" => vertex(&id, address)?,
        _ => return Ok(None),
    };
    let kind = [("format", format), ("platform", name.preset.name)];
    let kind = kind.into_iter().map(|(key, value)| (key, value.to_owned()));
    Ok(Some(kind.chain(settings.into_iter().filter_map(|(key, it)| Some((key, it?)))).collect()))
}

/// A format, and the other keys with any value that they have.
type Client = (&'static str, Vec<(&'static str, Option<String>)>);

fn bedrock(id: &str, address: Option<String>) -> anyhow::Result<Client> {
    let format = if id.contains("claude") {
        "anthropic_messages"
    } else if id.contains("openai.") && !id.contains("gpt-oss") {
        "openai_responses"
    } else {
        "bedrock_converse"
    };
    let in_arn = id.strip_prefix("arn:").and_then(|rest| rest.split(':').nth(2));
    let region = in_arn.filter(|region| !region.is_empty()).map(str::to_owned);
    let region = region.or_else(|| first_of(&["AWS_REGION", "AWS_DEFAULT_REGION"]));
    let region = region.context("set AWS_REGION to your region for Bedrock, such as us-east-1")?;
    let settings = vec![
        ("region", Some(region)),
        ("base_url", address.or_else(|| first_of(&["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"]))),
        ("api_key_env", name_if_set("AWS_BEARER_TOKEN_BEDROCK")),
    ];
    Ok((format, settings))
}

fn vertex(id: &str, address: Option<String>) -> anyhow::Result<Client> {
    let mut projects = ["GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"];
    let mut regions = ["GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"];
    let format = match id.split_once('/') {
        None if id.contains("claude") => {
            // Claude is served in other regions than Gemini, so Anthropic's variables go first.
            projects.reverse();
            regions.reverse();
            "anthropic_messages"
        }
        None | Some(("models" | "endpoints", _)) => "gemini",
        // Open models are named with their publisher, as in `openai/gpt-oss-120b-maas`.
        Some(_) => "openai_chat",
    };
    let project = first_of(&projects)
        .context("set GOOGLE_CLOUD_PROJECT to the id of your project for Vertex AI")?;
    let region = first_of(&regions).unwrap_or_else(|| "global".to_owned());
    Ok((format, vec![("project", Some(project)), ("region", Some(region)), ("base_url", address)]))
}

fn azure(deployment: &str, address: Option<String>) -> anyhow::Result<Client> {
    // Chat serves nearly every model, but the newer GPT models reason beside tools only in Responses.
    let is_openais = ["gpt-4", "gpt-5", "gpt-6", "codex"].iter().any(|it| deployment.contains(it));
    let format = match deployment.contains("claude") {
        true => "anthropic_messages",
        false if is_openais => "openai_responses",
        false => "openai_chat",
    };
    let resource = first_of(&["ANTHROPIC_FOUNDRY_RESOURCE"]);
    let resource = resource.map(|name| format!("https://{name}.services.ai.azure.com"));
    let for_claude = first_of(&["ANTHROPIC_FOUNDRY_BASE_URL"]).or(resource);
    // A key goes only to the resource whose variables it is among.
    let (endpoint, key) = match for_claude.filter(|_| format == "anthropic_messages") {
        Some(endpoint) => (Some(endpoint), "ANTHROPIC_FOUNDRY_API_KEY"),
        None => (first_of(&["AZURE_OPENAI_ENDPOINT"]), "AZURE_OPENAI_API_KEY"),
    };
    let address = address.or(endpoint).context(
        "set AZURE_OPENAI_ENDPOINT to your resource's endpoint, such as https://NAME.openai.azure.com",
    )?;
    Ok((format, vec![("base_url", Some(address)), ("api_key_env", name_if_set(key))]))
}

/// The value of the first of `variables` that is set.
fn first_of(variables: &[&str]) -> Option<String> {
    variables.iter().copied().find_map(environment::text)
}

fn name_if_set(variable: &str) -> Option<String> {
    is_set(variable).then(|| variable.to_owned())
}
