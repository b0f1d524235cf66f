//! Values on their way to and from the driver.

use std::borrow::Cow;

use bytes::BytesMut;
use serde::{Serialize, Serializer};

use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};

use crate::sql::{Result, Row, Value};

/// The server finds the type of a null from its place in the statement.
pub(super) fn parameter<'a>(value: &'a Value<'_>) -> (&'a (dyn ToSql + Sync), Type) {
    let kind = match value {
        Value::Null => Type::UNKNOWN,
        Value::Integer(_) => Type::INT8,
        Value::Real(_) => Type::FLOAT8,
        Value::Text(_) => Type::TEXT,
    };
    (value, kind)
}

impl ToSql for Value<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Integer(number) => number.to_sql(kind, out),
            Self::Real(number) => number.to_sql(kind, out),
            Self::Text(text) => without_zeros(text).to_sql(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

/// Postgres refuses a text with the character 0, and one such name would hold up every later call.
pub(super) fn without_zeros(text: &str) -> Cow<'_, str> {
    if text.contains('\0') { text.replace('\0', "\u{1a}").into() } else { text.into() }
}

/// An array of objects, without their nulls.
pub(super) fn rows_as_json(columns: &[&str], rows: &[Vec<Value<'_>>]) -> Result<String> {
    struct Object<'a>(&'a [&'a str], &'a [Value<'a>]);

    impl Serialize for Object<'_> {
        fn serialize<S: Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
            to.collect_map(self.0.iter().zip(self.1).filter_map(|(name, value)| match value {
                Value::Null => None,
                Value::Text(text) => Some((name, Value::Text(without_zeros(text)))),
                number => Some((name, number.clone())),
            }))
        }
    }
    Ok(serde_json::to_string(&Vec::from_iter(rows.iter().map(|row| Object(columns, row))))?)
}

pub(super) fn row_of(row: &tokio_postgres::Row) -> Result<Row> {
    let value = |(at, column): (usize, &tokio_postgres::Column)| -> Result<Value<'static>> {
        Ok(match *column.type_() {
            Type::INT8 => row.try_get::<_, Option<i64>>(at)?.into(),
            Type::INT4 => row.try_get::<_, Option<i32>>(at)?.map(i64::from).into(),
            Type::FLOAT8 => row.try_get::<_, Option<f64>>(at)?.into(),
            _ => row.try_get::<_, Option<String>>(at)?.into(),
        })
    };
    row.columns().iter().enumerate().map(value).collect::<Result<_>>().map(Row::new)
}
