//! Reads the parts of a request's contents.

use switchyard_protocol::json::{JsonError, Node, Writer};
use switchyard_protocol::{
    Block, BlockKind, Media, MediaSource, RawJson, Text, ToolCall, ToolResult,
};

use super::FORMAT;
use super::protobuf::{
    self, FILE_DATA, FUNCTION_CALL, FUNCTION_RESPONSE, INLINE_DATA, Name, THOUGHT_SIGNATURE,
    camel_case,
};
use crate::formats::media::url_ending;
use crate::formats::{PDF, digest, opaque};

const MIME_TYPE: Name = ["mimeType", "mime_type"];
/// Only Google can read the files at these addresses.
const GOOGLE_FILES: &str = "https://generativelanguage.googleapis.com/";
const TYPES_BY_ENDING: [(&str, &str); 11] = [
    ("flac", "audio/flac"),
    ("gif", "image/gif"),
    ("heic", "image/heic"),
    ("jpeg", "image/jpeg"),
    ("jpg", "image/jpeg"),
    ("mp3", "audio/mpeg"),
    ("pdf", PDF),
    ("png", "image/png"),
    ("txt", "text/plain"),
    ("wav", "audio/wav"),
    ("webp", "image/webp"),
];

/// Reads a part but for its signature. Calls and results get their ids from `pair`, which is
/// given the block and the object of its call or result.
pub(super) fn part<'a>(
    node: Node<'a>,
    pair: &mut dyn FnMut(&mut BlockKind, Node<'a>) -> Result<(), JsonError>,
) -> Result<Block, JsonError> {
    let is_thought = node.object()?.optional("thought")?.unwrap_or(false);
    let mut block = if let Some(given) = protobuf::enter(node, FUNCTION_CALL)? {
        let arguments = given.get("args").map(Node::object).transpose()?;
        let arguments = arguments.map_or_else(|| Writer::object(2, |_| {}), Node::raw);
        let mut call = Block::from(ToolCall::new("", given.required::<Text>("name")?, arguments));
        pair(&mut call.kind, given)?;
        call
    } else if let Some(given) = protobuf::enter(node, FUNCTION_RESPONSE)? {
        let mut result = Block::from(result(given)?);
        pair(&mut result.kind, given)?;
        result
    } else if let Some(media) = media(node)? {
        media.into()
    } else if let Some(text) = node.optional::<Text>("text")? {
        if is_thought { Block::reasoning(text) } else { Block::text(text) }
    } else {
        return Ok(other(node));
    };
    THOUGHT_SIGNATURE.into_iter().for_each(|name| node.mark_read(name));
    block.extensions = node.unread(&FORMAT);
    Ok(block)
}

/// Reads a part that is no call or result, or that needs no id.
pub(super) fn plain_part(node: Node<'_>) -> Result<Block, JsonError> {
    part(node, &mut |_, _| Ok(()))
}

fn result(given: Node<'_>) -> Result<ToolResult, JsonError> {
    let response = given.peek("response");
    let (text, is_error) = response.map(response_text).unwrap_or_default();
    // Any other stays among the unknown members too, so that Gemini gets it back as an object.
    if response.is_none_or(|response| lone_text(response).is_some()) {
        given.mark_read("response");
    }
    let mut content = Vec::from_iter(response.map(|_| Block::text(text)));
    for attached in protobuf::elements(given.get("parts")) {
        content.push(plain_part(attached)?);
    }
    let mut result = ToolResult::new("", content);
    result.is_error = is_error;
    Ok(result)
}

/// What a function's response says, and whether it tells of a failure.
pub(super) fn response_text(response: Node<'_>) -> (Text, bool) {
    let is_error = response.peek("error").is_some() && response.members().count() == 1;
    (lone_text(response).unwrap_or_else(|| response.raw().to_text()), is_error)
}

fn lone_text(response: Node<'_>) -> Option<Text> {
    let mut members = response.members();
    let (name, value) = members.next().filter(|_| members.next().is_none())?;
    value.to().filter(|_| name.is("output") || name.is("error"))
}

/// An attachment that other formats have a place for.
fn media(node: Node<'_>) -> Result<Option<BlockKind>, JsonError> {
    let (media_type, source) = if let Some(inline) = protobuf::enter(node, INLINE_DATA)? {
        let data = protobuf::standard_base64(inline.required("data")?);
        (protobuf::optional::<String>(inline, MIME_TYPE)?, MediaSource::Base64(data))
    } else if let Some(file) = protobuf::enter(node, FILE_DATA)? {
        let url: Text = file.required(protobuf::spelling(file, ["fileUri", "file_uri"])?)?;
        if !(url.starts_with("https://") || url.starts_with("http://"))
            || url.starts_with(GOOGLE_FILES)
        {
            return Ok(None);
        }
        let guessed = || type_by_ending(&url).map(str::to_owned);
        (protobuf::optional(file, MIME_TYPE)?.or_else(guessed), MediaSource::Url(url))
    } else {
        return Ok(None);
    };
    let is_inline = matches!(source, MediaSource::Base64(_));
    let mut media = Box::new(Media::new(source));
    media.media_type = media_type.as_deref().map(Text::from);
    let media_type = media_type.unwrap_or_default().to_ascii_lowercase();
    Ok(match media_type.split_once('/').unwrap_or_default() {
        ("image", _) => Some(BlockKind::Image(media)),
        ("application", "pdf") => Some(BlockKind::Document(media)),
        ("audio", _) if is_inline => Some(BlockKind::Audio(media)),
        ("text", _) | ("application", "json" | "xml") if is_inline => {
            Some(BlockKind::Document(media))
        }
        _ => None,
    })
}

pub(super) fn type_by_ending(url: &Text) -> Option<&'static str> {
    let ending = url_ending(url)?;
    let known = TYPES_BY_ENDING.iter().find(|(known, _)| *known == ending);
    known.map(|(_, media_type)| *media_type)
}

/// A part that only Gemini can read, such as a video or the work of one of its own tools.
pub(super) fn other(node: Node<'_>) -> Block {
    let objects = node.members().filter(|(_, value)| value.is_object());
    let mut named = objects.filter_map(|(name, value)| Some((name.to::<String>()?, value)));
    let is_setting = |name: &str| name.ends_with("Metadata") || name == "mediaResolution";
    let Some((name, value)) = named.find(|(name, _)| !is_setting(&camel_case(name))) else {
        return opaque(&FORMAT, "part", node, Some(Vec::new()));
    };
    let stand_in = match &*camel_case(&name) {
        "executableCode" => Some(digest("Ran code", value.peek("code"))),
        "toolCall" => Some(digest("Called a tool", Some(value))),
        "codeExecutionResult" => Some(digest("Result", value.peek("output"))),
        "toolResponse" => Some(digest("Result", value.peek("response"))),
        _ => None,
    };
    let media_type = MIME_TYPE.into_iter().find_map(|name| value.peek(name)?.to::<String>());
    let name = media_type.map_or(name.clone(), |media_type| format!("{name} ({media_type})"));
    opaque(&FORMAT, &name, node, stand_in.map(|block| vec![block]))
}

/// Whether `response`, as a caller gave it, still says `text`.
pub(super) fn is_source_of(response: &RawJson, text: &Text) -> bool {
    response.document().is_ok_and(|response| response_text(response.root()).0 == *text)
}
