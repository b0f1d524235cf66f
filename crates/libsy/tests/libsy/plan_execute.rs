//! The `plan_execute` route.

use serde_json::json;
use switchyard_protocol::{Block, LlmRequest, Message, Request, Role};

use crate::host::*;

fn planned(keys: &str) -> Host {
    Host::new(&format!("{}{keys}", AUTO.replace("auto", "plan_execute")))
}

#[test]
fn the_handoff_comes_once_and_lasts_until_the_conversation_ends() {
    let mut host = planned("");
    let requests =
        [task().read(), task().edit(), task().edit().crash(), task().last_request(), task()];
    let sources = requests.map(|request| host.run(request.session("a")).evidence("source"));
    assert_eq!(sources, ["plan", "handoff", "execute", "execute", "plan"]);
}

#[test]
fn added_text_loses_no_cache_marker_or_unknown_field() {
    let unknown = json!({"format": "anthropic_messages", "members": {"novel": 1}});
    let marked = |text| json!({"type": "text", "text": text, "cache": {}, "extensions": unknown});
    let before: LlmRequest = serde_json::from_value(json!({
        "instruction": {"content": [marked("Own rules.")]},
        "messages": [{"role": "user", "content": [marked("Go on.")], "extensions": unknown}],
        "extensions": unknown,
    }))
    .unwrap();
    let mut host = planned("planning_prompt = 'PLAN'\nhandoff_prompt = 'CARRY ON'");

    let mut after = host.run(before.clone().into()).sent_to("big").clone();
    assert_eq!(after.instruction.as_mut().unwrap().content.remove(0), Block::text("PLAN"));
    assert_eq!(LlmRequest { model: None, ..after }, before);

    let mut edited = Request::from(before.clone()).edit();
    edited.llm_request.messages.extend(before.messages);
    let mut after = host.run(edited.clone()).sent_to("small").clone();
    assert_eq!(after.messages.last_mut().unwrap().content.pop(), Some(Block::text("CARRY ON")));
    assert_eq!(LlmRequest { model: None, ..after }, edited.llm_request);
}

#[test]
fn the_planners_reasoning_can_be_handed_over_as_text() {
    let mut request = task();
    let thought = |text| Message::new(Role::Assistant, vec![Block::reasoning(text)]);
    request.llm_request.messages.extend([thought("Fix the lexer first."), thought("")]);
    let run = planned("planner_reasoning_as_text = true").run(request.edit());
    let messages = &run.sent_to("small").messages;
    assert_eq!(messages[1], Message::text(Role::Assistant, "Fix the lexer first."));
    assert_eq!(messages.len(), 4);
}
