//! The turns of a conversation.

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::{Block, Blocks, ProviderExtensions, Text, ToolCall, ToolResult};

/// Who speaks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// The operator's instructions.
    #[default]
    System,
    /// Instructions, for formats that rank them below the system's.
    Developer,
    /// The user. In some formats this turn also holds tool results.
    User,
    /// The model.
    Assistant,
    /// A tool's result.
    Tool,
}

impl Role {
    /// Whether this role gives instructions.
    pub fn instructs(self) -> bool {
        matches!(self, Self::System | Self::Developer)
    }
}

/// One turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Message {
    /// Who speaks.
    pub role: Role,
    /// What is said, in order.
    #[serde(default)]
    pub content: Blocks,
    /// The speaker's name, where several share a role.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<Text>,
    /// An instruction that holds only until the user's next turn.
    #[serde(default, skip_serializing_if = "is_default")]
    pub one_turn: bool,
    /// The start of an answer, which the model is to continue.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prefill: bool,
    /// Unknown members.
    #[serde(default, skip_serializing_if = "is_default")]
    pub extensions: Option<ProviderExtensions>,
}

impl Message {
    /// A turn with these blocks.
    pub fn new(role: Role, content: impl Into<Blocks>) -> Self {
        let content = content.into();
        Self { role, content, name: None, one_turn: false, prefill: false, extensions: None }
    }

    /// A turn with one text block.
    pub fn text(role: Role, text: impl Into<Text>) -> Self {
        Self::new(role, vec![Block::text(text)])
    }

    /// The blocks, with each opaque one replaced by its [stand-in](crate::Opaque::stand_in).
    pub fn blocks(&self) -> impl DoubleEndedIterator<Item = &Block> {
        self.content.iter().flat_map(Block::seen_through)
    }

    /// The text blocks, with a line break between them.
    pub fn joined_text(&self) -> Text {
        Text::join(self.blocks().filter_map(Block::as_text), "\n")
    }

    /// The tool calls.
    pub fn tool_calls(&self) -> impl DoubleEndedIterator<Item = &ToolCall> {
        self.blocks().filter_map(Block::as_tool_call)
    }

    /// The tool results.
    pub fn tool_results(&self) -> impl DoubleEndedIterator<Item = &ToolResult> {
        self.blocks().filter_map(Block::as_tool_result)
    }

    /// Whether the user says something here, beyond passing on tool results.
    pub fn is_user_turn(&self) -> bool {
        self.role == Role::User && self.blocks().any(|block| block.as_tool_result().is_none())
    }
}

/// The instructions that open a conversation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct InstructionBlock {
    /// [`Role::System`] or [`Role::Developer`].
    pub role: Role,
    /// The instructions, in order.
    pub content: Blocks,
    /// Unknown members.
    #[serde(skip_serializing_if = "is_default")]
    pub extensions: Option<ProviderExtensions>,
}

impl InstructionBlock {
    /// System instructions with these blocks.
    pub fn new(content: impl Into<Blocks>) -> Self {
        Self { content: content.into(), ..Self::default() }
    }

    /// System instructions with one text block.
    pub fn text(text: impl Into<Text>) -> Self {
        Self::new(vec![Block::text(text)])
    }
}
