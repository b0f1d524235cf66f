//! Prices cascades: chains of models, each of which is tried only if a check fails the one before.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::bootstrap::{bootstrap, even_weights};
use crate::curve::ROUNDING;
use crate::dataset::Row;
use crate::router::BEST;
use crate::training::{priced_models, ranked_columns};
use crate::{CostSource, Dataset, Error, Estimate, Model, Point, Router, ensure};

/// With more models than this, only chains of two are tried, since those of three grow with the cube.
const MOST_MODELS_FOR_THREE: usize = 40;
const REPORTED_CHAINS: usize = 5;

/// Which cascades to price.
#[doc(hidden)]
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CascadeOptions {
    /// The models to make chains of. If it is empty, all that the rows name.
    pub models: Vec<String>,
    /// What an answer of a model costs, in place of what the rows say.
    pub costs: BTreeMap<String, f64>,
    /// The share of failures that the check lets pass, from 0 to 1.
    pub miss: f64,
}

impl CascadeOptions {
    /// The models of `router`, at the costs that it was given.
    pub fn of(router: &Router) -> Self {
        let given = router.models().iter().filter(|it| it.cost_source == CostSource::Given);
        Self {
            models: router.models().iter().map(|model| model.name.clone()).collect(),
            costs: given.map(|model| (model.name.clone(), model.cost)).collect(),
            miss: 0.0,
        }
    }
}

/// What cascades would have done on recorded outcomes, with a check that is free and passes every
/// success. A score between 0 and 1 is the chance of a success, and a missing one is a failure.
#[doc(hidden)]
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Cascades {
    /// The share of failures that the check lets pass.
    pub miss: f64,
    /// The model that chains are measured against.
    pub best_model: String,
    /// Its cost and score.
    pub alone: Point,
    /// The cheapest chain that reaches that score, if any does so for less.
    pub best_chain: Option<Vec<String>>,
    /// The leading chains, with at least one of two models. Those that reach that score for less
    /// come first, by cost, and then those that only cost less, by score.
    pub chains: Vec<Chain>,
    /// The models that have no cost, and count as the dearest.
    pub unpriced: Vec<String>,
    /// For each model that some rows have no score of, how many those are.
    pub missing_scores: BTreeMap<String, usize>,
}

/// How one chain did.
#[doc(hidden)]
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Chain {
    /// Its models, in the order of trying.
    pub models: Vec<String>,
    /// The mean cost of all its attempts at a row.
    pub cost: f64,
    /// The mean score of the answer that it serves.
    pub score: f64,
    /// The score that it loses against the best model.
    pub loss: Estimate,
    /// The share of the best model's cost that it saves.
    pub saved: Estimate,
}

impl Cascades {
    /// Tries every chain of two and of three models. It fails if no model has a cost.
    pub fn price(data: &Dataset, options: &CascadeOptions) -> Result<Self, Error> {
        let miss = options.miss;
        ensure((0.0..=1.0).contains(&miss), || {
            format!("the share of missed failures is {miss}; write it as 0.2 or 20%")
        })?;
        ensure(!data.is_empty(), || "there are no rows".into())?;
        let rows: Vec<&Row> = data.rows.iter().collect();
        let columns = ranked_columns(data, &rows, &options.models)?;
        let models = priced_models(data, &rows, &columns, &options.costs)?;
        ensure(models[BEST].cost_source != CostSource::Ranked, || {
            "no model has a cost; add costs to the rows, or give one for each model".into()
        })?;
        let attempts = Attempts::new(&rows, &columns, &models, miss);

        let even = even_weights(rows.len());
        let alone = attempts.mean(&[BEST], &even);
        let priced = all_chains(models.len()).map(|chain| (attempts.mean(&chain, &even), chain));
        let leading = leading(priced.collect(), alone);
        let has_best = Standing::of(leading[0].0, alone) == Standing::AsGoodForLess;
        let chains = leading.into_iter().map(|(Point { cost, score }, chain)| {
            let [loss, saved] = bootstrap(rows.len(), |weights| {
                let (best, own) = (attempts.mean(&[BEST], weights), attempts.mean(&chain, weights));
                [best.score - own.score, 1.0 - own.cost / best.cost]
            });
            let models = chain.iter().map(|&model| models[model].name.clone()).collect();
            Chain { models, cost, score, loss, saved }
        });
        let chains: Vec<_> = chains.collect();
        let unpriced = models.iter().filter(|model| model.cost_source == CostSource::Dearest);
        let missing = models.iter().zip(&columns).map(|(model, &column)| {
            (model.name.clone(), rows.iter().filter(|row| row.score(column).is_none()).count())
        });
        Ok(Self {
            miss,
            best_model: models[BEST].name.clone(),
            alone,
            best_chain: has_best.then(|| chains[0].models.clone()),
            chains,
            unpriced: unpriced.map(|model| model.name.clone()).collect(),
            missing_scores: missing.filter(|(_, rows)| *rows > 0).collect(),
        })
    }
}

