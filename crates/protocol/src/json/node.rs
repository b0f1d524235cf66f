//! Typed access to a scanned document, with errors that name the field.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::ops::Range;

use bytes::Bytes;

use super::scan::{Kind, Token, Use, scan};
use super::text::unescape;
use super::{RawJson, Text};
use crate::{FormatId, ProviderExtensions};

/// Text that is not JSON, or JSON that is not what a decoder needs.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub struct JsonError {
    path: Box<str>,
    problem: Box<str>,
}

impl JsonError {
    /// The field at fault, such as `messages[2].content`, unless it is the whole document.
    pub fn path(&self) -> Option<&str> {
        Some(&*self.path).filter(|path| !path.is_empty())
    }
}

impl fmt::Display for JsonError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path() {
            Some(path) => write!(f, "`{path}` {}", self.problem),
            None => write!(f, "the body {}", self.problem),
        }
    }
}

/// A valid JSON text with an index of its values.
#[derive(Debug)]
pub struct Document {
    bytes: Bytes,
    tokens: Vec<Token>,
    /// Some string has an escape that a shorter spelling might not need.
    pub(super) has_rare_escapes: bool,
}

impl Document {
    /// Validates and indexes `bytes`, within [`MAX_DEPTH`](super::MAX_DEPTH) and
    /// [`MAX_VALUES`](super::MAX_VALUES).
    pub fn parse(bytes: Bytes) -> Result<Self, JsonError> {
        let mut has_rare_escapes = false;
        let tokens = scan(&bytes, &mut has_rare_escapes).map_err(|fault| JsonError {
            path: "".into(),
            problem: format!("is not valid JSON: {} at byte {}", fault.problem, fault.offset)
                .into(),
        })?;
        Ok(Self { bytes, tokens, has_rare_escapes })
    }

    /// The top-level value.
    pub fn root(&self) -> Node<'_> {
        Node { document: self, index: 0 }
    }

    /// The whole text, with any white space around the value.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// How many values and member names it holds.
    #[doc(hidden)]
    pub fn value_count(&self) -> usize {
        self.tokens.len()
    }

    /// The text without each member that a later one of its name supersedes, if there is any.
    /// This covers the top level but for the name `kept`, and every member that was looked up.
    #[doc(hidden)]
    pub fn without_superseded(&self, kept: Option<&str>) -> Option<Bytes> {
        let root = self.root();
        let is_unread = |(name, _): &(Node<'_>, Node<'_>)| name.token().used.get() == Use::Unread;
        if root.members().filter(is_unread).nth(1).is_some() {
            let unread = root.members().filter(is_unread);
            let mut named: Vec<_> =
                unread.map(|(name, value)| (name.to::<Cow<str>>(), value.index)).collect();
            named.sort_unstable();
            for pair in named.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
                root.at(pair[0].1).supersede();
            }
        }
        if root.token().used.get() != Use::Superseded {
            return None;
        }
        for (name, _) in root.members() {
            if kept.is_some_and(|kept| name.is(kept)) {
                name.token().used.set(Use::Read);
            }
        }
        let (mut text, mut read) = (Vec::with_capacity(self.bytes.len()), 0);
        for (index, name) in self.tokens.iter().enumerate().skip(1) {
            if name.used.get() == Use::Superseded && name.start as usize >= read {
                text.extend_from_slice(&self.bytes[read..name.start as usize]);
                // A superseded member is never the last, so the name of the next follows its value.
                read = self.tokens[self.tokens[index + 1].next as usize].start as usize;
            }
        }
        text.extend_from_slice(&self.bytes[read..]);
        Some(Bytes::from_owner(Shortened { text, _original: self.bytes.clone() }))
    }
}

/// Keeps the original alive, since a host may count a request for as long as it holds those bytes.
struct Shortened {
    text: Vec<u8>,
    _original: Bytes,
}

impl AsRef<[u8]> for Shortened {
    fn as_ref(&self) -> &[u8] {
        &self.text
    }
}

/// One value of a [`Document`]. A member that is `null` reads as absent.
///
/// Reading a member marks it, so that [`unread`](Self::unread) can collect the others.
#[derive(Clone, Copy, Debug)]
pub struct Node<'a> {
    document: &'a Document,
    index: usize,
}

