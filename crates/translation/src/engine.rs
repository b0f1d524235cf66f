//! The engine, at whose methods every translation starts.

mod compaction;
mod counting;
mod input_only;
mod output_size;
mod stored_state;

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use switchyard_protocol::json::{Document, JsonError, Writer};
use switchyard_protocol::{
    AggLlmResponse, ErrorKind, FormatId, LlmError, LlmRequest, LlmResponseStream,
    LlmResponseStreamEvent, PreservationMetadata, RawEvent, Request,
};

pub use compaction::Compaction;
pub use input_only::Inputs;

use crate::formats::{self, DecisionFormat, errors};
use crate::{
    Codec, EncodedRequest, Endpoint, ExchangeContext, FormatTraits, HttpBinding, ListedModel,
    Operation, RequestHead, StreamDecoder, StreamEncoder, Target, outgoing, reply,
};

/// Translates between the formats that it has codecs for. Cheap to clone.
#[derive(Clone)]
pub struct TranslationEngine {
    codecs: Arc<Vec<(FormatId, Arc<dyn Codec>)>>,
}

impl std::fmt::Debug for TranslationEngine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let formats: Vec<_> = self.codecs.iter().map(|(format, _)| format).collect();
        f.debug_struct("TranslationEngine").field("formats", &formats).finish()
    }
}

impl Default for TranslationEngine {
    /// An engine with the built-in formats.
    fn default() -> Self {
        Self { codecs: Arc::new(formats::built_in().map(|codec| (codec.format(), codec)).into()) }
    }
}

impl TranslationEngine {
    /// Adds a format, or replaces the codec of one.
    pub fn register(&mut self, codec: impl Codec) {
        let (format, codecs) = (codec.format(), Arc::make_mut(&mut self.codecs));
        codecs.retain(|(known, _)| *known != format);
        codecs.push((format, Arc::new(codec)));
    }

    /// The formats that it has, in the order of their registration.
    pub fn formats(&self) -> impl Iterator<Item = &FormatId> {
        self.codecs.iter().map(|(format, _)| format)
    }

