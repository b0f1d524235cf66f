//! What other formats, and routing, get in place of the items that only Responses has.

use switchyard_protocol::json::{JsonError, Node};
use switchyard_protocol::{
    Block, CallKind, RawJson, Role, SettingsChange, Text, Tool, ToolCall, ToolResult,
};

use super::TOOL_SEARCH;
use super::compaction::TRIGGER;
use super::read_items::part;
use super::read_request::{output_format, tool};
use crate::formats::DIGEST_CHARS;

/// OpenAI encrypts in the Fernet format, whose version and time begin like this in base64.
const CIPHERTEXT_START: &str = "gAAAAA";

/// Who an item of this type speaks for.
pub(super) fn role(name: &str, node: Node<'_>) -> Role {
    match name {
        "additional_tools" | "configuration_update" => Role::Developer,
        "current_time_reminder" | "clock_call_output" | "reasoning_deadline" => Role::Developer,
        "context_compaction" if is_empty_compaction(node) => Role::Developer,
        "tool_search_output" if is_hosted(node) => Role::Assistant,
        // The provider ran these within the model's turn.
        "multi_agent_call_output" | "program" | "program_output" => Role::Assistant,
        _ if name.ends_with("_output") || name == "mcp_approval_response" => Role::Tool,
        _ if name.ends_with("_call") || name.starts_with("mcp_") || name == "reasoning" => {
            Role::Assistant
        }
        _ => Role::User,
    }
}

pub(super) fn of(name: &str, node: Node<'_>) -> Result<Option<Vec<Block>>, JsonError> {
    let call_id = node.find::<Text>("call_id").or_else(|| node.find("id")).unwrap_or_default();
    let call = |name: &str, member| {
        ToolCall::new(
            call_id.clone(),
            name,
            node.find::<RawJson>(member).map(|given| given.to_text()).unwrap_or_default(),
        )
    };
    let result = |content, is_error| {
        let mut result = ToolResult::new(call_id.clone(), content);
        result.is_error = is_error;
        result
    };
    let output = || Vec::from_iter(node.find::<Text>("output").map(Block::text));
    let block: Block = match name {
        "agent_message" => return agent_message(node),
        "additional_tools" => added(node, "tools")?.into(),
        "configuration_update" => configuration(node)?.into(),
        "tool_search_call" if is_hosted(node) => return Ok(Some(Vec::new())),
        "tool_search_call" => {
            let mut search = call(TOOL_SEARCH, "arguments");
            search.kind = CallKind::Search;
            search.into()
        }
        "tool_search_output" if is_hosted(node) => added(node, "tools")?.into(),
        "tool_search_output" => match added(node, "tools")? {
            found if found.add_tools.is_empty() => {
                result(vec![Block::text("No tools were found.")], false).into()
            }
            found => result(vec![found.into()], false).into(),
        },
        "shell_call" => call("shell", "action").into(),
        "local_shell_call" => call("local_shell_call", "action").into(),
        "apply_patch_call" => call("apply_patch", "operation").into(),
        "shell_call_output" => {
            let ShellOutput { content, is_error } = shell_output(node);
            result(content, is_error).into()
        }
        "local_shell_call_output" => result(output(), false).into(),
        "apply_patch_call_output" => {
            result(output(), node.peek("status").is_some_and(|status| status.is("failed"))).into()
        }
        "web_search_call"
        | "file_search_call"
        | "code_interpreter_call"
        | "image_generation_call"
        | "mcp_call"
        | "mcp_approval_request"
        | "multi_agent_call"
        | "program" => digest(name, node),
        "program_output" => outcome(node.find("result")),
        "multi_agent_call_output" => {
            let texts: Vec<Text> =
                node.find_list("output").filter_map(|part| part.find("text")).collect();
            outcome(Some(Text::join(&texts, "\n")))
        }
        "current_time_reminder" => time(node.find("current_time")),
        "clock_call_output" => time(node.find("output")),
        "context_compaction" if is_empty_compaction(node) => return Ok(Some(Vec::new())),
        "mcp_list_tools"
        | "mcp_approval_response"
        | "clock_call"
        | "reasoning_deadline"
        | TRIGGER => {
            return Ok(Some(Vec::new()));
        }
        _ => return Ok(None),
    };
    Ok(Some(vec![block]))
}

