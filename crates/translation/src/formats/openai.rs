//! What the requests of OpenAI's two formats spell alike.

use std::borrow::Cow;

use switchyard_protocol::json::{JsonError, Node, Writer};
use switchyard_protocol::{
    Block, CacheMarker, FormatId, Grammar, Media, MediaSource, OutputFormat, RawJson, Role,
    SamplingParams, ServiceParams, ServiceTier, Text, Tool, ToolChoice, ToolMode,
};

use super::{PDF, Unknown};
use crate::{HttpBinding, Rules, Weight};

pub(super) const HTTP: HttpBinding = HttpBinding {
    credential_headers: &["authorization", "chatgpt-account-id", "x-openai-fedramp"],
    family: "openai",
    vendor: Some("openai"),
    body_header_prefix: Some("openai-beta"),
    ..HttpBinding::new("")
};

/// The older name of `safety_identifier`.
pub(super) const USER: &str = "user";

pub(super) fn read_role(role: &str) -> Option<Role> {
    Some(match role {
        "system" => Role::System,
        "developer" => Role::Developer,
        "user" => Role::User,
        "assistant" => Role::Assistant,
        _ => return None,
    })
}

pub(super) fn role_name(role: Role) -> &'static str {
    match role {
        Role::System => "system",
        Role::Developer => "developer",
        Role::Assistant => "assistant",
        _ => "user",
    }
}

/// What the unknown members that both formats have are worth.
pub(super) fn weigh(name: &str, value: &RawJson) -> Weight {
    match (name, value.as_bytes()) {
        ("id" | "status" | "annotations" | "include_obfuscation", _) | ("top_logprobs", b"0") => {
            Weight::Nothing
        }
        // vLLM's and llama.cpp's own ways to hold the answer to a shape.
        ("tool_choice" | "structured_outputs" | "json_schema", _) => Weight::Guarantee,
        ("guided_json" | "guided_regex" | "guided_choice" | "guided_grammar", _) => {
            Weight::Guarantee
        }
        _ => Weight::Hint,
    }
}

/// Media that is given as a data URL or as an ordinary one.
pub(super) fn read_url(url: Text) -> Box<Media> {
    let inline = url.starts_with("data:").then(|| url.split_once(b',')).flatten().and_then(
        |(header, data)| {
            let media_type = Text::from(header.to_str()["data:".len()..].strip_suffix(";base64")?);
            let mut media = Media::new(MediaSource::Base64(data));
            media.media_type = Some(media_type);
            Some(media)
        },
    );
    Box::new(inline.unwrap_or_else(|| Media::new(MediaSource::Url(url))))
}

/// The URL of media, which for inline contents is a data URL.
pub(super) fn url(media: &Media) -> Option<Text> {
    match (&media.source, &media.media_type) {
        (MediaSource::Base64(data), Some(media_type)) => {
            Some(Text::join([&"data:".into(), media_type, &";base64,".into(), data], ""))
        }
        (MediaSource::Base64(text) | MediaSource::Url(text) | MediaSource::FileId(text), _) => {
            Some(text.clone())
        }
        _ => None,
    }
}

/// Reads the members that give a file. Without any, there is nothing to read.
pub(super) fn read_file(file: Node<'_>) -> Result<Option<Box<Media>>, JsonError> {
    let Some((name, value)) = first_of(file, &["file_data", "file_url", "file_id"]) else {
        return Ok(None);
    };
    let value: Text = value.read()?;
    let mut media = match name {
        "file_id" => Box::new(Media::new(MediaSource::FileId(value))),
        "file_data" if !value.starts_with("data:") && !value.starts_with("http") => {
            Box::new(Media::new(MediaSource::Base64(value)))
        }
        _ => read_url(value),
    };
    media.name = file.optional("filename")?;
    Ok(Some(media))
}

pub(super) fn write_file(media: &Media, url_member: &'static str, out: &mut Writer<'_>) {
    let member = match media.source {
        MediaSource::Base64(_) => "file_data",
        MediaSource::FileId(_) => "file_id",
        _ => url_member,
    };
    out.member(member, url(media));
    // OpenAI wants a name for inline contents, and goes by its ending.
    let is_pdf = media.media_type.as_ref().is_some_and(|media_type| *media_type == PDF);
    match &media.name {
        Some(name) if is_pdf && !name.to_str().contains('.') => {
            out.member("filename", format!("{name}.pdf"))
        }
        None if is_pdf => out.member("filename", "document.pdf"),
        name => out.optional("filename", name.as_ref()),
    }
}

pub(super) fn read_marker(part: Node<'_>, format: &FormatId) -> Option<CacheMarker> {
    let given = part.get("prompt_cache_breakpoint")?;
    given.mark_read("mode");
    let mut marker = CacheMarker::default();
    marker.extensions = given.unread(format);
    Some(marker)
}

