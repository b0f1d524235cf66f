//! A delta that looks like the one before is not parsed, which must change nothing.

use bytes::Bytes;
use rand::seq::IndexedRandom;
use switchyard_protocol::{LlmResponseChunk as Chunk, WireFormat};
use switchyard_translation::ExchangeContext;

use crate::gateway::*;

/// In each, `@` stands for a text and `_` between braces for padding.
const CHAT_EVENTS: &[&str] = &[
    r#"{"choices":[{"delta":{"content":"@"}}]_}"#,
    r#"{"choices":[{"delta":{"role":"assistant","content":"@"},"finish_reason":null}],"usage":null}"#,
    r#"{"choices":[{"delta":{"content":"","reasoning":"@"}}]}"#,
    r#"{"choices":[{"delta":{"reasoning":"@","reasoning_details":[{"type":"reasoning.text","text":"@"}]}}]}"#,
    r#"{"choices":[{"delta":{"tool_calls":[{"index":0,"id":"c","function":{"name":"f","arguments":"@"}}]}}]}"#,
    r#"{"choices":[{"index":1,"delta":{"content":"@"}}]}"#,
];
const MESSAGES_EVENTS: &[&str] = &[
    r#"{"type":"content_block_start","index":0,"content_block":{"type":"text","text":"@"}}"#,
    r#"{"type":"content_block_start","index":1,"content_block":{"type":"thinking","thinking":""}}"#,
    r#"{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"@"}_}"#,
    r#"{"type":"content_block_delta","index":1,"delta":{"type":"thinking_delta","thinking":"@"}_}"#,
    r#"{"type":"content_block_delta","delta":{"partial_json":"@","type":"input_json_delta"}}"#,
    r#"{"type":"content_block_stop","index":1}"#,
];
const TEXTS: &[&[u8]] = &[
    b"a",
    b"a",
    b"a",
    b"",
    b" }  }",
    "a text that is longer than two vectors, in Français".as_bytes(),
    br#"\"\\\n\u00e9\ud83d"#,
    br#"a","text":"b","content":"b"#,
];
const BROKEN_TEXTS: &[&[u8]] = &[b"a\\", b"\\x", b"\"", b"\xff", b"a\tb", b"a\nb"];

fn chunks(format: WireFormat, frames: &[Bytes], between: &'static str) -> Vec<Chunk> {
    let engine = engine();
    let mut decoder = engine.stream_decoder(&format.id(), &ExchangeContext::default()).unwrap();
    let frames = frames.iter().flat_map(|frame| [frame.clone(), between.into()]);
    let events = frames.filter(|frame| !frame.is_empty());
    let events = events.map(|frame| engine.decode_stream_event(&mut decoder, frame));
    events.flat_map(|event| event.normalized().to_vec()).collect()
}

#[test]
fn a_run_of_deltas_means_the_same_with_comments_between_them() {
    for_seeds(300, |rng| {
        for (format, events) in [(CHAT, CHAT_EVENTS), (MESSAGES, MESSAGES_EVENTS)] {
            let mut frames = Vec::new();
            for run in 0..6 {
                let event = if run == 0 { events[0] } else { events.choose(rng).unwrap() };
                for turn in 0..4 {
                    // What is broken ends the stream, so it comes last.
                    let text = if (run, turn) == (5, 3) { BROKEN_TEXTS } else { TEXTS }.choose(rng);
                    let padding = ["}", " }", "    }"].choose(rng).unwrap();
                    let frame = format!("data: {}\n\n", event.replace("_}", padding));
                    let parts = Vec::from_iter(frame.split('@').map(str::as_bytes));
                    frames.push(parts.join(*text.unwrap()).into());
                }
            }
            let read = chunks(format, &frames, "");
            assert!(read.len() > 1);
            assert_eq!(read, chunks(format, &frames, ": comment\n\n"), "{frames:?}");
        }
    });
}