/// Each model's attempt at each row.
struct Attempts {
    by_model: Vec<Vec<Point>>,
    miss: f64,
}

impl Attempts {
    fn new(rows: &[&Row], columns: &[usize], models: &[Model], miss: f64) -> Self {
        let of_model = |(&column, model): (&usize, &Model)| {
            let attempt = |row: &&Row| Point {
                cost: row.cost(column, model),
                score: row.score(column).unwrap_or(0.0),
            };
            rows.iter().map(attempt).collect()
        };
        Self { by_model: columns.iter().zip(models).map(of_model).collect(), miss }
    }

    /// What `chain` is expected to cost and score, over the luck of the check.
    fn mean(&self, chain: &[usize], weights: &[f64]) -> Point {
        let at_row = |row: usize| {
            let (mut total, mut chance_of_trying) = (Point::default(), 1.0);
            for &model in chain {
                let attempt = self.by_model[model][row];
                total.add(chance_of_trying, attempt);
                chance_of_trying *= (1.0 - attempt.score) * (1.0 - self.miss);
            }
            total
        };
        Point::mean((0..weights.len()).map(at_row), weights)
    }
}

fn all_chains(models: usize) -> impl Iterator<Item = Vec<usize>> {
    let longer = move |start: Vec<usize>| {
        let unused = (0..models).filter(|next| !start.contains(next));
        unused.map(|next| [&start[..], &[next]].concat()).collect::<Vec<_>>()
    };
    let pairs = (0..models).map(|first| vec![first]).flat_map(longer);
    let triples = pairs.clone().filter(move |_| models <= MOST_MODELS_FOR_THREE).flat_map(longer);
    pairs.chain(triples)
}

/// How a chain compares with the best model, from better to worse.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    AsGoodForLess,
    WorseForLess,
    NoCheaper,
}

impl Standing {
    fn of(chain: Point, alone: Point) -> Self {
        if chain.cost >= alone.cost * (1.0 - ROUNDING) {
            Self::NoCheaper
        } else if chain.score >= alone.score - ROUNDING {
            Self::AsGoodForLess
        } else {
            Self::WorseForLess
        }
    }
}

fn leading(mut chains: Vec<(Point, Vec<usize>)>, alone: Point) -> Vec<(Point, Vec<usize>)> {
    // The sort is stable, so of two chains that do alike the shorter stays ahead.
    chains.sort_by(|(a, _), (b, _)| {
        let standing = Standing::of(*a, alone);
        let (by_cost, by_score) = (a.cost.total_cmp(&b.cost), b.score.total_cmp(&a.score));
        standing.cmp(&Standing::of(*b, alone)).then(match standing {
            Standing::WorseForLess => by_score.then(by_cost),
            Standing::AsGoodForLess | Standing::NoCheaper => by_cost.then(by_score),
        })
    });
    let first_pair = chains.iter().position(|(_, chain)| chain.len() == 2);
    let numbered = chains.into_iter().enumerate();
    let reported = numbered.filter(|(at, _)| *at < REPORTED_CHAINS || Some(*at) == first_pair);
    reported.map(|(_, chain)| chain).collect()
}
