//! Bedrock's Converse format, which only providers speak.

use serde_json::{Value, json};
use switchyard_translation::{EncodedRequest, Target};

use crate::gateway::{CHAT, parse, send};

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
