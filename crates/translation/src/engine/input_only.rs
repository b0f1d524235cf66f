//! The engine's methods for embedding, reranking and moderation.

use std::borrow::Cow;
use std::ops::Range;

use bytes::Bytes;
use switchyard_protocol::json::{Document, Outline, Writer};
use switchyard_protocol::{ErrorKind, FormatId, LlmError, LlmRequest, RawJson, WireFormat};

use super::{TranslationEngine, bad_request};
use crate::formats::{self, openai_input_only as openai};
use crate::input_only::{InputApi, InputReply, VectorShape, unreadable};
use crate::{Action, Diagnostic, EncodedRequest, Endpoint, ExchangeContext, Operation, Target};

/// A diagnostic names no more of the members that a provider lacks.
const MOST_DIAGNOSTICS: usize = 8;

impl TranslationEngine {
    /// What a caller asks for at `path`, if it [is input only](Operation::is_input_only). Its body
    /// is read, and its errors are written, under the format of Chat.
    #[doc(hidden)]
    pub fn input_operation_at(&self, path: &str) -> Option<Operation> {
        openai::operation_at(path)
    }

    /// The model that a request at `endpoint` names, whether or not the rest of `body` is right.
    #[doc(hidden)]
    pub fn model_named(&self, endpoint: &Endpoint, body: Bytes) -> Option<String> {
        let in_body =
            || openai::model(endpoint.operation, Document::parse(body).ok()?.root()).ok()?;
        endpoint.model.clone().or_else(in_body)
    }

    /// How a provider of `format` on `platform` takes `operation` for `model`. An error says that it does not.
    #[doc(hidden)]
    pub fn input_api(
        &self,
        operation: Operation,
        format: &FormatId,
        platform: Option<&str>,
        model: &str,
    ) -> Result<&'static InputApi, LlmError> {
        formats::input_api(operation, format, platform, model).ok_or_else(|| {
            let able = match operation {
                Operation::Embed => "embeddings need a client in one of OpenAI's formats or Gemini's, or `bedrock_converse` for Titan, Nova and Cohere",
                _ => "reranking and moderation need a client in one of OpenAI's formats",
            };
            let message = format!("`{model}` is called in the format `{format}`, but {able}");
            LlmError::new(ErrorKind::Unsupported, message)
        })
    }

    /// Writes a request that [is input only](Operation::is_input_only) for `target`.
    #[doc(hidden)]
    pub fn encode_input(
        &self,
        api: &InputApi,
        request: &LlmRequest,
        target: &Target,
    ) -> Result<EncodedRequest, LlmError> {
        let received = received(request)?;
        let model = target.model.as_deref().or(request.model.as_deref()).unwrap_or_default();
        let omitted = &target.omit_body_fields;
        let is_lacking = |name: &String| received.get(name).is_none() || omitted.contains(name);
        let lacking = target.extra_body.iter().filter(|(name, _)| is_lacking(name));
        // Of two edits with one name the last counts, so `extra_body` can replace what is omitted.
        let mut edits: Vec<_> = omitted.iter().map(|name| (name.as_str(), None)).collect();
        edits.extend(lacking.map(|(name, it)| (name.as_str(), Some(it.clone()))));
        edits.push((openai::MODEL, Some(Writer::value(model))));
        let (mut body, mut diagnostics) = (received.splice(&edits), Vec::new());

        if let Some(write) = api.write {
            let document = Document::parse(body.to_bytes()).map_err(bad_request)?;
            let batch = openai::batch(document.root(), model)?;
            body = Writer::rope(1024, |out| write(&batch, out));
            let unread = document.root().unread(&target.format);
            let names = unread.iter().flat_map(|unread| unread.members(None));
            diagnostics.extend(names.take(MOST_DIAGNOSTICS).map(|(name, _)| {
                Diagnostic::new(Action::Dropped, "field", Some(format!("{:.64}", name.to_str())))
            }));
        }
        let context = ExchangeContext::default();
        Ok(EncodedRequest { body, headers: Vec::new(), diagnostics, context, fitted: None })
    }

    /// The inputs of `request`, so that they can be sent in several calls.
    #[doc(hidden)]
    pub fn inputs<'a>(
        &'a self,
        operation: Operation,
        request: &'a LlmRequest,
    ) -> Result<Inputs<'a>, LlmError> {
        let mut inputs = Inputs { engine: self, request, items: Vec::new(), shape: None };
        if operation == Operation::Embed {
            let document =
                Document::parse(received(request)?.bytes().clone()).map_err(bad_request)?;
            let items = document.root().get(openai::INPUT).map(openai::inputs).unwrap_or_default();
            inputs.items = items.into_iter().map(|item| item.raw()).collect();
            inputs.shape = Some(openai::shape(document.root()).map_err(bad_request)?);
        }
        Ok(inputs)
    }
}

