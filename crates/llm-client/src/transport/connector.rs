//! Opens a connection: TCP, then a proxy's tunnel, then TLS.

use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use http::uri::{PathAndQuery, Scheme};
use http::{HeaderValue, Uri, header};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use rustls::pki_types::{CertificateDer, ServerName};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tower_service::Service;

use super::{BoxError, Outgoing, http1, tls};
use crate::SettingError;
use crate::address::Address;

/// Shorter than the time after which cloud load balancers and NATs forget a silent connection.
const TCP_KEEPALIVE: Duration = Duration::from_secs(30);

pub(super) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

#[derive(Clone, Copy)]
pub(crate) struct ConnectOptions<'a> {
    pub timeout: Duration,
    /// In place of the proxy variables. An empty string means no proxy.
    pub proxy: Option<&'a str>,
    pub ca_file: Option<&'a Path>,
}

pub(crate) struct Connector {
    root: Uri,
    host: HeaderValue,
    tcp: HttpConnector,
    proxy: Option<Intercept>,
    tls: Option<(TlsConnector, ServerName<'static>)>,
    pub(super) timeout: Duration,
    /// What `ca_file` held.
    pub(crate) authorities: Vec<CertificateDer<'static>>,
}

impl Connector {
    pub(crate) fn new(
        address: &Address,
        options: ConnectOptions<'_>,
    ) -> Result<Self, SettingError> {
        let bad_host = |cause: &dyn std::fmt::Display| {
            SettingError::new("base_url", format!("has a bad host: {cause}"))
        };
        let root =
            Uri::builder().scheme(address.scheme.clone()).authority(address.authority.clone());
        let root = root.path_and_query("/").build().map_err(|cause| bad_host(&cause))?;
        let host = address.authority.as_str().parse().map_err(|cause| bad_host(&cause))?;
        let authorities = authorities(options)?;
        let mut tls = None;
        if address.scheme == Scheme::HTTPS {
            let name = ServerName::try_from(address.host().to_owned())
                .map_err(|cause| bad_host(&cause))?;
            let connector = tls::connector(authorities.clone()).map_err(|cause| {
                SettingError::new("ca_file", format!("is needed, or not usable: {cause}"))
            })?;
            tls = Some((connector, name));
        }
        let timeout = options.timeout;
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(TCP_KEEPALIVE));
        // The connector shares this among a host's addresses, so a dead one does not use it all.
        tcp.set_connect_timeout(Some(timeout));
        Ok(Self {
            proxy: proxy(address, &root, options)?,
            root,
            host,
            tcp,
            tls,
            timeout,
            authorities,
        })
    }

    /// A new connection, and whether it speaks HTTP/2.
    pub(super) async fn connect(
        &self,
        address_key: Option<&str>,
    ) -> Result<(Box<dyn Socket>, bool), BoxError> {
        let first_hop = self.proxy.as_ref().map_or(&self.root, Intercept::uri);
        let mut stream = self.tcp.clone().call(first_hop.clone()).await?.into_inner();
        let Some((connector, name)) = &self.tls else { return Ok((Box::new(stream), false)) };
        if let Some(proxy) = &self.proxy {
            self.open_tunnel(proxy, &mut stream).await?;
        }
        let handshake = connector.connect(name.clone(), stream).await;
        let stream = handshake.map_err(|failure| tls::explain(failure, address_key))?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(tls::HTTP2);
        Ok((Box::new(stream), is_http2))
    }

    /// hyper-util's tunnel does not tell with which status a proxy refused.
    async fn open_tunnel(&self, proxy: &Intercept, stream: &mut TcpStream) -> Result<(), BoxError> {
        let (host, port) = (self.root.host().unwrap_or_default(), self.root.port_u16());
        let server = format!("{host}:{}", port.unwrap_or(443));
        let mut request = http::Request::connect(&server).header(header::HOST, &server);
        if let Some(login) = proxy.basic_auth() {
            request = request.header(header::PROXY_AUTHORIZATION, login);
        }
        let status = http1::ask_for_tunnel(stream, &request.body(Bytes::new().into())?).await?;
        let advice = match status.as_u16() {
            200..300 => return Ok(()),
            407 => "Put a login that it takes in its URL, as in `http://user:password@proxy:3128`",
            400..500 => "Have it allow this host, or go past it with `proxy = \"\"` or `NO_PROXY`",
            _ => "It could not reach this host",
        };
        Err(format!("the proxy answered {status}. {advice}").into())
    }

    pub(super) fn offers_http2(&self) -> bool {
        self.tls.is_some()
    }

    /// The proxy that reads each request and sends it on, and so may answer in the server's place.
    pub(crate) fn forwarder(&self) -> Option<&Intercept> {
        self.proxy.as_ref().filter(|_| self.tls.is_none())
    }

    /// Names the server in `request`, in the way that the connection needs.
    pub(super) fn address(&self, request: &mut Outgoing, path: &PathAndQuery, is_http2: bool) {
        let forwarder = self.forwarder();
        let mut uri = if is_http2 || forwarder.is_some() {
            self.root.clone().into_parts()
        } else {
            Default::default()
        };
        uri.path_and_query = Some(path.clone());
        *request.uri_mut() = Uri::from_parts(uri).unwrap_or_default();
        if is_http2 {
            request.headers_mut().remove(header::HOST);
        } else {
            request.headers_mut().insert(header::HOST, self.host.clone());
        }
        if let Some(login) = forwarder.and_then(Intercept::basic_auth) {
            request.headers_mut().insert(header::PROXY_AUTHORIZATION, login.clone());
        }
    }

    /// Where connections go, for a message. It holds no password.
    pub(crate) fn route(&self) -> String {
        let authority = |uri: &Uri| uri.authority().map(ToString::to_string).unwrap_or_default();
        match &self.proxy {
            Some(proxy) => {
                format!("{} through the proxy {}", authority(&self.root), authority(proxy.uri()))
            }
            None => authority(&self.root),
        }
    }
}

fn proxy(
    address: &Address,
    root: &Uri,
    options: ConnectOptions<'_>,
) -> Result<Option<Intercept>, SettingError> {
    let proxy = match options.proxy.map(str::trim) {
        Some("") => None,
        Some(url) => {
            #[allow(deprecated, reason = "hyper-util 0.1.22 lacks its new name, `build_lossy`")]
            let matcher = Matcher::builder().all(url.to_owned()).build();
            let problem = "must be a URL such as `http://proxy:3128`";
            Some(matcher.intercept(root).ok_or_else(|| SettingError::new("proxy", problem))?)
        }
        None if address.is_loopback() => None,
        None => Matcher::from_env().intercept(root),
    };
    match proxy.as_ref().and_then(|proxy| proxy.uri().scheme_str()) {
        None | Some("http") => Ok(proxy),
        Some(scheme) => Err(SettingError::new(
            "proxy",
            format!(
                "or a proxy variable names a `{scheme}` proxy; set it to an `http://` URL, or to \"\" for none"
            ),
        )),
    }
}

fn authorities(options: ConnectOptions<'_>) -> Result<Vec<CertificateDer<'static>>, SettingError> {
    let Some(path) = options.ca_file else { return Ok(Vec::new()) };
    let unusable = |cause: &str| {
        SettingError::new("ca_file", format!("names {}, which {cause}", path.display()))
    };
    let file =
        std::fs::read(path).map_err(|cause| unusable(&format!("cannot be read: {cause}")))?;
    switchyard_tls::certificates(&file).map_err(|fault| unusable(&fault))
}
