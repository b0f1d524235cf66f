//! The serde form of a [`LlmResponseStreamEvent`].
//!
//! Nothing stops a reader of that form from editing `normalized`. So the preservation carries a
//! digest of the chunks that it stands for, and is dropped when they no longer match.

use std::borrow::Cow;

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use crate::{FormatId, LlmResponseChunk, LlmResponseStreamEvent, RawEvent};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Form<'a> {
    normalized: Cow<'a, [LlmResponseChunk]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    preservation: Option<Preservation>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Preservation {
    source: FormatId,
    /// A string is a frame, and anything else a payload.
    raw: Value,
    digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    position: Option<u32>,
}

impl LlmResponseStreamEvent {
    /// A hash of its chunks. They are parsed first, since a trip through JSON changes white space.
    #[doc(hidden)]
    pub fn digest(&self) -> String {
        let parsed = serde_json::to_value(self.normalized()).map(|tree| tree.to_string());
        // A tree cannot hold all JSON, such as half a surrogate pair.
        let text = parsed.or_else(|_| serde_json::to_string(self.normalized()));
        format!("{:016x}", xxh3_64(text.unwrap_or_default().as_bytes()))
    }
}

impl Serialize for LlmResponseStreamEvent {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let preservation = self.preservation().and_then(|kept| {
            // JSON cannot hold a frame that is not UTF-8, so such an event is translated.
            let raw = match &kept.raw {
                RawEvent::Frame(frame) => str::from_utf8(frame).ok()?.into(),
                RawEvent::Value(Value::String(_)) => return None,
                RawEvent::Value(payload) => payload.clone(),
            };
            let (digest, position) = (Some(self.digest()), self.position());
            Some(Preservation { source: kept.source.clone(), raw, digest, position })
        });
        Form { normalized: self.normalized().into(), preservation }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for LlmResponseStreamEvent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Form { normalized, preservation } = Form::deserialize(deserializer)?;
        let Some(Preservation { source, raw, digest, position }) = preservation else {
            return Ok(Self::new(normalized.into_owned()));
        };
        let raw = match raw {
            Value::String(frame) => RawEvent::Frame(Bytes::from(frame)),
            payload => RawEvent::Value(payload),
        };
        let event = Self::preserved(source, raw, normalized.into_owned()).with_position(position);
        Ok(event.checked_against(digest.as_deref()))
    }
}

impl LlmResponseStreamEvent {
    /// Drops the preservation if `digest` is that of other chunks.
    #[doc(hidden)]
    pub fn checked_against(self, digest: Option<&str>) -> Self {
        match digest {
            Some(digest) if digest != self.digest() => Self::new(self.normalized().to_vec()),
            _ => self,
        }
    }
}
