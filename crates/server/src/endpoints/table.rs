//! Every endpoint: its path, its method, and whom it serves.

use switchyard_protocol::{FormatId, WireFormat};
use switchyard_translation::TranslationEngine;

use super::models;
use crate::access::Access;

/// The endpoints that belong to no format. A path that ends in a slash takes all that lie below it.
const PATHS: &[(&str, Endpoint)] = &[
    ("/health", Endpoint::Health),
    ("/metrics", Endpoint::Metrics),
    ("/ready", Endpoint::Ready),
    ("/ui", Endpoint::Dashboard),
    ("/ui/data/conversation", Endpoint::Timeline),
    ("/ui/data/overview", Endpoint::Overview),
    ("/ui/", Endpoint::Dashboard),
    ("/v1/decision", Endpoint::Decision),
    ("/v1/models", Endpoint::Models),
    (models::PREFIX, Endpoint::Model),
    ("/v1/routing/session-stats", Endpoint::SessionStats),
    ("/v1/stats", Endpoint::Stats),
    ("/v1/stats/reset", Endpoint::ResetStats),
];

#[derive(Clone)]
pub(crate) enum Endpoint {
    Inference(FormatId),
    Count(FormatId),
    Compact(FormatId),
    Decision,
    Models,
    Model,
    Stats,
    ResetStats,
    SessionStats,
    Dashboard,
    Overview,
    Timeline,
    Metrics,
    Health,
    Ready,
    Unknown,
}

impl Endpoint {
    pub(crate) fn at(path: &str, engine: &TranslationEngine) -> Self {
        let path = path.trim_end_matches('/');
        let takes = |own: &str| path == own || (own.ends_with('/') && path.starts_with(own));
        let of_a_format = || {
            let name = path.strip_prefix("/v1/")?;
            Self::of_formats(engine).find(|(own, _)| *own == name).map(|(_, endpoint)| endpoint)
        };
        let listed = PATHS.iter().find(|(own, _)| takes(own)).map(|(_, endpoint)| endpoint.clone());
        listed.or_else(of_a_format).unwrap_or(Self::Unknown)
    }

    /// Each with its path below `/v1/`.
    fn of_formats(engine: &TranslationEngine) -> impl Iterator<Item = (&'static str, Self)> {
        let formats = engine.formats().cloned();
        let bound = formats.filter_map(|format| Some((engine.http(&format).ok()?, format)));
        bound.flat_map(|(binding, format)| {
            let count = binding.count_path.map(|path| (path, Self::Count(format.clone())));
            let compact = binding.compact_path.map(|path| (path, Self::Compact(format.clone())));
            [(binding.path, Self::Inference(format))].into_iter().chain(count).chain(compact)
        })
    }

    /// Whom it serves once there are keys. One that is not named here is for admins.
    pub(super) fn access(&self) -> Access {
        match self {
            Self::Health | Self::Ready | Self::Dashboard => Access::Open,
            Self::Inference(_)
            | Self::Count(_)
            | Self::Compact(_)
            | Self::Decision
            | Self::Models
            | Self::Model
            | Self::Unknown => Access::AnyKey,
            _ => Access::Admin,
        }
    }

    /// The format in which its callers read an error.
    pub(crate) fn error_format(&self) -> FormatId {
        match self {
            Self::Inference(format) | Self::Count(format) | Self::Compact(format) => format.clone(),
            _ => WireFormat::OpenAiChat.id(),
        }
    }

    /// The one method that it takes, as the `allow` header spells it.
    pub(super) fn method(&self) -> Option<&'static str> {
        match self {
            Self::Inference(_)
            | Self::Count(_)
            | Self::Compact(_)
            | Self::Decision
            | Self::ResetStats => Some("POST"),
            Self::Unknown => None,
            _ => Some("GET"),
        }
    }
}

#[cfg(test)]
mod tests {
    use axum::body::Body;

    use super::*;
    use crate::{Gateway, Loader};

    const OPEN: &[&str] = &["/health", "/ready", "/ui", "/ui/"];
    const FOR_ANY_KEY: &[&str] = &[
        "/v1/chat/completions",
        "/v1/decision",
        "/v1/messages",
        "/v1/messages/count_tokens",
        "/v1/models",
        "/v1/models/",
        "/v1/responses",
        "/v1/responses/compact",
        "/v1/responses/input_tokens",
        "/unknown",
    ];

    #[tokio::test]
    async fn every_registered_endpoint_asks_for_the_key_that_it_should() {
        let text = "schema_version = 1
            routes.main = { id = 'main', type = 'noop' }
            keys.user = { key_env = 'USER' }
            keys.admin = { key_env = 'ADMIN', admin = true }";
        let loader = Loader::default().with_variables(|name| Some(name.to_owned()));
        let gateway = Gateway::new(loader.parse(text, "".as_ref()).unwrap());
        let engine = TranslationEngine::default();
        let listed = PATHS.iter().map(|(path, _)| path.to_string());
        let of_formats = Endpoint::of_formats(&engine).map(|(name, _)| format!("/v1/{name}"));

        for path in listed.chain(of_formats).chain(["/unknown".to_owned()]) {
            let expected = match &path.as_str() {
                path if OPEN.contains(path) => [None; 4],
                path if FOR_ANY_KEY.contains(path) => [Some(401), Some(401), None, None],
                _ => [Some(401), Some(401), Some(403), None],
            };
            for method in ["GET", "HEAD", "POST", "DELETE"] {
                for (key, expected) in ["", "WRONG", "USER", "ADMIN"].into_iter().zip(expected) {
                    let mut request = http::Request::builder().method(method);
                    if !key.is_empty() {
                        request = request.header("x-api-key", key);
                    }
                    let below = if path.ends_with('/') { "main" } else { "" };
                    let request = request.uri([&path, below].concat()).body(Body::empty()).unwrap();
                    let status = gateway.clone().handle(request, true).await.status().as_u16();
                    let refusal = matches!(status, 401 | 403).then_some(status);
                    assert_eq!(refusal, expected, "{method} {path} with the key `{key}`");
                }
            }
        }
    }
}
