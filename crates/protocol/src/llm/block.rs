//! The pieces that a turn is made of.

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::{
    Effort, FormatId, OutputFormat, ProviderExtensions, RawJson, Text, Tool, ToolCall, ToolResult,
};

/// One piece of a turn, with whatever its sender attached to it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Block {
    /// What the block holds.
    pub kind: BlockKind,
    /// The provider should cache the prompt up to and including this block.
    pub cache: Option<CacheMarker>,
    /// State that the provider issued with this reasoning or tool call, and wants back.
    pub signature: Option<Box<Signature>>,
    /// The provider's id for the item that holds this block.
    pub item_id: Option<Text>,
    /// Whether the text is a remark on the way or the answer, in the provider's words.
    pub phase: Option<Text>,
    /// The web pages that the text of a reply rests on.
    pub citations: Vec<Citation>,
    /// Unknown members.
    pub extensions: Option<ProviderExtensions>,
}

/// What a [`Block`] holds.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum BlockKind {
    /// Plain text.
    Text(Text),
    /// The words with which a model declines.
    Refusal(Text),
    /// A model's reasoning, or its summary. Empty where the provider hides it.
    Reasoning(Text),
    /// A picture.
    Image(Box<Media>),
    /// A file to read.
    Document(Box<Media>),
    /// A recording.
    Audio(Box<Media>),
    /// The model asks for a tool to be run.
    ToolCall(ToolCall),
    /// What a tool returned.
    ToolResult(ToolResult),
    /// Shows the model the deferred tool of this name.
    ToolReference(Text),
    /// Tools or settings change from here on. Found only in a [stand-in](Opaque::stand_in).
    Settings(Box<SettingsChange>),
    /// A block that only its own format can carry.
    Opaque(Box<Opaque>),
}

impl From<BlockKind> for Block {
    fn from(kind: BlockKind) -> Self {
        Self {
            kind,
            cache: None,
            signature: None,
            item_id: None,
            phase: None,
            citations: Vec::new(),
            extensions: None,
        }
    }
}

impl From<ToolCall> for Block {
    fn from(call: ToolCall) -> Self {
        BlockKind::ToolCall(call).into()
    }
}

impl From<ToolResult> for Block {
    fn from(result: ToolResult) -> Self {
        BlockKind::ToolResult(result).into()
    }
}

impl From<SettingsChange> for Block {
    fn from(change: SettingsChange) -> Self {
        BlockKind::Settings(Box::new(change)).into()
    }
}

impl From<Opaque> for Block {
    fn from(opaque: Opaque) -> Self {
        BlockKind::Opaque(Box::new(opaque)).into()
    }
}

impl Block {
    /// A text block.
    pub fn text(text: impl Into<Text>) -> Self {
        BlockKind::Text(text.into()).into()
    }

    /// A reasoning block without a signature.
    pub fn reasoning(text: impl Into<Text>) -> Self {
        BlockKind::Reasoning(text.into()).into()
    }

    /// The text, if this is a text block.
    pub fn as_text(&self) -> Option<&Text> {
        if let BlockKind::Text(text) = &self.kind { Some(text) } else { None }
    }

    /// The text, if this is a reasoning block.
    pub fn as_reasoning(&self) -> Option<&Text> {
        if let BlockKind::Reasoning(text) = &self.kind { Some(text) } else { None }
    }

    /// The call, if this is one.
    pub fn as_tool_call(&self) -> Option<&ToolCall> {
        if let BlockKind::ToolCall(call) = &self.kind { Some(call) } else { None }
    }

    /// The result, if this is one.
    pub fn as_tool_result(&self) -> Option<&ToolResult> {
        if let BlockKind::ToolResult(result) = &self.kind { Some(result) } else { None }
    }

    /// The block itself, or the stand-in of an opaque block that has one.
    pub fn seen_through(&self) -> &[Self] {
        match &self.kind {
            BlockKind::Opaque(opaque) => opaque.stand_in(),
            _ => None,
        }
        .unwrap_or(std::slice::from_ref(self))
    }
}

/// Asks the provider to cache a prompt prefix.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct CacheMarker {
    /// The marker's settings, such as its lifetime. No two formats offer the same ones.
    #[serde(skip_serializing_if = "is_default")]
    pub extensions: Option<ProviderExtensions>,
}

/// Opaque state that vouches for reasoning, or stands in for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Signature {
    /// The format that carried it. No other format gets it as it is.
    pub format: FormatId,
    /// The state.
    pub value: Text,
    /// The provider withheld the reasoning, and this is all there is of it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub redacted: bool,
}

impl Signature {
    /// State that `format` carried.
    pub fn new(format: FormatId, value: Text) -> Self {
        Self { format, value, redacted: false }
    }
}

/// A web page that a text rests on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Citation {
    /// The page's address.
    pub url: Text,
    /// The page's title.
    pub title: Text,
    /// The first character that rests on it and the one after the last, unless all of the block does.
    #[serde(skip_serializing_if = "is_default")]
    pub range: Option<(u64, u64)>,
}

/// A picture, file or recording.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Media {
    /// Where the contents are.
    pub source: MediaSource,
    /// The type of inline contents, such as `image/png`.
    pub media_type: Option<Text>,
    /// The file name or title.
    pub name: Option<Text>,
    /// How closely the model should look, in the provider's words.
    pub detail: Option<Text>,
}

impl Media {
    /// Media of which only the source is known.
    pub fn new(source: MediaSource) -> Self {
        Self { source, media_type: None, name: None, detail: None }
    }
}

/// Where the contents of [`Media`] are.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum MediaSource {
    /// Inline, in base64.
    Base64(Text),
    /// At an address that the provider fetches.
    Url(Text),
    /// In a file that was uploaded to the provider.
    FileId(Text),
}

/// A change of tools or settings in the middle of a conversation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SettingsChange {
    /// All earlier tools go.
    #[serde(skip_serializing_if = "is_default")]
    pub clear_tools: bool,
    /// The tools of these names go.
    #[serde(skip_serializing_if = "is_default")]
    pub remove_tools: Vec<Text>,
    /// These tools are offered.
    #[serde(skip_serializing_if = "is_default")]
    pub add_tools: Vec<Tool>,
    /// The new reasoning effort.
    #[serde(skip_serializing_if = "is_default")]
    pub effort: Option<Effort>,
    /// The new shape of the answer.
    #[serde(skip_serializing_if = "is_default")]
    pub format: Option<OutputFormat>,
}

/// A block that goes back to its own format as it came. It can be moved or removed, not edited.
#[derive(Clone, Debug, PartialEq)]
pub struct Opaque {
    pub(super) format: FormatId,
    pub(super) name: Text,
    pub(super) raw: RawJson,
    pub(super) stand_in: Option<Vec<Block>>,
}

impl Opaque {
    /// The block `raw` of `format`, which errors call `name`.
    pub fn new(format: FormatId, name: Text, raw: RawJson, stand_in: Option<Vec<Block>>) -> Self {
        Self { format, name, raw, stand_in }
    }

    /// The format that can carry it.
    pub fn format(&self) -> &FormatId {
        &self.format
    }

    /// Its type, in that format's words.
    pub fn name(&self) -> &Text {
        &self.name
    }

    /// The block as it came.
    pub fn raw(&self) -> &RawJson {
        &self.raw
    }

    /// What other formats get in its place: nothing, if it is only a hint. Without a stand-in, a
    /// request that holds the block is refused for other formats.
    pub fn stand_in(&self) -> Option<&[Block]> {
        self.stand_in.as_deref()
    }
}
