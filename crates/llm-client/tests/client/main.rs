//! The client against a provider that plays back raw HTTP on loopback.

mod connections;

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use switchyard_libsy::algorithms::Passthrough;
use switchyard_libsy::{Algorithm, Call, Driver, Purpose, async_trait};
use switchyard_llm_client::{Caller, ClientConfig, LlmClient, Provider, TargetConfig, Upstream};
use switchyard_protocol::{
    ErrorKind, LlmError, LlmRequest, Message, Request, Response, Role, WireFormat,
};
use switchyard_translation::TranslationEngine;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

const KEY: &str = "sk-test-0123456789/abcdef";

/// The connection that each request came on, and its body.
type Seen = Arc<Mutex<Vec<(usize, Value)>>>;

/// A client for the targets `a` and `b`, whose provider answers each body with `script`.
async fn client(
    script: impl Fn(&Value) -> String + Copy + Send + 'static,
    window_of_a: u64,
) -> (LlmClient, Seen) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut config = ClientConfig::new(
        WireFormat::OpenAiChat,
        &format!("http://{}/v1", listener.local_addr().unwrap()),
    );
    config.max_retries = 0;
    let seen = Seen::default();
    let log = seen.clone();
    tokio::spawn(async move {
        for connection in 0.. {
            let (mut socket, log) =
                (BufReader::new(listener.accept().await.unwrap().0), log.clone());
            tokio::spawn(async move {
                let (mut line, mut length) = (String::new(), 0);
                while socket.read_line(&mut line).await.is_ok_and(|read| read > 0) {
                    if let Some(value) = line.strip_prefix("content-length:") {
                        length = value.trim().parse().unwrap();
                    } else if line == "\r\n" {
                        let mut body = vec![0; length];
                        socket.read_exact(&mut body).await.unwrap();
                        let body: Value = serde_json::from_slice(&body).unwrap();
                        let (reply, is_stream) = (script(&body), body["stream"] == true);
                        socket.get_ref().set_nodelay(true).unwrap();
                        log.lock().unwrap().push((connection, body));
                        // A stream comes a byte at a time, so that every split is met.
                        for piece in reply.as_bytes().chunks(if is_stream { 1 } else { 1 << 20 }) {
                            let _ = socket.write_all(piece).await;
                            tokio::task::yield_now().await;
                        }
                    }
                    line.clear();
                }
            });
        }
    });
    let engine = TranslationEngine::default();
    let provider = Arc::new(Provider::new("local", config, Some(KEY), &engine).unwrap());
    let upstreams = [("a", window_of_a), ("b", 0)].map(|(name, window)| {
        let mut target = TargetConfig::new(name, "local");
        target.context_window = window.try_into().ok();
        Upstream::new(name, target, provider.clone()).unwrap()
    });
    (LlmClient::new(engine, upstreams), seen)
}

/// A reply with each byte in a chunk of its own.
fn http(status: u16, headers: &str, body: &str) -> String {
    let chunks: String = body.chars().map(|byte| format!("1\r\n{byte}\r\n")).collect();
    format!("HTTP/1.1 {status} X\r\n{headers}transfer-encoding: chunked\r\n\r\n{chunks}0\r\n\r\n")
}

fn says(text: &str, request: &Value) -> String {
    let choice = |key: &str| json!({"choices": [{"index": 0, key: {"content": text}, "finish_reason": "stop"}]});
    match request["stream"] == true {
        true => http(200, "", &format!("data: {}\n\ndata: [DONE]\n\n", choice("delta"))),
        false => http(200, "", &choice("message").to_string()),
    }
}

fn request(text: &str, stream: bool) -> LlmRequest {
    LlmRequest { messages: vec![Message::text(Role::User, text)], stream, ..LlmRequest::default() }
}

async fn answer(
    client: &LlmClient,
    algorithm: impl Algorithm,
    request: LlmRequest,
) -> Result<String, LlmError> {
    let answer =
        client.run(Arc::new(algorithm).run_stream(request.into()), &Caller::default()).await?;
    Ok(answer.response.llm_response.into_agg().await?.joined_text().to_string())
}

fn alone() -> Passthrough {
    Passthrough::new("a", [])
}

fn models(seen: &Seen) -> Vec<Value> {
    seen.lock().unwrap().iter().map(|(_, body)| body["model"].clone()).collect()
}

#[tokio::test]
async fn one_connection_serves_buffered_and_streamed_calls() {
    let (client, seen) = client(|request| says("Hello", request), 0).await;
    for stream in [false, true, true, false] {
        assert_eq!(answer(&client, alone(), request("Hi", stream)).await.unwrap(), "Hello");
    }
    assert!(seen.lock().unwrap().iter().all(|(connection, _)| *connection == 0));
}

/// The reply that a request spells out as its first message, with `BODY` for a good answer.
fn as_asked(request: &Value) -> String {
    request["messages"][0]["content"].as_str().unwrap().replace("BODY", BODY)
}

const BODY: &str = r#"{"choices": [{"message": {"content": "Hello"}}]}"#;

