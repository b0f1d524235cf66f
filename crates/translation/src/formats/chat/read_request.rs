//! Reads a Chat request.

use std::borrow::Cow;

use switchyard_protocol::json::{JsonError, Node, Writer};
use switchyard_protocol::{
    Arguments, Block, BlockKind, CallKind, InstructionBlock, LlmRequest, Media, MediaSource,
    Message, OutputFormat, ProviderExtensions, Role, Signature, Text, Tool, ToolCall, ToolChoice,
    ToolKind, ToolMode, ToolResult, WebSearch,
};

use super::{DETAILS, FORMAT, LEGACY, MAX_TOKENS, REASONING, WEB_SEARCH, call_signature};
use crate::envelope::Envelope;
use crate::envelope::carrier;
use crate::formats::responses::on_chat_path;
use crate::formats::{
    ITEM, LIST, MIXED_SHAPES, OTHER_SPELLING, image_or_pdf, note_spelling, opaque, openai,
    read_content, read_signature,
};

pub(super) fn request(body: Node<'_>) -> Result<LlmRequest, JsonError> {
    let has_messages = body.peek("messages").is_some_and(|list| list.items().next().is_some());
    if !has_messages && on_chat_path::has_input(body) {
        return responses_shaped(body);
    }
    let mut request = LlmRequest {
        model: body.optional("model")?,
        sampling_params: openai::read_sampling(body)?,
        stream: body.optional("stream")?.unwrap_or(false),
        tool_choice: tool_choice(body),
        ..LlmRequest::default()
    };
    conversation(body, &mut request)?;
    let is_legacy = tools(body, &mut request.tools)?;

    // The legacy reply has room for one call. What such a caller states stays an unknown member.
    request.parallel_tool_calls =
        if is_legacy { Some(false) } else { body.optional("parallel_tool_calls")? };

    let spellings = settings(body, &mut request)?;
    let user = openai::read_service(body, &mut request.service)?;
    let has_flat_tool =
        body.list("tools")?.any(|tool| !is_nested(tool) && on_chat_path::is_flat(tool));

    request.extensions = body.unread(&FORMAT);
    let more = [user, is_legacy.then_some(LEGACY), has_flat_tool.then_some(MIXED_SHAPES)];
    for spelling in spellings.into_iter().chain(more.into_iter().flatten()) {
        note_spelling(&mut request.extensions, &FORMAT, spelling);
    }
    Ok(request)
}

