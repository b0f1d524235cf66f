//! What a format notes so that it can write a thing as it came: unknown members, and spellings.

use switchyard_protocol::json::Writer;
use switchyard_protocol::{FormatId, ProviderExtensions, RawJson};

/// Content that may be a string or a list was the one that its format uses less.
pub(super) const STRING: &str = "string";
pub(super) const LIST: &str = "list";
/// An opaque block is a whole entry of the conversation, and not a part of a message.
pub(super) const ITEM: &str = "item";
/// The request has the shapes of another format than its own, which no server of its own takes.
pub(super) const MIXED_SHAPES: &str = "mixed_shapes";
/// The request or block is spelled as some servers of its format take it, though not its makers.
pub(super) const OTHER_SPELLING: &str = "other_spelling";

/// The unknown members of a node that one format may write. Those of another format are hidden.
#[derive(Clone, Copy)]
pub(super) struct Unknown<'a>(pub Option<&'a ProviderExtensions>);

impl<'a> Unknown<'a> {
    #[inline]
    pub(super) fn of(extensions: &'a Option<ProviderExtensions>, format: &FormatId) -> Self {
        Self(extensions.as_ref().filter(|extensions| extensions.format() == format))
    }

    #[inline]
    pub(super) fn write(self, out: &mut Writer<'_>) {
        self.write_except(&[], out);
    }

    /// Leaves out `names`, whose place a known value has taken.
    #[inline]
    pub(super) fn write_except(self, names: &[&str], out: &mut Writer<'_>) {
        if let Some(extensions) = self.0 {
            let members = extensions
                .members(None)
                .filter(|(name, _)| !names.iter().any(|taken| *name == taken));
            members.for_each(|(name, value)| out.entry(name, value));
        }
    }

    /// Leaves out each of the names that is paired with `true`.
    #[inline]
    pub(super) fn write_except_replaced<const N: usize>(
        self,
        names: [(&str, bool); N],
        out: &mut Writer<'_>,
    ) {
        self.write_except(
            &names.map(|(name, is_replaced)| if is_replaced { name } else { "" }),
            out,
        );
    }

    #[inline]
    pub(super) fn write_within(self, scope: &str, out: &mut Writer<'_>) {
        if let Some(extensions) = self.0 {
            extensions.members(Some(scope)).for_each(|(name, value)| out.entry(name, value));
        }
    }

    pub(super) fn get(self, name: &str) -> Option<&'a RawJson> {
        self.0?.get(name)
    }

    #[inline]
    pub(super) fn is_spelled(self, spelling: &str) -> bool {
        self.0
            .is_some_and(|extensions| extensions.spellings().iter().any(|noted| noted == spelling))
    }
}

pub(super) fn note_spelling(
    extensions: &mut Option<ProviderExtensions>,
    format: &FormatId,
    spelling: &str,
) {
    extensions
        .get_or_insert_with(|| ProviderExtensions::new(format.clone()))
        .note_spelling(spelling);
}