#[tokio::test]
async fn a_reply_is_read_in_each_framing_and_leaves_its_connection_clean() {
    let (client, seen) = client(as_asked, 0).await;
    let (ok, size) = ("HTTP/1.1 200 OK\r\n", BODY.len());
    let sized = format!("content-length: {size}\r\n\r\nBODY");
    let chunked = "Transfer-Encoding: Chunked\r\n\r\n";
    let replies = [
        format!("{ok}{sized}"),
        format!("HTTP/1.1 100 Continue\r\n\r\n{ok}content-length: {size}\r\n{sized}"),
        format!("{ok}{chunked}{size:X};note=1\r\nBODY\r\n0\r\ntrailer: 1\r\n\r\n"),
        format!("{ok}content-length: 1\r\n{chunked}00{size:x}\r\nBODY\r\n0\r\n\r\n"),
        // None of these leaves a connection that can be trusted.
        format!("{ok}connection: keep-alive, Close\r\n{sized}"),
        format!("HTTP/1.0 200 OK\r\n{sized}"),
        format!("{ok}{sized}{ok}{sized}"),
        format!("{ok}{sized}"),
    ];
    for reply in replies {
        assert_eq!(answer(&client, alone(), request(&reply, false)).await.unwrap(), "Hello");
    }
    let connections: Vec<_> = seen.lock().unwrap().iter().map(|(number, _)| *number).collect();
    assert_eq!(connections, [0, 0, 0, 0, 0, 1, 2, 3]);
}

#[tokio::test]
async fn a_reply_that_breaks_http_is_a_failed_connection() {
    let (client, _) = client(as_asked, 0).await;
    let chunked = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";
    let replies = [
        "HTTP/1.1 101 Switching Protocols\r\n\r\n".to_owned(),
        "SSH-2.0-OpenSSH\r\n".to_owned(),
        "HTTP/1.1 200 OK\r\ncontent-length: 1, 2\r\n\r\nBODY".to_owned(),
        format!("HTTP/1.1 200 OK\r\nlong: {}", "a".repeat(70_000)),
        format!("{chunked}1\r\nBODY\r\n0\r\n\r\n"),
        format!("{chunked}\r\nBODY"),
        format!("{chunked}{}\r\n", "f".repeat(17)),
    ];
    for reply in replies {
        let error = answer(&client, alone(), request(&reply, false)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Transport, "{error}");
    }
}

#[tokio::test]
async fn a_key_is_redacted_wherever_the_network_splits_it() {
    let (client, _) = client(|request| says(&format!("{KEY} or sk-test-0"), request), 0).await;
    for stream in [false, true] {
        assert_eq!(
            answer(&client, alone(), request("Hi", stream)).await.unwrap(),
            "[REDACTED] or sk-test-0"
        );
    }
}

#[tokio::test]
async fn retry_after_is_read_in_each_of_its_forms() {
    let (client, _) =
        client(|request| http(429, request["messages"][0]["content"].as_str().unwrap(), "{}"), 0)
            .await;
    let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(7200));
    let forms = [
        ("retry-after: 90", 90.0..90.1),
        ("retry-after: 1.5", 1.5..1.6),
        ("retry-after-ms: 250\r\nretry-after: 1", 0.25..0.26),
        (&format!("retry-after: {date}"), 7000.0..7201.0),
    ];
    for (headers, seconds) in forms {
        let error =
            answer(&client, alone(), request(&format!("{headers}\r\n"), false)).await.unwrap_err();
        assert!(seconds.contains(&error.retry_after().unwrap().as_secs_f64()), "{headers}");
    }
}

#[tokio::test]
async fn an_output_limit_that_does_not_fit_is_shrunk_once() {
    let script = |request: &Value| match request["max_tokens"].as_u64() {
        Some(3000) => says("Fits", request),
        _ => http(
            400,
            "",
            r#"{"error": {"message": "input length and `max_tokens` exceed context limit: 5000 + 32000 > 8000"}}"#,
        ),
    };
    let (client, seen) = client(script, 0).await;
    let mut request = request("Hi", false);
    request.output.max_tokens = Some(32000);
    assert_eq!(answer(&client, alone(), request).await.unwrap(), "Fits");
    assert_eq!(models(&seen), ["a", "a"]);
}

#[tokio::test]
async fn a_target_that_is_plainly_too_small_is_passed_over_only_if_there_is_another() {
    let (client, seen) = client(|request| says("Hello", request), 100).await;
    let long = "word ".repeat(1000);
    for (fallbacks, text) in [(&["b"][..], "Hi"), (&["b"], &long), (&[], &long)] {
        answer(&client, Passthrough::new("a", fallbacks.iter().copied()), request(text, false))
            .await
            .unwrap();
    }
    assert_eq!(models(&seen), ["a", "b", "a"]);
}

#[tokio::test]
async fn calls_run_side_by_side_and_a_deadline_ends_one_that_hangs() {
    struct Both;

    #[async_trait]
    impl Algorithm for Both {
        async fn route(&self, driver: &Driver, request: Request) -> Result<Response, LlmError> {
            let mut hanging = Call::new(Purpose::Judgement, request.clone(), ["a".into()]);
            hanging.deadline = Some(Duration::from_millis(50));
            let draft = Call::new(Purpose::Draft, request, ["b".into()]);
            let (hung, answered) = tokio::join!(driver.call(hanging), driver.call(draft));
            assert_eq!(hung.unwrap_err().kind(), ErrorKind::Timeout);
            answered
        }
    }

    let (client, _) = client(
        |request| if request["model"] == "a" { String::new() } else { says("From b", request) },
        0,
    )
    .await;
    assert_eq!(answer(&client, Both, request("Hi", true)).await.unwrap(), "From b");
}

#[tokio::test]
async fn a_refusal_for_labels_names_all_that_are_required() {
    let (client, seen) = client(|request| says("Hello", request), 0).await;
    let (mut request, mut caller) = (Request::from(request("Hi", false)), Caller::default());
    caller.required_labels = Some(Arc::default());
    request.metadata.get_or_insert_default().required_labels = Some(vec!["eu".to_owned()]);
    let call = Call::new(Purpose::Answer, request, vec!["a".into()]);
    let error = client.call(&call, &caller).await.unwrap_err();
    assert!(error.message().contains("the labels `eu`"), "{error}");
    assert!(models(&seen).is_empty());
}