/// Reads the settings that Responses spells differently, and returns how they were spelled.
fn settings(body: Node<'_>, request: &mut LlmRequest) -> Result<Vec<&'static str>, JsonError> {
    let limit = openai::first_of(body, &MAX_TOKENS);
    // llama.cpp takes -1 for no limit.
    request.output.max_tokens = limit
        .filter(|(_, limit)| limit.to() != Some(-1.0))
        .map(|(_, limit)| limit.read())
        .transpose()?;
    request.output.stop = match body.get("stop") {
        Some(stop) => stop.to().map_or_else(|| stop.read(), |one| Ok(vec![one]))?,
        None => Vec::new(),
    };
    request.output.format = output_format(body)?;
    request.output.verbosity = body.optional("verbosity")?;
    if let Some(options) = body.enter("stream_options")? {
        request.service.stream_usage = options.optional("include_usage")?;
    }
    let (reasoning, mut spellings) = super::reasoning::read(body)?;
    request.reasoning = reasoning;
    spellings.extend(limit.map(|(name, _)| name));
    Ok(spellings)
}

/// A body with the conversation of Responses, and settings and tools in either format's shape.
fn responses_shaped(body: Node<'_>) -> Result<LlmRequest, JsonError> {
    // These are read first, so that they are not left among the unknown members.
    body.mark_read("messages");
    let mut own = LlmRequest { tool_choice: tool_choice(body), ..LlmRequest::default() };
    settings(body, &mut own)?;
    let mut request = on_chat_path::request(body, |node| match is_nested(node) {
        true => tool(node),
        false => on_chat_path::tool(node),
    })?;
    request.tool_choice = request.tool_choice.or(own.tool_choice);
    own.output.max_tokens = request.output.max_tokens.or(own.output.max_tokens);
    own.output.format = request.output.format.or(own.output.format);
    own.output.verbosity = request.output.verbosity.or(own.output.verbosity);
    own.reasoning.visible = request.reasoning.visible.or(own.reasoning.visible);
    (request.output, request.reasoning) = (own.output, own.reasoning);
    request.service.stream_usage = own.service.stream_usage;
    note_spelling(&mut request.extensions, &FORMAT, MIXED_SHAPES);
    Ok(request)
}

fn conversation(body: Node<'_>, request: &mut LlmRequest) -> Result<(), JsonError> {
    let messages = body.required::<Node>("messages")?.array()?;
    request.messages.reserve(messages.items().count());
    // Legacy calls have no ids, so each is named after its place.
    let mut legacy_id = Text::default();
    for (place, node) in messages.items().enumerate() {
        if node.peek("function_call").is_some() {
            legacy_id = format!("call_{place}").into();
        }
        let message = message(node.object()?, &legacy_id)?;
        if place == 0 && message.role.instructs() && message.name.is_none() {
            let mut opening = InstructionBlock::new(message.content);
            (opening.role, opening.extensions) = (message.role, message.extensions);
            request.instruction = Some(opening);
        } else {
            request.messages.push(message);
        }
    }
    if let Some(last) = request.messages.last_mut().filter(|last| last.role == Role::Assistant) {
        let is_marked = messages
            .items()
            .last()
            .and_then(|last| last.peek("prefix"))
            .or(body.peek("continue_final_message"));
        last.prefill = is_marked.and_then(Node::to) == Some(true);
    }
    Ok(())
}

fn message(node: Node<'_>, legacy_id: &Text) -> Result<Message, JsonError> {
    let role: Cow<str> = node.required("role")?;
    let content = node.get("content");
    let blocks = read_content(content, part)?;
    let mut message = match (&*role, openai::read_role(&role)) {
        ("tool", _) => Message::new(
            Role::Tool,
            vec![ToolResult::new(node.required::<Text>("tool_call_id")?, blocks).into()],
        ),
        ("function", _) => {
            Message::new(Role::Tool, vec![ToolResult::new(legacy_id.clone(), blocks).into()])
        }
        (_, Some(Role::Assistant)) => {
            Message::new(Role::Assistant, assistant_turn(node, blocks, legacy_id)?)
        }
        (_, Some(role)) => Message::new(role, blocks),
        (other, None) => {
            let mut whole = opaque(&FORMAT, &format!("role: {other}"), node, None);
            note_spelling(&mut whole.extensions, &FORMAT, ITEM);
            return Ok(Message::new(Role::User, vec![whole]));
        }
    };
    if message.role != Role::Tool {
        message.name = node.optional("name")?;
    }
    message.extensions = node.unread(&FORMAT);
    if content.is_some_and(Node::is_array) {
        note_spelling(&mut message.extensions, &FORMAT, LIST);
    }
    Ok(message)
}

fn assistant_turn(
    node: Node<'_>,
    said: Vec<Block>,
    legacy_id: &Text,
) -> Result<Vec<Block>, JsonError> {
    let mut blocks = reasoning(node);
    blocks.extend(said);
    blocks.extend(node.optional("refusal")?.map(|words| Block::from(BlockKind::Refusal(words))));
    for call in node.list("tool_calls")? {
        blocks.push(tool_call(call.object()?)?);
    }
    if let Some(call) = node.enter("function_call")? {
        blocks.push(
            ToolCall::new(legacy_id.clone(), call.required::<Text>("name")?, arguments(call))
                .into(),
        );
    }
    Ok(blocks)
}

/// The turn's reasoning text with any server's own details, and then a block for each envelope.
fn reasoning(node: Node<'_>) -> Vec<Block> {
    let member =
        REASONING.into_iter().find(|name| node.peek(name).and_then(Node::to::<Cow<str>>).is_some());
    let envelope =
        |detail: &Node<'_>| detail.peek("data").and_then(Node::to).filter(Envelope::wraps);
    let details = node.get_if(DETAILS, Node::is_array);
    let (ours, theirs): (Vec<_>, Vec<_>) =
        details.into_iter().flat_map(Node::items).partition(|detail| envelope(detail).is_some());

    let mut blocks = Vec::new();
    if member.is_some() || !theirs.is_empty() {
        let mut block = Block::reasoning(
            member.and_then(|member| node.find::<Text>(member)).unwrap_or_default(),
        );
        if !theirs.is_empty() {
            let details: Vec<_> = theirs.into_iter().map(Node::raw).collect();
            block
                .extensions
                .insert(ProviderExtensions::new(FORMAT.clone()))
                .insert(DETAILS, Writer::value(&details[..]));
        }
        if member == Some(REASONING[1]) {
            note_spelling(&mut block.extensions, &FORMAT, REASONING[1]);
        }
        blocks.push(block);
    }
    blocks.extend(
        ours.iter()
            .filter_map(envelope)
            .map(|envelope| carrier(Signature::new(FORMAT.clone(), envelope))),
    );
    blocks
}

fn tool_call(node: Node<'_>) -> Result<Block, JsonError> {
    let id: Text = node.optional("id")?.unwrap_or_default();
    node.mark_read("type");
    let mut block = Block::from(match node.enter("custom")? {
        Some(custom) => {
            let mut call = ToolCall::new(
                id,
                custom.required::<Text>("name")?,
                custom.required::<Text>("input")?,
            );
            call.kind = CallKind::Freeform;
            call
        }
        None => {
            let function = node.enter("function")?.ok_or_else(|| node.missing("function"))?;
            ToolCall::new(id, function.required::<Text>("name")?, arguments(function))
        }
    });
    block.signature = read_signature(&FORMAT, call_signature(node));
    block.extensions = node.unread(&FORMAT);
    Ok(block)
}

/// Some servers write the arguments as an object, and their callers send that back.
pub(super) fn arguments(function: Node<'_>) -> Arguments {
    let given = function.get("arguments");
    given
        .map(|given| given.to::<Text>().map_or_else(|| given.raw().into(), Arguments::from))
        .unwrap_or_default()
}

fn part(node: Node<'_>) -> Result<Block, JsonError> {
    let name: Cow<str> = node.required("type")?;
    let inner = |name| node.enter(name)?.ok_or_else(|| node.missing(name));
    let kind = match &*name {
        "text" => Some(BlockKind::Text(node.required("text")?)),
        "refusal" => Some(BlockKind::Refusal(node.required("refusal")?)),
        "image_url" => Some(image_or_pdf(match node.find("image_url") {
            Some(url) => openai::read_url(url),
            None => {
                let image = inner("image_url")?;
                let mut media = openai::read_url(image.required("url")?);
                media.detail = image.optional("detail")?;
                media
            }
        })),
        // Mistral takes the data alone, with no format.
        "input_audio" => Some(BlockKind::Audio(Box::new(match node.find("input_audio") {
            Some(data) => Media::new(MediaSource::Base64(data)),
            None => {
                let audio = inner("input_audio")?;
                let mut media = Media::new(MediaSource::Base64(audio.required("data")?));
                let format = audio.optional::<String>("format")?;
                media.media_type =
                    format.map(|format| format!("audio/{}", format.replace("mp3", "mpeg")).into());
                media
            }
        }))),
        "file" => node
            .enter("file")?
            .map(openai::read_file)
            .transpose()?
            .flatten()
            .map(BlockKind::Document),
        _ => None,
    };
    let Some(mut block) = kind.map(Block::from) else {
        return Ok(opaque(&FORMAT, &name, node, None));
    };
    block.cache = openai::read_marker(node, &FORMAT);
    block.extensions = node.unread(&FORMAT);
    if name == "image_url" && matches!(block.kind, BlockKind::Document(_)) {
        note_spelling(&mut block.extensions, &FORMAT, OTHER_SPELLING);
    }
    Ok(block)
}

/// Returns whether the tools were legacy functions.
fn tools(body: Node<'_>, tools: &mut Vec<Tool>) -> Result<bool, JsonError> {
    for node in body.list("tools")? {
        tools.push(tool(node.object()?)?);
    }
    let is_legacy = tools.is_empty() && body.peek(LEGACY).is_some();
    for function in body.list(LEGACY)? {
        let mut tool = Tool::default();
        openai::read_tool_definition(function, &mut tool)?;
        tool.extensions = function.unread(&FORMAT);
        tools.push(tool);
    }
    if let Some(options) = body.get(WEB_SEARCH).map(Node::object).transpose()? {
        let (mut tool, mut limits) =
            (Tool::new(ToolKind::WebSearch, WEB_SEARCH), WebSearch::default());
        limits.location =
            options.get("user_location").and_then(|location| location.find("approximate"));
        (tool.web_search, tool.extensions) = (Some(Box::new(limits)), options.unread(&FORMAT));
        tools.push(tool);
    }
    Ok(is_legacy)
}

fn is_nested(tool: Node<'_>) -> bool {
    tool.peek("function").or_else(|| tool.peek("custom")).is_some()
}

fn tool(node: Node<'_>) -> Result<Tool, JsonError> {
    let mut tool = Tool::default();
    if let Some(function) = node.enter("function")? {
        node.mark_read("type");
        openai::read_tool_definition(function, &mut tool)?;
    } else if let Some(custom) = node.enter("custom")? {
        node.mark_read("type");
        openai::read_tool_definition(custom, &mut tool)?;
        tool.kind = ToolKind::Freeform;
        if let Some(grammar) = custom.peek("format").and_then(|format| format.get("grammar")) {
            custom.mark_read("format");
            tool.grammar = Some(openai::read_grammar(grammar)?);
        }
    } else if on_chat_path::is_flat(node) {
        return on_chat_path::tool(node);
    } else {
        let name: Text = node.peek("type").ok_or_else(|| node.missing("type"))?.read()?;
        if name == "function" {
            return Err(node.missing("function"));
        }
        tool = Tool::new(ToolKind::Hosted, name);
    }
    tool.extensions = node.unread(&FORMAT);
    Ok(tool)
}

/// A choice in any other shape stays an unknown member.
fn tool_choice(body: Node<'_>) -> Option<ToolChoice> {
    let member =
        ["tool_choice", "function_call"].into_iter().find(|name| body.peek(name).is_some())?;
    let node = body.peek(member)?;
    let name = |tool: Node<'_>| {
        tool.get("function").or(tool.get("custom")).unwrap_or(tool).find::<Text>("name")
    };
    let mut choice = openai::read_tool_mode(node).or_else(|| match node.get("allowed_tools") {
        Some(subset) => {
            let mut choice = openai::read_tool_mode(subset.get("mode")?)?;
            choice.allowed = subset.find_list("tools").map(name).collect::<Option<_>>()?;
            Some(choice)
        }
        None => {
            let mut choice = ToolChoice::from(ToolMode::Required);
            choice.name = Some(name(node)?);
            Some(choice)
        }
    })?;
    node.mark_read("type");
    body.mark_read(member);
    choice.extensions = node.unread(&FORMAT);
    Some(choice)
}

fn output_format(body: Node<'_>) -> Result<Option<OutputFormat>, JsonError> {
    let Some(node) = body.peek("response_format") else { return Ok(None) };
    let mut format = match &*node.required::<Cow<str>>("type")? {
        "json_object" => OutputFormat::default(),
        "json_schema" => openai::read_schema(
            node.enter("json_schema")?.ok_or_else(|| node.missing("json_schema"))?,
        )?,
        _ => return Ok(None),
    };
    body.mark_read("response_format");
    format.extensions = node.unread(&FORMAT);
    Ok(Some(format))
}
