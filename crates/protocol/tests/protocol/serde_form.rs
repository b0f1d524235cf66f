//! The JSON that Python sees.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use switchyard_protocol::{
    AggLlmResponse, Block, LlmRequest, LlmResponseChunk, Message, Metadata, Role, ToolCall,
    text_response,
};

/// Keys out of order, and numbers that a `Value` would round or respell.
const DELICATE: &str = r#"{"z":1.50,"a":12345678901234567890123,"e":1e999}"#;

fn trip<T: Serialize + DeserializeOwned>(json: &str) -> String {
    let read: T = serde_json::from_str(json).unwrap_or_else(|error| panic!("{json}: {error}"));
    serde_json::to_string(&read).unwrap()
}

/// Each line of `forms`, with `$` for [`DELICATE`], is written as it was read.
fn assert_survive<T: Serialize + DeserializeOwned>(forms: &str) {
    for form in forms.trim().lines().map(|line| line.trim().replace('$', DELICATE)) {
        assert_eq!(trip::<T>(&form), form);
    }
}

#[track_caller]
fn assert_names<T: DeserializeOwned>(json: &str, culprit: &str) {
    let error = serde_json::from_str::<T>(json).err().unwrap_or_else(|| panic!("accepted {json}"));
    assert!(error.to_string().contains(&format!("`{culprit}`")), "{json}: {error}");
}

