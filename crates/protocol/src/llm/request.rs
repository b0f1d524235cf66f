//! A conversation and its settings.

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::json::{Outline, shortest_len};
use crate::{
    Block, BlockKind, Continuation, InstructionBlock, Message, OutputParams, PreservationMetadata,
    ProviderExtensions, ReasoningParams, Role, SamplingParams, ServiceParams, Text, Tool,
    ToolChoice, Usage,
};

/// What a token is taken to be, where nobody has counted.
#[doc(hidden)]
pub const BYTES_PER_TOKEN: usize = 4;
/// What providers charge for a typical screenshot.
const TOKENS_PER_ATTACHMENT: usize = 1500;
/// The role and delimiters around a message or tool.
const TOKENS_PER_ENTRY: usize = 4;

/// What a model is asked. Edit it freely: an encoder shows every change and loses nothing else.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LlmRequest {
    /// The model or route that is asked for.
    #[serde(skip_serializing_if = "is_default")]
    pub model: Option<String>,
    /// The opening instructions. More of them may lead `messages`.
    #[serde(skip_serializing_if = "is_default")]
    pub instruction: Option<InstructionBlock>,
    /// The turns, oldest first.
    pub messages: Vec<Message>,
    /// The tools that the model may use.
    #[serde(skip_serializing_if = "is_default")]
    pub tools: Vec<Tool>,
    /// Whether the model has to call a tool.
    #[serde(skip_serializing_if = "is_default")]
    pub tool_choice: Option<ToolChoice>,
    /// Whether the model may make several calls in one turn.
    #[serde(skip_serializing_if = "is_default")]
    pub parallel_tool_calls: Option<bool>,
    /// How tokens are drawn.
    #[serde(skip_serializing_if = "is_default")]
    pub sampling_params: Option<SamplingParams>,
    /// How much the model reasons.
    #[serde(skip_serializing_if = "is_default")]
    pub reasoning: ReasoningParams,
    /// Limits and shape of the answer.
    #[serde(skip_serializing_if = "is_default")]
    pub output: OutputParams,
    /// How the provider handles the request.
    #[serde(skip_serializing_if = "is_default")]
    pub service: ServiceParams,
    /// Earlier turns that the server is expected to hold.
    #[serde(skip_serializing_if = "is_default")]
    pub continuation: Continuation,
    /// Whether the reply is streamed.
    #[serde(skip_serializing_if = "is_default")]
    pub stream: bool,
    /// What the host knows of the conversation's size. For routing; never sent.
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Option<Usage>,
    /// Unknown members.
    #[serde(skip_serializing_if = "is_default")]
    pub extensions: Option<ProviderExtensions>,
    /// Where the request came from.
    #[serde(rename = "source", skip_serializing_if = "is_default")]
    pub preservation: PreservationMetadata<LlmRequest>,
}

impl LlmRequest {
    /// The blocks of `instruction` and of the instructing messages that lead `messages`.
    pub fn instructions(&self) -> impl Iterator<Item = &Block> {
        let leading = self.messages.iter().take_while(|message| message.role.instructs());
        self.instruction
            .iter()
            .flat_map(|opening| &opening.content)
            .chain(leading.flat_map(Message::blocks))
    }

    /// The messages after the leading instructions.
    pub fn conversation(&self) -> &[Message] {
        &self.messages
            [self.messages.iter().take_while(|message| message.role.instructs()).count()..]
    }

    /// Whether tools are offered, in `tools` or within the conversation.
    pub fn offers_tools(&self) -> bool {
        let adds_tools = |block: &Block| matches!(&block.kind, BlockKind::Settings(change) if !change.add_tools.is_empty());
        !self.tools.is_empty() || self.messages.iter().flat_map(Message::blocks).any(adds_tools)
    }

    /// Puts `text` ahead of the caller's instructions.
    pub fn prepend_instruction(&mut self, text: impl Into<Text>) {
        let content = &mut self.instruction.get_or_insert_default().content;
        let at = usize::from(content.first().is_some_and(Block::is_billing_line));
        content.insert(at, Block::text(text));
    }

