//! The gateway serves and calls a format and a platform that it was not built with.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use bytes::Bytes;
use example_platform::{Token, TokenService, loader};
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use switchyard_libsy::async_trait;
use switchyard_protocol::{ErrorKind, LlmError};
use switchyard_server::Gateway;
use tokio::net::TcpListener;
use tower_service::Service;

const CLOUD: &str = "format = 'anthropic_messages', platform = 'cloud'";
const TELEGRAM: &str = "format = 'telegram', api_key_env = 'PROVIDER_KEY'";
const MESSAGE: &str = r#"{"type":"message","role":"assistant","content":[{"type":"text","text":"Hello"}],"stop_reason":"end_turn"}"#;
const STREAM: &str = r#"event: message_start
data: {"type":"message_start","message":{"id":"msg_1","role":"assistant","content":[]}}

event: content_block_start
data: {"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}

event: content_block_delta
data: {"type":"content_block_delta", "index":0,"delta":{"type":"text_delta","text":"Hello"},"odd":1}

event: content_block_stop
data: {"type":"content_block_stop","index":0}

event: message_delta
data: {"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":1}}

event: message_stop
data: {"type":"message_stop"}

"#;

/// Its first token has expired by the time it is needed again. Without `works`, it gives none.
struct Tokens {
    issued: AtomicU32,
    works: bool,
}

#[async_trait]
impl TokenService for Tokens {
    async fn fetch(&self) -> Result<Token, LlmError> {
        tokio::task::yield_now().await;
        if !self.works {
            return Err(LlmError::new(ErrorKind::Authentication, "the login has lapsed"));
        }
        let number = self.issued.fetch_add(1, Relaxed);
        let header = format!("Bearer cloud-token-number-{number}").parse().unwrap();
        Ok(Token { header, expires: Instant::now() + Duration::from_secs(3600) * number })
    }
}

/// A gateway whose route `main` calls the model `m` at `client`, and then a plain Messages server.
struct Setup {
    router: Router,
    replies: Arc<Mutex<VecDeque<Response<Full<Bytes>>>>>,
    seen: Arc<Mutex<Vec<Request<String>>>>,
}

impl Setup {
    async fn new(client: &str, tokens_work: bool) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let config = format!(
            "schema_version = 1
            keys.user = {{ key_env = 'USER_KEY' }}
            llm_clients.first = {{ {client}, base_url = '{url}/base?tenant=7', max_retries = 1 }}
            llm_clients.plain = {{ format = 'anthropic_messages', base_url = '{url}' }}
            targets.first = {{ id = 'm', llm_client = 'first' }}
            targets.plain = {{ id = 'other', llm_client = 'plain' }}
            routes.main = {{ id = 'main', type = 'passthrough', target = 'first', fallbacks = ['plain'] }}"
        );
        let tokens = Arc::new(Tokens { issued: AtomicU32::new(0), works: tokens_work });
        let loader = loader(tokens).with_variables(|name| Some(name.to_owned()));
        let router = Gateway::new(loader.parse(&config, "routes.toml".as_ref()).unwrap()).router();
        let setup = Self { router, replies: Arc::default(), seen: Arc::default() };

