//! A Chat provider on loopback, whose models behave as they are named.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::to_bytes;
use axum::extract::Request;
use http::StatusCode;
use http::request::Parts;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

pub(crate) struct Provider {
    pub(crate) url: String,
    seen: Arc<Mutex<Vec<(Parts, Value)>>>,
    _runtime: Runtime,
}

impl Provider {
    pub(crate) fn start() -> Self {
        let (runtime, seen) = (Runtime::new().unwrap(), Arc::new(Mutex::new(Vec::new())));
        let socket = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, record) = (format!("http://{}", socket.local_addr().unwrap()), seen.clone());
        let router = Router::new().fallback(async move |request: Request| {
            let (head, body) = request.into_parts();
            let body: Value =
                serde_json::from_slice(&to_bytes(body, usize::MAX).await.unwrap()).unwrap();
            record.lock().unwrap().push((head, body.clone()));
            answer(body["model"].as_str().unwrap()).await
        });
        runtime.spawn(axum::serve(socket, router).into_future());
        Self { url, seen, _runtime: runtime }
    }

    /// The requests since the last call.
    pub(crate) fn seen(&self) -> Vec<(Parts, Value)> {
        std::mem::take(&mut self.seen.lock().unwrap())
    }
}

async fn answer(model: &str) -> (StatusCode, String) {
    if let Some(status) = model.strip_prefix("status-") {
        let error = json!({"error": {"message": "refused \u{1b}[2J by the provider"}});
        return (status.parse().unwrap(), error.to_string());
    }
    let body = match model {
        "silent" => std::future::pending().await,
        "web-page" => "<html>Welcome</html>".to_owned(),
        _ => json!({
            "id": "1",
            "object": "chat.completion",
            "model": model,
            "choices": [{"index": 0, "message": {"role": "assistant", "content": "OK"}, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 100_000, "completion_tokens": 2_000, "prompt_tokens_details": {"cached_tokens": 75_000}},
        })
        .to_string(),
    };
    (StatusCode::OK, body)
}
