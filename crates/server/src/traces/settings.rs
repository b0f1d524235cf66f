//! The `OTEL_*` variables.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, Uri, header};
use percent_encoding::percent_decode_str;
use switchyard_llm_client::HttpClient;

const DEFAULT_ENDPOINT: &str = "http://localhost:4318";
const DEFAULT_TIMEOUT_MS: u64 = 10_000;
const DEFAULT_DELAY_MS: u64 = 5_000;
/// With no delay at all, an idle exporter would spin.
const LEAST_DELAY_MS: u64 = 10;
const DEFAULT_CONTENT_BYTES: usize = 32 << 10;
const CONTENT_BYTES: RangeInclusive<usize> = 256..=1 << 20;

/// An `OTEL_*` variable that cannot be used. Its message never quotes the value.
#[derive(Debug, thiserror::Error)]
#[error("`{variable}` {problem}")]
pub struct TraceSettingError {
    variable: String,
    problem: String,
}

pub(super) struct Settings {
    pub(super) collector: HttpClient,
    pub(super) timeout: Option<Duration>,
    pub(super) endpoint: Uri,
    pub(super) headers: HeaderMap,
    pub(super) is_json: bool,
    pub(super) delay: Duration,
    pub(super) resource: BTreeMap<String, String>,
    pub(super) sampler: Sampler,
    /// The most bytes of each attribute that shows the conversation. Without it there are none.
    pub(super) content_bytes: Option<usize>,
}

pub(super) struct Sampler {
    follows_parent: bool,
    ratio: f64,
}

impl Sampler {
    /// The last 56 bits of an id are its random ones, so all replicas judge a trace alike.
    pub(super) fn keeps(&self, trace_id: u128, is_parent_sampled: Option<bool>) -> bool {
        const RANDOM: u128 = 1 << 56;
        let by_ratio = (trace_id % RANDOM) < (self.ratio * RANDOM as f64) as u128;
        match is_parent_sampled {
            Some(is_sampled) if self.follows_parent => is_sampled,
            _ => by_ratio,
        }
    }
}

