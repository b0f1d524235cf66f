//! The named entries of a table such as `targets`, which other tables refer to.

use std::collections::BTreeMap;
use std::ops::Range;

use switchyard_llm_client::SettingError;

use super::report::Mistakes;
use super::table::Table;

/// By name. An entry with mistakes is there but empty, so that what names it is not blamed too.
pub(super) type Entries<T> = BTreeMap<String, Option<T>>;

pub(super) fn entries<T>(
    file: &Table<'_>,
    key: &str,
    mistakes: &mut Mistakes,
    resolve: impl Fn(&Table<'_>, &mut Mistakes) -> Option<T>,
) -> Entries<T> {
    file.tables(key, mistakes)
        .iter()
        .map(|table| (table.name.clone(), resolve(table, mistakes)))
        .collect()
}

pub(super) fn find<T: Clone>(
    entries: &Entries<T>,
    what: &str,
    name: &str,
    span: Range<usize>,
    mistakes: &mut Mistakes,
) -> Option<T> {
    if !entries.contains_key(name) {
        mistakes.unknown(span, what, name, entries.keys().map(String::as_str));
    }
    entries.get(name)?.clone()
}

pub(super) fn checked<T>(
    made: Result<T, SettingError>,
    table: &Table<'_>,
    mistakes: &mut Mistakes,
) -> Option<T> {
    made.map_err(|error| mistakes.add(table.span_of(&[error.key()]), error, None)).ok()
}
