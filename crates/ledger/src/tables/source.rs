//! The three tables from which sums can be read, and how each spells a name, an hour and a sum.

use std::ops::Range;

use super::{PROJECTS_VERSION, TEAMS_VERSION};
use crate::sql::{Parameters, Sql, joined};
use crate::time::{END_MS, HOUR_MS};
use crate::totals::{Dimension, LATENCY_STEPS_MS};

/// What is summed, in a column of this name.
#[derive(Clone, Copy)]
pub(super) struct Measure {
    pub(super) name: &'static str,
    pub(super) fold: Fold,
    /// The SQL for what one row of `calls` adds.
    of_call: &'static str,
}

#[derive(Clone, Copy)]
pub(super) enum Fold {
    Count,
    Dollars,
    Least,
    Greatest,
}

const fn measure(name: &'static str, fold: Fold, of_call: &'static str) -> Measure {
    Measure { name, fold, of_call }
}

const fn column(name: &'static str, fold: Fold) -> Measure {
    measure(name, fold, name)
}

pub(super) const COST: Measure = column("cost_usd", Fold::Dollars);
pub(super) const UNPRICED: Measure =
    measure("unpriced_calls", Fold::Count, "CASE WHEN cost_usd IS NULL THEN 1 ELSE 0 END");
pub(super) const FIRST_MS: Measure = measure("first_ms", Fold::Least, "time_ms");
pub(super) const LAST_MS: Measure = measure("last_ms", Fold::Greatest, "time_ms");

/// In the order of `UsageTotals::NAMES`.
pub(super) const USAGE: [Measure; 13] = [
    measure("calls", Fold::Count, "1"),
    measure("errors", Fold::Count, "CASE WHEN error IS NULL THEN 0 ELSE 1 END"),
    column("input_tokens", Fold::Count),
    column("cached_tokens", Fold::Count),
    column("cache_write_tokens", Fold::Count),
    column("output_tokens", Fold::Count),
    COST,
    UNPRICED,
    measure("estimated_calls", Fold::Count, "estimated"),
    column("estimated_savings_usd", Fold::Dollars),
    measure("cache_misses", Fold::Count, "CASE WHEN miss_cause IS NULL THEN 0 ELSE 1 END"),
    measure(
        "cache_miss_cost_usd",
        Fold::Dollars,
        "CASE WHEN miss_cause IS NULL THEN cost_usd * 0.0 ELSE miss_cost_usd END",
    ),
    column("duration_ms", Fold::Count),
];

/// Only conversations have these.
pub(super) const SIGNS: [Measure; 4] = [
    measure("turns", Fold::Count, "CASE WHEN failed_tools IS NULL THEN 0 ELSE 1 END"),
    measure("user_spoke_again", Fold::Count, "coalesce(user_spoke_again, 0)"),
    measure("failed_tools", Fold::Count, "coalesce(failed_tools, 0)"),
    // One number, so that the greatest has both the time and the result of the last test run.
    measure("last_tests", Fold::Greatest, "time_ms * 2 + tests_passed"),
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
