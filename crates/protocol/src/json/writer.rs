//! Writes JSON straight into a buffer.

use super::rope::Sink;
use super::text::escape;
use super::{RawJson, Rope, Text};

/// Writes members and elements in order, and places the commas.
#[derive(Debug)]
pub struct Writer<'a> {
    out: Sink<'a>,
    needs_comma: bool,
}

impl<'a> Writer<'a> {
    /// A writer that appends to `out`.
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self { out: Sink::plain(out), needs_comma: false }
    }

    /// A new object of about `capacity` bytes, with the members that `members` writes.
    pub fn object(capacity: usize, members: impl FnOnce(&mut Writer<'_>)) -> RawJson {
        let mut out = Vec::with_capacity(capacity);
        Writer::new(&mut out).object_item(members);
        RawJson::from_valid(out.into())
    }

    /// Like [`object`](Self::object), with long texts shared and not copied.
    pub fn rope(capacity: usize, members: impl FnOnce(&mut Writer<'_>)) -> Rope {
        Rope::write(capacity, |out| Writer { out, needs_comma: false }.object_item(members))
    }

    /// The JSON text of `value`.
    pub fn value(value: impl ToJson) -> RawJson {
        let mut out = Vec::new();
        Writer::new(&mut out).item(value);
        RawJson::from_valid(out.into())
    }

    /// Writes a member. `name` must hold nothing that JSON escapes.
    #[inline]
    pub fn member(&mut self, name: &'static str, value: impl ToJson) {
        self.name(name);
        value.write_json(&mut self.out);
    }

    /// Writes a member if it has a value.
    #[inline]
    pub fn optional(&mut self, name: &'static str, value: Option<impl ToJson>) {
        if let Some(value) = value {
            self.member(name, value);
        }
    }

    /// Writes a member whose name is not known in advance.
    pub fn entry(&mut self, name: impl ToJson, value: impl ToJson) {
        self.item(name);
        self.out.own.push(b':');
        value.write_json(&mut self.out);
    }

    /// Writes a member that is an object, and whose name is not known in advance.
    #[doc(hidden)]
    pub fn object_entry(&mut self, name: impl ToJson, members: impl FnOnce(&mut Writer<'_>)) {
        self.item(name);
        self.out.own.push(b':');
        self.nested(*b"{}", members);
    }

    /// Writes a member that is an object.
    #[inline]
    pub fn object_member(&mut self, name: &'static str, members: impl FnOnce(&mut Writer<'_>)) {
        self.name(name);
        self.nested(*b"{}", members);
    }

    /// Writes a member that is an object, unless `members` writes nothing.
    pub fn object_member_if_filled(
        &mut self,
        name: &'static str,
        members: impl FnOnce(&mut Writer<'_>),
    ) {
        let (length, needs_comma) = (self.out.own.len(), self.needs_comma);
        self.name(name);
        if !self.nested(*b"{}", members) {
            self.out.own.truncate(length);
            self.needs_comma = needs_comma;
        }
    }

    /// Writes a member that is an array.
    #[inline]
    pub fn array_member(&mut self, name: &'static str, items: impl FnOnce(&mut Writer<'_>)) {
        self.name(name);
        self.nested(*b"[]", items);
    }

    /// Writes an element.
    #[inline]
    pub fn item(&mut self, value: impl ToJson) {
        self.comma();
        value.write_json(&mut self.out);
    }

    /// Writes an element that is an object.
    #[inline]
    pub fn object_item(&mut self, members: impl FnOnce(&mut Writer<'_>)) {
        self.comma();
        self.nested(*b"{}", members);
    }

    #[inline]
    fn nested(&mut self, [open, close]: [u8; 2], contents: impl FnOnce(&mut Writer<'_>)) -> bool {
        self.out.own.push(open);
        self.needs_comma = false;
        contents(self);
        let filled = std::mem::replace(&mut self.needs_comma, true);
        self.out.own.push(close);
        filled
    }

    #[inline]
    fn name(&mut self, name: &str) {
        self.comma();
        self.out.own.push(b'"');
        self.out.own.extend_from_slice(name.as_bytes());
        self.out.own.extend_from_slice(b"\":");
    }

    #[inline]
    fn comma(&mut self) {
        if std::mem::replace(&mut self.needs_comma, true) {
            self.out.own.push(b',');
        }
    }
}

/// A value that a [`Writer`] can write. `None` and `()` are `null`. The trait is sealed.
pub trait ToJson {
    #[doc(hidden)]
    fn write_json(&self, out: &mut Sink<'_>);
}

impl ToJson for Text {
    #[inline]
    fn write_json(&self, out: &mut Sink<'_>) {
        out.own.push(b'"');
        out.carry(self.bytes(), 0..self.escaped().len());
        out.own.push(b'"');
    }
}

impl ToJson for str {
    #[inline]
    fn write_json(&self, out: &mut Sink<'_>) {
        out.own.push(b'"');
        escape(self.as_bytes(), out.own);
        out.own.push(b'"');
    }
}

impl ToJson for String {
    fn write_json(&self, out: &mut Sink<'_>) {
        self.as_str().write_json(out);
    }
}

impl ToJson for RawJson {
    #[inline]
    fn write_json(&self, out: &mut Sink<'_>) {
        out.carry(self.bytes(), 0..self.as_bytes().len());
    }
}

impl ToJson for bool {
    fn write_json(&self, out: &mut Sink<'_>) {
        out.own.extend_from_slice(if *self { b"true" } else { b"false" });
    }
}

impl ToJson for u64 {
    #[inline]
    fn write_json(&self, out: &mut Sink<'_>) {
        out.own.extend_from_slice(itoa::Buffer::new().format(*self).as_bytes());
    }
}

impl ToJson for usize {
    #[inline]
    fn write_json(&self, out: &mut Sink<'_>) {
        (*self as u64).write_json(out);
    }
}

impl ToJson for f64 {
    fn write_json(&self, out: &mut Sink<'_>) {
        out.own.extend_from_slice(serde_json::Value::from(*self).to_string().as_bytes());
    }
}

impl ToJson for () {
    #[inline]
    fn write_json(&self, out: &mut Sink<'_>) {
        out.own.extend_from_slice(b"null");
    }
}

impl<T: ToJson> ToJson for Option<T> {
    #[inline]
    fn write_json(&self, out: &mut Sink<'_>) {
        match self {
            Some(value) => value.write_json(out),
            None => ().write_json(out),
        }
    }
}

impl<T: ToJson> ToJson for [T] {
    fn write_json(&self, out: &mut Sink<'_>) {
        Writer::new(out.own).nested(*b"[]", |out| self.iter().for_each(|item| out.item(item)));
    }
}

impl<T: ToJson + ?Sized> ToJson for &T {
    #[inline]
    fn write_json(&self, out: &mut Sink<'_>) {
        (**self).write_json(out);
    }
}
