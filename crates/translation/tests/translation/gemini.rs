//! What only Gemini's format has, or says in a way of its own.

use std::time::Duration;

use serde_json::{Value, json};
use switchyard_protocol::{ErrorKind, StopReason, WireFormat};
use switchyard_translation::{ExchangeContext, Operation, RequestHead, Target};

use crate::gateway::*;
use crate::replies::frame;
use crate::streams::ask;

fn sent(caller: WireFormat, more: Value, target: &Target) -> Value {
    parse(&send(caller, &ask(caller, more), target).unwrap().body.to_bytes())
}

fn context(caller: WireFormat) -> ExchangeContext {
    send(caller, &ask(caller, json!({})), &Target::new(GEMINI)).unwrap().context
}

fn chunk(parts: Value, reason: Option<&str>) -> Value {
    json!({"candidates": [{"content": {"parts": parts}, "finishReason": reason}]})
}

#[test]
fn each_model_is_asked_to_think_in_its_own_terms() {
    let budget = |tokens: u64| json!({"thinking": {"type": "enabled", "budget_tokens": tokens}});
    let off = json!({"thinking": {"type": "disabled"}});
    let cases = [
        ("gemini-2.0-flash", budget(9000), Value::Null),
        (
            "gemini-2.5-flash",
            budget(31_999),
            json!({"thinkingBudget": 24_576, "includeThoughts": true}),
        ),
        ("gemini-2.5-flash", off.clone(), json!({"thinkingBudget": 0})),
        ("gemini-2.5-pro", off.clone(), Value::Null),
        ("gemini-3-flash-preview", off.clone(), json!({"thinkingLevel": "MINIMAL"})),
        ("gemini-3.8-flash", off.clone(), json!({"thinkingLevel": "LOW"})),
        ("gemini-3.1-pro-preview", off, json!({"thinkingLevel": "LOW"})),
        (
            "gemini-3-pro-preview",
            budget(8000),
            json!({"thinkingLevel": "HIGH", "includeThoughts": true}),
        ),
    ];
    for (model, asked, expected) in cases {
        let body = sent(MESSAGES, asked, &target(GEMINI, "gemini", model));
        assert_eq!(body["generationConfig"]["thinkingConfig"], expected, "{model}");
    }
}

#[test]
fn a_schema_of_geminis_own_kind_becomes_json_schema_and_returns_as_it_came() {
    let own = json!({"type": "OBJECT", "property_ordering": ["any_of"], "properties": {
        "any_of": {"type": "ARRAY", "max_items": "3", "items": {"type": "INTEGER", "enum": ["1"]}},
        "type": {"any_of": [{"type": "STRING"}], "nullable": true},
    }});
    let more = json!({"tools": {"function_declarations": [{"name": "f", "parameters": own}]}});
    assert_eq!(
        sent(GEMINI, more.clone(), &Target::new(CHAT))["tools"][0]["function"]["parameters"],
        json!({"type": "object", "properties": {
            "any_of": {"type": "array", "maxItems": 3, "items": {"type": "integer", "enum": [1]}},
            "type": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        }})
    );
    let mut request = decode(GEMINI, &ask(GEMINI, more));
    request.append_note("A note.");
    let body = engine().encode_request(&request, &Target::new(GEMINI)).unwrap().body.to_bytes();
    assert_eq!(parse(&body)["tools"][0]["functionDeclarations"][0]["parameters"], own);
}

#[test]
fn only_the_types_in_a_json_schema_lose_their_upper_case() {
    let schema = |object, string| json!({"type": object, "properties": {"type": {"type": [string], "default": {"type": "STRING"}}}});
    let function = json!({"name": "f", "parametersJsonSchema": schema("OBJECT", "STRING")});
    let body =
        sent(GEMINI, json!({"tools": [{"functionDeclarations": [function]}]}), &Target::new(CHAT));
    assert_eq!(body["tools"][0]["function"]["parameters"], schema("object", "string"));
}