impl<'a> Node<'a> {
    /// The member `name`.
    #[inline(always)]
    pub fn get(self, name: &str) -> Option<Self> {
        self.lookup(name, Some(Use::Read))
    }

    /// The member `name`, which stays among the unread ones.
    #[inline(always)]
    pub fn peek(self, name: &str) -> Option<Self> {
        self.lookup(name, None)
    }

    /// The member `name` if `is_understood` holds for it. Otherwise it stays among the unread ones.
    #[inline(always)]
    #[doc(hidden)]
    pub fn get_if(self, name: &str, is_understood: impl FnOnce(Self) -> bool) -> Option<Self> {
        if is_understood(self.peek(name)?) { self.get(name) } else { None }
    }

    /// Keeps the member `name` out of the [`unread`](Self::unread) ones, without using its value.
    #[inline(always)]
    #[doc(hidden)]
    pub fn mark_read(self, name: &str) {
        self.lookup(name, Some(Use::Read));
    }

    /// The object `name`, whose unread members are collected with those of this one.
    pub fn enter(self, name: &str) -> Result<Option<Self>, JsonError> {
        self.lookup(name, Some(Use::Entered)).map(Self::object).transpose()
    }

    /// The member `name` as a `T`, or an error if it is something else.
    #[inline(always)]
    pub fn optional<T: FromNode<'a>>(self, name: &str) -> Result<Option<T>, JsonError> {
        self.get(name).map(Self::read).transpose()
    }

    /// The member `name` as a `T`, or an error if it is missing or something else.
    #[inline(always)]
    pub fn required<T: FromNode<'a>>(self, name: &str) -> Result<T, JsonError> {
        self.object()?.optional(name)?.ok_or_else(|| self.missing(name))
    }

    /// The member `name` if it is a `T`. For replies, where servers bend the types.
    #[inline(always)]
    pub fn find<T: FromNode<'a>>(self, name: &str) -> Option<T> {
        T::from_node(self.get(name)?)
    }

    /// The elements of the array `name`, or none if it is absent.
    pub fn list(self, name: &str) -> Result<impl Iterator<Item = Self> + use<'a>, JsonError> {
        let array = self.get(name).map(Self::array).transpose()?;
        Ok(array.into_iter().flat_map(Self::items))
    }

    /// The elements of the member `name` if it is an array.
    #[inline(always)]
    pub fn find_list(self, name: &str) -> impl Iterator<Item = Self> + use<'a> {
        self.get(name).into_iter().flat_map(Self::items)
    }

    /// This value as a `T`, or an error that says what was expected.
    pub fn read<T: FromNode<'a>>(self) -> Result<T, JsonError> {
        T::from_node(self).ok_or_else(|| self.expected(T::EXPECTED))
    }

    /// This value if it is a `T`.
    pub fn to<T: FromNode<'a>>(self) -> Option<T> {
        T::from_node(self)
    }

    /// This value, or an error if it is no object.
    pub fn object(self) -> Result<Self, JsonError> {
        if self.is_object() { Ok(self) } else { Err(self.expected("an object")) }
    }

    /// This value, or an error if it is no array.
    pub fn array(self) -> Result<Self, JsonError> {
        if self.is_array() { Ok(self) } else { Err(self.expected("an array")) }
    }

    /// Whether this is an object.
    #[inline]
    pub fn is_object(self) -> bool {
        self.token().kind == Kind::Object
    }

    /// Whether this is an array.
    #[inline]
    pub fn is_array(self) -> bool {
        self.token().kind == Kind::Array
    }

    /// Whether this is the string `text`.
    #[inline(always)]
    pub fn is(self, text: &str) -> bool {
        let token = self.token();
        if !token.is_plain {
            return self.unescapes_to(text);
        }
        (token.end - token.start) as usize == text.len() + 2 && self.contents() == text.as_bytes()
    }

    #[cold]
    fn unescapes_to(self, text: &str) -> bool {
        self.token().kind == Kind::String && self.text() == *text
    }

    /// The elements, if this is an array.
    #[inline]
    pub fn items(self) -> impl Iterator<Item = Self> + use<'a> {
        self.children(Kind::Array, 0)
    }

    /// The names and values, if this is an object.
    #[inline]
    pub fn members(self) -> impl Iterator<Item = (Self, Self)> + use<'a> {
        self.children(Kind::Object, 1).map(move |name| (name, self.at(name.index + 1)))
    }

    /// This value's JSON text.
    pub fn raw(self) -> RawJson {
        RawJson::from_valid(self.document.bytes.slice(self.span()))
    }

    /// Where this value lies in the document's bytes.
    pub fn span(self) -> Range<usize> {
        self.token().start as usize..self.token().end as usize
    }

    /// The members that nobody has read, to be written back in `format` only.
    pub fn unread(self, format: &FormatId) -> Option<ProviderExtensions> {
        let mut extensions = None;
        let mut keep = |within: Option<Self>, name: Self, value: Self| {
            let extensions =
                extensions.get_or_insert_with(|| ProviderExtensions::new(format.clone()));
            extensions.push(within.map(Self::text), name.text(), value.raw());
        };
        for (name, value) in self.members() {
            match name.token().used.get() {
                Use::Unread => keep(None, name, value),
                Use::Read | Use::Superseded => {}
                Use::Entered => value
                    .members()
                    .filter(|(inner, _)| inner.token().used.get() == Use::Unread)
                    .for_each(|(inner, value)| keep(Some(name), inner, value)),
            }
        }
        extensions
    }

    /// An error about this value. `problem` continues a sentence that starts with its path.
    #[cold]
    pub fn error(self, problem: impl Into<String>) -> JsonError {
        JsonError { path: self.path().into(), problem: problem.into().into() }
    }

    /// The error for a value that is not `what`.
    #[cold]
    pub fn expected(self, what: &str) -> JsonError {
        let found = match self.token().kind {
            Kind::Null => "null".into(),
            Kind::True | Kind::False => "a boolean".into(),
            Kind::Number => format!("the number {:.24}", self.literal()),
            Kind::String => {
                format!("the string \"{:.24}\"", String::from_utf8_lossy(self.contents()))
            }
            Kind::Array => "an array".into(),
            Kind::Object => "an object".into(),
        };
        self.error(format!("must be {what}, not {found}"))
    }

    /// The error for an object that lacks the member `name`.
    #[cold]
    pub fn missing(self, name: &str) -> JsonError {
        let path = format!("{}.{name}", self.path());
        JsonError { path: path.trim_start_matches('.').into(), problem: "is required".into() }
    }

    /// Of two members with one name the last counts, as it does for providers.
    ///
    /// Inlined, the name is a constant, and comparing it takes no call.
    #[inline(always)]
    fn lookup(self, name: &str, mark: Option<Use>) -> Option<Self> {
        let mut found = None;
        for (candidate, value) in self.members() {
            if candidate.is(name) {
                if mark.is_some() {
                    candidate.token().used.set(Use::Read);
                }
                if let Some(earlier) = found {
                    Self::supersede(earlier);
                }
                found = Some(value);
            }
        }
        if let (Some(value), Some(Use::Entered)) = (found, mark) {
            self.at(value.index - 1).token().used.set(Use::Entered);
        }
        found.filter(|value| value.token().kind != Kind::Null)
    }

    /// Notes that the member with this value is followed by another of its name.
    #[cold]
    fn supersede(self) {
        self.at(self.index - 1).token().used.set(Use::Superseded);
        self.at(0).token().used.set(Use::Superseded);
    }

    /// The first token of each entry, where an entry has `names` tokens before its value.
    #[inline]
    fn children(self, kind: Kind, names: usize) -> impl Iterator<Item = Self> + use<'a> {
        let end = if self.token().kind == kind { self.token().next as usize } else { 0 };
        let mut next = self.index + 1;
        std::iter::from_fn(move || {
            let child = (next < end).then(|| self.at(next))?;
            next = self.at(next + names).token().next as usize;
            Some(child)
        })
    }

    fn path(self) -> String {
        let holds_self =
            |node: &Self| (node.index..node.token().next as usize).contains(&self.index);
        let (mut path, mut node) = (String::new(), self.document.root());
        loop {
            if let Some((name, value)) = node.members().find(|(_, value)| holds_self(value)) {
                let _ = write!(
                    path,
                    "{}{:.64}",
                    if path.is_empty() { "" } else { "." },
                    name.text().to_str()
                );
                node = value;
            } else if let Some((n, item)) =
                node.items().enumerate().find(|(_, item)| holds_self(item))
            {
                let _ = write!(path, "[{n}]");
                node = item;
            } else {
                return path;
            }
        }
    }

    #[inline]
    fn text(self) -> Text {
        Text::from_escaped(self.document.bytes.slice(self.span().start + 1..self.span().end - 1))
    }

    #[inline]
    fn contents(self) -> &'a [u8] {
        &self.document.bytes[self.span().start + 1..self.span().end - 1]
    }

    fn literal(self) -> &'a str {
        str::from_utf8(&self.document.bytes[self.span()]).unwrap_or_default()
    }

    #[inline]
    fn at(self, index: usize) -> Self {
        Self { index, ..self }
    }

    #[inline]
    fn token(self) -> &'a Token {
        &self.document.tokens[self.index]
    }
}

