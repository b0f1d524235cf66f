//! Fetches one file, through the proxy and with the certificates that model calls use.

use std::time::Duration;

use bytes::Bytes;
use http::header::{self, HeaderValue};
use http::{Request, Response, Uri};

use crate::HttpClient;
use crate::headers::OWN_AGENT;
use crate::transport::ReplyBody;

const MOST_REDIRECTS: usize = 5;

/// The file at `url`, or why it could not be had. The reason never quotes the URL's query.
pub async fn download(url: &str, most_mebibytes: usize, time: Duration) -> Result<Bytes, String> {
    tokio::time::timeout(time, follow(url, most_mebibytes))
        .await
        .unwrap_or_else(|_| Err(format!("it did not arrive within {time:?}")))
}

async fn follow(url: &str, most_mebibytes: usize) -> Result<Bytes, String> {
    let parse = |url: &str| url.parse::<Uri>().map_err(|cause| format!("it is not a URL: {cause}"));
    let mut url = parse(url)?;
    for _ in 0..=MOST_REDIRECTS {
        let mut response = get(&url).await?;
        let status = response.status();
        if status.is_success() {
            let limit = most_mebibytes << 20;
            return match response.body_mut().start(limit + 1).await {
                Ok(body) if body.len() <= limit => Ok(body),
                Ok(_) => Err(format!("it is larger than {most_mebibytes} MiB")),
                Err(error) => Err(error.message().to_owned()),
            };
        }
        let location = response.headers().get(header::LOCATION).and_then(|it| it.to_str().ok());
        let Some(location) = location.filter(|_| status.is_redirection()) else {
            return Err(format!("the server answered {status}"));
        };
        let next = parse(&resolved(&url, location))?;
        if url.scheme_str() == Some("https") && next.scheme() != url.scheme() {
            return Err("it redirects to an address without https".into());
        }
        url = next;
    }
    Err(format!("it redirects more than {MOST_REDIRECTS} times"))
}

async fn get(url: &Uri) -> Result<Response<ReplyBody>, String> {
    let (Some(scheme @ ("http" | "https")), Some(host)) = (url.scheme_str(), url.authority())
    else {
        return Err("a URL must start with `https://` or `http://`".into());
    };
    if host.as_str().contains('@') {
        return Err("a URL must not hold a user or password".into());
    }
    let server = HttpClient::new("server", &format!("{scheme}://{host}"), None)
        .map_err(|cause| cause.to_string())?;
    let mut request = Request::new(Bytes::new());
    *request.uri_mut() = url.clone();
    for (name, value) in [(header::USER_AGENT, OWN_AGENT), (header::ACCEPT_ENCODING, "identity")] {
        request.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    server.exchange(request, None).await.map_err(|error| error.message().to_owned())
}

/// The whole URL that `location` stands for, in the reply from `url`.
fn resolved(url: &Uri, location: &str) -> String {
    let scheme = url.scheme_str().unwrap_or_default();
    let host = url.authority().map_or("", |host| host.as_str());
    if location.starts_with("//") {
        format!("{scheme}:{location}")
    } else if location.starts_with('/') {
        format!("{scheme}://{host}{location}")
    } else if location.split(['/', '?']).next().is_some_and(|start| start.ends_with(':')) {
        location.to_owned()
    } else {
        let folder = url.path().rsplit_once('/').map_or("", |(folder, _)| folder);
        format!("{scheme}://{host}{folder}/{location}")
    }
}
