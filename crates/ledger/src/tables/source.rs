//! The three tables from which sums can be read, and how each spells a name, an hour and a sum.

use std::ops::Range;

use super::call_row::Columns;
use super::{PROJECTS_VERSION, TEAMS_VERSION};
use crate::sql::{Parameters, Sql, Value, joined};
use crate::time::{END_MS, HOUR_MS};
use crate::totals::{Dimension, LATENCY_STEPS_MS};

/// What is summed, in a column of this name.
#[derive(Clone, Copy)]
pub(super) struct Measure {
    pub(super) name: &'static str,
    pub(super) fold: Fold,
    /// The SQL for what one row of `calls` adds.
    of_call: &'static str,
    /// The same for a row that is being written.
    pub(super) of_row: OfRow,
}

#[derive(Clone, Copy)]
pub(super) enum Fold {
    Count,
    Dollars,
    Least,
    Greatest,
}

type OfRow = fn(&Columns<'_>) -> Value<'static>;

const fn measure(name: &'static str, fold: Fold, of_call: &'static str, of_row: OfRow) -> Measure {
    Measure { name, fold, of_call, of_row }
}

const fn count(name: &'static str, of_call: &'static str, of_row: OfRow) -> Measure {
    measure(name, Fold::Count, of_call, of_row)
}

/// The sum of a column of `calls`, under the same name.
macro_rules! column {
    ($name:ident, $fold:ident, $kind:ident) => {
        measure(stringify!($name), Fold::$fold, stringify!($name), |call| call.$name.$kind().into())
    };
}

pub(super) const COST: Measure = column!(cost_usd, Dollars, real);
pub(super) const UNPRICED: Measure =
    count("unpriced_calls", "CASE WHEN cost_usd IS NULL THEN 1 ELSE 0 END", |call| {
        call.cost_usd.is_null().into()
    });
pub(super) const FIRST_MS: Measure =
    Measure { name: "first_ms", ..column!(time_ms, Least, integer) };
pub(super) const LAST_MS: Measure =
    Measure { name: "last_ms", ..column!(time_ms, Greatest, integer) };

/// In the order of `UsageTotals::NAMES`.
pub(super) const USAGE: [Measure; 13] = [
    count("calls", "1", |_| Value::Integer(1)),
    count("errors", "CASE WHEN error IS NULL THEN 0 ELSE 1 END", |call| {
        (!call.error.is_null()).into()
    }),
    column!(input_tokens, Count, integer),
    column!(cached_tokens, Count, integer),
    column!(cache_write_tokens, Count, integer),
    column!(output_tokens, Count, integer),
    COST,
    UNPRICED,
    Measure { name: "estimated_calls", ..column!(estimated, Count, integer) },
    column!(estimated_savings_usd, Dollars, real),
    count("cache_misses", "CASE WHEN miss_cause IS NULL THEN 0 ELSE 1 END", |call| {
        (!call.miss_cause.is_null()).into()
    }),
    measure(
        "cache_miss_cost_usd",
        Fold::Dollars,
        "CASE WHEN miss_cause IS NULL THEN cost_usd * 0.0 ELSE miss_cost_usd END",
        |call| match call.miss_cause {
            Value::Null => call.cost_usd.real().map(|_| 0.0).into(),
            _ => call.miss_cost_usd.real().into(),
        },
    ),
    column!(duration_ms, Count, integer),
];

/// Only conversations have these.
pub(super) const SIGNS: [Measure; 4] = [
    count("turns", "CASE WHEN failed_tools IS NULL THEN 0 ELSE 1 END", |call| {
        (!call.failed_tools.is_null()).into()
    }),
    count("user_spoke_again", "coalesce(user_spoke_again, 0)", |call| {
        call.user_spoke_again.integer().unwrap_or(0).into()
    }),
    count("failed_tools", "coalesce(failed_tools, 0)", |call| {
        call.failed_tools.integer().unwrap_or(0).into()
    }),
    // One number, so that the greatest has both the time and the result of the last test run.
    measure("last_tests", Fold::Greatest, "time_ms * 2 + tests_passed", |call| {
        let both = call.time_ms.integer().zip(call.tests_passed.integer());
        both.map(|(time, passed)| time.saturating_mul(2).saturating_add(passed)).into()
    }),
];

/// Some of the calls.
#[derive(Clone)]
pub(crate) struct Selection<'a> {
    /// When they began.
    pub(crate) period_ms: Range<i64>,
    /// The names that they have. An empty one stands for none.
    pub(crate) only: Vec<(Dimension, &'a str)>,
}

impl<'a> Selection<'a> {
    pub(crate) fn new(period_ms: Range<i64>, key: Option<&'a str>) -> Self {
        Self { period_ms, only: Vec::from_iter(key.map(|key| (Dimension::Key, key))) }
    }

    pub(super) fn of_conversation(key: Option<&'a str>, id: &'a str) -> Self {
        let only = vec![(Dimension::Key, key.unwrap_or_default()), (Dimension::Conversation, id)];
        Self { period_ms: 0..END_MS, only }
    }

    pub(super) fn during(&self, period_ms: Range<i64>) -> Self {
        Self { period_ms, only: self.only.clone() }
    }

    /// Where to read these calls by `dimensions`: the whole hours in the smallest table that has
    /// them, and the rest in `calls`.
    pub(super) fn parts(&self, db: &dyn Sql, dimensions: &[Dimension]) -> Vec<(Source, Self)> {
        let Range { start, end } = self.period_ms;
        let whole = start.saturating_add(HOUR_MS - 1) / HOUR_MS * HOUR_MS..end / HOUR_MS * HOUR_MS;
        let source = self.smallest_source(db, dimensions);
        if source == Source::Calls || whole.is_empty() {
            return vec![(Source::Calls, self.clone())];
        }
        let ends = [start..whole.start, whole.end..end].into_iter().filter(|it| !it.is_empty());
        let ends = ends.map(|period| (Source::Calls, self.during(period)));
        ends.chain([(source, self.during(whole))]).collect()
    }

    fn smallest_source(&self, db: &dyn Sql, dimensions: &[Dimension]) -> Source {
        let mut needed = Vec::from_iter(self.only.iter().map(|(dimension, _)| *dimension));
        let is_of_one_key = needed.contains(&Dimension::Key);
        needed.extend(dimensions);
        let first = needed.first().copied().unwrap_or(Dimension::Model);
        let first_version = match first {
            Dimension::Project | Dimension::Target => PROJECTS_VERSION,
            Dimension::Team | Dimension::EndUser | Dimension::Deployment => TEAMS_VERSION,
            _ => 1,
        };
        let is_single = Dimension::SINGLE.contains(&first) && needed.iter().all(|it| *it == first);
        if is_single && !is_of_one_key && db.version() >= first_version {
            Source::Totals(first)
        } else if needed.iter().all(|dimension| dimension.counts_every_call()) {
            Source::of_conversations(db)
        } else {
            Source::Calls
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    /// Sums by the hour along one dimension, so that they do not grow with combinations of names.
    Totals(Dimension),
    /// Sums by the hour for each combination of names, ordered by key and conversation.
    Conversations,
    Calls,
}

impl Source {
    /// An older file has no sums of conversations.
    pub(super) fn of_conversations(db: &dyn Sql) -> Self {
        if db.version() >= TEAMS_VERSION { Self::Conversations } else { Self::Calls }
    }

    pub(super) fn table(self) -> &'static str {
        match self {
            Self::Totals(_) => "totals",
            Self::Conversations => "conversation_totals",
            Self::Calls => "calls",
        }
    }

    /// The SQL for a row's name. It is null for a call that `dimension` does not count.
    pub(super) fn name(self, dimension: Dimension) -> String {
        match (self, dimension) {
            (Self::Totals(_), _) => "name".to_owned(),
            (Self::Conversations, _) => dimension.as_str().to_owned(),
            (Self::Calls, Dimension::Miss) => "miss_cause".to_owned(),
            (Self::Calls, Dimension::Latency) => {
                let step = |from| format!("WHEN first_content_ms >= {from} THEN '{from}' ");
                let steps = String::from_iter(LATENCY_STEPS_MS.iter().rev().map(step));
                format!("CASE WHEN purpose = 'judgement' OR later_reply = 1 THEN NULL {steps}END")
            }
            (Self::Calls, _) => format!("coalesce({}, '')", dimension.as_str()),
        }
    }

    /// The SQL for a row's hour since 1970.
    pub(super) fn hour(self) -> String {
        if self == Self::Calls { format!("time_ms / {HOUR_MS}") } else { "hour".to_owned() }
    }

    /// The SQL for what a row adds to `measure`.
    pub(super) fn value(self, measure: Measure) -> &'static str {
        if self == Self::Calls { measure.of_call } else { measure.name }
    }

    /// The SQL for `measure` over a group of rows.
    pub(super) fn fold(self, measure: Measure) -> String {
        let value = self.value(measure);
        match measure.fold {
            // Postgres sums whole numbers as decimals, which is slower. A float is exact up to 2^53.
            Fold::Count => format!("CAST(sum(CAST({value} AS DOUBLE PRECISION)) AS BIGINT)"),
            Fold::Dollars => format!("sum({value})"),
            Fold::Least => format!("min({value})"),
            Fold::Greatest => format!("max({value})"),
        }
    }

    pub(super) fn folds(self, measures: &[Measure]) -> String {
        joined(measures.iter().map(|measure| self.fold(*measure)))
    }

    /// The SQL after `FROM` for the rows of `selection`, to which conditions can be added.
    pub(super) fn rows<'a>(self, selection: &Selection<'a>, values: &mut Parameters<'a>) -> String {
        let Range { start, end } = selection.period_ms;
        let (time, unit) = if self == Self::Calls { ("time_ms", 1) } else { ("hour", HOUR_MS) };
        let mut conditions = Vec::new();
        if let Self::Totals(dimension) = self {
            conditions.push(format!("dimension = '{}'", dimension.as_str()));
        }
        // A range that leaves nothing out could still lead SQLite to the wrong index.
        if start > 0 {
            conditions.push(format!("{time} >= {}", values.bind(start / unit)));
        }
        if end < END_MS {
            conditions.push(format!("{time} < {}", values.bind(end / unit)));
        }
        for (at, &(dimension, name)) in selection.only.iter().enumerate() {
            // The last name is the narrowest, and `calls` is searched by its index alone.
            let is_indexed =
                self == Self::Calls && at + 1 == selection.only.len() && !name.is_empty();
            let column =
                if is_indexed { dimension.as_str().to_owned() } else { self.name(dimension) };
            conditions.push(values.same(&column, name));
        }
        conditions.insert(0, "true".to_owned());
        format!("{} WHERE {}", self.table(), conditions.join(" AND "))
    }
}
