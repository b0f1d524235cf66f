//! TLS, HTTP/2 and proxies.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use http::Version;
use rustls::pki_types::PrivateKeyDer;
use switchyard_server::Gateway;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;

use crate::support::*;

/// A certificate for `localhost` and `provider.test`, with its files.
struct Identity {
    folder: TempDir,
    certified: rcgen::CertifiedKey<rcgen::KeyPair>,
}

impl Identity {
    fn new() -> Self {
        let certified =
            rcgen::generate_simple_self_signed(["localhost".into(), "provider.test".into()])
                .unwrap();
        let identity = Self { folder: TempDir::new().unwrap(), certified };
        std::fs::write(identity.file("cert"), identity.certified.cert.pem()).unwrap();
        std::fs::write(identity.file("key"), identity.certified.signing_key.serialize_pem())
            .unwrap();
        identity
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn trusted(&self) -> String {
        format!("llm_clients.p.ca_file = '{}'\n", self.file("cert").display())
    }

    #[allow(deprecated, reason = "the gateway itself uses ring")]
    async fn provider(&self) -> Provider {
        let key = PrivateKeyDer::Pkcs8(self.certified.signing_key.serialize_der().into());
        let builder = rustls::ServerConfig::builder().with_no_client_auth();
        let mut config =
            builder.with_single_cert(vec![self.certified.cert.der().clone()], key).unwrap();
        config.alpn_protocols = vec![b"h2".into()];
        Provider::start_with(hello, Some(Arc::new(config).into())).await
    }
}

/// A proxy that tunnels every connection to `to`, and reports what it was asked.
async fn tunnel(to: SocketAddr) -> (SocketAddr, mpsc::UnboundedReceiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, (report, asked)) = (listener.local_addr().unwrap(), mpsc::unbounded_channel());
    tokio::spawn(async move {
        while let Ok((mut caller, _)) = listener.accept().await {
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") {
                head.push(caller.read_u8().await.unwrap().into());
            }
            report.send(head).unwrap();
            caller.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            tokio::spawn(async move {
                copy_bidirectional(&mut caller, &mut TcpStream::connect(to).await?).await
            });
        }
    });
    (address, asked)
}

#[tokio::test]
async fn a_provider_is_called_over_http2_once_its_authority_is_trusted() {
    let identity = Identity::new();
    let provider = identity.provider().await;
    let url = format!("https://localhost:{}/v1", provider.address.port());

    let refused = Running::start(&config("openai_chat", &url, &Identity::new().trusted()))
        .post(CHAT, &hi("main"))
        .await;
    assert_eq!(refused.status, 502);
    assert!(
        refused.text.contains("provider `p`") && refused.text.contains("certificate"),
        "{}",
        refused.text
    );

    let reply = Running::start(&config("openai_chat", &url, &identity.trusted()))
        .post(CHAT, &hi("main"))
        .await;
    assert_eq!(reply.json["choices"][0]["message"]["content"], "Hello");
    let (head, _) = &provider.seen()[0];
    assert_eq!((head.version, head.uri.path()), (Version::HTTP_2, CHAT));
    assert_eq!(head.headers["authorization"], format!("Bearer {KEY}"));
}

#[tokio::test]
async fn https_goes_through_one_tunnel_with_the_proxys_login() {
    let identity = Identity::new();
    let provider = identity.provider().await;
    let (proxy, mut asked) = tunnel(provider.address).await;
    let more = format!("{}llm_clients.p.proxy = 'http://user:word@{proxy}'", identity.trusted());
    let gateway = Running::start(&config("openai_chat", "https://provider.test/v1", &more));
    for _ in 0..2 {
        assert_eq!(gateway.post(CHAT, &hi("main")).await.status, 200);
    }
    let head = asked.try_recv().unwrap();
    assert!(
        head.starts_with("CONNECT provider.test:443 ") && head.contains("Basic dXNlcjp3b3Jk"),
        "{head}"
    );
    assert!(asked.is_empty());
    assert!(!provider.seen()[0].0.headers.contains_key("proxy-authorization"));
}

#[tokio::test]
async fn plain_http_names_its_whole_url_to_the_proxy() {
    let proxy = Provider::start(hello).await;
    let more = format!("llm_clients.p.proxy = 'http://{}'", proxy.address);
    Running::start(&config("openai_chat", "http://provider.test/v1", &more))
        .post(CHAT, &hi("main"))
        .await;
    assert_eq!(proxy.seen()[0].0.uri, "http://provider.test/v1/chat/completions");
}

#[tokio::test]
async fn a_dead_proxy_is_named_without_its_password() {
    let unused = tokio::net::TcpSocket::new_v4().unwrap();
    unused.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let proxy = unused.local_addr().unwrap();
    let more = format!("llm_clients.p.proxy = 'http://user:hunter2@{proxy}'");
    let reply = Running::start(&config("openai_chat", "http://provider.test/v1", &more))
        .post(CHAT, &hi("main"))
        .await;
    assert!(
        reply.text.contains(&format!("proxy {proxy}")) && reply.text.contains("refused"),
        "{}",
        reply.text
    );
    assert!(!reply.text.contains("hunter2"));
}

#[tokio::test]
async fn the_gateway_serves_tls_from_files_as_editors_save_them() {
    let identity = Identity::new();
    for file in ["cert", "key"].map(|name| identity.file(name)) {
        let pem = std::fs::read_to_string(&file).unwrap();
        std::fs::write(file, format!("\u{feff}  {}", pem.replace('\n', "\r\n  "))).unwrap();
    }
    let noop = loader()
        .parse("schema_version = 1\nroutes.m = { id = 'm', type = 'noop' }", "".as_ref())
        .unwrap();
    let secure = Running::serve(Gateway::new(noop), |listener| {
        listener.with_tls(&identity.file("cert"), &identity.file("key")).unwrap()
    });
    let url = format!("https://localhost:{}/v1", secure.address.port());
    let reply = Running::start(&config("openai_chat", &url, &identity.trusted()))
        .post(CHAT, &hi("main"))
        .await;
    assert_eq!(reply.json["choices"][0]["message"]["content"], "OK");
}
