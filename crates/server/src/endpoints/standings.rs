//! Keys and teams as the API shows them: what each may do, has spent and has left.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::SystemTime;

use jiff::Timestamp;
use serde::Serialize;
use switchyard_ledger::{Ledger, LedgerError, UsageGroup};

use super::turns::in_ledger;
use crate::access::{Key, KeySource, Routes, Team};
use crate::config::Config;
use crate::limits::{Holder, Limits, Period};
use crate::services::Services;

/// With more keys and teams than this, one query for all is quicker than one for each.
const MOST_SINGLE_QUERIES: usize = 3;

#[derive(Serialize)]
pub(super) struct KeyStanding<'a> {
    name: &'a str,
    source: KeySource,
    team: Option<&'a str>,
    admin: bool,
    allow_commands: bool,
    expires_at: Option<String>,
    /// Its own and its team's together.
    #[serde(skip_serializing_if = "Option::is_none")]
    required_labels: Option<&'a [String]>,
    #[serde(flatten)]
    standing: Standing<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<&'a str>,
}

#[derive(Serialize)]
pub(super) struct TeamStanding<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    required_labels: Option<&'a [String]>,
    #[serde(flatten)]
    standing: Standing<'a>,
}

#[derive(Serialize)]
pub(super) struct Standing<'a> {
    routes: Option<&'a BTreeSet<String>>,
    requests_per_minute: Option<NonZeroU32>,
    tokens_per_minute: Option<NonZeroU32>,
    budget_usd: Option<f64>,
    budget_period: Option<Period>,
    /// Absent if neither the store nor the ledger can tell.
    spent_usd: Option<f64>,
    left_usd: Option<f64>,
    renews_at: Option<String>,
    locked_out: Option<&'static str>,
}

/// All that a caller is held to.
#[derive(Serialize)]
pub(super) struct OwnStanding<'a> {
    key: Option<KeyStanding<'a>>,
    team: Option<TeamStanding<'a>>,
    shared_budget: Option<Standing<'a>>,
}

impl<'a> OwnStanding<'a> {
    pub(super) async fn read(
        services: &Services,
        config: &Config,
        caller: Option<&'a Key>,
    ) -> Self {
        let limits = caller.map_or_else(Vec::new, |key| key.limits.with_team().collect());
        let spent =
            Spent::read(services, config.key_set.shared_limits.as_ref(), limits.into_iter()).await;
        Self {
            key: caller.map(|key| spent.of_key(key)),
            team: caller.and_then(|key| key.team.as_ref()).map(|team| spent.of_team(team)),
            shared_budget: spent.of_shared_budget(),
        }
    }
}

/// What some keys and teams have spent, each in the period of its budget or else in this month.
pub(super) struct Spent {
    by_holder: HashMap<Holder, Figures>,
    shared: Option<Arc<Limits>>,
}

#[derive(Clone, Copy, Default)]
struct Figures {
    spent_usd: Option<f64>,
    is_used_up: bool,
}