    /// Adds `text` as the user's last words, after everything that a provider may have cached.
    pub fn append_note(&mut self, text: impl Into<Text>) {
        match self.messages.last_mut() {
            Some(last) if last.role == Role::User => last.content.push(Block::text(text)),
            _ => self.messages.push(Message::text(Role::User, text)),
        }
    }

    /// Sets the output limit. A reasoning budget that would fill it shrinks to three quarters of it.
    pub fn limit_output(&mut self, tokens: u64) {
        self.output.max_tokens = Some(tokens);
        if let Some(budget) = self.reasoning.budget_tokens.as_mut().filter(|it| **it >= tokens) {
            *budget = tokens - tokens / 4;
        }
    }

    /// A rough size of the prompt in tokens, from the size of its text. No tokenizer is run.
    pub fn estimated_tokens(&self) -> u64 {
        // Most bodies have no escape with a shorter spelling. Their size is then known without
        // reading any text.
        let bytes = match self.preservation.body_if(|_| true) {
            Some(body) if !body.has_rare_escapes => self.prompt_bytes(<[u8]>::len),
            _ => self.prompt_bytes(shortest_len),
        };
        (bytes.div_ceil(BYTES_PER_TOKEN) + self.messages.len() * TOKENS_PER_ENTRY) as u64
    }

    fn prompt_bytes(&self, len: impl Fn(&[u8]) -> usize + Copy) -> usize {
        let opening = self.instruction.iter().flat_map(|opening| &opening.content);
        let opening = opening.map(|block| block_bytes(block, len));
        let measure = |blocks: &[Block]| content_bytes(blocks, len);
        let messages = self.messages.iter().map(|message| message.content.prompt_bytes(measure));
        let tools = self.tools.iter().map(|tool| tool_bytes(tool, len));
        opening.chain(messages).chain(tools).sum()
    }

    /// The body that this was decoded from, if nothing that is sent has changed but `model`.
    pub fn untouched_body(&self) -> Option<&Outline> {
        self.preservation.body_if(|decoded| self.sent_fields() == decoded.sent_fields())
    }

    fn sent_fields(&self) -> impl PartialEq {
        let Self {
            model: _,
            usage: _,
            preservation: _,
            instruction,
            messages,
            tools,
            tool_choice,
            parallel_tool_calls,
            sampling_params,
            reasoning,
            output,
            service,
            continuation,
            stream,
            extensions,
        } = self;
        let settings =
            (sampling_params, reasoning, output, service, continuation, stream, extensions);
        (settings, instruction, tools, tool_choice, parallel_tool_calls, messages)
    }
}

fn content_bytes(blocks: &[Block], len: impl Fn(&[u8]) -> usize + Copy) -> usize {
    blocks.iter().flat_map(Block::seen_through).map(|block| block_bytes(block, len)).sum()
}

fn block_bytes(block: &Block, len: impl Fn(&[u8]) -> usize + Copy) -> usize {
    match &block.kind {
        BlockKind::Text(text)
        | BlockKind::Refusal(text)
        | BlockKind::Reasoning(text)
        | BlockKind::ToolReference(text) => len(text.escaped()),
        BlockKind::Image(_) | BlockKind::Document(_) | BlockKind::Audio(_) => {
            TOKENS_PER_ATTACHMENT * BYTES_PER_TOKEN
        }
        BlockKind::ToolCall(call) => len(call.name.escaped()) + len(call.arguments.as_written()),
        BlockKind::ToolResult(result) => content_bytes(&result.content, len),
        BlockKind::Settings(change) => {
            change.add_tools.iter().map(|tool| tool_bytes(tool, len)).sum()
        }
        BlockKind::Opaque(_) => 0,
    }
}

fn tool_bytes(tool: &Tool, len: impl Fn(&[u8]) -> usize + Copy) -> usize {
    TOKENS_PER_ENTRY * BYTES_PER_TOKEN
        + len(tool.name.escaped())
        + tool.description.as_ref().map_or(0, |text| len(text.escaped()))
        + tool.parameters.as_ref().map_or(0, |schema| len(schema.as_bytes()))
        + tool.tools.iter().map(|tool| tool_bytes(tool, len)).sum::<usize>()
}
