//! The traffic that the library benchmarks and the allocation test share. It has the shape of
//! `bench/workloads.py`.

use bytes::Bytes;
use futures_executor::block_on_stream;
use futures_util::stream;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use switchyard_protocol::{FormatId, WireFormat};
use switchyard_translation::{EncodedRequest, ExchangeContext, Target, TranslationEngine};

/// The rounds of tool calls in an agent's turn, which make about 400 KB.
pub const ROUNDS: usize = 100;
/// The events in a long stream.
pub const EVENTS: usize = 2000;

const CODE: &str = "let mut self value result config request stream error index parse buffer return match Some None impl";
const CJK: &str = "配置 请求 数据流 错误 索引 解析 缓冲区 返回 匹配 実装 設定値 결과";

/// The script that a turn is written in.
#[derive(Clone, Copy, Debug)]
pub enum Script {
    /// Source code.
    Code,
    /// Chinese, Japanese and Korean, as UTF-8.
    Cjk,
    /// The same, with each character as a `\u` escape.
    Escapes,
}

/// A Messages request with instructions, 24 tools and [`ROUNDS`] calls with their results.
pub fn agent_turn(script: Script) -> Bytes {
    let vocabulary: Vec<_> =
        if matches!(script, Script::Code) { CODE } else { CJK }.split(' ').collect();
    let mut rng = StdRng::seed_from_u64(7);
    let words = |rng: &mut StdRng, count| {
        (0..count).filter_map(|_| vocabulary.choose(rng).copied()).collect::<Vec<_>>().join(" ")
    };
    let source = |rng: &mut StdRng, lines: usize| {
        let line = |n: usize| {
            let count = rng.random_range(2..10);
            format!(
                "{n}\t    {}{}\n",
                words(rng, count),
                if n.is_multiple_of(5) { "(\"value → ok\");" } else { ";" }
            )
        };
        (0..lines).map(line).collect::<String>()
    };

    let tools: Vec<_> = (0..24)
        .map(|n| {
            let properties: Value = (0..5).map(|n| (format!("field{n}"), json!({"type": "string", "description": words(&mut rng, 12)}))).collect();
            json!({"name": tool_name(n), "description": words(&mut rng, 250), "input_schema": {"type": "object", "properties": properties}})
        })
        .collect();
    let mut messages = vec![json!({"role": "user", "content": "Fix the failing test."})];
    for round in 0..ROUNDS {
        let (id, lines) = (format!("call_{round:04}"), rng.random_range(5..=110));
        let call = json!({"type": "tool_use", "id": id, "name": tool_name(round % 4), "input": {"field0": "src/lib.rs", "field1": source(&mut rng, 3)}});
        messages.push(json!({"role": "assistant", "content": [{"type": "text", "text": words(&mut rng, 25)}, call]}));
        messages.push(json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": source(&mut rng, lines)}]}));
    }
    let body = json!({"model": "auto", "max_tokens": 32000, "stream": true, "system": words(&mut rng, 2500), "tools": tools, "messages": messages});
    let spell = |c: char| {
        if c.is_ascii() || !matches!(script, Script::Escapes) {
            c.to_string()
        } else {
            format!("\\u{:04x}", u32::from(c))
        }
    };
    body.to_string().chars().map(spell).collect::<String>().into()
}

fn tool_name(number: usize) -> String {
    ["Read", "Edit", "Bash", "Grep"]
        .get(number)
        .map_or_else(|| format!("tool_{number}"), ToString::to_string)
}

/// Decodes `body` and encodes it for `target`.
pub fn translate(
    engine: &TranslationEngine,
    format: &FormatId,
    body: &Bytes,
    target: &Target,
) -> EncodedRequest {
    let request = engine.decode_request(format, body.clone()).expect("the workload is well-formed");
    engine.encode_request(&request.llm_request, target).expect("every target takes the workload")
}

/// A Chat stream of [`EVENTS`] pieces of text.
pub fn chat_stream() -> Bytes {
    let chunk = |delta: Value, finish: Value| {
        let choices = json!([{"index": 0, "delta": delta, "finish_reason": finish}]);
        let chunk = json!({"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1_790_000_000, "model": "small", "choices": choices});
        format!("data: {chunk}\n\n")
    };
    let text: String =
        (0..EVENTS).map(|n| chunk(json!({"content": format!("{n:04} ")}), Value::Null)).collect();
    (text + &chunk(json!({}), "stop".into()) + "data: [DONE]\n\n").into()
}

/// The context of a streaming request from `caller` to a Chat provider.
pub fn stream_context(engine: &TranslationEngine, caller: WireFormat) -> ExchangeContext {
    let body =
        json!({"messages": [], "input": [], "stream": true, "store": false}).to_string().into();
    translate(engine, &caller.id(), &body, &Target::new(WireFormat::OpenAiChat)).context
}

/// Relays a Chat stream to `caller`, and returns the number of bytes written.
pub fn relay(
    engine: &TranslationEngine,
    caller: WireFormat,
    wire: &Bytes,
    context: &ExchangeContext,
) -> usize {
    let events = engine.decode_stream(
        &WireFormat::OpenAiChat.id(),
        stream::iter([Ok(wire.clone())]),
        context,
    );
    let frames =
        engine.encode_stream(&caller.id(), events, context).expect("the format is built in");
    block_on_stream(frames).map(|frames| frames.len()).sum()
}
