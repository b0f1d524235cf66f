//! A host whose models say what they are told to, and conversations to route with it.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use futures_executor::{block_on, block_on_stream};
use serde_json::{Value, json};
use switchyard_libsy::{
    Algorithm, Call, Clock, Decision, MemoryStore, RunContext, ScopedStore, Step, Store,
    TargetInfo, algorithms,
};
use switchyard_protocol::{
    Block, LlmError, LlmRequest, Message, ModelId, Request, Response, Role, Tool, ToolCall,
    ToolKind, ToolResult, text_response,
};

pub(crate) const AUTO: &str = "type = 'auto'\ncapable_target = 'big'\nefficient_target = 'small'\n";
pub(crate) const CLASSIFIER: &str = "type = 'llm_classifier'\nclassifier_target = 'judge'\n\
    strong_target = 'big'\nweak_target = 'small'\n";

#[derive(Default)]
pub(crate) struct TestClock(Mutex<Duration>);

impl TestClock {
    pub(crate) fn advance(&self, seconds: u64) {
        *self.0.lock().unwrap() += Duration::from_secs(seconds);
    }
}

impl Clock for TestClock {
    fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + *self.0.lock().unwrap()
    }
}

/// A model says "from" and its name, unless something else is queued for it.
pub(crate) struct Host {
    pub(crate) algorithm: Arc<dyn Algorithm>,
    pub(crate) clock: Arc<TestClock>,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) targets: HashMap<ModelId, TargetInfo>,
    pub(crate) base_context: RunContext,
    queued: HashMap<String, VecDeque<Result<Response, LlmError>>>,
}

pub(crate) struct Run {
    pub(crate) calls: Vec<Call>,
    decision: Option<Decision>,
    pub(crate) response: Result<Response, LlmError>,
}

pub(crate) fn configure(table: &str) -> Result<algorithms::Configured, algorithms::ConfigError> {
    algorithms::from_table_in(
        "".as_ref(),
        table.parse::<toml::Table>().unwrap(),
        &["id", "context_window"],
    )
}

impl Host {
    pub(crate) fn new(table: &str) -> Self {
        let clock = Arc::new(TestClock::default());
        let store = Arc::new(MemoryStore::new(1 << 20, clock.clone()));
        let algorithm = configure(table).unwrap().algorithm().clone();
        let (targets, base_context, queued) = Default::default();
        Self { algorithm, clock, store, targets, base_context, queued }
    }

    pub(crate) fn queue(&mut self, model: &str, reply: Result<Response, LlmError>) {
        self.queued.entry(model.into()).or_default().push_back(reply);
    }

    pub(crate) fn says(&mut self, model: &str, text: impl ToString) {
        self.queue(model, Ok(text_response(None, text.to_string()).into()));
    }

    pub(crate) fn context(&self) -> RunContext {
        let store = ScopedStore::new(self.store.clone(), "route");
        let context = self.base_context.clone().with_store(store).with_clock(self.clock.clone());
        context.with_targets(Arc::new(self.targets.clone()))
    }

    pub(crate) fn run(&mut self, request: Request) -> Run {
        let (mut calls, mut decision) = (Vec::new(), None);
        for step in block_on_stream(self.algorithm.clone().run_stream_with(request, self.context()))
        {
            match step {
                Ok(Step::CallLlm(call)) => {
                    let model = call.candidates[0].as_str();
                    let queued = self.queued.get_mut(model).and_then(VecDeque::pop_front);
                    let usual = text_response(None, format!("from {model}"));
                    calls.push(Call::clone(&call));
                    call.respond(queued.unwrap_or(Ok(usual.into())));
                }
                Ok(Step::Decision(made)) => decision = Some(made),
                Ok(Step::ReturnToAgent(response)) => {
                    return Run { calls, decision, response: Ok(response) };
                }
                Ok(step) => panic!("unexpected {step:?}"),
                Err(error) => return Run { calls, decision, response: Err(error) },
            }
        }
        panic!("the run ended without an answer or an error")
    }

    /// The models that `request` calls, in order, with spaces between them.
    pub(crate) fn called(&mut self, request: Request) -> String {
        self.run(request).called()
    }
}

impl Run {
    pub(crate) fn called(&self) -> String {
        self.calls.iter().map(|call| call.candidates[0].as_str()).collect::<Vec<_>>().join(" ")
    }

