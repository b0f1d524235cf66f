//! Adds new calls to the tables `totals` and `conversation_totals`.
//!
//! The calls are summed here, since a `GROUP BY` takes twice the work of inserting them. The rules
//! are those by which `source` reads the table `calls`, and a test holds the two together.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::call_row::{CallRow, Columns};
use super::source::{FIRST_MS, Fold, LAST_MS, Measure, SIGNS, Source, USAGE};
use crate::facts::Purpose;
use crate::sql::{Result, Sql, Value, joined, values};
use crate::time::HOUR_MS;
use crate::totals::{Dimension, LATENCY_STEPS_MS};

/// What `conversation_totals` has a row for, beside the hour, the trial and the arm.
const OF_CONVERSATIONS: [Dimension; 9] = {
    use Dimension::*;
    [Key, Conversation, Project, Team, EndUser, Route, Target, Model, Deployment]
};

static TOTALS: LazyLock<Table> =
    LazyLock::new(|| Table::new("totals", vec!["dimension", "name", "hour"], USAGE.to_vec()));

static CONVERSATIONS: LazyLock<Table> = LazyLock::new(|| {
    let unique = [&OF_CONVERSATIONS.map(Dimension::as_str)[..], &["hour", "trial", "arm"]].concat();
    let measures = [&USAGE[..], &[FIRST_MS, LAST_MS], &SIGNS].concat();
    Table::new(Source::Conversations.table(), unique, measures)
});

struct Table {
    name: &'static str,
    /// The unique ones, and then those of `measures`.
    columns: Vec<&'static str>,
    measures: Vec<Measure>,
    on_conflict: String,
}

/// A value for each of a table's measures.
type Sums = Vec<Value<'static>>;

/// All by which either table tells calls apart.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Group<'a> {
    names: [&'a str; OF_CONVERSATIONS.len()],
    hour: i64,
    trial: i64,
    arm: &'a str,
    miss: Option<&'a str>,
    latency: Option<i64>,
}

