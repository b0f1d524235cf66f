//! `switchyard translate`, run as a process.

use std::io::Write;
use std::process::{Child, Command, Stdio};

const CHAT_TO_MESSAGES: &str = "--from openai_chat --to anthropic_messages";
const REQUEST: &str =
    r#"{"model": "m", "seed": 7, "messages": [{"role": "user", "content": "Hi"}]}"#;
const CHUNK: &str = r#"data: {"choices": [{"delta": {"content": "Hello"}}]}"#;

fn start(flags: &str) -> Child {
    Command::new(env!("CARGO_BIN_EXE_switchyard"))
        .arg("translate")
        .args(flags.split(' '))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

/// Whether it succeeded, its output and its errors.
fn translate(flags: &str, input: impl AsRef<[u8]>) -> (bool, String, String) {
    let mut child = start(flags);
    _ = child.stdin.take().unwrap().write_all(input.as_ref());
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.success(), text(output.stdout), text(output.stderr))
}

#[test]
fn a_request_is_printed_apart_from_its_losses() {
    for input in [REQUEST.to_owned(), format!("\u{feff}{REQUEST}\r\n\r\n")] {
        let (succeeded, body, losses) = translate(CHAT_TO_MESSAGES, input);
        let body: serde_json::Value = serde_json::from_str(&body).unwrap();
        assert!(succeeded && body["max_tokens"].is_u64() && body["seed"].is_null(), "{body}");
        assert!(losses.contains("dropped") && losses.contains("seed"), "{losses}");
    }
}

#[test]
fn replies_errors_and_streams_are_told_from_their_shape() {
    for (input, expected) in [
        (r#"{"choices": [{"message": {"content": "Hello"}}]}"#, r#""stop_reason":"end_turn""#),
        (r#"{"error": {"message": "slow down", "type": "rate_limit_error"}}"#, r#""type":"error""#),
        (&format!("{CHUNK}\r\n\r\ndata: [DONE]"), "event: message_stop"),
    ] {
        let (succeeded, output, errors) = translate(CHAT_TO_MESSAGES, input);
        assert!(succeeded && output.contains(expected), "{output}{errors}");
    }
}

#[test]
fn a_request_of_each_format_is_not_taken_for_a_reply() {
    for (format, request) in [
        (
            "anthropic_messages",
            r#"{"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}"#,
        ),
        ("openai_responses", r#"{"model": "m", "input": "Hi"}"#),
    ] {
        let (_, output, errors) = translate(&format!("--from {format} --to openai_chat"), request);
        assert!(output.contains(r#"{"role":"user","content":"Hi"}"#), "{output}{errors}");
    }
}

#[test]
fn bad_input_fails_with_its_cause() {
    for (flags, input, cause) in [
        (CHAT_TO_MESSAGES, &b" \n"[..], "is empty"),
        (CHAT_TO_MESSAGES, b"\xff\xfe{\0", "save it as UTF-8"),
        (CHAT_TO_MESSAGES, br#"{"model": "m", "messages": 3}"#, "messages"),
        (CHAT_TO_MESSAGES, CHUNK.as_bytes(), "ended"),
        ("--from chat --to openai_chat", REQUEST.as_bytes(), "the formats are"),
    ] {
        let (succeeded, _, errors) = translate(flags, input);
        assert!(!succeeded && errors.contains(cause), "{errors}");
    }
}

#[test]
fn a_reader_that_has_left_is_no_failure() {
    // More than a pipe holds, so the write fails even if another test's fork briefly has the pipe open.
    let long = "word ".repeat(100_000);
    let request =
        format!(r#"{{"model": "m", "messages": [{{"role": "user", "content": "{long}"}}]}}"#);
    let stream = format!("{}\n\ndata: [DONE]\n\n", CHUNK.replace("Hello", &long));
    for input in [request, stream] {
        let mut child = start("--from openai_chat --to openai_chat");
        drop(child.stdout.take());
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), str::from_utf8(&output.stderr)), (Some(0), Ok("")));
    }
}