        let (replies, seen) = (setup.replies.clone(), setup.seen.clone());
        let provider = service_fn(move |request: Request<Incoming>| {
            let (replies, seen) = (replies.clone(), seen.clone());
            async move {
                let (head, body) = request.into_parts();
                let body = String::from_utf8(body.collect().await.unwrap().to_bytes().into());
                seen.lock().unwrap().push(Request::from_parts(head, body.unwrap()));
                Ok::<_, Infallible>(replies.lock().unwrap().pop_front().unwrap())
            }
        });
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let socket = TokioIo::new(socket);
                tokio::spawn(http1::Builder::new().serve_connection(socket, provider.clone()));
            }
        });
        setup
    }

    fn play(&self, status: u16, content_type: &str, body: impl Into<Bytes>) {
        let reply = Response::builder().status(status).header("content-type", content_type);
        self.replies.lock().unwrap().push_back(reply.body(Full::new(body.into())).unwrap());
    }

    async fn post(&self, path: &str, key_header: &str, body: &str) -> (u16, String) {
        let request = Request::post(path)
            .header("host", "localhost")
            .header("content-type", "application/json")
            .header(key_header, "USER_KEY");
        let request = request.body(Body::from(body.to_owned())).unwrap();
        let (head, body) = self.router.clone().call(request).await.unwrap().into_parts();
        let text = String::from_utf8(body.collect().await.unwrap().to_bytes().into());
        (head.status.as_u16(), text.unwrap())
    }

    async fn ask(&self, stream: bool) -> (u16, String) {
        let messages = json!([{"role": "user", "content": "Hi"}]);
        let body =
            json!({"model": "main", "max_tokens": 9, "messages": messages, "stream": stream});
        self.post("/v1/messages", "x-api-key", &body.to_string()).await
    }

    fn seen(&self) -> Vec<Request<String>> {
        std::mem::take(&mut self.seen.lock().unwrap())
    }
}

/// Frames so short that no token lies whole in one.
fn framed(stream: &str) -> Vec<u8> {
    let frame = |part: &[u8]| [&(part.len() as u32).to_be_bytes(), part].concat();
    stream.as_bytes().chunks(7).flat_map(frame).collect()
}