    /// How `format` travels over HTTP.
    pub fn http(&self, format: &FormatId) -> Result<&'static HttpBinding, LlmError> {
        match self.codec(format) {
            Ok(codec) => codec.http().ok_or_else(|| lacks(format, "HTTP endpoints")),
            Err(unknown) => Ok(&DecisionFormat::named(format).ok_or(unknown)?.http),
        }
    }

    /// The facts about `format`.
    pub fn traits(&self, format: &FormatId) -> Result<&'static FormatTraits, LlmError> {
        Ok(self.codec(format)?.traits())
    }

    /// The first format that has an endpoint for `head`, and what is asked for there.
    pub fn endpoint(&self, head: &RequestHead<'_>) -> Option<(&FormatId, Endpoint)> {
        self.codecs.iter().find_map(|(format, codec)| Some((format, codec.endpoint(head)?)))
    }

    /// Where a provider of `format` takes `operation`, below its base URL and perhaps with a query.
    pub fn path(
        &self,
        format: &FormatId,
        operation: Operation,
        model: &str,
        stream: bool,
    ) -> Option<Cow<'static, str>> {
        match self.codec(format) {
            Ok(codec) => codec.path(operation, model, stream),
            Err(_) => DecisionFormat::named(format)?.http.path_of(operation).map(Cow::Borrowed),
        }
    }

    /// Reads a caller's request. An error names the field at fault.
    pub fn decode_request(&self, format: &FormatId, body: Bytes) -> Result<Request, LlmError> {
        self.decode_request_at(format, &Operation::Answer.into(), body)
    }

    /// Reads a caller's request, of which `endpoint` may hold the model and whether it streams.
    pub fn decode_request_at(
        &self,
        format: &FormatId,
        endpoint: &Endpoint,
        body: Bytes,
    ) -> Result<Request, LlmError> {
        self.decode_request_if(format, endpoint, body, &mut |_| Ok(()))
    }

    /// As [`decode_request_at`](Self::decode_request_at), if `admit` accepts the number of JSON
    /// values. It is asked before anything is built from them.
    #[doc(hidden)]
    pub fn decode_request_if(
        &self,
        format: &FormatId,
        endpoint: &Endpoint,
        body: Bytes,
        admit: &mut dyn FnMut(usize) -> Result<(), LlmError>,
    ) -> Result<Request, LlmError> {
        let codec = self.callers_codec(format)?;
        let decode = |document: &Document| {
            let body = document.root().object();
            let read = |body| match endpoint.operation.is_input_only() {
                true => formats::openai_input_only::request(endpoint.operation, body),
                false => codec.decode_request(body),
            };
            body.and_then(read).map_err(bad_request)
        };
        let mut document = Document::parse(body).map_err(bad_request)?;
        admit(document.value_count())?;
        let mut llm_request = decode(&document)?;
        check_spelling(&llm_request, codec.traits())?;
        // A body in another format's shape takes its unknown members to that format's servers.
        if let Some(shape) = llm_request.extensions.as_ref().map(|members| members.format())
            && shape != format
            && let Ok(traits) = self.traits(shape)
        {
            check_spelling(&llm_request, traits)?;
        }
        // Some providers read the first of two members with one name, which nothing here has seen.
        // The model's may stay, because the encoder overwrites each of them.
        let is_overwritten = llm_request.model.is_some() && !codec.traits().model_in_path;
        let kept = is_overwritten.then_some(codec.traits().model_member);
        if let Some(body) = document.without_superseded(kept) {
            drop(llm_request);
            document = Document::parse(body).map_err(bad_request)?;
            llm_request = decode(&document)?;
        }
        llm_request.model = endpoint.model.clone().or(llm_request.model);
        llm_request.stream = endpoint.stream.unwrap_or(llm_request.stream);
        llm_request.preservation =
            PreservationMetadata::new(format.clone(), &document, llm_request.clone());
        Ok(Request { llm_request, raw_request: Some(document.root().raw()), metadata: None })
    }

    /// Writes `request` for `target`. What the target cannot be given is emulated, dropped with a
    /// diagnostic, or refused by name with [`ErrorKind::Unsupported`].
    ///
    /// The question of a decision model can also be written as `system_one` or `openai_decisions`,
    /// whose replies [`decode_response`](Self::decode_response) reads.
    pub fn encode_request(
        &self,
        request: &LlmRequest,
        target: &Target,
    ) -> Result<EncodedRequest, LlmError> {
        let source = self.source_codec(request);
        let codec = match self.codec(&target.format) {
            Ok(codec) => &**codec,
            Err(unknown) => {
                let format = DecisionFormat::named(&target.format).ok_or(unknown)?;
                return Ok(EncodedRequest {
                    body: format.encode_request(request, target.model.as_deref())?,
                    headers: Vec::new(),
                    diagnostics: Vec::new(),
                    context: ExchangeContext::for_caller(request),
                    fitted: None,
                });
            }
        };
        if !formats::is_misspelled_for(request, &target.format, &target.profile) {
            return outgoing::encode(request, target, codec, source);
        }
        // A request of no known format is translated, whatever the target speaks.
        let translated = LlmRequest { preservation: Default::default(), ..request.clone() };
        let mut encoded = outgoing::encode(&translated, target, codec, source)?;
        encoded.context.caller.format = request.preservation.source().cloned();
        Ok(encoded)
    }

    /// Reads a provider's whole reply to the request that `context` came with.
    pub fn decode_response(
        &self,
        format: &FormatId,
        body: Bytes,
        context: &ExchangeContext,
    ) -> Result<AggLlmResponse, LlmError> {
        match self.codec(format) {
            Ok(codec) => reply::decode(&**codec, body, context),
            Err(unknown) => DecisionFormat::named(format).ok_or(unknown)?.decode_response(body),
        }
    }

    /// Writes a whole reply for the caller.
    pub fn encode_response(
        &self,
        format: &FormatId,
        reply: &AggLlmResponse,
        context: &ExchangeContext,
    ) -> Result<Bytes, LlmError> {
        reply::encode(&**self.callers_codec(format)?, reply, &context.caller)
    }

    /// Reads the body of a provider's HTTP error, whatever its shape.
    pub fn decode_error(&self, format: &FormatId, status: u16, body: Bytes) -> LlmError {
        let by_codec = || {
            let document = Document::parse(body.clone()).ok()?;
            self.codec(format).ok()?.decode_error(status, document.root())
        };
        match by_codec() {
            Some(error) => error.with_body(format.clone(), body),
            None => errors::from_http(format, status, body),
        }
    }

    /// The HTTP status and body that tell a caller of `error`.
    pub fn encode_error(&self, format: &FormatId, error: &LlmError) -> (u16, Bytes) {
        if let Some((_, body)) = error.body().filter(|(source, _)| *source == format) {
            return (error.status(), body.clone());
        }
        let mut status = error.status();
        let body = Writer::object(256, |out| match self.codec(format) {
            Ok(codec) => status = codec.encode_error(error, out),
            Err(_) => out.member("error", error.message()),
        });
        (status, body.into_bytes())
    }

    /// The state for reading one stream with [`decode_stream_event`](Self::decode_stream_event).
    pub fn stream_decoder(
        &self,
        format: &FormatId,
        context: &ExchangeContext,
    ) -> Result<StreamDecoder, LlmError> {
        Ok(StreamDecoder::new(self.codec(format)?.clone(), context))
    }

    /// The state for writing one stream.
    pub fn stream_encoder(
        &self,
        format: &FormatId,
        context: &ExchangeContext,
    ) -> Result<StreamEncoder, LlmError> {
        Ok(StreamEncoder::new(self.callers_codec(format)?.clone(), context.caller.clone()))
    }

    /// Reads one event: a parsed payload or a whole frame. One that cannot be read gives an error
    /// chunk. A host whose client hides the stream's end marker calls [`StreamDecoder::finish`].
    pub fn decode_stream_event(
        &self,
        decoder: &mut StreamDecoder,
        event: impl Into<RawEvent>,
    ) -> LlmResponseStreamEvent {
        decoder.decode(event.into())
    }

    /// The caller's events for `event`: the provider's own if it is untouched and of the caller's
    /// format, and otherwise a translation.
    pub fn encode_stream_event(
        &self,
        encoder: &mut StreamEncoder,
        event: &LlmResponseStreamEvent,
    ) -> Vec<RawEvent> {
        encoder.push_events(event)
    }

    /// The events that end the stream: none if it has ended, and an error if it was cut.
    pub fn finish_stream(&self, encoder: &mut StreamEncoder) -> Vec<RawEvent> {
        encoder.finish_events()
    }

    /// Reads a provider's stream from its bytes. Any failure becomes an error chunk that ends it.
    ///
    /// Frames that trail the end are passed on until `body` ends, so put a deadline on that.
    pub fn decode_stream(
        &self,
        format: &FormatId,
        body: impl Stream<Item = Result<Bytes, LlmError>> + Send + 'static,
        context: &ExchangeContext,
    ) -> LlmResponseStream {
        match self.stream_decoder(format, context) {
            Ok(decoder) => decoder.read(body),
            Err(error) => stream::iter([error.into()]).boxed(),
        }
    }

    /// Writes a stream as server-sent events. Each item holds all the events that had arrived.
    pub fn encode_stream(
        &self,
        format: &FormatId,
        events: LlmResponseStream,
        context: &ExchangeContext,
    ) -> Result<impl Stream<Item = Bytes> + Send + use<>, LlmError> {
        Ok(self.stream_encoder(format, context)?.write(events))
    }

    /// Writes the reply at `endpoint`, which [lists models](Operation::ListModels).
    #[doc(hidden)]
    pub fn encode_models(
        &self,
        format: &FormatId,
        endpoint: &Endpoint,
        models: &[ListedModel<'_>],
    ) -> Result<Bytes, LlmError> {
        let (codec, is_one) = (self.codec(format)?, endpoint.model.is_some());
        Ok(Writer::object(256, |out| codec.encode_models(models, is_one, out)).into_bytes())
    }

    /// The codec of the format that `request` came in.
    fn source_codec(&self, request: &LlmRequest) -> Option<&Arc<dyn Codec>> {
        self.codec(request.preservation.source()?).ok()
    }

    fn callers_codec(&self, format: &FormatId) -> Result<&Arc<dyn Codec>, LlmError> {
        let codec = self.codec(format)?;
        match codec.traits().has_callers {
            true => Ok(codec),
            false => Err(lacks(format, "callers: only providers speak it")),
        }
    }

    fn codec(&self, format: &FormatId) -> Result<&Arc<dyn Codec>, LlmError> {
        let found = self.codecs.iter().find(|(known, _)| known == format);
        found.map(|(_, codec)| codec).ok_or_else(|| {
            let known: Vec<_> = self.codecs.iter().map(|(known, _)| known.as_str()).collect();
            let message =
                format!("unknown format `{format}`; the formats are {}", known.join(", "));
            LlmError::new(ErrorKind::InvalidRequest, message)
        })
    }
}

