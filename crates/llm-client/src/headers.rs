//! Which headers cross the gateway, in each direction.

use http::header::{self, HeaderMap, HeaderName};

const HOP_BY_HOP: &[&str] = &[
    "connection",
    "expect",
    "host",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];
/// These describe a body that the gateway writes or reads itself.
const OF_THE_BODY: &[&str] =
    &["accept-encoding", "content-encoding", "content-length", "content-type"];
/// The optional features that a Messages request asks for.
pub(crate) const BETAS: &str = "anthropic-beta";
pub(crate) const OWN_AGENT: &str = concat!("switchyard/", env!("CARGO_PKG_VERSION"));
const OWN_PREFIX: &str = "x-switchyard-";

const RELAYED: &[&str] = &[
    "baggage",
    "openai-processing-ms",
    "request-id",
    "traceparent",
    "tracestate",
    "x-amzn-requestid",
    "x-request-id",
];
const RELAYED_PREFIXES: &[&str] = &["anthropic-ratelimit-", "x-ratelimit-", "x-upstream-"];

/// The value of the header `name`, without white space around it.
pub(crate) fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}

/// The headers that are meant for the far end, and not for the connection or the gateway.
pub(crate) fn end_to_end(headers: &HeaderMap) -> HeaderMap {
    let listed = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let listed: Vec<_> = listed.flat_map(|names| names.split(',')).map(str::trim).collect();
    filter(headers, |name| {
        !HOP_BY_HOP.contains(&name)
            && !name.starts_with(OWN_PREFIX)
            && !listed.iter().any(|listed| listed.eq_ignore_ascii_case(name))
    })
}

/// Whether only the gateway can know this header's value.
pub(crate) fn is_computed(name: &HeaderName) -> bool {
    HOP_BY_HOP.contains(&name.as_str()) || OF_THE_BODY.contains(&name.as_str())
}

/// The headers of a provider's answer that its caller gets too.
pub(crate) fn relayed(headers: &HeaderMap) -> HeaderMap {
    filter(headers, |name| {
        RELAYED.contains(&name) || RELAYED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
    })
}

/// The betas that `headers` ask for. They are looked up only when the first is needed.
pub(crate) fn betas(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let values = std::iter::once_with(|| headers.get_all(BETAS)).flatten();
    let lists = values.filter_map(|list| list.to_str().ok());
    lists.flat_map(|list| list.split(',')).map(str::trim).filter(|beta| !beta.is_empty())
}

fn filter(headers: &HeaderMap, keep: impl Fn(&str) -> bool) -> HeaderMap {
    let mut kept = HeaderMap::new();
    for (name, value) in headers.iter().filter(|(name, _)| keep(name.as_str())) {
        kept.append(name, value.clone());
    }
    kept
}
