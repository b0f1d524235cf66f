//! Operations in which a model reads its input and writes no text: embedding, reranking and
//! moderation. Callers ask for them in OpenAI's shapes, and only embeddings are translated.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use serde_json::value::RawValue;
use switchyard_protocol::json::{Node, Writer};
use switchyard_protocol::{ErrorKind, LlmError, Text, Usage};

const BYTES_PER_NUMBER: usize = size_of::<f32>();

/// How one kind of server takes such an operation.
#[derive(Debug)]
pub struct InputApi {
    /// Where it takes a model's calls, below its base URL.
    pub(crate) path: fn(&str) -> Cow<'static, str>,
    /// The most inputs of one call, and the most bytes of them unless there is only one.
    pub(crate) most_inputs: usize,
    pub(crate) most_bytes: usize,
    /// The header of a reply that counts the tokens, if its body does not.
    pub(crate) token_header: Option<&'static str>,
    /// Absent if it takes the caller's body as it is.
    pub(crate) write: Option<fn(&Batch<'_>, &mut Writer<'_>)>,
    pub(crate) read: fn(&Bytes) -> serde_json::Result<InputReply>,
}

impl InputApi {
    /// Where it takes the calls of `model`, below its base URL.
    pub fn path(&self, model: &str) -> Cow<'static, str> {
        (self.path)(model)
    }

    /// Reads a provider's reply, whose headers `header` looks up.
    pub fn decode<'a>(
        &self,
        body: &Bytes,
        header: impl Fn(&str) -> Option<&'a str>,
    ) -> Result<InputReply, LlmError> {
        let mut reply = (self.read)(body).map_err(unreadable)?;
        let counted = self.token_header.and_then(|name| header(name)?.parse().ok());
        reply.usage.input_tokens = reply.usage.input_tokens.or(counted);
        reply.usage.output_tokens = Some(0);
        Ok(reply)
    }
}

/// The texts of one call for embeddings.
pub(crate) struct Batch<'a> {
    pub model: &'a str,
    pub texts: Vec<Text>,
    pub dimensions: Option<u64>,
    /// The caller's body, for members that only some providers have. Those not read are dropped.
    pub body: Node<'a>,
}

/// A provider's reply to one call.
#[derive(Debug, Default)]
pub struct InputReply {
    /// What it is billed by. It has no count of the input if the provider gave none.
    pub usage: Usage,
    pub(crate) vectors: Vec<Vector>,
    /// Present if it has the shape that callers read.
    pub(crate) body: Option<Bytes>,
}

impl InputReply {
    /// A reply with `vectors`, which are slices of `body`.
    pub(crate) fn with_vectors<'a>(
        body: &Bytes,
        vectors: impl IntoIterator<Item = &'a RawValue>,
        tokens: Option<u64>,
    ) -> serde_json::Result<Self> {
        let vector = |json: &RawValue| match json.get().as_bytes() {
            json @ [b'[', ..] => Ok(Vector::Numbers(body.slice_ref(json))),
            json @ [b'"', ..] => Ok(Vector::Base64(body.slice_ref(json))),
            _ => Err(serde::de::Error::custom("a vector is neither a list nor Base64")),
        };
        let vectors = vectors.into_iter().map(vector).collect::<serde_json::Result<_>>()?;
        let mut reply = Self { vectors, ..Self::default() };
        reply.usage.input_tokens = tokens;
        Ok(reply)
    }
}

/// The JSON of a vector, as a provider wrote it.
#[derive(Debug)]
pub(crate) enum Vector {
    Numbers(Bytes),
    /// A string that holds 32-bit floats, each with its lowest byte first.
    Base64(Bytes),
}

/// How a caller wants its vectors.
#[derive(Clone, Copy, Debug)]
pub(crate) struct VectorShape {
    pub dimensions: Option<u64>,
    pub is_base64: bool,
}

impl Vector {
    /// Whether it has more numbers than were asked for, as from a server that ignores `dimensions`.
    pub(crate) fn is_too_long(&self, shape: VectorShape) -> bool {
        shape.dimensions.is_some_and(|dimensions| self.len() as u64 > dimensions)
    }

    pub(crate) fn has_shape(&self, shape: VectorShape) -> bool {
        matches!(self, Self::Base64(_)) == shape.is_base64 && !self.is_too_long(shape)
    }

    fn len(&self) -> usize {
        match self {
            Self::Numbers(json) => memchr::memchr_iter(b',', json).count() + 1,
            Self::Base64(json) => {
                // Some servers escape `+`, `/` or `=`.
                let text: Cow<'_, str> = serde_json::from_slice(json).unwrap_or_default();
                text.trim_end_matches('=').len() * 3 / 4 / BYTES_PER_NUMBER
            }
        }
    }

    /// Appends its JSON in `shape`.
    pub(crate) fn write(&self, shape: VectorShape, out: &mut Vec<u8>) -> Result<(), LlmError> {
        let (Self::Numbers(json) | Self::Base64(json)) = self;
        if self.has_shape(shape) {
            out.extend_from_slice(json);
            return Ok(());
        }
        let mut numbers = self.numbers()?;
        if let Some(dimensions) = shape.dimensions.filter(|it| *it < numbers.len() as u64) {
            // This is how a model that takes `dimensions` shortens its vectors.
            numbers.truncate(dimensions as usize);
            let length = numbers.iter().map(|it| f64::from(*it).powi(2)).sum::<f64>().sqrt();
            if length > 0.0 {
                numbers.iter_mut().for_each(|it| *it = (f64::from(*it) / length) as f32);
            }
        }
        let written = if shape.is_base64 {
            let bytes: Vec<u8> = numbers.iter().flat_map(|it| it.to_le_bytes()).collect();
            serde_json::to_writer(out, &STANDARD.encode(bytes))
        } else {
            serde_json::to_writer(out, &numbers)
        };
        written.map_err(unreadable)
    }

    fn numbers(&self) -> Result<Vec<f32>, LlmError> {
        match self {
            Self::Numbers(json) => serde_json::from_slice(json).map_err(unreadable),
            Self::Base64(json) => {
                let text: String = serde_json::from_slice(json).map_err(unreadable)?;
                let bytes = STANDARD.decode(text).map_err(unreadable)?;
                let (numbers, []) = bytes.as_chunks::<BYTES_PER_NUMBER>() else {
                    return Err(unreadable("a vector ends within a number"));
                };
                Ok(numbers.iter().copied().map(f32::from_le_bytes).collect())
            }
        }
    }
}

pub(crate) fn unreadable(cause: impl std::fmt::Display) -> LlmError {
    let message = format!("the provider's reply cannot be read: {:.200}", cause.to_string());
    LlmError::new(ErrorKind::Decode, message)
}
