//! Reads the content blocks that Messages requests and replies share.

use std::borrow::Cow;

use switchyard_protocol::json::{JsonError, Node};
use switchyard_protocol::{
    Block, BlockKind, CacheMarker, Media, MediaSource, RawJson, SettingsChange, Text, ToolCall,
    ToolResult,
};

use super::FORMAT;
use super::read_request::tool;
use crate::formats::{
    LIST, digest, note_spelling, only_text, opaque, read_content, read_name, read_signature, titled,
};

pub(super) fn block(node: Node<'_>) -> Result<Block, JsonError> {
    let name = read_name(node.required("type")?, &["text", "tool_use", "tool_result"])?;
    let mut is_list = false;
    let mut block = match &*name {
        "text" => Block::text(node.required::<Text>("text")?),
        "tool_use" => {
            let input: RawJson = node.required::<Node>("input")?.object()?.raw();
            ToolCall::new(node.required::<Text>("id")?, node.required::<Text>("name")?, input)
                .into()
        }
        "tool_result" => {
            let content = node.get("content");
            let mut result = ToolResult::new(
                node.required::<Text>("tool_use_id")?,
                read_content(content, block)?,
            );
            let has_failed = node.get_if("status", |status| status.is("failed")).is_some();
            result.is_error = node.optional("is_error")?.unwrap_or(false) || has_failed;
            is_list = content.is_some_and(Node::is_array) && only_text(&result.content).is_some();
            result.into()
        }
        "thinking" => {
            let mut block =
                Block::reasoning(node.optional::<Text>("thinking")?.unwrap_or_default());
            block.signature = read_signature(&FORMAT, node.optional("signature")?);
            block
        }
        "redacted_thinking" => {
            let mut block = Block::reasoning(Text::default());
            block.signature = read_signature(&FORMAT, Some(node.required("data")?));
            if let Some(signature) = &mut block.signature {
                signature.redacted = true;
            }
            block
        }
        "tool_reference" => BlockKind::ToolReference(node.required("tool_name")?).into(),
        "image" | "document" => match media(node)? {
            Some(image) if name == "image" => BlockKind::Image(image).into(),
            Some(mut document) => {
                document.name = node.optional("title")?;
                BlockKind::Document(document).into()
            }
            None => return Ok(opaque(&FORMAT, &name, node, inline_document(node)?)),
        },
        _ => return Ok(opaque(&FORMAT, &name, node, stand_in(&name, node)?)),
    };
    block.cache = marker(node);
    block.extensions = node.unread(&FORMAT);
    if is_list {
        note_spelling(&mut block.extensions, &FORMAT, LIST);
    }
    Ok(block)
}

#[inline]
pub(super) fn marker(node: Node<'_>) -> Option<CacheMarker> {
    let given = node.get("cache_control")?;
    if given.peek("type").is_some_and(|kind| kind.is("ephemeral")) {
        given.mark_read("type");
    }
    let mut marker = CacheMarker::default();
    marker.extensions = given.unread(&FORMAT);
    Some(marker)
}

fn media(node: Node<'_>) -> Result<Option<Box<Media>>, JsonError> {
    let source = node.enter("source")?.ok_or_else(|| node.missing("source"))?;
    let mut media = Media::new(match &*source.required::<Cow<str>>("type")? {
        "base64" => MediaSource::Base64(source.required("data")?),
        "url" => MediaSource::Url(source.required("url")?),
        "file" => MediaSource::FileId(source.required("file_id")?),
        _ => return Ok(None),
    });
    if matches!(media.source, MediaSource::Base64(_)) {
        media.media_type = Some(source.required("media_type")?);
    }
    Ok(Some(Box::new(media)))
}

/// A document whose contents are text or blocks.
fn inline_document(node: Node<'_>) -> Result<Option<Vec<Block>>, JsonError> {
    let contents =
        node.get("source").and_then(|source| source.get("data").or(source.get("content")));
    contents
        .map(|contents| as_titled_text(node.find("title"), node.find("context"), contents))
        .transpose()
}

fn as_titled_text(
    title: Option<Text>,
    note: Option<Text>,
    contents: Node<'_>,
) -> Result<Vec<Block>, JsonError> {
    let (texts, others): (Vec<_>, Vec<_>) = read_content(Some(contents), block)?
        .into_iter()
        .partition(|block| block.as_text().is_some());
    let text = Text::join(note.iter().chain(texts.iter().filter_map(Block::as_text)), "\n");
    Ok([Block::text(titled(title.as_ref(), &text))].into_iter().chain(others).collect())
}

fn stand_in(name: &str, node: Node<'_>) -> Result<Option<Vec<Block>>, JsonError> {
    Ok(match name {
        "search_result" => {
            let source = node
                .find::<Text>("source")
                .map(|source| Text::join([&"Source:".into(), &source], " "));
            Some(as_titled_text(node.find("title"), source, node.required("content")?)?)
        }
        // With no summary the compaction failed, and the history stands as it is.
        "compaction" => match node.find::<Text>("content") {
            Some(summary) => {
                let mut blocks = vec![Block::text(summary)];
                // The turns that added and removed these tools are gone.
                for change in node.find_list("tool_changes") {
                    blocks.push(block(change)?);
                }
                Some(blocks.iter().flat_map(Block::seen_through).cloned().collect())
            }
            None => node.peek("encrypted_content").is_none().then(Vec::new),
        },
        "tool_addition" | "tool_removal" => {
            tool_change(name == "tool_addition", node.required("tool")?)?
        }
        "tool_search_tool_result" | "fallback" | "mcp_tool_listing" => Some(Vec::new()),
        "browser_state" => {
            let changes = node.get("state_changes").map(|changes| digest("Changes", Some(changes)));
            Some([digest("Open tabs", node.get("tabs"))].into_iter().chain(changes).collect())
        }
        "server_tool_use" | "mcp_tool_use" => {
            let tool = node.find::<String>("name").unwrap_or_default();
            let is_search = tool.starts_with("tool_search_tool");
            Some(Vec::from_iter(
                (!is_search).then(|| digest(&format!("Called {tool}"), node.get("input"))),
            ))
        }
        "web_search_tool_result" => {
            let links = node.find_list("content").filter_map(|page| page.find::<String>("url"));
            Some(vec![Block::text(format!(
                "[Search results: {}]",
                links.collect::<Vec<_>>().join(" ")
            ))])
        }
        _ if name.ends_with("_tool_result") => Some(vec![digest("Result", node.get("content"))]),
        _ => None,
    })
}

fn tool_change(is_addition: bool, given: Node<'_>) -> Result<Option<Vec<Block>>, JsonError> {
    let mut change = SettingsChange::default();
    match (
        given.get("definition"),
        given.peek("type").is_some_and(|kind| kind.is("tool_reference")),
    ) {
        (Some(definition), _) => change.add_tools.push(tool(definition)?),
        (None, true) if is_addition => {
            return Ok(Some(vec![BlockKind::ToolReference(given.required("name")?).into()]));
        }
        (None, true) => change.remove_tools.push(given.required("name")?),
        (None, false) => return Ok(None),
    }
    Ok(Some(vec![change.into()]))
}
