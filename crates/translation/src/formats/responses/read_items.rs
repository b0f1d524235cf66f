//! Reads the items and parts that Responses requests and replies share.

use switchyard_protocol::json::{JsonError, Node};
use switchyard_protocol::{
    Block, BlockKind, CallKind, Media, MediaSource, Text, ToolCall, ToolResult,
};

use super::{FORMAT, stand_ins};
use crate::formats::{
    ITEM, LIST, OTHER_SPELLING, image_or_pdf, note_spelling, only_text, opaque, openai,
    read_content, read_name, read_signature,
};

/// Reads any item but a message.
pub(super) fn item(name: &str, node: Node<'_>) -> Result<Block, JsonError> {
    let mut is_list = false;
    let mut block = match name {
        "function_call" => call(node, CallKind::Function, "arguments")?,
        "custom_tool_call" => call(node, CallKind::Freeform, "input")?,
        "function_call_output" | "custom_tool_call_output" => {
            let output = node.get("output");
            let mut result = ToolResult::new(
                node.optional::<Text>("call_id")?.unwrap_or_default(),
                read_content(output, part)?,
            );
            result.kind = if name == "function_call_output" {
                CallKind::Function
            } else {
                CallKind::Freeform
            };
            is_list = output.is_some_and(Node::is_array) && only_text(&result.content).is_some();
            result.into()
        }
        "reasoning" => reasoning(node)?,
        _ => {
            let mut whole = opaque(&FORMAT, name, node, stand_ins::of(name, node)?);
            whole.item_id = node.find("id").filter(|_| name == "item_reference");
            note_spelling(&mut whole.extensions, &FORMAT, ITEM);
            return Ok(whole);
        }
    };
    block.item_id = node.optional("id")?;
    block.extensions = node.unread(&FORMAT);
    if is_list {
        note_spelling(&mut block.extensions, &FORMAT, LIST);
    }
    Ok(block)
}

fn call(node: Node<'_>, kind: CallKind, arguments: &str) -> Result<Block, JsonError> {
    let arguments = node
        .get(arguments)
        .map(|given| given.to::<Text>().unwrap_or_else(|| given.raw().to_text()));
    let id = node.optional::<Text>("call_id")?.unwrap_or_default();
    let mut call = ToolCall::new(id, node.required::<Text>("name")?, arguments.unwrap_or_default());
    (call.kind, call.namespace) = (kind, node.optional("namespace")?);
    Ok(call.into())
}

/// Parts that one summary cannot stand for stay among the unknown members, to go back as they came.
fn reasoning(node: Node<'_>) -> Result<Block, JsonError> {
    let count = |name| node.peek(name).map_or(0, |parts| parts.items().count());
    let mut block = Block::reasoning(reasoning_text(node.peek("content"), node.peek("summary")));
    if count("content") == 0 {
        node.mark_read("content");
        if count("summary") <= 1 {
            node.mark_read("summary");
        }
    }
    block.signature = read_signature(&FORMAT, node.optional("encrypted_content")?);
    Ok(block)
}

/// The raw reasoning where there is some, and else its summary.
pub(super) fn reasoning_text(content: Option<Node<'_>>, summary: Option<Node<'_>>) -> Text {
    let texts = |parts: Option<Node<'_>>| {
        parts
            .into_iter()
            .flat_map(Node::items)
            .filter_map(|part| part.find("text"))
            .collect::<Vec<Text>>()
    };
    let content = texts(content);
    Text::join(&if content.is_empty() { texts(summary) } else { content }, "\n\n")
}

pub(super) fn part(node: Node<'_>) -> Result<Block, JsonError> {
    let name = read_name(node.required("type")?, &["input_text", "output_text"])?;
    let media = |url| -> Result<_, JsonError> {
        let by_id = || {
            Ok(node.optional("file_id")?.map(|id| Box::new(Media::new(MediaSource::FileId(id)))))
        };
        node.optional(url)?.map(openai::read_url).map_or_else(by_id, |media| Ok(Some(media)))
    };
    let kind = match &*name {
        "input_text" | "output_text" | "text" => Some(BlockKind::Text(node.required("text")?)),
        "refusal" => Some(BlockKind::Refusal(node.required("refusal")?)),
        "input_image" => media("image_url")?.map(image_or_pdf),
        "input_audio" => media("audio_url")?.map(BlockKind::Audio),
        "input_file" => openai::read_file(node)?.map(BlockKind::Document),
        _ => None,
    };
    let Some(mut block) = kind.map(Block::from) else {
        return Ok(opaque(&FORMAT, &name, node, None));
    };
    if let BlockKind::Image(image) = &mut block.kind {
        image.detail = node.optional("detail")?;
    }
    let is_pdf_as_image = name == "input_image" && matches!(block.kind, BlockKind::Document(_));
    if is_pdf_as_image {
        // An image has to state its detail, which says nothing about a file.
        node.mark_read("detail");
    }
    block.cache = openai::read_marker(node, &FORMAT);
    block.extensions = node.unread(&FORMAT);
    if is_pdf_as_image {
        note_spelling(&mut block.extensions, &FORMAT, OTHER_SPELLING);
    }
    Ok(block)
}