pub(super) fn add(db: &dyn Sql, calls: &[CallRow<'_>]) -> Result<()> {
    // A batch has far fewer groups than calls, so each call is added only once.
    let mut groups = BTreeMap::new();
    for call in calls {
        let call = Columns::of(call).ok_or("a call has too few columns")?;
        let amounts = CONVERSATIONS.measures.iter().map(|measure| (measure.of_row)(&call));
        CONVERSATIONS.merge(groups.entry(Group::of(&call)).or_default(), amounts);
    }
    let (mut totals, mut conversations) = (BTreeMap::new(), BTreeMap::new());
    for (group, sums) in &groups {
        let Group { names, hour, trial, arm, .. } = *group;
        let row = conversations.entry((names, hour, trial, arm)).or_default();
        CONVERSATIONS.merge(row, sums.iter().cloned());
        for (dimension, name) in group.single_names() {
            let row = totals.entry((dimension.as_str(), name, hour)).or_default();
            TOTALS.merge(row, sums.iter().cloned());
        }
    }
    let totals = totals.into_iter().map(|((dimension, name, hour), sums)| {
        [dimension.into(), Value::Text(name), hour.into()].into_iter().chain(sums).collect()
    });
    let conversations = conversations.into_iter().map(|((names, hour, trial, arm), sums)| {
        names.map(Value::from).into_iter().chain(values![hour, trial, arm]).chain(sums).collect()
    });
    TOTALS.write(db, totals.collect())?;
    CONVERSATIONS.write(db, conversations.collect())
}

impl<'a> Group<'a> {
    fn of(call: &Columns<'a>) -> Self {
        let Columns { key, conversation, project, team, end_user, route, target, model, .. } =
            *call;
        let names =
            [key, conversation, project, team, end_user, route, target, model, call.deployment];
        let is_first_reply = call.purpose.text() != Some(Purpose::Judgement.as_str())
            && call.later_reply.integer() != Some(1);
        let wait = call.first_content_ms.integer().filter(|_| is_first_reply);
        Self {
            names: names.map(|name| name.text().unwrap_or_default()),
            hour: call.time_ms.integer().unwrap_or(0) / HOUR_MS,
            trial: call.trial.integer().unwrap_or(0),
            arm: call.arm.text().unwrap_or_default(),
            miss: call.miss_cause.text(),
            latency: wait.and_then(|wait| LATENCY_STEPS_MS.into_iter().rfind(|from| wait >= *from)),
        }
    }

    /// Its name in each dimension of `totals` that counts it.
    fn single_names(&self) -> impl Iterator<Item = (Dimension, Cow<'a, str>)> {
        let names = OF_CONVERSATIONS.into_iter().zip(self.names.map(Cow::from));
        let miss = self.miss.map(|cause| (Dimension::Miss, cause.into()));
        let latency = self.latency.map(|from| (Dimension::Latency, from.to_string().into()));
        names
            .filter(|(dimension, _)| Dimension::SINGLE.contains(dimension))
            .chain(miss)
            .chain(latency)
    }
}

impl Table {
    fn new(name: &'static str, mut columns: Vec<&'static str>, measures: Vec<Measure>) -> Self {
        let merged = |measure: &Measure| {
            let column = measure.name;
            let (old, new) = (format!("{name}.{column}"), format!("excluded.{column}"));
            let both = match measure.fold {
                Fold::Count | Fold::Dollars => format!("{old} + {new}"),
                Fold::Least => format!("CASE WHEN {new} < {old} THEN {new} END"),
                Fold::Greatest => format!("CASE WHEN {new} > {old} THEN {new} END"),
            };
            format!("{column} = coalesce({both}, {old}, {new})")
        };
        let changes = joined(measures.iter().map(merged));
        let on_conflict = format!("({}) DO UPDATE SET {changes}", columns.join(", "));
        columns.extend(measures.iter().map(|measure| measure.name));
        Self { name, columns, measures, on_conflict }
    }

    /// `amounts` begins with one for each of the table's measures. A null adds nothing.
    fn merge(&self, sums: &mut Sums, amounts: impl Iterator<Item = Value<'static>>) {
        use Value::{Integer, Null, Real};
        sums.resize(self.measures.len(), Null);
        for ((sum, amount), measure) in sums.iter_mut().zip(amounts).zip(&self.measures) {
            match (sum, amount, measure.fold) {
                (sum @ Null, amount, _) => *sum = amount,
                (Integer(least), Integer(amount), Fold::Least) => *least = amount.min(*least),
                (Integer(most), Integer(amount), Fold::Greatest) => *most = amount.max(*most),
                (Integer(sum), Integer(amount), _) => *sum = sum.saturating_add(amount),
                (Real(sum), Real(amount), _) => *sum += amount,
                _ => {}
            }
        }
    }

    fn write(&self, db: &dyn Sql, rows: Vec<Vec<Value<'_>>>) -> Result<()> {
        db.insert(self.name, &self.columns, &rows, &self.on_conflict).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::super::call_row::COLUMNS;
    use super::super::calls;
    use super::*;
    use crate::sqlite::Sqlite;

    /// Amounts are halves, which add up alike in any order.
    fn any_call(random: &mut StdRng) -> CallRow<'static> {
        let value = |column: &&str| {
            let choices = match *column {
                "time_ms" => return random.random_range(0..2 * HOUR_MS).into(),
                "route" | "target" | "model" => &values!["a", "b"][..],
                "purpose" => &values!["answer", "judgement"],
                "key" | "team" | "end_user" | "conversation" | "project" | "deployment" | "arm"
                | "agent" | "reason" | "error" | "miss_cause" | "prompt" => {
                    &values![None::<&str>, "a"]
                }
                "cost_usd" | "estimated_savings_usd" | "miss_cost_usd" => {
                    &values![None::<f64>, 0.5, -1.5]
                }
                "first_content_ms" => &values![None::<i64>, 0_i64, 9_i64, 10_i64, 31_000_i64],
                "trial" | "user_spoke_again" | "failed_tools" | "tests_passed" => {
                    &values![None::<bool>, false, true]
                }
                "estimated" | "later_reply" => &values![false, true],
                _ => return random.random_range(0..1000_i64).into(),
            };
            choices.choose(random).unwrap().clone()
        };
        COLUMNS.iter().map(value).collect()
    }

    fn assert_same(db: &dyn Sql, stored: &str, summed: &str) -> Result<()> {
        assert!(db.value::<i64>(&format!("SELECT count(*) FROM ({stored})"), &[])? > Some(0));
        for (one, other) in [(stored, summed), (summed, stored)] {
            let lacking = db.all(&format!("{one} EXCEPT {other}"), &[], |row| Ok(row.rest()))?;
            assert!(lacking.is_empty(), "{lacking:?} only in {one}");
        }
        Ok(())
    }

    #[test]
    fn the_sums_are_what_a_query_of_the_calls_gives() {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(7));
        let mut rows = Vec::from_iter((0..2000).map(|_| any_call(&mut random)));
        // Some calls share all their names.
        rows.iter_mut().step_by(2).for_each(|row| row[..9].fill("a".into()));
        let check = |db: &dyn Sql| {
            // The last batch repeats some calls.
            for batch in [0..1, 1..900, 800..2000] {
                calls::import(db, &rows[batch])?;
            }
            let (calls, hour) = (Source::Calls, Source::Calls.hour());
            for dimension in Dimension::SINGLE {
                let (label, name, sums) =
                    (dimension.as_str(), calls.name(dimension), calls.folds(&USAGE));
                let stored = format!(
                    "SELECT {} FROM totals WHERE dimension = '{label}'",
                    TOTALS.columns.join(", ")
                );
                let summed = format!(
                    "SELECT '{label}', {name}, {hour}, {sums} FROM calls WHERE {name} IS NOT NULL GROUP BY 2, 3"
                );
                assert_same(db, &stored, &summed)?;
            }
            let names = joined(OF_CONVERSATIONS.map(|it| calls.name(it)));
            let unique = format!("{names}, {hour}, coalesce(trial, 0), coalesce(arm, '')");
            let sums = calls.folds(&CONVERSATIONS.measures);
            let stored =
                format!("SELECT {} FROM conversation_totals", CONVERSATIONS.columns.join(", "));
            assert_same(
                db,
                &stored,
                &format!("SELECT {unique}, {sums} FROM calls GROUP BY {unique}"),
            )
        };
        Sqlite::write_alone(&folder.path().join("ledger"), check).unwrap();
    }
}
