//! HTTP/2, certificates, tunnels and compressed replies, against servers that misbehave.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use bytes::Bytes;
use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder, ZlibEncoder};
use futures_util::future::join_all;
use h2::Reason;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use switchyard_llm_client::HttpClient;
use tempfile::NamedTempFile;
use tokio::io::AsyncRead;
use tokio::net::TcpStream;
use tokio::sync::Barrier;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::*;

const HELLO: &str = r#"{"choices":[{"message":{"content":"Hello"},"finish_reason":"stop"}]}"#;

struct Server {
    config: ClientConfig,
    connections: Arc<AtomicUsize>,
    _ca_file: Option<NamedTempFile>,
}

impl Server {
    /// `serve` gets each connection, with its number.
    async fn plain<F: Future<Output: Send> + Send + 'static>(
        serve: impl Fn(TcpStream, usize) -> F + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let mut config = ClientConfig::new(WireFormat::OpenAiChat, &url);
        config.max_retries = 0;
        let connections = Arc::<AtomicUsize>::default();
        let count = connections.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(serve(socket, count.fetch_add(1, SeqCst)));
            }
        });
        Self { config, connections, _ca_file: None }
    }

    /// Its certificate is also the client's `ca_file`. An authority's is self-signed, and any other
    /// is signed by an authority that the client does not know.
    #[allow(deprecated, reason = "the client itself uses ring")]
    async fn secure<F: Future<Output: Send> + Send + 'static>(
        params: CertificateParams,
        protocol: &str,
        serve: impl Fn(TlsStream<TcpStream>, usize) -> F + Clone + Send + 'static,
    ) -> Self {
        let key = KeyPair::generate().unwrap();
        let mut unknown = certificate_for("unknown.test");
        unknown.distinguished_name.push(DnType::CommonName, "Unknown");
        let certificate = match params.is_ca {
            IsCa::Ca(_) => params.self_signed(&key),
            _ => params.signed_by(&key, &Issuer::new(unknown, KeyPair::generate().unwrap())),
        };
        let certificate = certificate.unwrap();
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        let builder = rustls::ServerConfig::builder().with_no_client_auth();
        let mut tls = builder.with_single_cert(vec![certificate.der().clone()], key).unwrap();
        tls.alpn_protocols = vec![protocol.into()];
        let acceptor = TlsAcceptor::from(Arc::new(tls));
        let mut server = Self::plain(move |socket, number| {
            let (accepting, serve) = (acceptor.accept(socket), serve.clone());
            async move {
                if let Ok(socket) = accepting.await {
                    serve(socket, number).await;
                }
            }
        })
        .await;
        let ca_file = NamedTempFile::new().unwrap();
        std::fs::write(&ca_file, certificate.pem()).unwrap();
        server.config.base_url = server.config.base_url.replace("http:", "https:");
        server.config.ca_file = Some(ca_file.path().into());
        Self { _ca_file: Some(ca_file), ..server }
    }

    fn client(&self) -> LlmClient {
        let engine = TranslationEngine::default();
        let provider = Provider::new("p", self.config.clone(), Some(KEY), &engine).unwrap();
        let upstream = Upstream::new("a", TargetConfig::new("a", "p"), provider.into()).unwrap();
        LlmClient::new(engine, [upstream])
    }

    async fn ask(&self) -> Result<String, LlmError> {
        answer(&self.client(), alone(), request("Hi", false)).await
    }
}

