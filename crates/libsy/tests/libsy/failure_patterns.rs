//! A framework's own words for a failure.

use serde_json::json;
use switchyard_protocol::{Message, Role};

use crate::host::*;

const PATTERNS: &str = "failure_patterns = ['Fix the errors and try again']";
const RETRY: &str = "No such city.\n\nFix the errors and try again.";

#[test]
fn a_result_or_a_request_for_a_retry_that_matches_is_a_failure() {
    let by_tools =
        || task().tool("get_weather", json!({}), RETRY).tool("get_weather", json!({}), RETRY);
    let by_messages = || task().user(RETRY).user(RETRY);
    let mut after_an_instruction = by_messages();
    after_an_instruction
        .llm_request
        .messages
        .insert(4, Message::text(Role::System, "Mind the tags."));
    for request in [by_tools(), by_messages(), after_an_instruction] {
        assert_eq!(Host::new(AUTO).called(request.clone()), "small");
        let run = Host::new(&format!("{AUTO}{PATTERNS}")).run(request.clone());
        assert_eq!((run.called(), run.evidence("failure")), ("big".into(), json!("tool_error")));
        // The user's next question starts a new turn.
        assert_eq!(
            Host::new(&format!("{AUTO}{PATTERNS}")).called(request.user("And Rome?")),
            "small"
        );
    }
}

#[test]
fn a_pattern_that_cannot_be_used_is_refused_at_its_place() {
    for (pattern, problem) in
        [("(", "regular expression"), ("x?", "empty text"), (r"\bretry", "backspace")]
    {
        let error =
            configure(&format!("{AUTO}failure_patterns = ['a', \"{pattern}\"]")).unwrap_err();
        assert_eq!(error.path(), ["failure_patterns", "1"]);
        assert!(error.message().contains(problem), "{error}");
    }
}
