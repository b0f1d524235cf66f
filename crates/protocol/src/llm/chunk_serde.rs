//! The serde form of a [`LlmResponseChunk`]: one flat object, tagged by `type`.
//!
//! Serde's own tagging buffers values, which would round the numbers inside a [`RawJson`]. The
//! two chunks that can hold any are read from their text instead.

use serde::de::{DeserializeOwned, Error, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{
    Block, Citation, LlmError, LlmResponseChunk, ProviderExtensions, RawJson, ReplyStart,
    Signature, Stop, Text, Usage,
};

#[derive(Serialize, Deserialize)]
#[serde(remote = "LlmResponseChunk", tag = "type", rename_all = "snake_case", deny_unknown_fields)]
enum Form {
    Start(Box<ReplyStart>),
    BlockStart { index: usize, block: Box<Block> },
    TextDelta { index: usize, text: Text },
    RefusalDelta { index: usize, text: Text },
    ReasoningDelta { index: usize, text: Text },
    ArgumentsDelta { index: usize, text: Text },
    Citation { index: usize, citation: Box<Citation> },
    Signature { index: usize, signature: Box<Signature> },
    Extensions { index: usize, extensions: ProviderExtensions },
    BlockEnd { index: usize },
    Usage(Box<Usage>),
    Stop(Box<Stop>),
    End,
    Error(LlmError),
}

#[derive(Deserialize)]
struct Tagged {
    r#type: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BlockStart {
    #[serde(rename = "type")]
    _tag: IgnoredAny,
    index: usize,
    block: Box<Block>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Extensions {
    #[serde(rename = "type")]
    _tag: IgnoredAny,
    index: usize,
    extensions: ProviderExtensions,
}

impl Serialize for LlmResponseChunk {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Form::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for LlmResponseChunk {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = RawJson::deserialize(deserializer)?;
        match read::<Tagged, D::Error>(&json)?.r#type.as_str() {
            "block_start" => {
                read(&json).map(|BlockStart { index, block, .. }| Self::BlockStart { index, block })
            }
            "extensions" => read(&json)
                .map(|Extensions { index, extensions, .. }| Self::Extensions { index, extensions }),
            _ => Form::deserialize(&mut serde_json::Deserializer::from_slice(json.as_bytes()))
                .map_err(Error::custom),
        }
    }
}

fn read<T: DeserializeOwned, E: Error>(json: &RawJson) -> Result<T, E> {
    serde_json::from_slice(json.as_bytes()).map_err(E::custom)
}
