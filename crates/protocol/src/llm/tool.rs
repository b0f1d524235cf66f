//! Tools: what is offered, what is called, and what comes back.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::json::Writer;
use crate::{Block, CacheMarker, ProviderExtensions, RawJson, Text};

/// A tool that the model may use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Tool {
    /// How the tool is called, and who runs it.
    #[serde(rename = "type")]
    pub kind: ToolKind,
    /// Its name. A provider's own tool that has none goes by its type.
    pub name: Text,
    /// What it does, for the model to read.
    #[serde(skip_serializing_if = "is_default")]
    pub description: Option<Text>,
    /// The JSON Schema of its arguments.
    #[serde(skip_serializing_if = "is_default")]
    pub parameters: Option<RawJson>,
    /// Whether the provider enforces the schema. Formats differ in what absence means.
    #[serde(skip_serializing_if = "is_default")]
    pub strict: Option<bool>,
    /// A list of sample arguments.
    #[serde(skip_serializing_if = "is_default")]
    pub examples: Option<RawJson>,
    /// The model does not see the tool until a search finds it.
    #[serde(skip_serializing_if = "is_default")]
    pub deferred: bool,
    /// What the input of a freeform tool must match.
    #[serde(skip_serializing_if = "is_default")]
    pub grammar: Option<Box<Grammar>>,
    /// The limits of a web search.
    #[serde(skip_serializing_if = "is_default")]
    pub web_search: Option<Box<WebSearch>>,
    /// The tools of a namespace.
    #[serde(skip_serializing_if = "is_default")]
    pub tools: Vec<Tool>,
    /// The provider should cache the prompt up to and including this tool.
    #[serde(skip_serializing_if = "is_default")]
    pub cache: Option<CacheMarker>,
    /// Unknown members.
    #[serde(skip_serializing_if = "is_default")]
    pub extensions: Option<ProviderExtensions>,
}

impl Tool {
    /// A tool of which only the kind and name are known.
    pub fn new(kind: ToolKind, name: impl Into<Text>) -> Self {
        Self { kind, name: name.into(), ..Self::default() }
    }
}

/// How a [`Tool`] is called, and who runs it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolKind {
    /// The caller runs it, with a JSON object of arguments.
    #[default]
    Function,
    /// The caller runs it, with plain text as input.
    Freeform,
    /// A named group of tools.
    Namespace,
    /// The caller searches its deferred tools.
    Search,
    /// The caller runs it, with a schema that the provider defines.
    Builtin,
    /// The provider searches the deferred tools.
    HostedSearch,
    /// The provider searches the web.
    WebSearch,
    /// Any other tool that the provider runs.
    Hosted,
}

/// A grammar for the input of a freeform tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grammar {
    /// Its notation, such as `lark` or `regex`.
    pub syntax: Text,
    /// The grammar.
    pub definition: Text,
}

/// The limits of a web search.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct WebSearch {
    /// Only these domains may be read.
    #[serde(skip_serializing_if = "is_default")]
    pub allowed_domains: Vec<Text>,
    /// These domains may not be read.
    #[serde(skip_serializing_if = "is_default")]
    pub blocked_domains: Vec<Text>,
    /// An object with the user's approximate city, region, country and time zone.
    #[serde(skip_serializing_if = "is_default")]
    pub location: Option<RawJson>,
}

/// Whether the model has to call a tool, and which it may call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ToolChoice {
    /// Whether a call is forbidden, allowed or required.
    pub mode: ToolMode,
    /// The one tool to call.
    #[serde(skip_serializing_if = "is_default")]
    pub name: Option<Text>,
    /// The only tools that may be called. Empty allows all.
    #[serde(skip_serializing_if = "is_default")]
    pub allowed: Vec<Text>,
    /// Unknown members.
    #[serde(skip_serializing_if = "is_default")]
    pub extensions: Option<ProviderExtensions>,
}

impl From<ToolMode> for ToolChoice {
    fn from(mode: ToolMode) -> Self {
        Self { mode, ..Self::default() }
    }
}

/// Whether a tool call is forbidden, allowed or required.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolMode {
    /// The model decides.
    #[default]
    Auto,
    /// No call.
    None,
    /// At least one call.
    Required,
}

/// The kind of tool that a call or result belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CallKind {
    /// See [`ToolKind::Function`].
    #[default]
    Function,
    /// See [`ToolKind::Freeform`].
    Freeform,
    /// See [`ToolKind::Search`].
    Search,
}

