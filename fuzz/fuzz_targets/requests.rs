//! Each request decoder, and every encoder after it: what is sent is a request of its format.
//! Converse has no request decoder, so there it only has to be JSON.

#![no_main]

use std::sync::LazyLock;

use bytes::Bytes;
use switchyard_fuzz::ENGINE;
use switchyard_protocol::RawJson;
use switchyard_protocol::WireFormat::{
    self, AnthropicMessages, Gemini, OpenAiChat, OpenAiResponses,
};
use switchyard_translation::{Profile, Target};

static TARGETS: LazyLock<Vec<Target>> = LazyLock::new(|| {
    let profiles = [
        (OpenAiChat, "generic", "any"),
        (OpenAiChat, "mistral", "any"),
        (OpenAiChat, "deepseek", "any"),
        (OpenAiResponses, "openai", "gpt-5.6"),
        (OpenAiResponses, "vllm", "any"),
        (AnthropicMessages, "generic", "any"),
        (AnthropicMessages, "anthropic", "claude-opus-5"),
        (Gemini, "generic", "any"),
        (Gemini, "gemini", "gemini-3-pro"),
    ];
    let target = |(format, profile, model): (WireFormat, &str, &str)| {
        let mut target = Target::new(format);
        target.profile = Profile::named(profile, &format.id(), model).unwrap();
        target
    };
    profiles.map(target).into()
});

/// Converse's rules differ by the family of the model.
static CONVERSE_TARGETS: LazyLock<Vec<Target>> = LazyLock::new(|| {
    let models = ["claude-opus-5", "nova-pro", "llama4", "deepseek-r1", "gpt-oss-120b"];
    let target = |model: &str| {
        let mut target = Target::new("bedrock_converse");
        target.profile = Profile::named("bedrock", &target.format, model).unwrap();
        target
    };
    models.map(target).into()
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let body = Bytes::copy_from_slice(input);
    for format in WireFormat::BUILT_IN {
        let Ok(request) = ENGINE.decode_request(&format.id(), body.clone()) else { continue };
        let mut edited = request.llm_request.clone();
        edited.append_note("A note.");
        for request in [&request.llm_request, &edited] {
            for target in TARGETS.iter() {
                let Ok(sent) = ENGINE.encode_request(request, target) else { continue };
                if let Err(error) = ENGINE.decode_request(&target.format, sent.body.to_bytes()) {
                    assert!(error.message().contains("nested"), "{error}: {:?}", sent.body);
                }
            }
            for target in CONVERSE_TARGETS.iter() {
                let Ok(sent) = ENGINE.encode_request(request, target) else { continue };
                if let Err(error) = RawJson::parse(sent.body.to_bytes()) {
                    assert!(error.to_string().contains("nested"), "{error}: {:?}", sent.body);
                }
            }
        }
    }
});