#[test]
fn a_streamed_turn_without_ids_is_one_turn_whose_results_find_their_calls() {
    let call = |name, n| json!({"functionCall": {"name": name, "args": {"n": n}}});
    let result = |name, n| json!({"functionResponse": {"name": name, "response": {"n": n}}});
    let contents = json!([
        {"parts": [{"text": "Go"}]},
        {"role": "model", "parts": [{"text": "Rea"}]},
        {"role": "model", "parts": [{"text": "ding."}, call("a", 0), call("b", 1), call("a", 2)]},
        {"role": "user", "parts": [result("b", 1), result("a", 0), result("a", 2)]},
    ]);
    let body = sent(GEMINI, json!({"contents": contents}), &Target::new(CHAT));
    let [_, turn, results @ ..] = history(&body) else { panic!("{body}") };
    assert_eq!((&turn["content"], results.len()), (&json!("Reading."), 3));
    for call in list(turn, "tool_calls") {
        let result = results.iter().find(|result| result["tool_call_id"] == call["id"]).unwrap();
        assert_eq!(result["content"], call["function"]["arguments"]);
    }
}

#[test]
fn an_image_that_the_model_made_follows_its_turn() {
    let image = json!({"inlineData": {"mimeType": "image/png", "data": "iVBORw0KGgo-_w"}});
    let contents = json!([
        {"parts": [{"text": "Draw"}]},
        {"role": "model", "parts": [{"text": "Here."}, image]},
        {"parts": [{"text": "What is it?"}]},
    ]);
    let body = sent(GEMINI, json!({"contents": contents}), &Target::new(MESSAGES));
    assert_eq!(body["messages"][1]["content"], json!([{"type": "text", "text": "Here."}]));
    assert_eq!(body["messages"][2]["content"][1]["source"]["data"], "iVBORw0KGgo+/w==");
}

#[test]
fn a_limit_cannot_hide_behind_its_other_spelling() {
    let config = json!({"maxOutputTokens": 1, "max_output_tokens": 60_000});
    let body = ask(GEMINI, json!({"generationConfig": config})).to_string();
    let error = engine().decode_request(&GEMINI.id(), body.into()).unwrap_err();
    assert_eq!(error.param(), Some("generationConfig.max_output_tokens"));

    let several = ask(GEMINI, json!({"generation_config": {"candidate_count": "4"}}));
    assert_eq!(engine().reply_count(&decode(GEMINI, &several)), 4);
}

#[test]
fn a_list_of_envelopes_opens_in_its_first_version_and_in_no_later_one() {
    // `swyl1 swy1.` and {"origin":"anthropic_messages","format":"anthropic_messages","signature":"kept","text":"Hm."}.
    let version_1 = "c3d5bDEgc3d5MS5leUp2Y21sbmFXNGlPaUpoYm5Sb2NtOXdhV05mYldWemMyRm5aWE1pTENKbWIzSnRZWFFpT2lKaGJuUm9jbTl3YVdOZmJXVnpjMkZuWlhNaUxDSnphV2R1WVhSMWNtVWlPaUpyWlhCMElpd2lkR1Y0ZENJNklraHRMaUo5";
    let later = version_1.replacen("c3d5bDEg", "c3d5bDIg", 1);
    for (signature, is_opened) in [(version_1, true), (&version_1[..41], false), (&later, false)] {
        let turn =
            json!({"role": "model", "parts": [{"text": "Four.", "thoughtSignature": signature}]});
        let more =
            json!({"contents": [{"parts": [{"text": "Hi"}]}, turn, {"parts": [{"text": "Go"}]}]});
        let thinking = json!({"type": "thinking", "thinking": "Hm.", "signature": "kept"});
        let to_claude = sent(GEMINI, more.clone(), &Target::new(MESSAGES));
        assert_eq!(to_claude["messages"][1]["content"][0] == thinking, is_opened, "{signature}");
        let to_gemini = sent(GEMINI, more, &Target::new(GEMINI));
        assert_eq!(to_gemini["contents"][1]["parts"], json!([{"text": "Four."}]), "{signature}");
    }
}

