//! The serde form of a [`Block`]: one flat object, tagged by `type`.
//!
//! Serde's own tagging buffers values, which would round the numbers inside a [`RawJson`].

use std::fmt;
use std::mem::take;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::is_default;
use crate::{
    Arguments, Block, BlockKind, CacheMarker, CallKind, Citation, FormatId, Media, MediaSource,
    Opaque, ProviderExtensions, RawJson, SettingsChange, Signature, Text, ToolCall, ToolResult,
};

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Tag {
    Text,
    Refusal,
    Reasoning,
    Image,
    Document,
    Audio,
    ToolCall,
    ToolResult,
    ToolReference,
    Settings,
    Opaque,
}

/// Declares the form, in which every member but the tag may be left out.
macro_rules! form {
    ($($(#[$attribute:meta])* $field:ident: $type:ty,)*) => {
        #[derive(Default, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        struct Form {
            #[serde(rename = "type")]
            tag: Option<Tag>,
            $($(#[$attribute])* #[serde(skip_serializing_if = "is_default")] $field: $type,)*
        }

        impl Form {
            /// A member that was given and has not been taken.
            fn leftover(&self) -> Option<&'static str> {
                None$(.or((!is_default(&self.$field)).then_some(stringify!($field))))*
            }
        }
    };
}

form! {
    text: Option<Text>,
    id: Option<Text>,
    call_id: Option<Text>,
    name: Option<Text>,
    namespace: Option<Text>,
    kind: CallKind,
    arguments: Option<RawJson>,
    #[serde(deserialize_with = "some_content")]
    content: Option<Vec<Block>>,
    is_error: bool,
    data: Option<Text>,
    url: Option<Text>,
    file_id: Option<Text>,
    media_type: Option<Text>,
    detail: Option<Text>,
    change: Option<Box<SettingsChange>>,
    format: Option<FormatId>,
    raw: Option<RawJson>,
    stand_in: Option<Vec<Block>>,
    cache: Option<CacheMarker>,
    signature: Option<Box<Signature>>,
    item_id: Option<Text>,
    phase: Option<Text>,
    citations: Vec<Citation>,
    extensions: Option<ProviderExtensions>,
}

impl Serialize for Block {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { kind, cache, signature, item_id, phase, citations, extensions } = self.clone();
        Form { cache, signature, item_id, phase, citations, extensions, ..Form::of(kind) }
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Block {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut form = Form::deserialize(deserializer)?;
        let block = Self {
            kind: form.take_kind().map_err(de::Error::missing_field)?,
            cache: form.cache.take(),
            signature: form.signature.take(),
            item_id: form.item_id.take(),
            phase: form.phase.take(),
            citations: take(&mut form.citations),
            extensions: form.extensions.take(),
        };
        match form.leftover() {
            Some(field) => {
                Err(de::Error::custom(format!("field `{field}` has no place in this block")))
            }
            None => Ok(block),
        }
    }
}

impl Form {
    fn of(kind: BlockKind) -> Self {
        let tagged = |tag| Self { tag: Some(tag), ..Self::default() };
        match kind {
            BlockKind::Text(text) => Self { text: Some(text), ..tagged(Tag::Text) },
            BlockKind::Refusal(text) => Self { text: Some(text), ..tagged(Tag::Refusal) },
            BlockKind::Reasoning(text) => Self { text: Some(text), ..tagged(Tag::Reasoning) },
            BlockKind::Image(media) => tagged(Tag::Image).with_media(*media),
            BlockKind::Document(media) => tagged(Tag::Document).with_media(*media),
            BlockKind::Audio(media) => tagged(Tag::Audio).with_media(*media),
            BlockKind::ToolCall(ToolCall { id, name, namespace, kind, arguments }) => {
                let arguments = Some(arguments.to_form(kind));
                Self {
                    id: Some(id),
                    name: Some(name),
                    namespace,
                    kind,
                    arguments,
                    ..tagged(Tag::ToolCall)
                }
            }
            BlockKind::ToolResult(ToolResult { call_id, content, is_error, kind }) => Self {
                call_id: Some(call_id),
                content: Some(content),
                is_error,
                kind,
                ..tagged(Tag::ToolResult)
            },
            BlockKind::ToolReference(name) => {
                Self { name: Some(name), ..tagged(Tag::ToolReference) }
            }
            BlockKind::Settings(change) => Self { change: Some(change), ..tagged(Tag::Settings) },
            BlockKind::Opaque(opaque) => {
                let Opaque { format, name, raw, stand_in } = *opaque;
                Self {
                    format: Some(format),
                    name: Some(name),
                    raw: Some(raw),
                    stand_in,
                    ..tagged(Tag::Opaque)
                }
            }
        }
    }

    fn with_media(self, Media { source, media_type, name, detail }: Media) -> Self {
        let form = Self { media_type, name, detail, ..self };
        match source {
            MediaSource::Base64(data) => Self { data: Some(data), ..form },
            MediaSource::Url(url) => Self { url: Some(url), ..form },
            MediaSource::FileId(id) => Self { file_id: Some(id), ..form },
        }
    }

    /// The error is the name of a missing member.
    fn take_kind(&mut self) -> Result<BlockKind, &'static str> {
        Ok(match self.tag.ok_or("type")? {
            Tag::Text => BlockKind::Text(self.text.take().ok_or("text")?),
            Tag::Refusal => BlockKind::Refusal(self.text.take().ok_or("text")?),
            Tag::Reasoning => BlockKind::Reasoning(self.text.take().unwrap_or_default()),
            Tag::Image => BlockKind::Image(self.take_media()?),
            Tag::Document => BlockKind::Document(self.take_media()?),
            Tag::Audio => BlockKind::Audio(self.take_media()?),
            Tag::ToolCall => BlockKind::ToolCall(ToolCall {
                id: self.id.take().ok_or("id")?,
                name: self.name.take().ok_or("name")?,
                namespace: self.namespace.take(),
                kind: take(&mut self.kind),
                arguments: self.arguments.take().map(Arguments::from_form).unwrap_or_default(),
            }),
            Tag::ToolResult => BlockKind::ToolResult(ToolResult {
                call_id: self.call_id.take().ok_or("call_id")?,
                content: self.content.take().unwrap_or_default(),
                is_error: take(&mut self.is_error),
                kind: take(&mut self.kind),
            }),
            Tag::ToolReference => BlockKind::ToolReference(self.name.take().ok_or("name")?),
            Tag::Settings => BlockKind::Settings(self.change.take().ok_or("change")?),
            Tag::Opaque => BlockKind::Opaque(Box::new(Opaque {
                format: self.format.take().ok_or("format")?,
                name: self.name.take().ok_or("name")?,
                raw: self.raw.take().ok_or("raw")?,
                stand_in: self.stand_in.take(),
            })),
        })
    }

    fn take_media(&mut self) -> Result<Box<Media>, &'static str> {
        let source = (self.data.take().map(MediaSource::Base64))
            .or_else(|| self.file_id.take().map(MediaSource::FileId))
            .or_else(|| self.url.take().map(MediaSource::Url))
            .ok_or("url")?;
        let (media_type, name, detail) =
            (self.media_type.take(), self.name.take(), self.detail.take());
        Ok(Box::new(Media { source, media_type, name, detail }))
    }
}

/// Reads a list of blocks, or a string that is short for one text block.
pub(super) fn content<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Block>, D::Error> {
    struct Content;

    impl<'de> de::Visitor<'de> for Content {
        type Value = Vec<Block>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string or a list of blocks")
        }

        fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
            Ok(vec![Block::text(text)])
        }

        fn visit_unit<E>(self) -> Result<Self::Value, E> {
            Ok(Vec::new())
        }

        fn visit_seq<A: de::SeqAccess<'de>>(self, blocks: A) -> Result<Self::Value, A::Error> {
            Vec::deserialize(de::value::SeqAccessDeserializer::new(blocks))
        }
    }

    deserializer.deserialize_any(Content)
}

fn some_content<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Vec<Block>>, D::Error> {
    content(deserializer).map(Some)
}
