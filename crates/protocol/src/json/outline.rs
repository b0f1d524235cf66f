//! Changes top-level members of a body and leaves every other byte as it is.

use std::ops::Range;

use bytes::Bytes;

use super::text::unescape;
use super::{Document, RawJson, ToJson};

/// A JSON object's bytes, and where its members lie in them.
#[derive(Clone, Debug)]
pub struct Outline {
    bytes: Bytes,
    members: Vec<Member>,
    /// The offset after the opening brace.
    opening: usize,
}

#[derive(Clone, Debug)]
struct Member {
    name: Range<usize>,
    value: Range<usize>,
}

impl Outline {
    /// The outline of `document`, which holds an object.
    pub fn new(document: &Document) -> Self {
        let root = document.root();
        let members =
            root.members().map(|(name, value)| Member { name: name.span(), value: value.span() });
        Self {
            bytes: document.bytes().clone(),
            members: members.collect(),
            opening: root.span().start + 1,
        }
    }

    /// The body as it was received.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The value of the member `name`.
    pub fn get(&self, name: &str) -> Option<RawJson> {
        let member = self.members.iter().rfind(|member| self.is_named(member, name))?;
        Some(RawJson::from_valid(self.bytes.slice(member.value.clone())))
    }

    /// The body with each named member replaced or added, or removed if it is given no value.
    /// Of two edits with one name the last counts.
    pub fn splice(&self, edits: &[(&str, Option<RawJson>)]) -> Bytes {
        let growth = edits
            .iter()
            .map(|(name, value)| name.len() + 4 + value.as_ref().map_or(0, |v| v.as_bytes().len()));
        let mut out = Vec::with_capacity(self.bytes.len() + growth.sum::<usize>());
        out.extend_from_slice(&self.bytes[..self.opening]);
        let (mut read, mut is_empty) = (self.opening, true);
        for member in &self.members {
            let value = match edits.iter().rfind(|(name, _)| self.is_named(member, name)) {
                Some((_, edit)) => edit.as_ref().map(RawJson::as_bytes),
                None => Some(&self.bytes[member.value.clone()]),
            };
            if let Some(value) = value {
                // The comma before this member goes if every earlier member went.
                let from = if is_empty && read != self.opening { member.name.start } else { read };
                out.extend_from_slice(&self.bytes[from..member.value.start]);
                out.extend_from_slice(value);
                is_empty = false;
            }
            read = member.value.end;
        }
        for (n, (name, value)) in edits.iter().enumerate() {
            let is_last = edits[n + 1..].iter().all(|(later, _)| later != name);
            if let (Some(value), None, true) = (value, self.get(name), is_last) {
                if !std::mem::take(&mut is_empty) {
                    out.push(b',');
                }
                name.write_json(&mut out);
                out.push(b':');
                value.write_json(&mut out);
            }
        }
        out.extend_from_slice(&self.bytes[read..]);
        out.into()
    }

    fn is_named(&self, member: &Member, name: &str) -> bool {
        unescape(&self.bytes[member.name.start + 1..member.name.end - 1]) == name
    }
}