/// A type that a [`Node`] can be read as.
pub trait FromNode<'a>: Sized {
    /// What an error calls this type.
    const EXPECTED: &'static str;

    /// The value, if it has this type.
    fn from_node(node: Node<'a>) -> Option<Self>;
}

impl<'a> FromNode<'a> for Node<'a> {
    const EXPECTED: &'static str = "a value";

    fn from_node(node: Self) -> Option<Self> {
        Some(node)
    }
}

impl FromNode<'_> for RawJson {
    const EXPECTED: &'static str = "a value";

    fn from_node(node: Node<'_>) -> Option<Self> {
        Some(node.raw())
    }
}

impl FromNode<'_> for Text {
    const EXPECTED: &'static str = "a string";

    #[inline]
    fn from_node(node: Node<'_>) -> Option<Self> {
        (node.token().kind == Kind::String).then(|| node.text())
    }
}

impl<'a> FromNode<'a> for Cow<'a, str> {
    const EXPECTED: &'static str = "a string";

    #[inline]
    fn from_node(node: Node<'a>) -> Option<Self> {
        (node.token().kind == Kind::String).then(|| match node.token().is_plain {
            true => str::from_utf8(node.contents()).unwrap_or_default().into(),
            false => unescape(node.contents()),
        })
    }
}

