//! A scripted provider, a running gateway, and a caller.

use std::convert::Infallible;
use std::future::{Ready, pending};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::{Value, json};
use switchyard_server::{Gateway, Listener, Loader};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

pub(crate) const KEY: &str = "sk-test-0123456789abcdef";
pub(crate) const CHAT: &str = "/v1/chat/completions";

pub(crate) struct Provider {
    pub(crate) address: SocketAddr,
    seen: Arc<Mutex<Vec<(Parts, Value)>>>,
}

type Script = fn(&Parts, &Value) -> (u16, Value);

impl Provider {
    pub(crate) async fn start(script: Script) -> Self {
        Self::start_with(script, None).await
    }

    /// With `tls` it speaks HTTP/2.
    pub(crate) async fn start_with(script: Script, tls: Option<TlsAcceptor>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let provider = Self { address: listener.local_addr().unwrap(), seen: Arc::default() };
        let seen = provider.seen.clone();
        let service = service_fn(move |request: Request<Incoming>| {
            let seen = seen.clone();
            async move {
                let (head, body) = request.into_parts();
                let body = serde_json::from_slice(&body.collect().await.unwrap().to_bytes())
                    .unwrap_or_default();
                let (status, reply) = script(&head, &body);
                seen.lock().unwrap().push((head, body));
                let response =
                    Response::builder().status(status).header("content-type", "application/json");
                Ok::<_, Infallible>(
                    response.body(Full::new(Bytes::from(reply.to_string()))).unwrap(),
                )
            }
        });
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let service = service.clone();
                match &tls {
                    None => drop(tokio::spawn(
                        http1::Builder::new().serve_connection(TokioIo::new(socket), service),
                    )),
                    Some(tls) => {
                        let Ok(socket) = tls.accept(socket).await else { continue };
                        tokio::spawn(
                            http2::Builder::new(TokioExecutor::new())
                                .serve_connection(TokioIo::new(socket), service),
                        );
                    }
                }
            }
        });
        provider
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// The requests since the last look.
    pub(crate) fn seen(&self) -> Vec<(Parts, Value)> {
        std::mem::take(&mut self.seen.lock().unwrap())
    }
}

pub(crate) fn hello(_: &Parts, _: &Value) -> (u16, Value) {
    (
        200,
        json!({"model": "m", "choices": [{"index": 0, "message": {"role": "assistant", "content": "Hello"}, "finish_reason": "stop"}]}),
    )
}

pub(crate) fn hi(model: &str) -> Value {
    json!({"model": model, "max_tokens": 50, "messages": [{"role": "user", "content": "Hi"}]})
}

/// The route `main` to the model `m`. Dotted keys can be added to it.
pub(crate) fn config(format: &str, base_url: &str, more: &str) -> String {
    format!(
        "schema_version = 1
        llm_clients.p.format = '{format}'
        llm_clients.p.base_url = '{base_url}'
        llm_clients.p.api_key_env = 'KEY'
        llm_clients.p.max_retries = 0
        targets.t.id = 'm'
        targets.t.llm_client = 'p'
        routes.main.id = 'main'
        routes.main.type = 'passthrough'
        routes.main.target = 't'
        {more}"
    )
}

pub(crate) fn loader() -> Loader {
    Loader::default().with_variables(|name| (name == "KEY").then(|| format!(" {KEY}\r\n")))
}

pub(crate) struct Running {
    pub(crate) address: SocketAddr,
}

pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) text: String,
    pub(crate) json: Value,
}

impl Running {
    pub(crate) fn start(config: &str) -> Self {
        Self::serve(
            Gateway::new(loader().parse(config, "routes.toml".as_ref()).unwrap()),
            |listener| listener,
        )
    }

    pub(crate) fn serve(gateway: Gateway, adjust: impl FnOnce(Listener) -> Listener) -> Self {
        let listener = adjust(Listener::bind(([127, 0, 0, 1], 0).into(), 128).unwrap());
        let address = listener.url().unwrap().split_once("//").unwrap().1.parse().unwrap();
        tokio::spawn(listener.serve(gateway, pending::<Ready<()>>()));
        Self { address }
    }

    pub(crate) async fn get(&self, path: &str) -> Reply {
        self.send("GET", path, &[], String::new()).await
    }

    pub(crate) async fn post(&self, path: &str, body: &Value) -> Reply {
        self.send("POST", path, &[], body.to_string()).await
    }

    pub(crate) async fn send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&'static str, &str)],
        body: String,
    ) -> Reply {
        let socket = TokioIo::new(TcpStream::connect(self.address).await.unwrap());
        let (mut sender, connection) = hyper::client::conn::http1::handshake(socket).await.unwrap();
        tokio::spawn(connection);
        let mut request =
            Request::builder().method(method).uri(path).body(Full::new(Bytes::from(body))).unwrap();
        for (name, value) in
            [("host", &*self.address.to_string()), ("content-type", "application/json")]
                .iter()
                .chain(headers)
        {
            request.headers_mut().insert(*name, value.parse().unwrap());
        }
        let (head, body) = sender.send_request(request).await.unwrap().into_parts();
        let text = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
        Reply {
            status: head.status.as_u16(),
            headers: head.headers,
            json: serde_json::from_str(&text).unwrap_or_default(),
            text,
        }
    }
}
