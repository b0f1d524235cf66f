//! Makes the body that a provider gets: the caller's own bytes where possible, else a new one.

mod surrogates;

use std::borrow::Cow;
use std::sync::Arc;

use switchyard_protocol::json::{Document, JsonError, Outline, Rope, Writer};
use switchyard_protocol::{ErrorKind, LlmError, LlmRequest, RawJson};

use self::surrogates::mend_surrogates;
use crate::adapt::Adapter;
use crate::formats::hint_names::OUTPUT_LIMIT;
use crate::reply::Exchange;
use crate::{Codec, Diagnostic, ExchangeContext, Rules, Target};

/// A request that is ready to send.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EncodedRequest {
    /// The JSON body.
    pub body: Rope,
    /// The headers that the body needs, apart from credentials and the content type.
    pub headers: Vec<(&'static str, String)>,
    /// What could not be sent as it was asked.
    pub diagnostics: Vec<Diagnostic>,
    /// What the reply methods need to know of this exchange.
    pub context: ExchangeContext,
    /// What the body says, if its format has no callers and so no reader for requests.
    pub(crate) fitted: Option<Arc<LlmRequest>>,
}

type Edits<'a> = Vec<(&'a str, Option<RawJson>)>;

pub(crate) fn encode(
    original: &LlmRequest,
    target: &Target,
    codec: &dyn Codec,
    source: Option<&Arc<dyn Codec>>,
) -> Result<EncodedRequest, LlmError> {
    let translating = target.translates(original);
    let known = target.rules(translating);
    let rules = known.as_deref().unwrap_or(Rules::anything());

    let mut adapter = Adapter::new(target, rules, translating, source.map(|source| &**source));
    let mut request = Cow::Borrowed(original);
    if known.is_some() || adapter.must_run(original) {
        adapter.run(request.to_mut())?;
    }
    let (mut diagnostics, emulations) = adapter.finish()?;
    if known.is_some() {
        target.report_adjustments(&mut diagnostics);
    }

    if let Some(items) = target.reasoning_items {
        items.apply(request.to_mut());
    }

    let model = target.model.as_ref().or(original.model.as_ref());
    let body = match received(&request, rules, codec).filter(|_| !translating) {
        Some(body) => {
            let mut edits = Edits::new();
            if let Some(model) = model
                && !codec.traits().model_in_path
            {
                edits.push((codec.traits().model_member, Some(Writer::value(model))));
            }
            if request.stream && rules.stream_usage {
                edits.extend(codec.ask_for_usage(body).map(|(name, value)| (name, Some(value))));
            }
            // Of two edits with one name the last counts, so what is omitted stays out.
            let (extra, omitted): (Edits, Edits) = additions(body, target, rules, codec)
                .into_iter()
                .partition(|(_, value)| value.is_some());
            body.splice(&[extra, edits, omitted].concat())
        }
        None => {
            if request.model.as_ref() != model {
                request.to_mut().model = model.cloned();
            }
            let body = write(&request, rules, codec);
            let has_no_edits = target.extra_body.is_empty() && target.omit_body_fields.is_empty();
            match (has_no_edits, rules.omit.is_empty()) {
                (true, true) => body,
                (true, false) => {
                    body.splice(&Edits::from_iter(omissions(rules))).map_err(too_large)?
                }
                (false, _) => {
                    let body = Outline::new(&parse(&body)?);
                    body.splice(&additions(&body, target, rules, codec))
                }
            }
        }
    };

    let mut context = ExchangeContext::for_caller(original);
    context.exchange =
        Some(Arc::new(Exchange::new(original, &request, target, source, emulations)));
    let body = if rules.lone_surrogates { body } else { mend_surrogates(body) };
    let headers = codec.headers(&request, rules);
    let fitted = (!codec.traits().has_callers).then(|| Arc::new(request.into_owned()));
    Ok(EncodedRequest { body, headers, diagnostics, context, fitted })
}

/// The caller's own body, if neither an edit nor the server's spelling makes a difference to it.
fn received<'a>(request: &'a LlmRequest, rules: &Rules, codec: &dyn Codec) -> Option<&'a Outline> {
    let spelled_alike = || write(request, rules, codec) == write(request, Rules::anything(), codec);
    request.untouched_body().filter(|_| !rules.has_own_spelling() || spelled_alike())
}

fn write(request: &LlmRequest, rules: &Rules, codec: &dyn Codec) -> Rope {
    // Most of a large body is long texts, which take no room here.
    let size = request.preservation.received_len().unwrap_or(0) / 4 + 1024;
    Writer::rope(size, |out| codec.encode_request(request, rules, out))
}

/// What the target's config adds, and what its profile takes out.
fn additions<'a>(
    body: &Outline,
    target: &'a Target,
    rules: &'a Rules,
    codec: &dyn Codec,
) -> Edits<'a> {
    let omitted = || rules.omit.iter().chain(&target.omit_body_fields);
    let is_sent = |name: &str| body.get(name).is_some() && !omitted().any(|it| it == name);
    // A second output limit, under the other name, would override the request's at some servers.
    let is_lacking = |name: &str| match OUTPUT_LIMIT.contains(&name) {
        true => !OUTPUT_LIMIT.into_iter().any(is_sent),
        false => !is_sent(name),
    };
    let extra = target.extra_body.iter().filter(|(name, _)| is_lacking(name));
    let extra = extra.map(|(name, value)| (name.as_str(), Some(value.clone())));
    let mut edits: Edits = extra.collect();
    for name in &target.omit_body_fields {
        let effort = effort_member(name, target, rules, codec);
        if effort.is_some() || !edits.iter().any(|(added, _)| added == name) {
            edits.push((name, effort));
        }
    }
    edits.extend(omissions(rules));
    edits
}

/// The member `name` as the target's own `reasoning_effort` alone would have it, if that is its place.
fn effort_member(name: &str, target: &Target, rules: &Rules, codec: &dyn Codec) -> Option<RawJson> {
    let mut with_effort = LlmRequest::default();
    with_effort.reasoning.effort = Some(target.reasoning_effort.clone()?);
    let [without, with] = [LlmRequest::default(), with_effort].map(|request| {
        let written = parse(&write(&request, rules, codec)).ok()?;
        Some(written.root().peek(name)?.raw())
    });
    with.filter(|_| without.is_none())
}

fn omissions(rules: &Rules) -> impl Iterator<Item = (&str, Option<RawJson>)> {
    rules.omit.iter().map(|name| (name.as_str(), None))
}

/// `body` without the top-level members that are not in `names`.
pub(crate) fn keep_members(body: &Rope, names: &[&str]) -> Result<Rope, LlmError> {
    let document = parse(body)?;
    let kept = document.root().members().filter(|(name, _)| names.iter().any(|kept| name.is(kept)));
    Ok(Writer::rope(0, |out| kept.for_each(|(name, value)| out.entry(name.raw(), value.raw()))))
}

pub(crate) fn parse(body: &Rope) -> Result<Document, LlmError> {
    Document::parse(body.to_bytes()).map_err(too_large)
}

/// The only fault that JSON from a codec can have.
fn too_large(cause: JsonError) -> LlmError {
    LlmError::new(ErrorKind::InvalidRequest, format!("once translated, {cause}"))
}