#[test]
fn absent_values_are_left_out() {
    let messages = vec![Message::text(Role::User, "Hi")];
    assert_eq!(
        json!(LlmRequest { messages, ..Default::default() }),
        json!({"messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]})
    );
    assert_eq!(
        json!(text_response(None, "Hello")),
        json!({"content": [{"type": "text", "text": "Hello"}], "stop": {"reason": "end_turn"}})
    );
}

#[test]
fn content_is_read_from_a_string_and_written_as_a_list() {
    let as_list = |json: &str| json.replace(r#""Hi""#, r#"[{"type":"text","text":"Hi"}]"#);
    let request = r#"{"instruction":{"role":"system","content":"Hi"},"messages":[{"role":"user","content":"Hi"}]}"#;
    assert_eq!(trip::<LlmRequest>(request), as_list(request));
    let result = r#"{"type":"tool_result","call_id":"c","content":"Hi"}"#;
    assert_eq!(trip::<Block>(result), as_list(result));
    let reply: AggLlmResponse = serde_json::from_value(json!({"content": "Hello"})).unwrap();
    assert_eq!(reply, text_response(None, "Hello"));
}

#[test]
fn every_block_is_a_flat_object_that_survives_a_trip() {
    assert_survive::<Block>(
        r#"
        {"type":"text","text":"","cache":{},"item_id":"m","phase":"final","citations":[{"url":"u","title":"t","range":[0,2]}]}
        {"type":"refusal","text":"No"}
        {"type":"reasoning","text":"Hm","signature":{"format":"own","value":"c2ln","redacted":true}}
        {"type":"image","data":"AAAA","media_type":"image/png","detail":"low"}
        {"type":"document","name":"a.pdf","file_id":"f"}
        {"type":"audio","url":"u"}
        {"type":"tool_call","id":"c","name":"read","namespace":"fs","arguments":$}
        {"type":"tool_call","id":"c","name":"patch","kind":"freeform","arguments":"{}"}
        {"type":"tool_result","call_id":"c","kind":"search","content":[{"type":"tool_reference","name":"read"}],"is_error":true}
        {"type":"settings","change":{"remove_tools":["read"],"effort":"ultra"}}
        {"type":"opaque","name":"new","format":"own","raw":$,"stand_in":[]}
        {"type":"text","text":"Hi","extensions":{"format":"own","members":{"x":$}}}
        "#,
    );
}

#[test]
fn unknown_members_survive_a_trip_with_their_format() {
    assert_survive::<LlmRequest>(
        r#"
        {"messages":[],"extensions":{"format":"own","members":{"n":null,"x":$},"within":{"text":{"y":$}}},"source":"own"}
        {"messages":[{"role":"user","content":[],"extensions":{"format":"own","members":{"half":"\ud83d"}}}]}
        {"messages":[],"tools":[{"type":"function","name":"read","parameters":$}],"output":{"format":{"schema":$}}}
        "#,
    );
}

#[test]
fn every_chunk_survives_a_trip() {
    assert_survive::<LlmResponseChunk>(
        r#"
        {"type":"start","id":"r","usage":{"input_tokens":0}}
        {"type":"block_start","index":0,"block":{"type":"tool_call","id":"c","name":"read","arguments":$}}
        {"type":"text_delta","index":0,"text":"a"}
        {"type":"refusal_delta","index":0,"text":"a"}
        {"type":"reasoning_delta","index":0,"text":"a"}
        {"type":"arguments_delta","index":0,"text":"{"}
        {"type":"citation","index":0,"citation":{"url":"u","title":"t"}}
        {"type":"signature","index":0,"signature":{"format":"own","value":"c2ln"}}
        {"type":"extensions","index":0,"extensions":{"format":"own","members":{"x":$}}}
        {"type":"block_end","index":0}
        {"type":"usage","output_tokens":7}
        {"type":"stop","reason":"tool_use"}
        {"type":"end"}
        {"type":"error","kind":"overloaded","message":"Busy","status":529}
        "#,
    );
}

#[test]
fn arguments_are_an_object_where_they_can_be_and_otherwise_a_string() {
    let form = |arguments| json!(Block::from(ToolCall::new("c", "read", arguments)));
    assert_eq!(form(r#"{"path": "a"}"#)["arguments"], json!({"path": "a"}));
    for broken in [r#"{"path": "a"#, r#""quoted""#, "[1]", ""] {
        assert_eq!(form(broken)["arguments"], broken);
        let block: Block = serde_json::from_value(form(broken)).unwrap();
        assert_eq!(block.as_tool_call().unwrap().arguments.to_str(), broken);
    }
}

#[test]
fn a_misspelt_key_or_tag_is_named() {
    assert_names::<LlmRequest>(r#"{"mesages": []}"#, "mesages");
    assert_names::<LlmRequest>(r#"{"sampling_params": {"temprature": 1}}"#, "temprature");
    assert_names::<LlmRequest>(r#"{"tools": [{"nmae": "read"}]}"#, "nmae");
    assert_names::<Message>(r#"{"role": "user", "contents": "Hi"}"#, "contents");
    assert_names::<Message>(r#"{"role": "usr"}"#, "usr");
    assert_names::<Block>(r#"{"type": "text", "txt": "Hi"}"#, "txt");
    assert_names::<Block>(r#"{"type": "tool_use"}"#, "tool_use");
    assert_names::<AggLlmResponse>(r#"{"usage": {"prompt_tokens": 1}}"#, "prompt_tokens");
    assert_names::<Metadata>(r#"{"session": "a"}"#, "session");
    assert_names::<LlmResponseChunk>(r#"{"type": "text_delt"}"#, "text_delt");
    assert_names::<LlmResponseChunk>(r#"{"type": "stop", "reson": "tool_use"}"#, "reson");
    assert_names::<LlmResponseChunk>(r#"{"type": "block_start", "blok": {}}"#, "blok");
    let error = r#"{"type": "error", "kind": "timeout", "message": "", "satus": 504}"#;
    assert_names::<LlmResponseChunk>(error, "satus");
}

#[test]
fn a_key_that_is_missing_or_belongs_to_another_block_is_named() {
    assert_names::<Block>(r#"{"text": "Hi"}"#, "type");
    assert_names::<Block>(r#"{"type": "tool_call", "id": "c"}"#, "name");
    assert_names::<Block>(r#"{"type": "tool_result", "call_id": "c", "text": "lost"}"#, "text");
    assert_names::<Block>(r#"{"type": "reasoning", "content": "lost"}"#, "content");
    assert_names::<Block>(r#"{"type": "text", "text": "", "is_error": true}"#, "is_error");
    assert_names::<Block>(r#"{"type": "image", "data": "AAAA", "url": "lost"}"#, "url");
}
