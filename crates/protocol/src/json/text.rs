//! Strings that stay escaped until someone reads them.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::string::{closing_quote, near_special, next_special};

/// The length of `\uXXXX`.
pub(super) const UNIT: usize = 6;

/// A string, held as it appears between the quotes of a JSON text. Cloning it copies nothing.
///
/// A decoded `Text` is a slice of the received body and keeps all of it alive. Whatever outlives
/// a request keeps [`detached`](Self::detached) text instead.
#[derive(Clone, Default)]
pub struct Text(Bytes);

impl Text {
    pub(super) fn from_escaped(bytes: Bytes) -> Self {
        Self(bytes)
    }

    /// The JSON string whose opening quote is at `opening` in `bytes`, if it is valid.
    #[doc(hidden)]
    #[inline]
    pub fn of_string_at(bytes: &Bytes, opening: usize) -> Option<Self> {
        bytes.get(opening).filter(|byte| **byte == b'"')?;
        let closing = match near_special(bytes, opening + 1) {
            Some(quote) if bytes.get(quote) == Some(&b'"') => quote,
            _ => closing_quote(bytes, opening, &mut false).ok()?,
        };
        let contents = &bytes[opening + 1..closing];
        let is_utf8 = contents.is_ascii() || simdutf8::basic::from_utf8(contents).is_ok();
        is_utf8.then(|| Self(bytes.slice(opening + 1..closing)))
    }

    pub(super) fn bytes(&self) -> &Bytes {
        &self.0
    }

    /// The string. Half a surrogate pair reads as U+FFFD.
    pub fn to_str(&self) -> Cow<'_, str> {
        unescape(&self.0)
    }

    /// The UTF-8 bytes with their JSON escapes, for work that need not pay for unescaping.
    #[inline]
    pub fn escaped(&self) -> &[u8] {
        &self.0
    }

    /// The length of [`escaped`](Self::escaped), had its writer used the fewest escapes.
    #[inline]
    #[doc(hidden)]
    pub fn shortest_len(&self) -> usize {
        super::shortest_len(&self.0)
    }

    /// Whether the string is empty.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the string is empty or all white space.
    pub fn is_blank(&self) -> bool {
        !self.0.first().is_some_and(|byte| byte.is_ascii_graphic() && *byte != b'\\')
            && self.to_str().trim().is_empty()
    }

    /// Whether the string starts with `prefix`. Only as much is unescaped as it takes to tell.
    pub fn starts_with(&self, prefix: &str) -> bool {
        let (mut escaped, mut prefix) = (self.escaped(), prefix.as_bytes());
        let mut buffer = [0; 4];
        while !prefix.is_empty() {
            let (bytes, length) = match escaped {
                [] => return false,
                [b'\\', ..] => {
                    let (character, length) = resolve_escape(escaped);
                    (character.encode_utf8(&mut buffer).as_bytes(), length)
                }
                _ => (&escaped[..1], 1),
            };
            let Some(rest) = prefix.strip_prefix(bytes) else { return false };
            (escaped, prefix) = (&escaped[length..], rest);
        }
        true
    }

    /// The text before and after the first `separator`, without a copy. The separator must be a
    /// mark that is no part of any escape, such as a comma.
    #[doc(hidden)]
    pub fn split_once(&self, separator: u8) -> Option<(Self, Self)> {
        let stands_alone = separator.is_ascii_punctuation() && !b"\\\"/".contains(&separator);
        if !stands_alone {
            return None;
        }
        let at = memchr::memchr(separator, &self.0)?;
        Some((Self(self.0.slice(..at)), Self(self.0.slice(at + 1..))))
    }

    /// Removes and returns the first half of a surrogate pair at the end, where a stream cut one.
    #[inline]
    #[doc(hidden)]
    pub fn take_half_character(&mut self) -> Option<Self> {
        let at = self.0.len().checked_sub(UNIT)?;
        let is_half = code_unit(&self.0[at..]).is_some_and(|unit| (0xd800..0xdc00).contains(&unit))
            && self.0[..at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 0;
        is_half.then(|| Self(self.0.split_off(at)))
    }

    /// A copy that does not keep the received body alive.
    pub fn detached(&self) -> Self {
        Self(Bytes::copy_from_slice(&self.0))
    }

    /// The parts with `separator` between them. A single part is not copied.
    pub fn join<'a>(parts: impl IntoIterator<Item = &'a Self>, separator: &str) -> Self {
        let mut parts = parts.into_iter().peekable();
        let Some(first) = parts.next() else { return Self::default() };
        if parts.peek().is_none() {
            return first.clone();
        }
        let mut joined = TextBuilder::from(first);
        for part in parts {
            joined.push_str(separator);
            joined.push(part);
        }
        joined.finish()
    }

    fn has_escapes(&self) -> bool {
        self.0.contains(&b'\\')
    }
}