impl FromNode<'_> for String {
    const EXPECTED: &'static str = "a string";

    fn from_node(node: Node<'_>) -> Option<Self> {
        node.to().map(Cow::into_owned)
    }
}

impl FromNode<'_> for bool {
    const EXPECTED: &'static str = "true or false";

    fn from_node(node: Node<'_>) -> Option<Self> {
        matches!(node.token().kind, Kind::True | Kind::False)
            .then(|| node.token().kind == Kind::True)
    }
}

impl FromNode<'_> for f64 {
    const EXPECTED: &'static str = "a number";

    fn from_node(node: Node<'_>) -> Option<Self> {
        let number = (node.token().kind == Kind::Number).then(|| node.literal().parse().ok())?;
        number.filter(|number: &f64| number.is_finite())
    }
}

impl FromNode<'_> for u64 {
    const EXPECTED: &'static str = "a whole number that is not negative";

    #[inline]
    fn from_node(node: Node<'_>) -> Option<Self> {
        let digits =
            (node.token().kind == Kind::Number).then(|| &node.document.bytes[node.span()])?;
        let exact = digits.iter().try_fold(0, |number: Self, digit| {
            number.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)?.into())
        });
        // Some languages write every number with a fraction.
        exact.or_else(|| {
            let fits = |n: &f64| (0.0..Self::MAX as f64).contains(n) && n.fract() == 0.0;
            node.to::<f64>().filter(fits).map(|n| n as u64)
        })
    }
}

impl<'a, T: FromNode<'a>> FromNode<'a> for Vec<T> {
    const EXPECTED: &'static str = "an array with elements of the documented type";

    fn from_node(node: Node<'a>) -> Option<Self> {
        node.is_array().then(|| node.items().map(T::from_node).collect())?
    }
}