/// What `openssl req -x509` makes: a certificate that is marked as an authority.
fn certificate_for(name: &str) -> CertificateParams {
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

async fn read_until(socket: &mut (impl AsyncRead + Unpin), end: &[u8]) {
    let mut read = Vec::new();
    while !read.ends_with(end) {
        assert_ne!(socket.read_buf(&mut read).await.unwrap(), 0);
    }
}

/// Refuses the first `refusals` streams, and answers the others once `together` of them are open.
async fn http2_server(streams: u32, together: usize, refusals: usize) -> Server {
    let (barrier, requests) = (Arc::new(Barrier::new(together)), Arc::<AtomicUsize>::default());
    Server::secure(certificate_for("127.0.0.1"), "h2", move |socket, _| {
        let (barrier, requests) = (barrier.clone(), requests.clone());
        async move {
            let mut builder = h2::server::Builder::new();
            let mut connection = builder.max_concurrent_streams(streams).handshake(socket).await?;
            while let Some(Ok((request, mut reply))) = connection.accept().await {
                if requests.fetch_add(1, SeqCst) < refusals {
                    reply.send_reset(Reason::REFUSED_STREAM);
                    continue;
                }
                let barrier = barrier.clone();
                tokio::spawn(async move {
                    let mut body = request.into_body();
                    while let Some(Ok(piece)) = body.data().await {
                        body.flow_control().release_capacity(piece.len())?;
                    }
                    barrier.wait().await;
                    // The padding is several times a stream's window.
                    let padded = format!("{HELLO}{}", " ".repeat((1 << 20) / together));
                    let mut stream = reply.send_response(http::Response::new(()), false)?;
                    stream.send_data(Bytes::from(padded), true)
                });
            }
            Ok::<_, h2::Error>(())
        }
    })
    .await
}

async fn ask_at_once(server: &Server, calls: usize) {
    let client = server.client();
    let all = join_all((0..calls).map(|_| answer(&client, alone(), request("Hi", false))));
    for said in tokio::time::timeout(Duration::from_secs(60), all).await.expect("calls queued") {
        assert_eq!(said.unwrap(), "Hello");
    }
}

#[tokio::test]
async fn calls_that_start_together_share_one_new_connection() {
    let server = http2_server(100, 40, 0).await;
    ask_at_once(&server, 40).await;
    assert_eq!(server.connections.load(SeqCst), 1);
}

#[tokio::test]
async fn no_call_queues_behind_a_servers_limit_on_streams() {
    for streams in [1, 2, 10] {
        ask_at_once(&http2_server(streams, 24, 0).await, 24).await;
    }
}

#[tokio::test]
async fn bodies_larger_than_a_streams_window_go_both_ways() {
    let client = http2_server(100, 1, 0).await.client();
    let long = request(&"word ".repeat(200_000), false);
    assert_eq!(answer(&client, alone(), long).await.unwrap(), "Hello");
}

#[tokio::test]
async fn a_refused_stream_costs_no_attempt_until_it_keeps_happening() {
    assert_eq!(http2_server(100, 1, 3).await.ask().await.unwrap(), "Hello");
    let error = http2_server(100, 1, 4).await.ask().await.unwrap_err();
    assert!(error.message().contains("refused stream"), "{error}");
}

/// Its first connection takes a request and goes away, naming `last_stream`. Later ones answer.
async fn going_away(last_stream: u8, reason: u8) -> Server {
    Server::secure(certificate_for("127.0.0.1"), "h2", move |mut socket, number| async move {
        if number == 0 {
            let settings = [0, 0, 0, 4, 0, 0, 0, 0, 0];
            socket.write_all(&settings).await.unwrap();
            read_until(&mut socket, b"}").await;
            let go_away = [0, 0, 8, 7, 0, 0, 0, 0, 0, 0, 0, 0, last_stream, 0, 0, 0, reason];
            socket.write_all(&go_away).await.unwrap();
            let _ = (socket.shutdown().await, socket.read_to_end(&mut Vec::new()).await);
            return;
        }
        let mut connection = h2::server::handshake(socket).await.unwrap();
        while let Some(Ok((_, mut reply))) = connection.accept().await {
            let mut stream = reply.send_response(http::Response::new(()), false).unwrap();
            stream.send_data(Bytes::from(HELLO), true).unwrap();
        }
    })
    .await
}

#[tokio::test]
async fn a_request_is_sent_again_after_goaway_only_if_it_was_not_processed() {
    for reason in [0, 2] {
        assert_eq!(going_away(0, reason).await.ask().await.unwrap(), "Hello");
        let processed = going_away(1, reason).await;
        assert_eq!(processed.ask().await.unwrap_err().kind(), ErrorKind::Transport);
        assert_eq!(processed.connections.load(SeqCst), 1);
    }
}

/// Sends `body` with no length, and closes without TLS's `close_notify`.
async fn abrupt(params: CertificateParams, body: &'static str) -> Server {
    Server::secure(params, "http/1.1", move |mut socket, _| async move {
        read_until(&mut socket, b"}").await;
        socket.write_all(format!("HTTP/1.1 200 OK\r\n\r\n{body}").as_bytes()).await.unwrap();
        socket.flush().await.unwrap();
    })
    .await
}

#[tokio::test]
async fn a_whole_reply_needs_no_close_notify_and_a_cut_one_still_fails() {
    let params = || certificate_for("127.0.0.1");
    assert_eq!(abrupt(params(), HELLO).await.ask().await.unwrap(), "Hello");
    for cut in [&HELLO[..30], "data: {\"choices\":[{\"delta\":{\"content\":\"Hel\"}}]}\n\n"] {
        assert!(abrupt(params(), cut).await.ask().await.is_err());
    }
}

#[tokio::test]
async fn a_certificate_of_no_known_authority_needs_its_own_ca_file_its_name_and_its_dates() {
    for is_ca in [IsCa::Ca(BasicConstraints::Unconstrained), IsCa::NoCa] {
        let for_name = |name| {
            let mut params = certificate_for(name);
            params.is_ca = is_ca;
            params
        };
        let mut expired = for_name("127.0.0.1");
        expired.not_after = rcgen::date_time_ymd(2001, 1, 1);
        let trusted = abrupt(for_name("127.0.0.1"), HELLO).await;
        assert_eq!(trusted.ask().await.unwrap(), "Hello");
        let mut untrusted = abrupt(for_name("127.0.0.1"), HELLO).await;
        untrusted.config.ca_file = trusted.config.ca_file.clone();
        let refusals = [
            (untrusted, "`ca_file`"),
            (abrupt(for_name("other.test"), HELLO).await, "`subjectAltName`"),
            (abrupt(expired, HELLO).await, "expired"),
        ];
        for (server, advice) in refusals {
            let error = server.ask().await.unwrap_err();
            assert!(error.message().contains(advice), "{error}");
        }
    }
}

#[tokio::test]
async fn a_ca_file_is_read_as_editors_save_it_or_the_message_names_the_cause() {
    let server = abrupt(certificate_for("127.0.0.1"), HELLO).await;
    let path = server.config.ca_file.as_ref().unwrap();
    let pem = std::fs::read_to_string(path).unwrap();
    for saved in [format!("\u{feff}{pem}"), format!("  {}", pem.replace('\n', " \r\n  "))] {
        std::fs::write(path, saved).unwrap();
        assert_eq!(server.ask().await.unwrap(), "Hello");
    }
    let wide = format!("\u{feff}{pem}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let binary = certificate_for("127.0.0.1").self_signed(&KeyPair::generate().unwrap()).unwrap();
    for (saved, words) in [(wide, "UTF-16"), (binary.der().to_vec(), "-inform der")] {
        std::fs::write(path, saved).unwrap();
        let engine = TranslationEngine::default();
        let error = Provider::new("p", server.config.clone(), None, &engine).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[tokio::test]
async fn a_proxys_refusal_is_named() {
    for (scheme, status, words) in [
        ("https", "403 Forbidden", "the proxy answered 403 Forbidden"),
        ("https", "407 Login", "user:password"),
        ("http", "403 Forbidden", "or that proxy, refused the request"),
    ] {
        let mut proxy = Server::plain(move |mut socket, _| async move {
            read_until(&mut socket, if scheme == "http" { b"}" } else { b"\r\n\r\n" }).await;
            let reply = format!("HTTP/1.1 {status}\r\ncontent-length: 0\r\n\r\n");
            socket.write_all(reply.as_bytes()).await.unwrap();
        })
        .await;
        proxy.config.proxy = Some(proxy.config.base_url.replace("/v1", ""));
        proxy.config.base_url = format!("{scheme}://provider.test/v1");
        let error = proxy.ask().await.unwrap_err();
        assert!(error.message().contains(words), "{error}");
    }
}

/// Sends `body` in small pieces, and then keeps the connection open if it has no `length`.
async fn sending(head: String, body: Vec<u8>, length: bool) -> Server {
    let length = if length { format!("content-length: {}\r\n", body.len()) } else { String::new() };
    let reply = Bytes::from([format!("HTTP/1.1 {head}\r\n{length}\r\n").into(), body].concat());
    Server::plain(move |mut socket, _| {
        let reply = reply.clone();
        async move {
            read_until(&mut socket, b"}").await;
            socket.set_nodelay(true)?;
            for piece in reply.chunks(1 + reply.len() / 1000) {
                socket.write_all(piece).await?;
                tokio::task::yield_now().await;
            }
            socket.read_u8().await
        }
    })
    .await
}

fn gzip(text: &str) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(text.as_bytes()).unwrap();
    packer.finish().unwrap()
}

fn coded(status: u16, coding: &str) -> String {
    format!("{status} X\r\ncontent-encoding: {coding}")
}

#[tokio::test]
async fn a_compressed_reply_is_read_and_loses_its_secrets() {
    let text = format!("\u{feff}{}", HELLO.replace("Hello", &format!("Hello {KEY}")));
    let mut zlib = ZlibEncoder::new(Vec::new(), Compression::fast());
    let mut deflate = DeflateEncoder::new(Vec::new(), Compression::fast());
    zlib.write_all(text.as_bytes()).and(deflate.write_all(text.as_bytes())).unwrap();
    let zstd = |text: &str| compress_to_vec(text.as_bytes(), CompressionLevel::Fastest);
    let packings = [
        ("identity", text.clone().into_bytes()),
        ("GZIP", [gzip(&text[..50]), gzip(&text[50..])].concat()),
        ("gzip, identity", gzip(&text)),
        ("gzip", text.clone().into_bytes()),
        ("deflate", zlib.finish().unwrap()),
        ("deflate", deflate.finish().unwrap()),
        ("zstd", [zstd(&text[..50]), zstd(&text[50..])].concat()),
    ];
    for (coding, body) in packings {
        let said = sending(coded(200, coding), body, true).await.ask().await;
        assert_eq!(said.unwrap(), "Hello [REDACTED]", "{coding}");
    }
    let refusal = gzip(&format!("\u{feff}{{\"error\":\"no {KEY}\"}}"));
    let error = sending(coded(400, "gzip"), refusal, true).await.ask().await.unwrap_err();
    assert_eq!(error.message(), "no [REDACTED]");
}

#[tokio::test]
async fn a_compressed_stream_is_read_as_it_comes() {
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    write!(packer, "data: {}\n\ndata: [DONE]\n\n", HELLO.replace("message", "delta")).unwrap();
    packer.flush().unwrap();
    let server = sending(coded(200, "gzip"), packer.get_ref().clone(), false).await;
    assert_eq!(answer(&server.client(), alone(), request("Hi", true)).await.unwrap(), "Hello");
}

#[tokio::test]
async fn a_reply_that_cannot_be_unpacked_or_is_too_large_unpacked_says_so() {
    let whole = gzip(HELLO);
    let bomb = gzip(&" ".repeat(1 << 20)).repeat(1000);
    let faults = [
        ("br", whole.clone(), "`br` is not supported"),
        ("gzip", whole[..whole.len() - 4].to_vec(), "cannot be unpacked"),
        ("gzip", bomb, "is larger than 67108864 bytes"),
    ];
    for (coding, body, words) in faults {
        let error = sending(coded(200, coding), body, true).await.ask().await.unwrap_err();
        assert!(error.message().contains(words), "{error}");
        assert_eq!(error.should_retry(), Some(false), "{error}");
    }
}

#[tokio::test]
async fn a_stream_is_told_by_its_first_bytes_whatever_its_type() {
    let events = format!("data: {}\n\ndata: [DONE]\n\n", HELLO.replace("message", "delta"));
    for start in ["", "\u{feff}", "\n\n", ": wait\n\n"] {
        let head = "200 OK\r\ncontent-type: application/json".to_owned();
        let server = sending(head, format!("{start}{events}").into(), true).await;
        assert_eq!(server.ask().await.unwrap(), "Hello");
    }
    let whole = sending("200 OK\r\ncontent-type: text/plain".into(), HELLO.into(), true).await;
    assert_eq!(answer(&whole.client(), alone(), request("Hi", true)).await.unwrap(), "Hello");
}

#[tokio::test]
async fn a_download_is_called_too_large_only_if_it_is() {
    for (coding, words) in [("identity", "larger than 0 MiB"), ("br", "`br` is not supported")] {
        let server = Server::plain(move |mut socket, _| async move {
            read_until(&mut socket, b"\r\n\r\n").await;
            let reply = format!("HTTP/1.1 {}\r\ncontent-length: 4\r\n\r\ntext", coded(200, coding));
            socket.write_all(reply.as_bytes()).await.unwrap();
        })
        .await;
        let file = switchyard_llm_client::download(&server.config.base_url, 0, Duration::MAX);
        let cause = file.await.unwrap_err();
        assert!(cause.contains(words), "{cause}");
    }
}

#[tokio::test]
async fn a_server_that_is_no_provider_is_not_given_a_providers_name_or_keys() {
    let failure = async |url: &str, ca_file, timeout| {
        let client = HttpClient::new("webhook", url, ca_file).unwrap();
        let reply = client.send(http::Request::new(Bytes::new()), timeout).await;
        reply.err().unwrap().message().to_owned()
    };
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = silent.local_addr().unwrap();
    let late = failure(&format!("http://{address}"), None, Some(Duration::from_millis(10))).await;
    assert_eq!(late, format!("the webhook at {address} did not finish before the call's deadline"));

    let other = Server::secure(certificate_for("other.test"), "h2", |_, _| async {}).await;
    let refused = failure(&other.config.base_url, other.config.ca_file.as_deref(), None).await;
    assert!(refused.starts_with("cannot connect to the webhook at "), "{refused}");
    assert!(refused.ends_with("must hold the host of its URL"), "{refused}");
}
