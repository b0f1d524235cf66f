//! What SQLite and Postgres have in common, so that each query is written once.
//!
//! Parameters are written `?1`, `?2`, and a statement has no other question mark. A column holds
//! a 64-bit integer, a float or text.

use std::borrow::Cow;
use std::fmt::Display;

/// The version of the tables, in both databases.
pub(crate) const VERSION: u32 = 4;

pub(crate) type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A database that holds a ledger. It displays its name, without any secret.
pub(crate) trait Database: Send + Sync + Display {
    /// Runs `work` once, on one state of the database. All its changes are kept, or none.
    fn transact(&self, access: Access, work: &mut dyn FnMut(&dyn Sql) -> Result<()>) -> Result<()>;

    /// Puts what was written where a plain copy of the ledger finds it, as far as it can.
    fn settle(&self) {}
}

/// Writers of one kind take turns, across all processes. Keys have kinds of their own, so that in
/// Postgres a revocation does not wait behind reports or a backlog of calls.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Read,
    Write,
    ReadKeys,
    WriteKeys,
}

/// An open transaction.
pub(crate) trait Sql {
    fn dialect(&self) -> Dialect;

    /// Below [`VERSION`] for an older file that is only read. Its `calls` have today's columns.
    fn version(&self) -> u32;

    /// Gives `visit` each row, which may not use this transaction.
    fn each(
        &self,
        sql: &str,
        values: &[Value<'_>],
        visit: &mut dyn FnMut(Row) -> Result<()>,
    ) -> Result<()>;

    /// Returns the number of rows that changed.
    fn execute(&self, sql: &str, values: &[Value<'_>]) -> Result<u64>;

    /// Adds `rows` in order, and returns the number of rows that changed. `on_conflict` is the SQL
    /// after `ON CONFLICT`. If that updates a row, no two of `rows` may have the same unique columns.
    fn insert(
        &self,
        table: &str,
        columns: &[&str],
        rows: &[Vec<Value<'_>>],
        on_conflict: &str,
    ) -> Result<u64>;

    /// Makes `name` what an index would hold of it.
    fn fit_name(&self, _name: &mut Cow<'_, str>) {}

    /// Fails if `table` may be part of a copy that is not whole.
    fn check(&self, _table: &str) -> Result<()> {
        Ok(())
    }
}

impl dyn Sql + '_ {
    pub(crate) fn all<T>(
        &self,
        sql: &str,
        values: &[Value<'_>],
        mut read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.each(sql, values, &mut |mut row| read(&mut row).map(|item| all.push(item)))?;
        Ok(all)
    }

    /// For a query of at most one row.
    pub(crate) fn one<T>(
        &self,
        sql: &str,
        values: &[Value<'_>],
        read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(sql, values, read)?.pop())
    }

    /// For a query of at most one value, which may be null.
    pub(crate) fn value<T: FromValue>(&self, sql: &str, values: &[Value<'_>]) -> Result<Option<T>> {
        Ok(self.one(sql, values, Row::read::<Option<T>>)?.flatten())
    }
}

/// All that the queries say differently for each database.
#[derive(Clone, Copy)]
pub(crate) enum Dialect {
    Sqlite,
    #[cfg(feature = "postgres")]
    Postgres,
}

impl Dialect {
    /// The SQL for a date such as `2027-01-31`. `day` is the SQL for its number since 1970.
    pub(crate) fn date(self, day: &str) -> String {
        match self {
            Self::Sqlite => format!("date(({day}) * 86400, 'unixepoch')"),
            #[cfg(feature = "postgres")]
            Self::Postgres => {
                format!("to_char(DATE '1970-01-01' + CAST({day} AS INTEGER), 'YYYY-MM-DD')")
            }
        }
    }

    /// SQLite has no statistics by which to choose between two indexes.
    pub(crate) fn indexed_by(self, index: &str) -> String {
        match self {
            Self::Sqlite => format!("INDEXED BY {index}"),
            #[cfg(feature = "postgres")]
            Self::Postgres => String::new(),
        }
    }
}

#[derive(Clone, Debug, serde::Serialize)]
#[serde(untagged)]
pub(crate) enum Value<'a> {
    Null,
    Integer(i64),
    Real(f64),
    Text(Cow<'a, str>),
}

impl Value<'_> {
    pub(crate) fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub(crate) fn integer(&self) -> Option<i64> {
        if let Self::Integer(number) = self { Some(*number) } else { None }
    }

    pub(crate) fn real(&self) -> Option<f64> {
        if let Self::Real(number) = self { Some(*number) } else { None }
    }

    pub(crate) fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

/// An array of [`Value`]s.
macro_rules! values {
    ($($value:expr),* $(,)?) => { [$($crate::sql::Value::from($value)),*] };
}
pub(crate) use values;

macro_rules! integers {
    ($($kind:ty),*) => {$(
        impl From<$kind> for Value<'_> {
            fn from(number: $kind) -> Self {
                Self::Integer(number.into())
            }
        }
    )*};
}
integers!(bool, u16, u32, i64);

impl From<f64> for Value<'_> {
    fn from(number: f64) -> Self {
        Self::Real(number)
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// The values of a statement that is put together from parts.
#[derive(Default)]
pub(crate) struct Parameters<'a>(pub(crate) Vec<Value<'a>>);

impl<'a> Parameters<'a> {
    /// Returns the SQL that stands for `value`.
    pub(crate) fn bind(&mut self, value: impl Into<Value<'a>>) -> String {
        self.0.push(value.into());
        format!("?{}", self.0.len())
    }

    /// The condition that `column` has `value`, which may be null. Unlike `IS NOT DISTINCT FROM`,
    /// it can use an index in both databases.
    pub(crate) fn same(&mut self, column: &str, value: impl Into<Value<'a>>) -> String {
        match value.into() {
            Value::Null => format!("{column} IS NULL"),
            value => format!("{column} = {}", self.bind(value)),
        }
    }

    /// The SQL for a list after `IN`, of which there is at least one.
    pub(crate) fn list(&mut self, values: impl IntoIterator<Item: Into<Value<'a>>>) -> String {
        joined(values.into_iter().map(|value| self.bind(value)))
    }
}

/// With commas between them.
pub(crate) fn joined(parts: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(parts).join(", ")
}

/// The columns of a row that have not been read yet.
pub(crate) struct Row(std::vec::IntoIter<Value<'static>>);

impl Row {
    pub(crate) fn new(values: Vec<Value<'static>>) -> Self {
        Self(values.into_iter())
    }

    /// Takes the next column.
    pub(crate) fn read<T: FromValue>(&mut self) -> Result<T> {
        let value = self.0.next().and_then(T::from_value);
        Ok(value.ok_or("a row is damaged, as when a copy is cut short or is changed by hand")?)
    }

    pub(crate) fn rest(&mut self) -> Vec<Value<'static>> {
        self.0.by_ref().collect()
    }
}

pub(crate) trait FromValue: Sized {
    /// `None` if `value` is of another type.
    fn from_value(value: Value<'static>) -> Option<Self>;
}

impl FromValue for i64 {
    fn from_value(value: Value<'static>) -> Option<Self> {
        value.integer()
    }
}

impl FromValue for u64 {
    fn from_value(value: Value<'static>) -> Option<Self> {
        i64::from_value(value).map(i64::unsigned_abs)
    }
}

impl FromValue for f64 {
    fn from_value(value: Value<'static>) -> Option<Self> {
        value.real()
    }
}

impl FromValue for String {
    fn from_value(value: Value<'static>) -> Option<Self> {
        if let Value::Text(text) = value { Some(text.into_owned()) } else { None }
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: Value<'static>) -> Option<Self> {
        if value.is_null() { Some(None) } else { T::from_value(value).map(Some) }
    }
}
