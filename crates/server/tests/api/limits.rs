//! Limits on callers, and who may call at all.

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;

fn noop(server: &str) -> Running {
    Running::start(&format!(
        "schema_version = 1\nroutes.main = {{ id = 'main', type = 'noop' }}\n[server]\n{server}"
    ))
}

async fn begin(gateway: &Running, head: &str) -> TcpStream {
    let mut socket = TcpStream::connect(gateway.address).await.unwrap();
    socket
        .write_all(format!("POST {CHAT} HTTP/1.1\r\nhost: localhost\r\n{head}").as_bytes())
        .await
        .unwrap();
    socket
}

async fn await_in_flight(gateway: &Running, bytes: usize) {
    while !gateway.get("/metrics").await.text.contains(&format!("bytes_in_flight {bytes}\n")) {}
}

#[tokio::test]
async fn past_the_bytes_in_flight_a_caller_is_told_to_come_back() {
    let gateway = noop("max_body_bytes = 1000\nmax_in_flight_bytes = 1000");
    let uploading = begin(&gateway, "content-length: 990\r\n\r\n{").await;
    await_in_flight(&gateway, 990).await;
    let refused = gateway.post(CHAT, &hi("main")).await;
    assert_eq!((refused.status, refused.headers["retry-after"].as_bytes()), (503, &b"1"[..]));
    drop(uploading);
    await_in_flight(&gateway, 0).await;
    assert_eq!(gateway.post(CHAT, &hi("main")).await.status, 200);
    await_in_flight(&gateway, 0).await;
}

#[tokio::test]
async fn a_caller_who_stalls_is_hung_up_on() {
    let gateway = noop("header_timeout_ms = 100\nbody_timeout_ms = 100");
    for (head, status) in [("content-le", ""), ("content-length: 9\r\n\r\n{", "HTTP/1.1 408")] {
        let mut reply = String::new();
        begin(&gateway, head).await.read_to_string(&mut reply).await.unwrap();
        assert!(reply.starts_with(status), "{reply}");
    }
}

#[tokio::test]
async fn foreign_pages_and_hosts_are_refused_unless_listed() {
    let gateway =
        noop("allowed_origins = ['https://*.App.example/']\nallowed_hosts = ['llm.internal']");
    let own = format!("http://{}", gateway.address);
    let cases = [
        ("origin", "https://evil.example", 403),
        ("origin", "null", 403),
        ("origin", "http://localhost:1", 403),
        ("origin", "https://chat.app.example.evil.example", 403),
        ("origin", "https://chat.app.example", 200),
        ("origin", &own, 200),
        ("host", "evil.example:4000", 403),
        ("host", "localhost.evil.example", 403),
        ("host", "LLM.internal:4000", 200),
        ("host", "[::1]:4000", 200),
        ("host", "[::1]", 200),
    ];
    for (name, value, status) in cases {
        assert_eq!(
            gateway.send("POST", CHAT, &[(name, value)], hi("main").to_string()).await.status,
            status,
            "{value}"
        );
    }
    let asking =
        [("origin", "https://chat.app.example"), ("access-control-request-method", "POST")];
    let preflight = gateway.send("OPTIONS", CHAT, &asking, String::new()).await;
    assert_eq!(preflight.headers["access-control-allow-origin"], asking[0].1);
}

#[tokio::test]
async fn a_wrong_method_or_content_type_is_named() {
    let gateway = noop("");
    assert_eq!(gateway.get(CHAT).await.headers["allow"], "POST");
    let reply =
        gateway.send("POST", CHAT, &[("content-type", "text/plain")], hi("main").to_string()).await;
    assert_eq!(reply.status, 415);
}

#[tokio::test]
async fn a_huge_error_body_is_cut_short() {
    let provider = Provider::start(|_, _| (500, json!("x".repeat(4 << 20)))).await;
    let reply =
        Running::start(&config("openai_chat", &provider.url(), "")).post(CHAT, &hi("main")).await;
    assert!(reply.status == 500 && reply.text.len() < 200_000);
}

#[tokio::test]
async fn the_fallback_client_gets_no_key_of_ours_and_the_callers_only_when_told() {
    let provider = Provider::start(|_, _| (201, json!({"data": []}))).await;
    let keyed = config("openai_chat", &format!("{}?v=1", provider.url()), "fallback_client = 'p'");
    let forwarding = keyed.replace("api_key_env = 'KEY'", "forward_auth = true");
    for (config, credential) in [(keyed, None), (forwarding, Some("Bearer mine"))] {
        let headers = [("authorization", "Bearer mine"), ("x-team", "docs")];
        let reply =
            Running::start(&config).send("PUT", "/v1/embeddings?n=2", &headers, "[1]".into()).await;
        assert_eq!((reply.status, reply.json), (201, json!({"data": []})));
        let (head, body) = &provider.seen()[0];
        assert_eq!(
            (head.method.as_str(), &*head.uri.to_string(), body),
            ("PUT", "/v1/embeddings?v=1&n=2", &json!([1]))
        );
        assert_eq!(
            head.headers.get("authorization").map(|value| value.to_str().unwrap()),
            credential
        );
        assert_eq!(head.headers["x-team"], "docs");
    }
}