/// The model asks for a tool to be run.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ToolCall {
    /// Pairs the call with its result.
    pub id: Text,
    /// The tool's name.
    pub name: Text,
    /// The tool's namespace.
    pub namespace: Option<Text>,
    /// The kind of tool.
    pub kind: CallKind,
    /// The arguments, or the input of a freeform tool.
    pub arguments: Arguments,
}

impl ToolCall {
    /// A call of a function.
    pub fn new(
        id: impl Into<Text>,
        name: impl Into<Text>,
        arguments: impl Into<Arguments>,
    ) -> Self {
        Self {
            id: id.into(),
            name: name.into(),
            namespace: None,
            kind: CallKind::Function,
            arguments: arguments.into(),
        }
    }
}

/// A call's arguments, as they came: a JSON object, or text that a model may have left broken.
#[derive(Clone, Debug)]
pub struct Arguments(Written);

#[derive(Clone, Debug)]
enum Written {
    Json(RawJson),
    Text(Text),
}

impl Arguments {
    /// The arguments as the model wrote them.
    pub fn to_str(&self) -> Cow<'_, str> {
        match &self.0 {
            Written::Json(json) => json.as_str().into(),
            Written::Text(text) => text.to_str(),
        }
    }

    /// The arguments as a JSON string holds them.
    pub fn to_text(&self) -> Text {
        match &self.0 {
            Written::Json(json) => json.to_text(),
            Written::Text(text) => text.clone(),
        }
    }

    /// The arguments, if they are a JSON object.
    pub fn to_object(&self) -> Option<RawJson> {
        let json = match &self.0 {
            Written::Json(json) => json.clone(),
            Written::Text(text) => RawJson::parse(text.to_str().into_owned()).ok()?,
        };
        json.as_bytes().starts_with(b"{").then_some(json)
    }

    /// Whether the model wrote nothing, or `null`.
    pub fn is_absent(&self) -> bool {
        match &self.0 {
            Written::Json(json) => json.as_bytes() == b"null",
            Written::Text(text) => text.is_blank() || text.escaped() == b"null",
        }
    }

    /// The bytes that were received: JSON, or the still escaped contents of a string.
    pub fn as_written(&self) -> &[u8] {
        match &self.0 {
            Written::Json(json) => json.as_bytes(),
            Written::Text(text) => text.escaped(),
        }
    }

    /// In the serde form, arguments are an object where they can be, and otherwise a string.
    pub(super) fn to_form(&self, kind: CallKind) -> RawJson {
        let object = if kind == CallKind::Freeform { None } else { self.to_object() };
        object.unwrap_or_else(|| Writer::value(self.to_text()))
    }

    pub(super) fn from_form(form: RawJson) -> Self {
        let string =
            form.as_bytes().starts_with(b"\"").then(|| form.document().ok()?.root().to::<Text>());
        string.flatten().map_or_else(|| form.into(), Self::from)
    }
}

impl Default for Arguments {
    fn default() -> Self {
        Text::default().into()
    }
}

impl From<RawJson> for Arguments {
    fn from(json: RawJson) -> Self {
        Self(Written::Json(json))
    }
}

impl From<Text> for Arguments {
    fn from(text: Text) -> Self {
        Self(Written::Text(text))
    }
}

impl From<&str> for Arguments {
    fn from(text: &str) -> Self {
        Text::from(text).into()
    }
}

impl PartialEq for Arguments {
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Written::Json(a), Written::Json(b)) => a == b,
            (Written::Text(a), Written::Text(b)) => a == b,
            _ => self.to_str() == other.to_str(),
        }
    }
}

/// What a tool returned.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ToolResult {
    /// The id of the call. Empty if the format let the caller leave it out.
    pub call_id: Text,
    /// Text, media and tool references.
    pub content: Vec<Block>,
    /// The tool failed.
    pub is_error: bool,
    /// The kind of tool.
    pub kind: CallKind,
}

impl ToolResult {
    /// The result of a function that succeeded.
    pub fn new(call_id: impl Into<Text>, content: Vec<Block>) -> Self {
        Self { call_id: call_id.into(), content, is_error: false, kind: CallKind::Function }
    }

    /// The text blocks, with a line break between them.
    pub fn joined_text(&self) -> Text {
        Text::join(
            self.content.iter().flat_map(Block::seen_through).filter_map(Block::as_text),
            "\n",
        )
    }
}
