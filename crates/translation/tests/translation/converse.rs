//! Bedrock's Converse format, which only providers speak.

use bytes::Bytes;
use futures_util::stream;
use serde_json::{Value, json};
use switchyard_protocol::{ErrorKind, LlmResponseChunk as Chunk, Usage};
use switchyard_translation::{EncodedRequest, Target};

use crate::gateway::{CHAT, collect, engine, parse, send};

const CONVERSE: &str = "bedrock_converse";

fn ask(content: Value) -> EncodedRequest {
    let body = json!({"messages": [{"role": "user", "content": content}]});
    send(CHAT, &body, &Target::new(CONVERSE)).unwrap()
}

fn sent_block(part: Value) -> Value {
    parse(&ask(json!([part])).body.to_bytes())["messages"][0]["content"][0].take()
}

#[test]
fn an_image_is_sent_in_the_format_that_it_has() {
    for (label, data, format) in [
        ("image/png", "iVBORw0KGgoA", "png"),
        ("image/jpeg", "/9j/4AAQ", "jpeg"),
        ("image/JPG", "AAAA", "jpeg"),
        ("image/gif", "R0lGODlh", "gif"),
        ("image/png", "UklGRiQA", "webp"),
    ] {
        let url = format!("data:{label};base64,{data}");
        let block = sent_block(json!({"type": "image_url", "image_url": {"url": url}}));
        assert_eq!(block["image"], json!({"format": format, "source": {"bytes": data}}));
    }
}

#[test]
fn a_file_without_a_type_goes_by_its_first_bytes_and_then_by_its_name() {
    for (name, data, format) in
        [("Report v1.2", "JVBERi0x", "pdf"), ("Plan.DOCX", "UEsD/w==", "docx")]
    {
        let block =
            sent_block(json!({"type": "file", "file": {"filename": name, "file_data": data}}));
        assert_eq!(block["document"]["format"], format);
    }
}

#[test]
fn a_malformed_reply_is_an_error_that_keeps_its_counts() {
    let (format, context) = (CONVERSE.into(), ask(json!("Hi")).context);
    let (counts, usage) = (json!({"inputTokens": 7, "outputTokens": 3}), Usage::new(7, 3));
    let whole = json!({"output": {}, "stopReason": "malformed_tool_use", "usage": counts});
    let error = engine().decode_response(&format, whole.to_string().into(), &context).unwrap_err();
    assert_eq!((error.kind(), error.usage()), (ErrorKind::Provider, Some(&usage)));
    assert!(error.message().contains("malformed_tool_use"), "{error}");

    let last_chunks = |events: &[Value]| {
        let frames = events.iter().map(|it| Ok(Bytes::from(format!("data: {it}\n\n"))));
        let events =
            engine().decode_stream(&format, stream::iter(Vec::from_iter(frames)), &context);
        collect(events).pop().unwrap().normalized().to_vec()
    };
    let events = [
        json!({"messageStart": {"role": "assistant"}}),
        json!({"messageStop": {"stopReason": "malformed_tool_use"}}),
        json!({"metadata": {"usage": counts}}),
    ];
    assert_eq!(last_chunks(&events), [Chunk::Usage(usage.into()), Chunk::Error(error.clone())]);
    assert_eq!(last_chunks(&events[..2]), [Chunk::Error(error.with_usage(None))]);
}
