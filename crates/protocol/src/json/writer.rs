//! Writes JSON straight into a buffer.

use super::text::escape;
use super::{RawJson, Text};

/// Writes members and elements in order, and places the commas.
#[derive(Debug)]
pub struct Writer<'a> {
    out: &'a mut Vec<u8>,
    needs_comma: bool,
}

impl<'a> Writer<'a> {
    /// A writer that appends to `out`.
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self { out, needs_comma: false }
    }

    /// A new object of about `capacity` bytes, with the members that `members` writes.
    pub fn object(capacity: usize, members: impl FnOnce(&mut Writer<'_>)) -> RawJson {
        let mut out = Vec::with_capacity(capacity);
        Writer::new(&mut out).object_item(members);
        RawJson::from_valid(out.into())
    }

    /// The JSON text of `value`.
    pub fn value(value: impl ToJson) -> RawJson {
        let mut out = Vec::new();
        value.write_json(&mut out);
        RawJson::from_valid(out.into())
    }

    /// Writes a member. `name` must hold nothing that JSON escapes.
    #[inline]
    pub fn member(&mut self, name: &'static str, value: impl ToJson) {
        self.name(name);
        value.write_json(self.out);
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
        self.out.push(b':');
        value.write_json(self.out);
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
        let (length, needs_comma) = (self.out.len(), self.needs_comma);
        self.name(name);
        if !self.nested(*b"{}", members) {
            self.out.truncate(length);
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
        value.write_json(self.out);
    }

    /// Writes an element that is an object.
    #[inline]
    pub fn object_item(&mut self, members: impl FnOnce(&mut Writer<'_>)) {
        self.comma();
        self.nested(*b"{}", members);
    }

    #[inline]
    fn nested(&mut self, [open, close]: [u8; 2], contents: impl FnOnce(&mut Writer<'_>)) -> bool {
        self.out.push(open);
        let mut inner = Writer::new(self.out);
        contents(&mut inner);
        let filled = inner.needs_comma;
        self.out.push(close);
        filled
    }

    #[inline]
    fn name(&mut self, name: &str) {
        self.comma();
        self.out.push(b'"');
        self.out.extend_from_slice(name.as_bytes());
        self.out.extend_from_slice(b"\":");
    }

    #[inline]
    fn comma(&mut self) {
        if std::mem::replace(&mut self.needs_comma, true) {
            self.out.push(b',');
        }
    }
}

/// A value that a [`Writer`] can write. `None` and `()` are `null`.
pub trait ToJson {
    /// Appends one valid JSON value to `out`.
    fn write_json(&self, out: &mut Vec<u8>);
}

impl ToJson for Text {
    #[inline]
    fn write_json(&self, out: &mut Vec<u8>) {
        out.push(b'"');
        out.extend_from_slice(self.escaped());
        out.push(b'"');
    }
}

impl ToJson for str {
    #[inline]
    fn write_json(&self, out: &mut Vec<u8>) {
        out.push(b'"');
        escape(self.as_bytes(), out);
        out.push(b'"');
    }
}

impl ToJson for String {
    fn write_json(&self, out: &mut Vec<u8>) {
        self.as_str().write_json(out);
    }
}

impl ToJson for RawJson {
    #[inline]
    fn write_json(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.as_bytes());
    }
}

impl ToJson for bool {
    fn write_json(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(if *self { b"true" } else { b"false" });
    }
}

impl ToJson for u64 {
    #[inline]
    fn write_json(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(itoa::Buffer::new().format(*self).as_bytes());
    }
}

impl ToJson for usize {
    #[inline]
    fn write_json(&self, out: &mut Vec<u8>) {
        (*self as u64).write_json(out);
    }
}

impl ToJson for f64 {
    fn write_json(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(serde_json::Value::from(*self).to_string().as_bytes());
    }
}

impl ToJson for () {
    #[inline]
    fn write_json(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(b"null");
    }
}

impl<T: ToJson> ToJson for Option<T> {
    #[inline]
    fn write_json(&self, out: &mut Vec<u8>) {
        match self {
            Some(value) => value.write_json(out),
            None => ().write_json(out),
        }
    }
}

impl<T: ToJson> ToJson for [T] {
    fn write_json(&self, out: &mut Vec<u8>) {
        Writer::new(out).nested(*b"[]", |out| self.iter().for_each(|item| out.item(item)));
    }
}

impl<T: ToJson + ?Sized> ToJson for &T {
    #[inline]
    fn write_json(&self, out: &mut Vec<u8>) {
        (**self).write_json(out);
    }
}