/// Builds a [`Text`] from pieces without unescaping them.
#[derive(Clone, Debug, Default)]
pub struct TextBuilder(Vec<u8>);

impl TextBuilder {
    /// Appends `text`.
    pub fn push(&mut self, text: &Text) {
        self.0.extend_from_slice(&text.0);
    }

    /// Appends `text`.
    pub fn push_str(&mut self, text: &str) {
        escape(text.as_bytes(), &mut self.0);
    }

    /// The number of bytes held.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether nothing is held.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes the text, and leaves the builder empty.
    pub fn finish(&mut self) -> Text {
        Text(std::mem::take(&mut self.0).into())
    }
}

impl From<&Text> for TextBuilder {
    fn from(text: &Text) -> Self {
        Self(text.0.to_vec())
    }
}

/// Appends UTF-8 `text` to `out` as the contents of a JSON string.
pub(super) fn escape(mut text: &[u8], out: &mut Vec<u8>) {
    out.reserve(text.len() + text.len() / 4);
    while let Some(at) = Some(next_special(text)).filter(|at| *at < text.len()) {
        out.extend_from_slice(&text[..at]);
        match text[at] {
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\t' => out.extend_from_slice(b"\\t"),
            b'\r' => out.extend_from_slice(b"\\r"),
            byte @ (b'"' | b'\\') => out.extend_from_slice(&[b'\\', byte]),
            byte => out.extend_from_slice(format!("\\u{byte:04x}").as_bytes()),
        }
        text = &text[at + 1..];
    }
    out.extend_from_slice(text);
}

/// Reads the contents of a JSON string that the scanner has accepted.
#[inline]
pub(super) fn unescape(escaped: &[u8]) -> Cow<'_, str> {
    let escaped = simdutf8::basic::from_utf8(escaped).unwrap_or_default();
    match escaped.as_bytes().contains(&b'\\') {
        true => Cow::Owned(resolve_escapes(escaped)),
        false => Cow::Borrowed(escaped),
    }
}

fn resolve_escapes(mut escaped: &str) -> String {
    let mut out = String::with_capacity(escaped.len());
    while let Some(at) = memchr::memchr(b'\\', escaped.as_bytes()) {
        out.push_str(&escaped[..at]);
        let (character, length) = resolve_escape(&escaped.as_bytes()[at..]);
        out.push(character);
        escaped = &escaped[at + length..];
    }
    out + escaped
}

/// The character that `escape` starts with, and the number of bytes that spell it.
#[inline]
fn resolve_escape(escape: &[u8]) -> (char, usize) {
    match escape[1] {
        b'n' => ('\n', 2),
        b't' => ('\t', 2),
        b'r' => ('\r', 2),
        b'b' => ('\u{8}', 2),
        b'f' => ('\u{c}', 2),
        b'u' => match char::decode_utf16(escape.chunks(UNIT).map_while(code_unit)).next() {
            Some(Ok(character)) => (character, character.len_utf16() * UNIT),
            _ => (char::REPLACEMENT_CHARACTER, UNIT),
        },
        itself => (char::from(itself), 2),
    }
}

#[inline]
pub(super) fn code_unit(escape: &[u8]) -> Option<u16> {
    let digits = escape.strip_prefix(b"\\u")?.get(..4)?;
    digits
        .iter()
        .try_fold(0, |unit, digit| Some(unit << 4 | char::from(*digit).to_digit(16)? as u16))
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        let mut builder = TextBuilder::default();
        builder.push_str(text);
        builder.finish()
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl PartialEq for Text {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.escaped(), other.escaped())
            || self.0 == other.0
            || ((self.has_escapes() || other.has_escapes()) && self.to_str() == other.to_str())
    }
}

impl Eq for Text {}

impl PartialEq<str> for Text {
    fn eq(&self, other: &str) -> bool {
        match self.0.len().cmp(&other.len()) {
            Ordering::Less => false,
            // Unescaped text is never longer than its escaped form.
            Ordering::Equal => self.0 == other.as_bytes() && !other.contains('\\'),
            Ordering::Greater => self.has_escapes() && self.to_str() == other,
        }
    }
}

impl PartialEq<&str> for Text {
    fn eq(&self, other: &&str) -> bool {
        self == *other
    }
}

impl Hash for Text {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self.has_escapes() {
            true => self.to_str().as_bytes().hash(state),
            false => self.escaped().hash(state),
        }
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.to_str())
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_str().fmt(f)
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.to_str())
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::from)
    }
}