/// The inputs of a request. Only those for embeddings can be split, so any other has none.
#[derive(Debug)]
pub struct Inputs<'a> {
    engine: &'a TranslationEngine,
    request: &'a LlmRequest,
    items: Vec<RawJson>,
    shape: Option<VectorShape>,
}

impl<'a> Inputs<'a> {
    /// How many there are.
    pub fn count(&self) -> usize {
        self.items.len()
    }

    /// The inputs from `start` on that each of `apis` takes in one call.
    pub fn part_from(&self, start: usize, apis: &[&InputApi]) -> Range<usize> {
        let most_inputs = apis.iter().map(|api| api.most_inputs).min().unwrap_or(usize::MAX);
        let most_bytes = apis.iter().map(|api| api.most_bytes).min().unwrap_or(usize::MAX);
        let (mut end, mut bytes) = (start, 0);
        for item in self.items[start..].iter().take(most_inputs) {
            bytes += item.as_bytes().len();
            if bytes > most_bytes && end > start {
                break;
            }
            end += 1;
        }
        start..end
    }

    /// The request with only the inputs of `part`.
    pub fn request_for(&self, part: Range<usize>) -> Result<Cow<'a, LlmRequest>, LlmError> {
        if part.len() == self.items.len() {
            return Ok(Cow::Borrowed(self.request));
        }
        let input = Writer::value(&self.items[part]);
        let body = received(self.request)?.splice(&[(openai::INPUT, Some(input))]).to_bytes();
        let (format, asked) = (WireFormat::OpenAiChat.id(), Operation::Embed.into());
        Ok(Cow::Owned(self.engine.decode_request_at(&format, &asked, body)?.llm_request))
    }

    /// Writes the caller's reply from those to each part, and says what had to be emulated. It names
    /// `reply_model`, or else the `served` model. A single reply that fits stays the same bytes.
    pub fn join(
        &self,
        replies: &[InputReply],
        served: &str,
        reply_model: Option<&str>,
    ) -> Result<(Bytes, Option<Diagnostic>), LlmError> {
        let vectors = || replies.iter().flat_map(|reply| &reply.vectors);
        let only_body =
            replies.first().filter(|_| replies.len() == 1).and_then(|it| it.body.clone());
        let Some(shape) = self.shape else {
            let body = only_body.ok_or_else(|| unreadable("it has no body"))?;
            return Ok(match reply_model {
                Some(model) => (openai::with_model(body, model), None),
                None => (body, None),
            });
        };
        let fits = reply_model.is_none() && vectors().all(|vector| vector.has_shape(shape));
        if let Some(body) = only_body.filter(|_| fits) {
            return Ok((body, None));
        }
        let (count, asked) = (vectors().count(), self.items.len());
        if count != asked {
            return Err(unreadable(format!("it has {count} vectors for {asked} inputs")));
        }
        let counts = replies.iter().filter_map(|reply| reply.usage.input_tokens);
        let tokens = counts.fold(0, u64::saturating_add);
        let body =
            openai::write_embeddings(vectors(), shape, reply_model.unwrap_or(served), tokens)?;
        let was_cut = vectors().any(|vector| vector.is_too_long(shape));
        Ok((body, was_cut.then(|| Diagnostic::new(Action::Emulated, openai::DIMENSIONS, None))))
    }
}

fn received(request: &LlmRequest) -> Result<&Outline, LlmError> {
    request.untouched_body().ok_or_else(|| {
        LlmError::new(ErrorKind::Internal, "a request for embeddings cannot be edited")
    })
}
