//! Asks a running gateway, which checks each change and records whose key made it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use bytes::Bytes;
use futures_util::TryStreamExt;
use http::{HeaderValue, Method, Request, Uri, header};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use switchyard_llm_client::HttpClient;

use super::KEY_VARIABLE;
use crate::environment;
use crate::printable;
use crate::process::{self, DEFAULT_PORT};

const REPLY_TIME: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub(crate) struct Gateway {
    /// The gateway. Your own key for it is read from SWITCHYARD_API_KEY
    #[arg(long, default_value_t = format!("http://127.0.0.1:{DEFAULT_PORT}"))]
    url: String,
    /// A PEM file of further authorities to trust
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Print the gateway's reply, as JSON
    #[arg(long)]
    pub(super) json: bool,
}

impl Gateway {
    pub(super) fn call(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> anyhow::Result<Value> {
        // An SDK's base URL ends in `/v1`, and is what people have at hand.
        let base = self.url.trim().trim_end_matches('/').trim_end_matches("/v1");
        let url = format!("{base}{path}").parse::<Uri>().unwrap_or_default();
        let (Some(scheme), Some(authority)) = (url.scheme(), url.authority()) else {
            bail!("`--url` must start with `https://` or `http://`");
        };
        let origin = format!("{scheme}://{authority}");
        let request =
            Request::builder().method(method).uri(&url).header("x-switchyard-key", own_key()?);
        let request = request
            .header(header::CONTENT_TYPE, "application/json")
            .body(body.map_or_else(Bytes::new, |body| body.to_string().into()))?;
        let exchange = async {
            let client = HttpClient::new("gateway", &origin, self.ca_file.as_deref())?;
            let reply = client.send(request, Some(REPLY_TIME)).await;
            let (head, body) =
                reply.context("no gateway answers; name one with `--url`")?.into_parts();
            anyhow::Ok((head.status, body.map_ok(Vec::from).try_concat().await?))
        };

        let (status, body) = process::block_on(exchange)??;
        let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
        match reply["error"]["message"].as_str() {
            _ if status.is_success() && reply.is_object() => Ok(reply),
            Some(_) if reply["error"]["code"] == "endpoint_not_found" => bail!(
                "this gateway has no keys, or `--url` is wrong; `switchyard keys new NAME --admin` makes the first, for its config"
            ),
            Some(message) => bail!("{}", printable::line(message)),
            None => bail!("the reply, with the status {status}, is not a gateway's; check `--url`"),
        }
    }
}

pub(super) fn key_path(name: &str) -> String {
    format!("/v1/keys/{}", utf8_percent_encode(name, NON_ALPHANUMERIC))
}

/// It is no flag, since other users of a machine can read those.
fn own_key() -> anyhow::Result<HeaderValue> {
    let key = environment::text(KEY_VARIABLE)
        .with_context(|| format!("set `{KEY_VARIABLE}` to your key for the gateway"))?;
    key.parse().with_context(|| format!("`{KEY_VARIABLE}` holds more than a key"))
}