    pub(crate) fn decision(&self) -> &Decision {
        self.decision.as_ref().unwrap()
    }

    pub(crate) fn evidence(&self, name: &str) -> Value {
        json!(self.decision().evidence)[name].take()
    }

    pub(crate) fn candidates(&self) -> Vec<&str> {
        self.decision().candidates().map(|model| model.as_str()).collect()
    }

    /// The last request to `model`.
    pub(crate) fn sent_to(&self, model: &str) -> &LlmRequest {
        let call = self.calls.iter().rfind(|call| call.candidates[0].as_str() == model);
        &call.unwrap().request.llm_request
    }

    /// The text of the last message to `model`.
    pub(crate) fn shown_to(&self, model: &str) -> String {
        self.sent_to(model).messages.last().unwrap().joined_text().to_string()
    }

    pub(crate) fn text(self) -> String {
        block_on(self.response.unwrap().llm_response.into_agg()).unwrap().joined_text().to_string()
    }
}

/// Builds a conversation, one step at a time.
pub(crate) trait Conversation {
    fn user(self, text: &str) -> Self;
    fn tool(self, name: &str, arguments: Value, result: &str) -> Self;
    fn session(self, id: &str) -> Self;
    fn subagent(self, id: &str) -> Self;
    fn with_tools(self) -> Self;
    fn last_request(self) -> Self;

    fn bash(self, command: &str, result: &str) -> Self
    where
        Self: Sized,
    {
        self.tool("Bash", json!({"command": command}), result)
    }

    fn read(self) -> Self
    where
        Self: Sized,
    {
        self.tool("Read", json!({"file_path": "parser.py"}), "def parse(): ...")
    }

    fn edit(self) -> Self
    where
        Self: Sized,
    {
        self.tool("Edit", json!({"file_path": "parser.py"}), "Edited parser.py")
    }

    fn crash(self) -> Self
    where
        Self: Sized,
    {
        self.bash("make", "cc1: out of memory")
    }
}

/// A conversation as Gemini CLI sends it after a compaction, which has kept five tool calls.
pub(crate) fn compacted_with_kept_turns(summary: &str) -> Request {
    let mut request = Request::default();
    request.llm_request.messages = vec![
        Message::text(Role::User, "<session_context>A workspace.</session_context>"),
        Message::text(Role::User, format!("<state_snapshot>{summary}</state_snapshot>")),
        Message::text(Role::Assistant, "Got it. Thanks for the additional context!"),
        Message::text(Role::User, "Fix the parser."),
    ];
    request.edit().edit().edit().edit().edit().user("Go on.").with_tools()
}

pub(crate) fn task() -> Request {
    Request::default().user("Fix the parser.")
}

impl Conversation for Request {
    fn user(mut self, text: &str) -> Self {
        let messages = &mut self.llm_request.messages;
        if !messages.is_empty() {
            messages.push(Message::text(Role::Assistant, "Done."));
        }
        messages.push(Message::text(Role::User, text));
        self
    }

    fn tool(mut self, name: &str, arguments: Value, result: &str) -> Self {
        let messages = &mut self.llm_request.messages;
        let id = format!("call_{}", messages.len());
        let call = ToolCall::new(id.as_str(), name, arguments.to_string().as_str());
        let result = ToolResult::new(id, vec![Block::text(result)]);
        messages.push(Message::new(Role::Assistant, vec![call.into()]));
        messages.push(Message::new(Role::Tool, vec![result.into()]));
        self
    }

    fn session(mut self, id: &str) -> Self {
        self.metadata.get_or_insert_default().session_id = Some(id.into());
        self
    }

    fn subagent(mut self, id: &str) -> Self {
        let metadata = self.metadata.get_or_insert_default();
        (metadata.is_subagent, metadata.is_delegated_work) = (true, true);
        metadata.agent_id = Some(id.into());
        self
    }

    fn with_tools(mut self) -> Self {
        self.llm_request.tools.push(Tool::new(ToolKind::Function, "Read"));
        self
    }

    fn last_request(mut self) -> Self {
        self.metadata.get_or_insert_default().session_final = true;
        self
    }
}

/// A capability verdict.
pub(crate) fn rated(p_solve: f64) -> Value {
    json!({"crux": "x", "primary_rule": "SUP-1", "capability_boundary": "supported", "p_solve": p_solve})
}