/// What one agent says to another. Codex files a job as encrypted even if its model wrote it in the
/// clear, as all but OpenAI's do.
fn agent_message(node: Node<'_>) -> Result<Option<Vec<Block>>, JsonError> {
    let mut blocks = Vec::new();
    for given in node.list("content")? {
        blocks.push(match given.find::<Text>("encrypted_content") {
            Some(text) if text.starts_with(CIPHERTEXT_START) => return Ok(None),
            Some(text) => Block::text(text),
            None => part(given)?,
        });
    }
    Ok(Some(blocks))
}

/// Codex marks the place of a compaction with such an item.
fn is_empty_compaction(item: Node<'_>) -> bool {
    item.peek("encrypted_content").is_none()
}

fn is_hosted(search: Node<'_>) -> bool {
    search
        .peek("execution")
        .map_or_else(|| search.peek("call_id").is_none(), |execution| !execution.is("client"))
}

/// Tools that the conversation adds are visible from then on.
fn added(holder: Node<'_>, member: &str) -> Result<SettingsChange, JsonError> {
    fn reveal(tool: &mut Tool) {
        tool.deferred = false;
        tool.tools.iter_mut().for_each(reveal);
    }
    let mut change = SettingsChange::default();
    change.add_tools = holder.list(member)?.map(tool).collect::<Result<_, _>>()?;
    if holder.peek("type").is_some_and(|kind| kind.is("tool_search_output")) {
        change.add_tools.iter_mut().for_each(reveal);
    }
    Ok(change)
}

fn configuration(node: Node<'_>) -> Result<SettingsChange, JsonError> {
    let mut change = SettingsChange::default();
    if let Some(tools) = node.get("tools") {
        let replaces = tools.peek("replace").is_some();
        change = added(tools, if replaces { "replace" } else { "add" })?;
        change.clear_tools = replaces;
        change.remove_tools = tools
            .find_list("remove")
            .filter_map(|gone| gone.find("name").or_else(|| gone.find("type")))
            .collect();
    }
    change.effort = node
        .get("reasoning")
        .and_then(|reasoning| reasoning.find::<String>("effort"))
        .map(Into::into);
    change.format = node.get("text").map(output_format).transpose()?.flatten();
    Ok(change)
}

struct ShellOutput {
    /// The output of each command.
    content: Vec<Block>,
    /// A command timed out, or failed and wrote to its standard error.
    is_error: bool,
}

fn shell_output(node: Node<'_>) -> ShellOutput {
    let (mut content, mut is_error) = (Vec::new(), false);
    for command in node.find_list("output") {
        let [stdout, stderr] = ["stdout", "stderr"]
            .map(|name| command.find::<Text>(name).filter(|text| !text.is_empty()));
        let outcome = command.get("outcome");
        let code = outcome
            .and_then(|outcome| outcome.find::<f64>("exit_code"))
            .filter(|code| *code != 0.0);
        let timed_out =
            outcome.and_then(|outcome| outcome.peek("type")).is_some_and(|kind| kind.is("timeout"));
        is_error |= timed_out || (code.is_some() && stderr.is_some());
        let ending = code
            .map(|code| format!("exit code {code}").into())
            .or(timed_out.then(|| "timed out".into()));
        content.extend([stdout, stderr, ending].into_iter().flatten().map(Block::text));
    }
    ShellOutput { content, is_error }
}

fn digest(name: &str, node: Node<'_>) -> Block {
    let action = node.get("action").filter(|action| action.is_object()).unwrap_or(node);
    let verb = (name == "multi_agent_call").then_some("action");
    let details = ["name", "query", "queries", "url", "code", "arguments", "output", "outputs"];
    let details = verb.into_iter().chain(details).filter_map(|member| action.get(member));
    let details: Vec<_> = details
        .map(|detail| detail.to::<String>().unwrap_or_else(|| detail.raw().as_str().to_owned()))
        .collect();
    Block::text(format!(
        "[Used {}: {:.DIGEST_CHARS$}]",
        name.trim_end_matches("_call"),
        details.join(" ")
    ))
}

fn outcome(text: Option<Text>) -> Block {
    Block::text(format!("[Result: {:.DIGEST_CHARS$}]", text.unwrap_or_default().to_str()))
}

fn time(timestamp: Option<Text>) -> Block {
    Block::text(format!(
        "[Current time: {:.DIGEST_CHARS$}]",
        timestamp.unwrap_or_default().to_str()
    ))
}
