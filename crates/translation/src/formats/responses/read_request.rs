//! Reads a Responses request.

use std::borrow::Cow;

use switchyard_protocol::json::{JsonError, Node};
use switchyard_protocol::{
    Block, BlockKind, InstructionBlock, LlmRequest, Message, OutputFormat, Role, Text, Tool,
    ToolChoice, ToolKind, ToolMode, WebSearch,
};

use super::read_items::{item, part};
use super::{FORMAT, TOOL_SEARCH, compaction, stand_ins};
use crate::formats::{ITEM, STRING, note_spelling, opaque, openai, read_content, read_name};

/// Each part of a message is stored with its phase.
const MOST_PHASE_BYTES: usize = 64;

pub(super) fn request(body: Node<'_>) -> Result<LlmRequest, JsonError> {
    request_with(body, tool)
}

/// Reads a request whose tools `tool` reads.
pub(super) fn request_with(
    body: Node<'_>,
    tool: fn(Node<'_>) -> Result<Tool, JsonError>,
) -> Result<LlmRequest, JsonError> {
    let mut request = LlmRequest {
        model: body.optional("model")?,
        instruction: body.optional::<Text>("instructions")?.map(InstructionBlock::text),
        messages: conversation(body)?,
        tools: body.list("tools")?.map(tool).collect::<Result<_, _>>()?,
        tool_choice: tool_choice(body),
        parallel_tool_calls: body.optional("parallel_tool_calls")?,
        sampling_params: openai::read_sampling(body)?,
        stream: body.optional("stream")?.unwrap_or(false),
        ..LlmRequest::default()
    };
    request.output.max_tokens = body.optional("max_output_tokens")?;
    if let Some(options) = body.enter("prompt_cache_options")?
        && options.find("prewarm") == Some(true)
    {
        request.output.max_tokens = Some(0);
    }
    if let Some(text) = body.enter("text")? {
        request.output.format = output_format(text)?;
        request.output.verbosity = text.optional("verbosity")?;
    }
    if let Some(reasoning) = body.enter("reasoning")? {
        request.reasoning.effort = reasoning.optional::<String>("effort")?.map(Into::into);
        request.reasoning.visible = reasoning.peek("summary").map(|summary| !summary.is("none"));
    }
    request.continuation.previous_response = body.optional("previous_response_id")?;
    if let Some(conversation) = body.get("conversation") {
        request.continuation.conversation =
            Some(conversation.to().map_or_else(|| conversation.required("id"), Ok)?);
    }
    let user = openai::read_service(body, &mut request.service)?;
    request.extensions = body.unread(&FORMAT);
    if let Some(spelling) = user {
        note_spelling(&mut request.extensions, &FORMAT, spelling);
    }
    Ok(request)
}

/// Neighbouring items of the assistant form one turn, with at most one message item in it.
fn conversation(body: Node<'_>) -> Result<Vec<Message>, JsonError> {
    let Some(input) = body.get("input") else {
        let is_held = ["previous_response_id", "conversation", "prompt"]
            .iter()
            .any(|name| body.peek(name).is_some());
        return if is_held { Ok(Vec::new()) } else { Err(body.missing("input")) };
    };
    if let Some(text) = input.to::<Text>() {
        return Ok(vec![Message::text(Role::User, text)]);
    }
    if !input.is_array() {
        return Err(input.expected("a string or an array"));
    }
    let mut messages: Vec<Message> = Vec::with_capacity(input.items().count());
    let mut turn_has_message = false;
    for node in input.items() {
        let Entry { message, is_message } = entry(node.object()?)?;
        let joins = message.role == Role::Assistant
            && !(is_message && (turn_has_message || message.content.is_empty()));
        match messages
            .last_mut()
            .filter(|turn| joins && turn.role == Role::Assistant && !turn.content.is_empty())
        {
            Some(turn) => {
                // Most turns are a text and a call, and a vector would make room for four.
                if turn.content.len() == 1 {
                    turn.content.reserve_exact(message.content.len());
                }
                turn.content.extend(message.content);
                turn.extensions = turn.extensions.take().or(message.extensions);
                turn_has_message |= is_message;
            }
            None => {
                turn_has_message = is_message;
                messages.push(message);
            }
        }
    }
    Ok(messages)
}

/// One item of `input`.
struct Entry {
    message: Message,
    /// It is a message item, and not a call, a result or the like.
    is_message: bool,
}

fn entry(node: Node<'_>) -> Result<Entry, JsonError> {
    let name = match node.get("type") {
        Some(name) => read_name(name, &["message", "function_call", "function_call_output"])?,
        None if node.peek("role").is_none() && node.peek("id").is_some() => "item_reference".into(),
        None => "message".into(),
    };
    if name != "message" {
        let block = compaction::open(&name, node)?.map_or_else(|| item(&name, node), Ok)?;
        let message = Message::new(stand_ins::role(&name, node), vec![block]);
        return Ok(Entry { message, is_message: false });
    }
    let role: Cow<str> = node.required("role")?;
    let Some(role) = openai::read_role(&role) else {
        let mut whole = opaque(&FORMAT, &format!("role: {role}"), node, None);
        note_spelling(&mut whole.extensions, &FORMAT, ITEM);
        return Ok(Entry { message: Message::new(Role::User, vec![whole]), is_message: false });
    };
    let content: Node = node.required("content")?;
    let mut message = Message::new(role, read_content(Some(content), part)?);
    let phase: Option<Text> = node.optional("phase")?;
    if phase.as_ref().is_some_and(|phase| phase.escaped().len() > MOST_PHASE_BYTES) {
        let given: Node = node.required("phase")?;
        return Err(given.expected(&format!("a name of at most {MOST_PHASE_BYTES} bytes")));
    }
    let said = message
        .content
        .iter_mut()
        .filter(|block| matches!(block.kind, BlockKind::Text(_) | BlockKind::Refusal(_)));
    said.for_each(|block: &mut Block| block.phase = phase.clone());
    message.extensions = node.unread(&FORMAT);
    if !content.is_array() {
        note_spelling(&mut message.extensions, &FORMAT, STRING);
    }
    Ok(Entry { message, is_message: true })
}

pub(super) fn tool(node: Node<'_>) -> Result<Tool, JsonError> {
    let name: Cow<str> = node.object()?.peek("type").ok_or_else(|| node.missing("type"))?.read()?;
    let is_live = node.peek("external_web_access").and_then(Node::to) != Some(false);
    let kind = match &*name {
        "function" => ToolKind::Function,
        "custom" => ToolKind::Freeform,
        "namespace" => ToolKind::Namespace,
        TOOL_SEARCH if node.peek("execution").is_some_and(|execution| execution.is("client")) => {
            ToolKind::Search
        }
        TOOL_SEARCH => ToolKind::HostedSearch,
        "shell" | "local_shell" | "apply_patch" | "computer" | "computer_use_preview" => {
            ToolKind::Builtin
        }
        // No other provider can keep a search to cached pages.
        name if name.starts_with("web_search") && is_live => ToolKind::WebSearch,
        _ => ToolKind::Hosted,
    };
    let mut tool = Tool::new(kind, &*name);
    match kind {
        ToolKind::Function | ToolKind::Freeform | ToolKind::Namespace => {
            node.mark_read("type");
            openai::read_tool_definition(node, &mut tool)?;
            tool.deferred = node.optional("defer_loading")?.unwrap_or(false);
            tool.tools = node.list("tools")?.map(self::tool).collect::<Result<_, _>>()?;
            let is_grammar =
                |format: Node<'_>| format.peek("type").is_some_and(|kind| kind.is("grammar"));
            tool.grammar =
                node.get_if("format", is_grammar).map(openai::read_grammar).transpose()?;
        }
        ToolKind::Search => {
            (tool.description, tool.parameters) =
                (node.optional("description")?, node.optional("parameters")?)
        }
        ToolKind::WebSearch => {
            let mut limits = WebSearch::default();
            if let Some(filters) = node.enter("filters")? {
                limits.allowed_domains = filters.optional("allowed_domains")?.unwrap_or_default();
            }
            limits.location = node.optional("user_location")?;
            tool.web_search = Some(Box::new(limits));
        }
        _ => {}
    }
    tool.extensions = node.unread(&FORMAT);
    Ok(tool)
}

/// A choice in any other shape stays an unknown member.
fn tool_choice(body: Node<'_>) -> Option<ToolChoice> {
    let node = body.peek("tool_choice")?;
    let name = |tool: Node<'_>| match &*tool.find::<Cow<str>>("type")? {
        "function" | "custom" if tool.peek("namespace").is_none() => tool.find::<Text>("name"),
        kind => (tool.members().count() == 1).then(|| kind.into()),
    };
    let mut choice = openai::read_tool_mode(node).or_else(|| match node.get("mode") {
        Some(mode) => {
            let mut choice = openai::read_tool_mode(mode)?;
            choice.allowed = node.find_list("tools").map(name).collect::<Option<_>>()?;
            Some(choice)
        }
        None => {
            let mut choice = ToolChoice::from(ToolMode::Required);
            choice.name = Some(name(node)?);
            Some(choice)
        }
    })?;
    node.mark_read("type");
    body.mark_read("tool_choice");
    choice.extensions = node.unread(&FORMAT);
    Some(choice)
}

pub(super) fn output_format(text: Node<'_>) -> Result<Option<OutputFormat>, JsonError> {
    let Some(node) = text.peek("format") else { return Ok(None) };
    let format = match &*node.required::<Cow<str>>("type")? {
        "text" => None,
        "json_object" => Some(OutputFormat::default()),
        "json_schema" => Some(openai::read_schema(node)?),
        _ => return Ok(None),
    };
    text.mark_read("format");
    Ok(format.map(|mut format| {
        format.extensions = node.unread(&FORMAT);
        format
    }))
}
