//! Made-up agents at work on made-up models, so that the dashboard has something to show.

use std::time::Duration;

use switchyard_protocol::WireFormat::AnthropicMessages;
use switchyard_protocol::{
    Block, InstructionBlock, LlmError, LlmRequest, Message, Role, Tool, ToolCall, ToolKind,
    ToolResult,
};
use tokio::time::sleep;

use super::caller::Agent;
use super::clock::RewoundClock;
use super::provider::{INSTRUCTION, LAST_RESULT, SHELL};
use super::team::{KEY_HEADER, WORKERS, secret};

/// The routes of this traffic. Their targets call the scripted provider through these clients.
pub(super) fn tables(provider_url: &str) -> String {
    format!("{TABLES}check = {{ url = '{provider_url}/check' }}\n")
}

/// Prompts are recorded so that the dashboard shows them, and the provider's words in an error.
const TABLES: &str = "
[ledger]
record_prompts = true

[targets.large]
id = 'demo-large'
llm_client = 'messages'
price = { input = 5.0, output = 25.0, cached_input = 0.5, cache_write = 6.25 }

[targets.medium]
id = 'demo-medium'
deployments = [{ llm_client = 'responses', name = 'east' }, { llm_client = 'responses', name = 'west' }]
price = { input = 2.0, output = 10.0, cached_input = 0.2 }

[targets.small]
id = 'demo-small'
llm_client = 'chat'
price = { input = 0.8, output = 4.0, cached_input = 0.08 }

[routes.review]
id = 'review'
type = 'passthrough'
target = 'medium'
fallbacks = ['large']

[routes.auto]
id = 'auto'
type = 'auto'
capable_target = 'large'
efficient_target = 'small'
holdout = { share = 0.15 }
";

const TASKS: [&str; 7] = [
    "fix-parser",
    "add-retries",
    "speed-up-index",
    "port-tests",
    "trace-leak",
    "bump-deps",
    "split-module",
];
/// How many conversations begin in each hour of the day that is played back.
const DAY: [usize; 23] = [1, 1, 0, 0, 1, 1, 1, 2, 2, 3, 2, 1, 2, 3, 3, 2, 2, 1, 1, 2, 2, 3, 2];
const HOUR_SECONDS: u64 = 3600;
const TURN_SECONDS: u64 = 25;
const BREAK_SECONDS: u64 = 600;
const LIVE_PAUSE: Duration = Duration::from_secs(2);

/// Plays a day of work at speed, with the ledger's clock set back, and then goes on in real time.
pub(super) async fn play(agent: &Agent, clock: &RewoundClock) -> anyhow::Result<()> {
    let mut number = 0;
    for (hour, conversations) in DAY.into_iter().enumerate() {
        for _ in 0..conversations {
            clock.set_behind((DAY.len() - hour) as u64 * HOUR_SECONDS);
            let pass = async |seconds| clock.advance(seconds);
            converse(agent, number, pass).await?;
            number += 1;
        }
    }
    clock.set_behind(0);
    loop {
        converse(agent, number, async |_| sleep(LIVE_PAUSE).await).await?;
        number += 1;
    }
}

/// `number` decides the conversation's length and its mishaps. `pass` lets some seconds go by.
async fn converse(agent: &Agent, number: usize, pass: impl AsyncFn(u64)) -> anyhow::Result<()> {
    let name = format!("{}-{}", TASKS[number % TASKS.len()], number + 1);
    let route = if number % 4 == 2 { "review" } else { "auto" };
    let mut request = LlmRequest {
        instruction: Some(InstructionBlock::text(INSTRUCTION.repeat(2000))),
        messages: vec![Message::text(Role::User, name.clone())],
        tools: vec![Tool::new(ToolKind::Function, SHELL)],
        stream: true,
        ..LlmRequest::default()
    };
    request.output.max_tokens = Some(4096);
    let (key, project) = WORKERS[number % WORKERS.len()];
    let headers = vec![(KEY_HEADER, secret(key)), ("x-switchyard-project", project.to_owned())];
    let (agent, turns) = (Agent { headers, ..agent.clone() }, 7 + number * 5 % 7);
    for turn in 0..turns {
        if let Err(error) = agent.ask(AnthropicMessages, route, &name, request.clone()).await {
            // A spent budget or a scripted failure ends this conversation, and not the demo.
            let is_reply = error.downcast_ref::<LlmError>().is_some_and(|it| it.body().is_some());
            pass(TURN_SECONDS).await;
            return if is_reply { Ok(()) } else { Err(error) };
        }
        let (command, output) = match (number % 3, turn) {
            _ if turn + 2 == turns => ("make todo", LAST_RESULT.to_owned()),
            (0, 3) => ("make", "cc1: out of memory allocating 65536 bytes".to_owned()),
            _ => ("sed -i s/old/new/ src/lib.rs", "pub fn parse() {}\n".repeat(300 + turn * 40)),
        };
        let id = format!("call_{turn}");
        let call = ToolCall::new(id.clone(), SHELL, &*format!(r#"{{"command":"{command}"}}"#));
        let result = ToolResult::new(id, vec![Block::text(output)]);
        request.messages.push(Message::new(Role::Assistant, vec![call.into()]));
        request.messages.push(Message::new(Role::Tool, vec![result.into()]));
        match (number % 9, turn) {
            (1, 4) => request.tools.push(Tool::new(ToolKind::Function, "Search")),
            (2, 5) => request.prepend_instruction("Today is another day."),
            (4, 5) => request.messages[2] = Message::new(Role::Tool, vec![cleared("call_0")]),
            (7, 3) => pass(BREAK_SECONDS).await,
            _ => {}
        }
        pass(TURN_SECONDS).await;
    }
    Ok(())
}

fn cleared(call_id: &str) -> Block {
    ToolResult::new(call_id, vec![Block::text("[old output cleared]")]).into()
}
