//! Where the network splits a stream changes nothing, and a stream that finishes keeps its bytes.

#![no_main]

use switchyard_fuzz::relay;
use switchyard_protocol::WireFormat::OpenAiChat;
use switchyard_translation::ExchangeContext;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((size, wire)) = input.split_first() else { return };
    let context = ExchangeContext::default();
    let whole = relay(OpenAiChat, OpenAiChat, wire, wire.len().max(1), &context);
    assert_eq!(whole, relay(OpenAiChat, OpenAiChat, wire, usize::from(*size % 16) + 1, &context));

    let finished =
        [b"data: {\"choices\":[{\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]\n\n", wire].concat();
    assert_eq!(
        relay(OpenAiChat, OpenAiChat, &finished, usize::from(*size) + 1, &context),
        finished
    );
});