#[tokio::test]
async fn a_messages_request_and_its_stream_keep_their_bytes_through_the_platform() {
    let setup = Setup::new(CLOUD, true).await;
    setup.play(200, "application/x-frames", framed(STREAM));
    let kept = r#""max_tokens" : 9,
        "messages": [{"content": "H\u0069", "role": "user", "odd": 1.50}]"#;
    let body = format!(r#"{{{kept}, "model": "main", "stream": true}}"#);
    assert_eq!(setup.post("/v1/messages", "x-api-key", &body).await, (200, STREAM.to_owned()));

    let [sent] = &setup.seen()[..] else { panic!() };
    assert_eq!(sent.uri(), "/base/models/m/run-streamed?tenant=7");
    assert_eq!(*sent.body(), format!(r#"{{{kept},"cloud_version":"1"}}"#));
    assert_eq!(sent.headers()["x-signed-length"], sent.headers()["content-length"]);
}

#[tokio::test]
async fn each_attempt_is_authorised_with_a_token_that_has_not_expired() {
    let setup = Setup::new(CLOUD, true).await;
    setup.play(503, "application/json", "{}");
    for _ in 0..2 {
        setup.play(200, "application/json", MESSAGE);
        assert_eq!(setup.ask(false).await, (200, MESSAGE.to_owned()));
    }
    let seen = setup.seen();
    let tokens: Vec<_> = seen.iter().map(|sent| &sent.headers()["authorization"]).collect();
    assert_eq!(tokens, [0, 1, 1].map(|it| format!("Bearer cloud-token-number-{it}")).each_ref());
}

#[tokio::test]
async fn a_token_that_the_provider_echoes_across_frames_is_redacted() {
    let setup = Setup::new(CLOUD, true).await;
    setup.play(
        200,
        "application/x-frames",
        framed(&STREAM.replace("Hello", "cloud-token-number-0")),
    );
    assert_eq!(setup.ask(true).await.1, STREAM.replace("Hello", "[REDACTED]"));
}

#[tokio::test]
async fn a_stream_that_ends_within_a_frame_ends_in_an_error() {
    let setup = Setup::new(CLOUD, true).await;
    let start = STREAM.split("event: content_block_stop").next().unwrap();
    setup.play(200, "application/x-frames", [framed(start), vec![0, 0]].concat());
    let (_, text) = setup.ask(true).await;
    assert!(text.starts_with(start) && text.contains("within a frame"), "{text}");
}

#[tokio::test]
async fn without_a_token_the_fallback_answers() {
    let setup = Setup::new(CLOUD, false).await;
    setup.play(200, "application/json", MESSAGE);
    assert_eq!(setup.ask(false).await.0, 200);
    assert_eq!(setup.seen()[0].uri(), "/v1/messages");
}

#[tokio::test]
async fn a_caller_of_the_format_names_its_model_and_streaming_in_the_path() {
    let setup = Setup::new(CLOUD, true).await;
    setup.play(200, "application/x-frames", framed(STREAM));
    let (_, text) = setup.post("/v2/main:stream", "x-telegram-pass", r#"{"text": "Hi"}"#).await;
    assert_eq!(text, "data: {\"text\":\"Hello\"}\n\ndata: {\"stop\":true}\n\n");
    setup.play(200, "application/json", MESSAGE);
    let (_, text) = setup.post("/v2/main:send", "x-telegram-pass", r#"{"text": "Hi"}"#).await;
    assert_eq!(text, r#"{"text":"Hello"}"#);

    let (status, text) = setup.post("/v2/main:send", "x-other", "{}").await;
    assert!(status == 401 && text.starts_with(r#"{"regret":"#), "{text}");
}

#[tokio::test]
async fn within_the_format_only_the_path_changes() {
    let setup = Setup::new(TELEGRAM, true).await;
    let (body, reply) =
        (r#"{ "urgent": true, "text": "Hi" }"#, r#"{ "text": "Hello", "paid": 1 }"#);
    setup.play(200, "application/json", reply);
    assert_eq!(setup.post("/v2/main:send", "x-telegram-pass", body).await.1, reply);
    let [sent] = &setup.seen()[..] else { panic!() };
    assert_eq!(
        (sent.uri().to_string().as_str(), sent.body().as_str()),
        ("/base/m:send?tenant=7", body)
    );
    assert_eq!(sent.headers()["x-telegram-pass"], "PROVIDER_KEY");
}

#[tokio::test]
async fn a_provider_of_the_format_streams_to_a_messages_caller_under_the_targets_rules() {
    let client = format!("{TELEGRAM}, rules = {{ max_tokens_member = 'most' }}");
    let setup = Setup::new(&client, true).await;
    setup.play(200, "text/event-stream", "data: {\"text\":\"Hello\"}\n\ndata: {\"stop\":true}\n\n");
    let (_, text) = setup.ask(true).await;
    assert!(text.contains(r#""text":"Hello""#) && text.contains("message_stop"), "{text}");
    let [sent] = &setup.seen()[..] else { panic!() };
    assert_eq!(sent.uri().path(), "/base/m:stream");
    assert_eq!(
        serde_json::from_str::<Value>(sent.body()).unwrap(),
        json!({"text": "Hi", "most": 9})
    );
}

#[tokio::test]
async fn the_format_reads_its_own_errors() {
    let setup = Setup::new(TELEGRAM, true).await;
    // Read as an overflow, this falls back. As a plain 400 it would not.
    setup.play(400, "application/json", r#"{"regret": "TOO WORDY"}"#);
    setup.play(200, "application/json", MESSAGE);
    assert_eq!(setup.ask(false).await.0, 200);
}

#[test]
fn an_unknown_platform_is_a_mistake_in_the_config() {
    let config = "schema_version = 1
        llm_clients.c = { format = 'telegram', platform = 'clod', base_url = 'http://localhost' }
        routes.main = { id = 'main', type = 'noop' }";
    let tokens = Arc::new(Tokens { issued: AtomicU32::new(0), works: true });
    let Err(report) = loader(tokens).parse(config, "routes.toml".as_ref()) else { panic!() };
    assert!(report.to_string().contains("`cloud`"), "{report}");
}

#[tokio::test]
async fn the_manuals_client_loads() {
    let page = include_str!("../../../docs/extending.md");
    let client = page.split("```toml").nth(1).unwrap().split("```").next().unwrap();
    let config = format!(
        "schema_version = 1
        targets.claude = {{ id = 'm', llm_client = 'claude' }}
        routes.main = {{ id = 'main', type = 'passthrough', target = 'claude' }}
        {client}"
    );
    let tokens = Arc::new(Tokens { issued: AtomicU32::new(0), works: false });
    let config = loader(tokens).parse(&config, "routes.toml".as_ref()).unwrap();
    assert_eq!(config.routes()[0].id(), "main");
}