#[test]
fn a_reason_in_the_middle_does_not_end_a_stream() {
    let chunks = [
        chunk(json!([{"executableCode": {"code": "1"}}]), Some("STOP")),
        chunk(json!([{"text": "One."}]), Some("MAX_TOKENS")),
    ];
    let wire = frame(GEMINI, &chunks).concat();
    let reply = fold(CHAT, &relay(CHAT, GEMINI, &[wire.as_bytes()], &context(CHAT))).unwrap();
    assert_eq!((reply.joined_text(), reply.stop.reason), ("One.".into(), StopReason::MaxTokens));
}

#[test]
fn a_malformed_call_is_an_error_for_every_caller_but_geminis_own() {
    let reply = chunk(json!([]), Some("MALFORMED_FUNCTION_CALL"));
    let error = engine().decode_response(&GEMINI.id(), reply.to_string().into(), &context(CHAT));
    let error = error.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Provider);
    assert!(error.message().contains("MALFORMED_FUNCTION_CALL"));

    assert_eq!(relay_whole(GEMINI, GEMINI, &reply, &context(GEMINI)), reply);
    let wire = frame(GEMINI, &[reply]).concat();
    assert_eq!(relay(GEMINI, GEMINI, &[wire.as_bytes()], &context(GEMINI)), wire);
}

#[test]
fn a_malformed_call_keeps_its_counts_in_chats_format_too() {
    let billed = |reason: &str| {
        let choice = json!({"message": {}, "finish_reason": reason});
        let reply =
            json!({"choices": [choice], "usage": {"prompt_tokens": 7, "completion_tokens": 3}});
        let error = engine().decode_response(&CHAT.id(), reply.to_string().into(), &context(CHAT));
        error.unwrap_err().usage().map(|usage| usage.total_tokens())
    };
    assert_eq!(billed("function_call_filter: MALFORMED_FUNCTION_CALL"), Some(10));
    assert_eq!(billed("network_error"), None);
}

#[test]
fn only_a_quota_for_the_day_is_out_of_credit() {
    for (quota, kind) in [("PerDay", ErrorKind::OutOfCredit), ("PerMinute", ErrorKind::RateLimited)]
    {
        let details = json!([
            {"violations": [{"quotaId": format!("GenerateRequests{quota}PerProject")}]},
            {"retryDelay": "34s"},
        ]);
        let body =
            json!({"error": {"code": 429, "message": "Over the quota.", "details": details}});
        let error = engine().decode_error(&GEMINI.id(), 429, body.to_string().into());
        assert_eq!((error.kind(), error.retry_after()), (kind, Some(Duration::from_secs(34))));
    }
}

#[test]
fn instructions_are_counted_where_each_server_takes_them() {
    let count = |caller, body: Value, profile| {
        let target = target(GEMINI, profile, "gemini-3.8-flash");
        parse(
            &engine()
                .encode_count_request(&decode(caller, &body), &target)
                .unwrap()
                .body
                .to_bytes(),
        )
    };
    let prompt = json!({
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": [{"role": "user", "parts": [{"text": "Hi"}]}],
    });
    let nested = |model: &str| {
        let mut request = prompt.clone();
        request["model"] = model.into();
        json!({"generateContentRequest": request})
    };
    let from_claude = ask(MESSAGES, json!({"system": "Be brief."}));
    for (caller, body) in [(MESSAGES, from_claude), (GEMINI, nested("models/my-route"))] {
        assert_eq!(count(caller, body.clone(), "gemini"), nested("models/gemini-3.8-flash"));
        assert_eq!(count(caller, body, "vertex"), prompt);
    }
}

#[test]
fn no_models_name_leads_to_another_path() {
    let path = |model| engine().path(&GEMINI.id(), Operation::Answer, model, false).unwrap();
    assert_eq!(path("models/gemini-3.8-flash"), "models/gemini-3.8-flash:generateContent");
    assert_eq!(path("../files?a#b"), "models/..%2Ffiles%3Fa%23b:generateContent");

    let head = RequestHead::new("/v1/models/a%2Fb/c:8b:countTokens", None, &|_| None);
    let (_, asked) = engine().endpoint(&head).unwrap();
    assert_eq!((asked.operation, asked.model.as_deref()), (Operation::Count, Some("a/b/c:8b")));
}