impl Spent {
    /// It takes one round trip to the store, and at most seven queries of the ledger. Where one of
    /// the two is down, the other's figures are given. The `shared` budget is always read.
    pub(super) async fn read<'a>(
        services: &Services,
        shared: Option<&'a Arc<Limits>>,
        all: impl Iterator<Item = &'a Limits>,
    ) -> Self {
        let all = Vec::from_iter(all.chain(shared.map(|limits| &**limits)));
        let asked = Vec::from_iter(all.iter().map(|it| (it.holder.clone(), period_of(it))));
        let recorded = in_ledger(services, move |ledger| recorded(ledger, &asked)).await.ok();
        let counts = services.limiter.budget_counts(&all).await.unwrap_or_default();
        let figures = |(at, limits): (usize, &&Limits)| {
            let budget = limits.own_budget();
            let count = budget.and(counts.get(at).copied().flatten());
            let recorded = recorded.as_ref().map(|recorded| recorded[at]);
            let spent_usd =
                count.map(|it| it.spent_usd()).into_iter().chain(recorded).reduce(f64::max);
            let left_usd = budget.zip(spent_usd).map(|(budget, spent)| budget.dollars - spent);
            let is_used_up = left_usd.is_some_and(|left| count.unwrap_or_default().refuses(left));
            (limits.holder.clone(), Figures { spent_usd, is_used_up })
        };
        Self { by_holder: all.iter().enumerate().map(figures).collect(), shared: shared.cloned() }
    }

    pub(super) fn of_key<'a>(&self, key: &'a Key) -> KeyStanding<'a> {
        let is_used_up =
            |limits: Option<&Limits>| limits.is_some_and(|it| self.figures(it).is_used_up);
        let mut standing = self.standing(&key.limits, Some(&key.routes));
        let reasons = [
            (key.problem.is_some(), "invalid"),
            (key.has_expired(), "expired"),
            (is_used_up(Some(&key.limits)) || is_used_up(self.shared.as_deref()), "budget"),
            (is_used_up(key.limits.team.as_deref()), "team_budget"),
        ];
        standing.locked_out =
            reasons.into_iter().find_map(|(holds, reason)| holds.then_some(reason));
        KeyStanding {
            name: &key.name,
            source: key.source,
            team: key.team.as_ref().map(|team| &*team.name),
            admin: key.is_admin,
            allow_commands: key.allows_commands,
            expires_at: key.expires_at.map(|end| end.to_string()),
            required_labels: key.required_labels.as_deref(),
            standing,
            problem: key.problem.as_deref(),
        }
    }

    pub(super) fn of_team<'a>(&self, team: &'a Team) -> TeamStanding<'a> {
        TeamStanding {
            name: &team.name,
            required_labels: team.required_labels.as_deref(),
            standing: self.standing(&team.limits, Some(&team.routes)),
        }
    }

    pub(super) fn of_shared_budget(&self) -> Option<Standing<'static>> {
        self.shared.as_ref().map(|limits| self.standing(limits, None))
    }

    fn figures(&self, limits: &Limits) -> Figures {
        self.by_holder.get(&limits.holder).copied().unwrap_or_default()
    }

    fn standing<'a>(&self, limits: &Limits, routes: Option<&'a Routes>) -> Standing<'a> {
        let (budget, Figures { spent_usd, is_used_up }) =
            (limits.own_budget(), self.figures(limits));
        let renewal = budget.map(|budget| budget.period.around(SystemTime::now()).end);
        let left_usd =
            budget.zip(spent_usd).map(|(budget, spent)| (budget.dollars - spent).max(0.0));
        Standing {
            routes: routes.and_then(|routes| routes.entries.as_ref()),
            requests_per_minute: limits.requests_per_minute,
            tokens_per_minute: limits.tokens_per_minute,
            budget_usd: budget.map(|budget| budget.dollars),
            budget_period: budget.map(|budget| budget.period),
            spent_usd: spent_usd.map(rounded),
            left_usd: left_usd.map(rounded),
            renews_at: renewal.and_then(|end| Some(Timestamp::try_from(end).ok()?.to_string())),
            locked_out: is_used_up.then_some("budget"),
        }
    }
}

/// The period whose spending is shown.
pub(super) fn period_of(limits: &Limits) -> Period {
    limits.own_budget().map_or(Period::Month, |budget| budget.period)
}

fn recorded(ledger: &Ledger, asked: &[(Holder, Period)]) -> Result<Vec<f64>, LedgerError> {
    ledger.drain();
    let (now, mut tables) = (SystemTime::now(), HashMap::new());
    let spent = |(holder, period): &(Holder, Period)| {
        let group = match holder {
            Holder::Key(_) if asked.len() > MOST_SINGLE_QUERIES => UsageGroup::Key,
            Holder::Team(_) if asked.len() > MOST_SINGLE_QUERIES => UsageGroup::Team,
            _ => return holder.spent_in(ledger, period.around(now)),
        };
        let costs = match tables.entry((group.name(), period.name())) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let lines = ledger.reader().usage(&[group], None, period.around(now))?.lines;
                let costs =
                    lines.into_iter().map(|mut it| (it.names.remove(0), it.totals.cost_usd));
                place.insert(HashMap::<_, _>::from_iter(costs))
            }
        };
        Ok(costs.get(holder.name()).copied().flatten().unwrap_or(0.0))
    };
    asked.iter().map(spent).collect()
}

/// To the billionth in which budgets are counted, so that no sum ends in stray digits.
fn rounded(dollars: f64) -> f64 {
    (dollars * 1e9).round() / 1e9
}
