//! What is read agrees with sums that are made here, from the calls themselves.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use switchyard_ledger::ConversationOrder::{Cost, Latest};
use switchyard_ledger::{Purpose, Scope, UsageGroup};

use crate::made::{DAY_MS, Made, QUARTER_MS, START_MS, at, some_calls, write};
use crate::server::Place;

pub(crate) const FOREVER: u32 = 100_000;

fn costs<'a, K: Ord>(
    calls: impl IntoIterator<Item = &'a Made>,
    name: impl Fn(&'a Made) -> K,
) -> BTreeMap<K, f64> {
    let mut costs = BTreeMap::new();
    for call in calls {
        *costs.entry(name(call)).or_default() += f64::from(call.cost);
    }
    costs
}

fn within<'a>(calls: &'a [Made], scope: &Scope) -> Vec<&'a Made> {
    let has_key = |call: &Made| scope.key.as_ref().is_none_or(|key| key == call.key);
    calls.iter().filter(|call| call.time_ms >= scope.since_ms && has_key(call)).collect()
}

fn rows(list: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn cost(row: &Value) -> f64 {
    row["cost_usd"].as_f64().unwrap()
}

/// On the hour, and in the time zones of India and Nepal, for all keys, for one and for none.
fn scopes() -> impl Iterator<Item = Scope> {
    [96, 74, 73].into_iter().flat_map(|quarter| {
        let since_ms = START_MS + quarter * QUARTER_MS;
        [None, Some("ann"), Some("")].map(|key| Scope { since_ms, key: key.map(str::to_owned) })
    })
}

pub(crate) fn sums_are_those_of_the_calls_in_any_period_and_time_zone(place: &Place) {
    let (ledger, calls) = (place.open(FOREVER), some_calls(1));
    write(&ledger, &calls);
    let reader = ledger.reader();
    for scope in scopes() {
        let (chosen, key) = (within(&calls, &scope), scope.key.as_deref());
        for by in ["model", "project", "key", "team", "end_user", "deployment", "route", "latency"]
        {
            let sums = reader.sums(&scope, by.parse().unwrap()).unwrap();
            let found = BTreeMap::from_iter(rows(&sums).map(|row| (text(&row["name"]), cost(row))));
            assert_eq!(found, costs(chosen.clone(), |call| call.name(by)), "{by} in {scope:?}");
            assert!(rows(&sums).rev().map(cost).is_sorted());
        }
        assert_eq!(reader.sums(&scope, "miss".parse().unwrap()).unwrap(), json!([]));
        for (step_ms, count) in [(DAY_MS, 2), (4 * QUARTER_MS, 5), (QUARTER_MS, 7)] {
            let edges = Vec::from_iter((0..count).map(|step| scope.since_ms + step * step_ms));
            let (models, mut found) = (reader.steps(key, &edges).unwrap(), BTreeMap::new());
            for model in rows(&models) {
                for (step, sums) in model["steps"].as_object().unwrap() {
                    found.insert((text(&model["name"]), step.parse().unwrap()), cost(sums));
                }
            }
            let step = |call: &Made| ((call.time_ms - scope.since_ms) / step_ms).min(count - 1);
            assert_eq!(found, costs(chosen.clone(), |call| (call.model, step(call))), "{scope:?}");
        }
    }
    let never = Scope { since_ms: i64::MAX, key: None };
    assert_eq!(reader.sums(&never, "model".parse().unwrap()).unwrap(), json!([]));

    let (period, later) =
        (at(START_MS + DAY_MS)..at(i64::MAX / 4), Scope { since_ms: START_MS + DAY_MS, key: None });
    for (first, second) in [("team", "model"), ("end_user", "deployment"), ("key", "project")] {
        let groups = [first, second].map(|name| UsageGroup::from_name(name).unwrap());
        let lines = reader.usage(&groups, None, period.clone()).unwrap().lines;
        let found =
            lines.iter().map(|it| ((&*it.names[0], &*it.names[1]), it.totals.cost_usd.unwrap()));
        let expected = costs(within(&calls, &later), |call| (call.name(first), call.name(second)));
        assert_eq!(BTreeMap::from_iter(found), expected);
    }
    let days = reader.usage(&[UsageGroup::Day], Some("bob"), period.clone()).unwrap().lines;
    assert_eq!(Vec::from_iter(days.iter().map(|day| &day.names[0])), ["2024-10-05", "2024-10-06"]);
    let spent = |by| costs(within(&calls, &later), |call| call.name(by));
    assert_eq!(ledger.spent_by("ann", period.clone()).unwrap(), spent("key")["ann"]);
    assert_eq!(ledger.spent_by_team("ads", period.clone()).unwrap(), spent("team")["ads"]);
    assert_eq!(ledger.spent_by("nobody", period.clone()).unwrap(), 0.0);
    // A conversation's start may lie before the period.
    for line in reader.usage(&[UsageGroup::Conversation], None, period).unwrap().lines {
        let key = line.key.as_deref().unwrap_or_default();
        let own = calls.iter().filter(|call| call.key == key && call.conversation == line.names[0]);
        let start = own.map(|call| call.time_ms).min().filter(|_| !line.names[0].is_empty());
        assert_eq!(line.start.map(|start| start.time_ms), start);
    }
}

pub(crate) fn conversations_and_calls_are_sorted_searched_and_paged(place: &Place) {
    let (ledger, calls) = (place.open(FOREVER), some_calls(2));
    write(&ledger, &calls);
    let reader = ledger.reader();
    for scope in scopes() {
        let chosen = within(&calls, &scope);
        let named = chosen.iter().copied().filter(|call| !call.conversation.is_empty());
        let mut expected = Vec::from_iter(costs(named, |call| (call.key, &*call.conversation)));
        expected.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        let page = reader.conversations(&scope, Cost, "", 2, 4).unwrap();
        let found =
            rows(&page["rows"]).map(|row| ((text(&row["key"]), text(&row["name"])), cost(row)));
        assert_eq!(Vec::from_iter(found), expected[2..6]);
        let beyond = reader.conversations(&scope, Cost, "", 100, 4).unwrap();
        assert_eq!([&page["count"], &beyond["count"]], [&json!(expected.len()); 2]);
        let latest = reader.conversations(&scope, Latest, "", 0, 20).unwrap();
        assert!(rows(&latest["rows"]).rev().map(|row| row["time_ms"].as_i64()).is_sorted());

        for failed_only in [false, true] {
            let (mut times, mut before) = (Vec::new(), None);
            while let page = reader.calls(&scope, failed_only, before, 70).unwrap()
                && let Some(last) = rows(&page).next_back()
            {
                before = last["id"].as_i64();
                times.extend(rows(&page).map(|row| row["time_ms"].as_i64().unwrap()));
            }
            let listed = chosen.iter().filter(|call| call.has_failed || !failed_only);
            let mut expected = Vec::from_iter(listed.map(|call| call.time_ms));
            expected.sort_by(|a, b| b.cmp(a));
            assert_eq!(times, expected);
        }
    }

    for turn in 0..120 {
        let (conversation, project) = ("Long_100%".to_owned(), "Übung".to_owned());
        let call = Made {
            time_ms: START_MS + turn,
            key: "cy",
            model: "big",
            conversation,
            project,
            cost: 1,
            ..Made::default()
        };
        call.write(&ledger, &[Purpose::Judgement, Purpose::Answer]);
    }
    ledger.drain();
    for (search, count) in
        [("lONG", 1), (" CY ", 1), ("übUNG", 1), ("_", 1), ("%", 1), ("!", 0), ("l%g", 0)]
    {
        let found = reader.conversations(&Scope::default(), Cost, search, 0, 20).unwrap();
        assert_eq!(found["count"], count, "{search}");
    }
    for (page, first, last) in
        [(Some(0), 1, 50), (Some(1), 51, 100), (None, 101, 120), (Some(9), 101, 120)]
    {
        let timeline = reader.timeline("Long_100%", None, page).unwrap();
        let turns =
            Vec::from_iter(rows(&timeline["calls"]).map(|call| call["turn"].as_i64().unwrap()));
        assert_eq!(turns, Vec::from_iter((first..=last).flat_map(|turn| [turn, turn])));
        let whole = json!([
            timeline["key"],
            timeline["turns"],
            timeline["pages"],
            timeline["total"]["calls"]
        ]);
        assert_eq!(whole, json!(["cy", 120, 3, 240]));
    }
    assert_eq!(reader.timeline("Long_100%", Some("ann"), None).unwrap()["calls"], json!([]));
}
