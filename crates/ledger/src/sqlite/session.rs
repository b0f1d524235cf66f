//! Runs statements in a transaction of SQLite.

use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, ToSql, params_from_iter};

use super::file::{self, Fault};
use crate::sql::{Dialect, Result, Row, Sql, Value};

pub(super) struct Session<'a> {
    pub(super) connection: &'a Connection,
    pub(super) version: u32,
    /// Whether the file may be a copy, and not the one that this process writes.
    pub(super) may_be_copy: bool,
}

impl Sql for Session<'_> {
    fn dialect(&self) -> Dialect {
        Dialect::Sqlite
    }

    fn version(&self) -> u32 {
        self.version
    }

    fn each(
        &self,
        sql: &str,
        values: &[Value<'_>],
        visit: &mut dyn FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let mut statement = self.connection.prepare(sql).map_err(Fault::from)?;
        let columns = statement.column_count();
        let mut rows = statement.query(params_from_iter(values)).map_err(Fault::from)?;
        while let Some(row) = rows.next().map_err(Fault::from)? {
            visit(Row::new((0..columns).map(|at| owned(row.get_ref_unwrap(at))).collect()))?;
        }
        Ok(())
    }

    fn execute(&self, sql: &str, values: &[Value<'_>]) -> Result<u64> {
        // Every batch runs the same statements, and to compile them takes longer than to run them.
        let mut statement = self.connection.prepare_cached(sql).map_err(Fault::from)?;
        Ok(statement.execute(params_from_iter(values)).map_err(Fault::from)? as u64)
    }

    fn insert(
        &self,
        table: &str,
        columns: &[&str],
        rows: &[Vec<Value<'_>>],
        on_conflict: &str,
    ) -> Result<u64> {
        let (places, columns) = (vec!["?"; columns.len()].join(", "), columns.join(", "));
        let sql =
            format!("INSERT INTO {table} ({columns}) VALUES ({places}) ON CONFLICT {on_conflict}");
        let mut statement = self.connection.prepare_cached(&sql).map_err(Fault::from)?;
        let mut added = 0;
        for row in rows {
            added += statement.execute(params_from_iter(row)).map_err(Fault::from)? as u64;
        }
        Ok(added)
    }

    fn check(&self, table: &str) -> Result<()> {
        if self.may_be_copy {
            file::check_table(self.connection, table)?;
        }
        Ok(())
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self, parameter: Assign<'_>) -> rusqlite::Result<()> {
        let value = match self {
            Self::Null => ValueRef::Null,
            Self::Integer(number) => ValueRef::Integer(*number),
            Self::Real(number) => ValueRef::Real(*number),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
        };
        value.to_sql(parameter)
    }
}

fn owned(value: ValueRef<'_>) -> Value<'static> {
    match value {
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into_owned().into(),
        ValueRef::Null | ValueRef::Blob(_) => Value::Null,
    }
}