impl Settings {
    pub(super) fn read(
        variables: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>, TraceSettingError> {
        let get = |name: &str| {
            let value = variables(name)?.trim().to_owned();
            (!value.is_empty()).then(|| Variable { name: name.to_owned(), value })
        };
        let for_traces = |name: &str| get(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"));
        let for_all = |name: &str| get(&format!("OTEL_EXPORTER_OTLP_{name}"));
        let otlp = |name: &str| for_traces(name).or_else(|| for_all(name));
        let is_asked_for = match get("OTEL_TRACES_EXPORTER") {
            Some(exporters) => exporters.lists("otlp"),
            None => otlp("ENDPOINT").is_some(),
        };
        if !is_asked_for || get("OTEL_SDK_DISABLED").is_some_and(|flag| flag.lists("true")) {
            return Ok(None);
        }
        if let Some(protocol) = otlp("PROTOCOL").filter(|protocol| protocol.lists("grpc")) {
            return Err(protocol.error(
                "must be `http/protobuf` or `http/json`, which collectors take on port 4318",
            ));
        }
        let is_json = otlp("PROTOCOL").is_some_and(|protocol| protocol.lists("http/json"));
        let endpoint = for_traces("ENDPOINT").unwrap_or_else(|| {
            let base = for_all("ENDPOINT").map_or(DEFAULT_ENDPOINT.to_owned(), |base| base.value);
            let value = format!("{}/v1/traces", base.trim_end_matches('/'));
            Variable { name: "OTEL_EXPORTER_OTLP_ENDPOINT".to_owned(), value }
        });
        let milliseconds = |variable: Option<Variable>, default| {
            variable.map_or(Ok(default), |given| given.parse("a number of milliseconds"))
        };
        // A timeout of 0 means none.
        let timeout = milliseconds(otlp("TIMEOUT"), DEFAULT_TIMEOUT_MS)?;
        let timeout = (timeout > 0).then(|| Duration::from_millis(timeout));
        let delay = milliseconds(get("OTEL_BSP_SCHEDULE_DELAY"), DEFAULT_DELAY_MS)?;

        let own = [("service.name", "switchyard"), ("service.version", env!("CARGO_PKG_VERSION"))];
        let mut resource = BTreeMap::from(own.map(|(name, value)| (name.into(), value.into())));
        resource.extend(pairs(get("OTEL_RESOURCE_ATTRIBUTES").as_ref())?);
        resource.extend(get("OTEL_SERVICE_NAME").map(|name| ("service.name".into(), name.value)));
        Ok(Some(Self {
            collector: collector(&endpoint, otlp("CERTIFICATE"))?,
            timeout,
            endpoint: endpoint.parse("a URL")?,
            headers: headers(otlp("HEADERS"), is_json)?,
            is_json,
            delay: Duration::from_millis(delay.max(LEAST_DELAY_MS)),
            resource,
            content_bytes: content_bytes(
                get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"),
                get("OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT")
                    .or_else(|| get("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT")),
            )?,
            sampler: sampler(get("OTEL_TRACES_SAMPLER"), get("OTEL_TRACES_SAMPLER_ARG"))?,
        }))
    }
}

struct Variable {
    name: String,
    value: String,
}

impl Variable {
    fn lists(&self, word: &str) -> bool {
        self.value.split(',').any(|item| item.trim().eq_ignore_ascii_case(word))
    }

    fn parse<T: FromStr>(&self, expected: &str) -> Result<T, TraceSettingError> {
        self.value.parse().map_err(|_| self.error(format!("must be {expected}")))
    }

    fn error(&self, problem: impl Into<String>) -> TraceSettingError {
        TraceSettingError { variable: self.name.clone(), problem: problem.into() }
    }
}

fn collector(
    endpoint: &Variable,
    certificate: Option<Variable>,
) -> Result<HttpClient, TraceSettingError> {
    let url = endpoint.parse::<Uri>("a URL")?;
    let (Some(scheme), Some(authority)) = (url.scheme(), url.authority()) else {
        return Err(endpoint.error("must start with `https://` or `http://`"));
    };
    let ca_file = certificate.as_ref().map(|file| Path::new(&file.value));
    HttpClient::new("collector", &format!("{scheme}://{authority}"), ca_file).map_err(|cause| {
        let at_fault = match &certificate {
            Some(certificate) if cause.key() == "ca_file" => certificate,
            _ => endpoint,
        };
        at_fault.error(format!("cannot be used: {cause}"))
    })
}

fn pairs(list: Option<&Variable>) -> Result<Vec<(String, String)>, TraceSettingError> {
    let Some(list) = list else { return Ok(Vec::new()) };
    let decoded = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let items = list.value.split(',').filter(|item| !item.trim().is_empty());
    items
        .map(|item| item.split_once('=').map(|(name, value)| (decoded(name), decoded(value))))
        .collect::<Option<_>>()
        .ok_or_else(|| list.error("must be a list such as `name=value,other=value`"))
}

fn headers(list: Option<Variable>, is_json: bool) -> Result<HeaderMap, TraceSettingError> {
    let mut headers = HeaderMap::new();
    if let Some(list) = &list {
        for (name, value) in pairs(Some(list))? {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            headers
                .extend([header.ok_or_else(|| list.error("holds a pair that is not a header"))?]);
        }
    }
    let kind = if is_json { "application/json" } else { "application/x-protobuf" };
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(kind));
    Ok(headers)
}

fn content_bytes(
    capture: Option<Variable>,
    limit: Option<Variable>,
) -> Result<Option<usize>, TraceSettingError> {
    let is_in_spans =
        |it: &Variable| ["true", "span_only", "span_and_event"].iter().any(|word| it.lists(word));
    if !capture.as_ref().is_some_and(is_in_spans) {
        return Ok(None);
    }
    let bytes =
        limit.map_or(Ok(DEFAULT_CONTENT_BYTES), |limit| limit.parse("a number of bytes"))?;
    Ok(Some(bytes.clamp(*CONTENT_BYTES.start(), *CONTENT_BYTES.end())))
}

fn sampler(name: Option<Variable>, ratio: Option<Variable>) -> Result<Sampler, TraceSettingError> {
    const FRACTION: &str = "a number from 0 to 1";
    let Some(name) = name else { return Ok(Sampler { follows_parent: true, ratio: 1.0 }) };
    let lowered = name.value.to_ascii_lowercase();
    let for_roots = lowered.strip_prefix("parentbased_");
    let ratio = match (for_roots.unwrap_or(&lowered), ratio) {
        ("always_on", _) | ("traceidratio", None) => 1.0,
        ("always_off", _) => 0.0,
        ("traceidratio", Some(ratio)) => Some(ratio.parse(FRACTION)?)
            .filter(|ratio| (0.0..=1.0).contains(ratio))
            .ok_or_else(|| ratio.error(format!("must be {FRACTION}")))?,
        _ => {
            return Err(name.error(
                "must be `always_on`, `always_off` or `traceidratio`, with or without `parentbased_`",
            ));
        }
    };
    Ok(Sampler { follows_parent: for_roots.is_some(), ratio })
}
