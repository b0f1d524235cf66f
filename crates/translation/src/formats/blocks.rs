//! What the readers and writers of every format's blocks share.

use std::borrow::Cow;

use switchyard_protocol::json::{JsonError, Node, Writer};
use switchyard_protocol::{Block, BlockKind, FormatId, Opaque, RawJson, Signature, Text, ToolCall};

/// What is kept of a provider-run tool's call or result for other providers.
pub(super) const DIGEST_CHARS: usize = 2000;
/// No target has this format, so each gets the stand-in of an opaque block in it.
const NO_FORMAT: FormatId = FormatId::from_static("switchyard");

/// A block called `name` that every target, even one of the caller's format, gets as `text`.
pub(crate) fn text_for_every_format(name: &str, text: Text) -> Block {
    let nothing = Writer::object(2, |_| {});
    Opaque::new(NO_FORMAT, name.into(), nothing, Some(vec![Block::text(text)])).into()
}

/// The contents of a file or page, as text that says where it begins and ends.
pub(crate) fn titled(title: Option<&Text>, contents: &Text) -> Text {
    let title = title.map(|title| Text::join([&"Title: ".into(), title], ""));
    Text::join(
        [&"<document>".into()].into_iter().chain(&title).chain([contents, &"</document>".into()]),
        "\n",
    )
}

/// `node` as a block that only `format` can carry, and that others get `stand_in` for.
pub(super) fn opaque(
    format: &FormatId,
    name: &str,
    node: Node<'_>,
    stand_in: Option<Vec<Block>>,
) -> Block {
    Opaque::new(format.clone(), name.into(), node.raw(), stand_in).into()
}

/// A provider-run tool's call or result, as a short text for other providers.
pub(super) fn digest(label: &str, contents: Option<Node<'_>>) -> Block {
    let contents = contents.map(Node::raw);
    Block::text(format!(
        "[{label}: {:.DIGEST_CHARS$}]",
        contents.as_ref().map_or("", RawJson::as_str)
    ))
}

/// Reads a string that is most often one of `usual`, which are found without a check of its UTF-8.
#[inline(always)]
pub(super) fn read_name<'a>(
    node: Node<'a>,
    usual: &[&'static str],
) -> Result<Cow<'a, str>, JsonError> {
    usual.iter().find(|name| node.is(name)).map_or_else(|| node.read(), |name| Ok((*name).into()))
}

/// Reads content that is a string, or a list of parts that `part` reads.
pub(super) fn read_content<'a>(
    content: Option<Node<'a>>,
    part: impl Fn(Node<'a>) -> Result<Block, JsonError>,
) -> Result<Vec<Block>, JsonError> {
    let Some(content) = content else { return Ok(Vec::new()) };
    if let Some(text) = content.to::<Text>() {
        return Ok(vec![Block::text(text)]);
    }
    if !content.is_array() {
        return Err(content.expected("a string or an array"));
    }
    let mut blocks = Vec::with_capacity(content.items().count());
    for item in content.items() {
        blocks.push(part(item.object()?)?);
    }
    Ok(blocks)
}

/// The text of a block that a bare string says everything about.
pub(super) fn plain_text(block: &Block) -> Option<&Text> {
    block.as_text().filter(|_| block.cache.is_none() && block.extensions.is_none())
}

/// The text of content that a bare string says everything about.
pub(super) fn only_text(blocks: &[Block]) -> Option<&Text> {
    if let [block] = blocks { plain_text(block) } else { None }
}

pub(super) fn own_signature<'a>(block: &'a Block, format: &FormatId) -> Option<&'a Signature> {
    block.signature.as_deref().filter(|signature| signature.format == *format)
}

pub(super) fn read_signature(format: &FormatId, value: Option<Text>) -> Option<Box<Signature>> {
    value
        .filter(|value| !value.is_empty())
        .map(|value| Box::new(Signature::new(format.clone(), value)))
}

pub(super) fn is_refusal(block: &Block) -> bool {
    matches!(block.kind, BlockKind::Refusal(_))
}

/// The arguments of `call`, for a format that takes nothing but an object.
#[inline]
pub(super) fn object_arguments(call: &ToolCall) -> RawJson {
    call.arguments.to_object().unwrap_or_else(|| Writer::object(2, |_| {}))
}