fn lacks(format: &FormatId, what: &str) -> LlmError {
    LlmError::new(ErrorKind::Unsupported, format!("the format `{format}` has no {what}"))
}

/// Servers written in Go match names in any letter case, and would take `Model` for the model.
fn check_spelling(request: &LlmRequest, traits: &FormatTraits) -> Result<(), LlmError> {
    // Unicode counts the long s and the Kelvin sign as cases of two ASCII letters.
    let lower_case = |letter: char| match letter {
        '\u{17f}' => 's',
        '\u{212a}' => 'k',
        other => other.to_ascii_lowercase(),
    };
    let unknown = request.extensions.iter().flat_map(|extensions| extensions.members(None));
    for name in unknown.map(|(name, _)| name.to_str()) {
        for member in traits.checked_members.iter().chain([&traits.model_member]) {
            if name.chars().map(lower_case).eq(member.chars().map(lower_case)) && name != *member {
                let message = format!("`{name}` must be spelled `{member}`");
                let error = LlmError::new(ErrorKind::InvalidRequest, message);
                return Err(error.with_code("invalid_body").with_param(name));
            }
        }
    }
    Ok(())
}

fn bad_request(cause: JsonError) -> LlmError {
    let error =
        LlmError::new(ErrorKind::InvalidRequest, cause.to_string()).with_code("invalid_body");
    match cause.path() {
        Some(path) => error.with_param(path),
        None => error,
    }
}
