//! `switchyard explain`, as it is run.

use std::process::Command;

use serde_json::{Value, json};

const CONFIG: &str = "schema_version = 1
llm_clients.a = { format = 'openai_chat', base_url = 'http://127.0.0.1:9/v1', api_key_env = 'UNSET' }
targets.big = { id = 'large-model', llm_client = 'a' }
targets.small = { id = 'small-model', llm_client = 'a' }
routes.auto = { id = 'auto', type = 'auto', capable_target = 'big', efficient_target = 'small' }
targets.'小型' = { id = \"wipe\\u001b[2J\\u009b\", llm_client = 'a' }
routes.odd = { id = 'odd', type = 'passthrough', target = '小型' }
routes.advised = { id = 'advised', type = 'advisor', executor_target = 'small', advisor_target = 'big' }
targets.tiny = { id = 'tiny-model', llm_client = 'a', context_window = 1000 }
[routes.judged]
id = 'judged'
type = 'llm_classifier'
classifier_target = 'small'
strong_target = 'big'
weak_target = 'small'
base_threshold = 0.5
[routes.steered]
id = 'steered'
type = 'auto'
capable_target = 'big'
efficient_target = 'tiny'
when = [
    { effort_at_least = 'high', target = 'big' },
    { web_search = true, target = 'small' },
    { header = 'x-team: ml', target = 'small' },
]
";

/// What it prints, or its error.
fn explain(request: impl AsRef<[u8]>, flags: &[&str]) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("config"), CONFIG).unwrap();
    std::fs::write(folder.path().join("request"), request).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_switchyard"));
    command.current_dir(&folder).args(["explain", "--config", "config", "request"]).args(flags);
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

/// A command that runs out of memory, in each format.
fn crashes() -> [Value; 3] {
    let (task, crash) = (json!({"role": "user", "content": "Build it."}), "out of memory");
    let (input, arguments) = (json!({"command": "make"}), r#"{"command": "make"}"#);
    let call = json!({"id": "c", "type": "function", "function": {"name": "bash", "arguments": arguments}});
    [
        json!({"model": "auto", "messages": [
            task,
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c", "content": crash},
        ]}),
        json!({"model": "auto", "input": [
            task,
            {"type": "function_call", "call_id": "c", "name": "bash", "arguments": arguments},
            {"type": "function_call_output", "call_id": "c", "output": crash},
        ]}),
        json!({"model": "auto", "max_tokens": 9, "messages": [
            task,
            {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "bash", "input": input}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": crash}]},
        ]}),
    ]
}

#[test]
fn it_shows_the_rule_the_signals_and_the_fallbacks_for_any_format() {
    let expected = "Request 1, route auto (stage_router)
  model      big (large-model)
  fallbacks  small (small-model)
  reason     a command ran out of memory
  rule       override
  evidence   confidence=0.613 exploring=0 failure=out_of_memory probability=0.807 \
production_intensity=0 severity=1 spinning=0 tier=capable\n\n";
    for request in crashes() {
        assert_eq!(explain(format!("\u{feff}{request:#}\r\n"), &[]).unwrap(), expected);
    }
}

#[test]
fn turns_are_decided_in_order_and_each_conversation_starts_afresh() {
    let lines = crashes().map(|request| request.to_string()).join("\n");
    let totals = "Turns decided: 6
  big        3 (50.0%)
  small      3 (50.0%)
Switches: 3 (1.00 for each conversation)\n";
    let printed = explain(lines, &["--turns"]).unwrap();
    assert!(printed.ends_with(totals), "{printed}");
}

#[test]
fn it_says_which_model_it_was_not_allowed_to_call() {
    let request = crashes()[0].to_string();
    let line = explain(&request, &["--route", "judged", "--json"]).unwrap();
    let line: Value = serde_json::from_str(&line).unwrap();
    assert_eq!(
        (&line["not_called"], &line["decision"]["model"]),
        (&json!(["small"]), &json!("big"))
    );
    let printed = explain(&request, &["--route", "advised"]).unwrap();
    assert!(printed.contains("undecided") && printed.contains("--call-judges"), "{printed}");
}

fn steered(mut request: Value, text: &str, flags: &[&str]) -> Value {
    let key = if request.get("input").is_some() { "input" } else { "messages" };
    (request["model"], request[key]) =
        ("steered".into(), json!([{"role": "user", "content": text}]));
    let line = explain(request.to_string(), &[flags, &["--json"]].concat()).unwrap();
    serde_json::from_str::<Value>(&line).unwrap()["decision"].take()
}

#[test]
fn conditions_hold_in_whichever_format_the_request_is() {
    let (effort, search) = ("effort_at_least = high", "web_search = true");
    let requests = [
        (json!({"reasoning_effort": "high"}), effort),
        (json!({"input": [], "reasoning": {"effort": "xhigh"}}), effort),
        (json!({"max_tokens": 9, "output_config": {"effort": "max"}}), effort),
        (
            json!({"max_tokens": 40000, "thinking": {"type": "enabled", "budget_tokens": 30000}}),
            effort,
        ),
        (json!({"web_search_options": {}}), search),
        (json!({"input": [], "tools": [{"type": "web_search"}]}), search),
        (
            json!({"max_tokens": 9, "tools": [{"type": "web_search_20250305", "name": "web_search"}]}),
            search,
        ),
    ];
    for (request, condition) in requests {
        let reason = &steered(request.clone(), "Hi", &[])["reason"];
        assert_eq!(*reason, format!("the condition {condition} holds"), "{request}");
    }
    assert_eq!(steered(json!({}), "Hi", &["-H", "X-Team: ml"])["model"], "small");
}

#[test]
fn a_prompt_that_is_too_long_for_the_pick_goes_to_the_fallback_as_in_the_gateway() {
    assert_eq!(steered(json!({}), "Hi", &[])["model"], "tiny");
    let decision = steered(json!({}), &"word ".repeat(2000), &[]);
    assert_eq!((&decision["model"], &decision["fallbacks"]), (&json!("big"), &json!(["tiny"])));
    assert!(decision["reason"].as_str().unwrap().contains("window is too small"), "{decision}");
}

#[test]
fn bad_input_is_named() {
    let hello = br#"{"messages": [{"role": "user", "content": "Hi"}]}"#;
    let mistakes: [(&[u8], &[&str], &str); 6] = [
        (b"", &[], "it is empty"),
        (b"\x1f\x8b\x08", &[], "gzip data is damaged"),
        (b"\n{\"messages\": [", &[], "line 2"),
        (br#"{"messages": 3}"#, &[], "`messages`"),
        (hello, &[], "--route"),
        (hello, &["--route", "nonesuch"], "advised, auto, judged"),
    ];
    for (request, flags, words) in mistakes {
        let error = explain(request, flags).unwrap_err();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn control_codes_are_escaped_and_wide_names_line_up() {
    let request = r#"{"model": "odd", "messages": [{"role": "user", "content": "Hi"}]}"#;
    let printed = explain(request, &["--turns"]).unwrap();
    assert!(printed.contains(r"小型 (wipe\u{1b}[2J\u{9b})"), "{printed}");
    assert!(printed.contains("\n  小型       1 (100.0%)\n"), "{printed}");
    assert!(!printed.contains(['\u{1b}', '\u{9b}']), "{printed:?}");
}