/// Writes what any content part may have beside its content.
#[inline]
pub(super) fn write_part_details(block: &Block, format: &FormatId, out: &mut Writer<'_>) {
    if let Some(marker) = &block.cache {
        out.object_member("prompt_cache_breakpoint", |out| {
            out.member("mode", "explicit");
            Unknown::of(&marker.extensions, format).write(out);
        });
    }
    Unknown::of(&block.extensions, format).write(out);
}

/// Reads what every named tool has into `tool`.
pub(super) fn read_tool_definition(definition: Node<'_>, tool: &mut Tool) -> Result<(), JsonError> {
    tool.name = definition.required("name")?;
    tool.description = definition.optional("description")?;
    tool.parameters = definition.get("parameters").map(Node::object).transpose()?.map(Node::raw);
    tool.strict = definition.optional("strict")?;
    Ok(())
}

pub(super) fn write_tool_definition(tool: &Tool, out: &mut Writer<'_>) {
    out.member("name", &tool.name);
    out.optional("description", tool.description.as_ref());
    out.optional("parameters", tool.parameters.as_ref());
    out.optional("strict", tool.strict);
}

pub(super) fn read_grammar(grammar: Node<'_>) -> Result<Box<Grammar>, JsonError> {
    Ok(Box::new(Grammar {
        syntax: grammar.required("syntax")?,
        definition: grammar.required("definition")?,
    }))
}

pub(super) fn write_grammar(grammar: &Grammar, out: &mut Writer<'_>) {
    out.member("syntax", &grammar.syntax);
    out.member("definition", &grammar.definition);
}

pub(super) fn read_tool_mode(mode: Node<'_>) -> Option<ToolChoice> {
    Some(ToolChoice::from(match &*mode.to::<Cow<str>>()? {
        "auto" => ToolMode::Auto,
        "none" => ToolMode::None,
        "required" => ToolMode::Required,
        _ => return None,
    }))
}

pub(super) fn tool_mode_name(mode: ToolMode) -> &'static str {
    match mode {
        ToolMode::Auto => "auto",
        ToolMode::None => "none",
        ToolMode::Required => "required",
    }
}

pub(super) fn read_schema(holder: Node<'_>) -> Result<OutputFormat, JsonError> {
    let mut format = OutputFormat::default();
    format.schema = Some(holder.required::<Node>("schema")?.object()?.raw());
    format.name = holder.optional("name")?;
    format.description = holder.optional("description")?;
    format.strict = holder.optional("strict")?;
    Ok(format)
}

pub(super) fn write_schema(format: &OutputFormat, out: &mut Writer<'_>) {
    out.member("name", format.name.as_ref().unwrap_or(&"response".into()));
    out.optional("description", format.description.as_ref());
    out.optional("schema", format.schema.as_ref());
    out.optional("strict", format.strict);
}

pub(super) fn read_sampling(body: Node<'_>) -> Result<Option<SamplingParams>, JsonError> {
    let mut sampling = SamplingParams::default();
    sampling.temperature = body.optional("temperature")?;
    sampling.top_p = body.optional("top_p")?;
    // Some servers take -1 for no limit, which stays an unknown member.
    sampling.top_k = body.get_if("top_k", |it| it.to::<u64>().is_some()).and_then(Node::to);
    Ok(Some(sampling).filter(|sampling| *sampling != SamplingParams::default()))
}

/// Returns the member that named the end user.
pub(super) fn read_service(
    body: Node<'_>,
    service: &mut ServiceParams,
) -> Result<Option<&'static str>, JsonError> {
    service.store = body.optional("store")?;
    service.cache_key = body.optional("prompt_cache_key")?;
    service.tier = match body.peek("service_tier").and_then(Node::to::<Cow<str>>).as_deref() {
        Some("auto") => Some(ServiceTier::Auto),
        Some("default") => Some(ServiceTier::Standard),
        _ => None,
    };
    if service.tier.is_some() {
        body.mark_read("service_tier");
    }
    let user = first_of(body, &["safety_identifier", USER]);
    service.end_user = user.map(|(_, user)| user.read()).transpose()?;
    Ok(user.map(|(member, _)| member))
}

pub(super) fn write_service(
    service: &ServiceParams,
    rules: &Rules,
    unknown: Unknown<'_>,
    out: &mut Writer<'_>,
) {
    // Servers in front of Claude take its switch for automatic caching.
    if rules.cache_on_request && service.cache.is_some() && unknown.get("cache_control").is_none() {
        out.object_member("cache_control", |out| out.member("type", "ephemeral"));
    }
    out.optional("prompt_cache_key", service.cache_key.as_ref());
    out.optional(
        "service_tier",
        service.tier.map(|tier| if tier == ServiceTier::Auto { "auto" } else { "default" }),
    );
    out.optional(
        if unknown.is_spelled(USER) { USER } else { "safety_identifier" },
        service.end_user.as_ref(),
    );
}

/// The first of `names` that `node` has, and its value. All the others stay unread.
pub(super) fn first_of<'a>(
    node: Node<'a>,
    names: &[&'static str],
) -> Option<(&'static str, Node<'a>)> {
    let name = *names.iter().find(|name| node.peek(name).is_some())?;
    Some((name, node.get(name)?))
}
