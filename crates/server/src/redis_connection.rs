//! Opens connections to Redis: to one server, to the primary that sentinels name, or to a cluster.

use std::io;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::sentinel::{SentinelClient, SentinelClientBuilder, SentinelServerType};
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionAddr, ConnectionInfo, FromRedisValue, RedisError,
    TlsCertificates, TlsMode,
};
use switchyard_libsy::StoreError;
use switchyard_llm_client::TlsClient;
use switchyard_tls::pem_text;
use tokio::net::TcpStream;
use tokio::task::AbortHandle;

use crate::redis_url::{RedisUrl, SentinelUrl};

/// Enough to follow a slot that has moved. The library's own pauses are longer than a request can wait.
const CLUSTER_RETRIES: u32 = 3;
const CLUSTER_PAUSE_MS: u64 = 20;

/// Where a server is, and how it is reached.
pub(crate) struct RedisServer {
    url: RedisUrl,
    /// For a single server. The library's own TLS takes no verifier, and so would refuse the
    /// certificate that `openssl req -x509` makes.
    tls: Option<TlsClient>,
    /// For sentinels and clusters, whose connections the library makes.
    authorities: Option<TlsCertificates>,
}

/// It is closed when it is dropped, even if the server never answers.
pub(crate) enum RedisConnection {
    Single {
        shared: MultiplexedConnection,
        /// The task that reads and writes it, unless the library keeps that.
        driver: Option<AbortHandle>,
    },
    Cluster(ClusterConnection),
}

impl RedisServer {
    pub(crate) fn new(url: &str, authorities: Option<&[u8]>) -> Result<Self, StoreError> {
        let url = RedisUrl::parse(url)?;
        let tls = match (url.hosts()[0].addr(), authorities) {
            (ConnectionAddr::TcpTls { host, .. }, _) => {
                Some(TlsClient::new(host, authorities).map_err(StoreError::new)?)
            }
            (_, Some(_)) => return Err(StoreError::new("`ca_file` needs a `rediss://` URL")),
            (_, None) => None,
        };
        let authorities = authorities
            .map(|pem| TlsCertificates { client_tls: None, root_cert: Some(pem_text(pem)) });
        Ok(Self { url, tls, authorities })
    }

    /// It holds no password.
    pub(crate) fn address(&self) -> String {
        Vec::from_iter(self.url.hosts().iter().map(|host| host.addr().to_string())).join(",")
    }

    pub(crate) fn is_cluster(&self) -> bool {
        matches!(self.url, RedisUrl::Cluster(_))
    }

    /// `timeout` holds for connecting to each server, and for each answer.
    pub(crate) async fn connect(&self, timeout: Duration) -> Result<RedisConnection, RedisError> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(timeout))
            .set_response_timeout(Some(timeout));
        let client = match &self.url {
            RedisUrl::Single(server) => match (&self.tls, server.addr()) {
                (Some(tls), ConnectionAddr::TcpTls { host, port, .. }) => {
                    let connecting = connect_with_tls(server, (host, *port), tls, config);
                    return tokio::time::timeout(timeout, connecting)
                        .await
                        .map_err(io::Error::from)?;
                }
                _ => Client::open(server.clone())?,
            },
            // They are asked anew for each connection, which is how a failover is followed. The
            // library gives each of them deadlines of its own.
            RedisUrl::Sentinel(url) => self.sentinels(url)?.async_get_client().await?,
            RedisUrl::Cluster(nodes) => {
                let cluster = self.cluster(nodes, timeout)?;
                return cluster.get_async_connection().await.map(RedisConnection::Cluster);
            }
        };
        let shared = client.get_multiplexed_async_connection_with_config(&config).await?;
        Ok(RedisConnection::Single { shared, driver: None })
    }

    fn cluster(
        &self,
        nodes: &[ConnectionInfo],
        timeout: Duration,
    ) -> Result<ClusterClient, RedisError> {
        let mut builder = ClusterClient::builder(nodes.to_vec())
            .connection_timeout(timeout)
            .response_timeout(timeout)
            .retries(CLUSTER_RETRIES)
            .min_retry_wait(CLUSTER_PAUSE_MS / 2)
            .max_retry_wait(CLUSTER_PAUSE_MS);
        if let Some(authorities) = &self.authorities {
            builder = builder.certs(authorities.clone());
        }
        builder.build()
    }

    fn sentinels(&self, url: &SentinelUrl) -> Result<SentinelClient, RedisError> {
        let addresses = url.sentinels.iter().map(|sentinel| sentinel.addr().clone());
        let mut builder =
            SentinelClientBuilder::new(addresses, &url.primary, SentinelServerType::Master)?
                .set_client_to_redis_db(url.database);
        let login = url.sentinels[0].redis_settings();
        if let Some(name) = login.username() {
            builder = builder.set_client_to_redis_username(name);
        }
        if let Some(password) = login.password() {
            builder = builder.set_client_to_redis_password(password);
        }
        if let Some(name) = &url.username {
            builder = builder.set_client_to_sentinel_username(name);
        }
        if let Some(password) = &url.password {
            builder = builder.set_client_to_sentinel_password(password);
        }
        if self.tls.is_some() {
            builder = builder
                .set_client_to_redis_tls_mode(TlsMode::Secure)
                .set_client_to_sentinel_tls_mode(TlsMode::Secure);
        }
        if let Some(authorities) = &self.authorities {
            builder = builder
                .set_client_to_redis_certificates(authorities.clone())
                .set_client_to_sentinel_certificates(authorities.clone());
        }
        builder.build()
    }
}

async fn connect_with_tls(
    server: &ConnectionInfo,
    address: (&str, u16),
    tls: &TlsClient,
    config: AsyncConnectionConfig,
) -> Result<RedisConnection, RedisError> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    let stream = tls.connect(stream).await.map_err(io::Error::other)?;
    let (shared, driver) =
        MultiplexedConnection::new_with_config(server.redis_settings(), stream, config).await?;
    Ok(RedisConnection::Single { shared, driver: Some(tokio::spawn(driver).abort_handle()) })
}

impl RedisConnection {
    pub(crate) async fn run<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, RedisError> {
        match self {
            Self::Single { shared, .. } => command.query_async(&mut shared.clone()).await,
            Self::Cluster(cluster) => command.query_async(&mut cluster.clone()).await,
        }
    }
}

impl Drop for RedisConnection {
    fn drop(&mut self) {
        if let Self::Single { driver: Some(driver), .. } = self {
            driver.abort();
        }
    }
}
