//! The quality bound, on data whose true loss is known.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use switchyard_learn::{Bound, Dataset, Router, TrainOptions};

use crate::{EASY, easy_and_hard, pair, pick};

const TRIALS: u64 = 400;
const TOPICS: usize = 20;

fn prompt(topic: usize) -> String {
    format!("Explain {}", char::from(b'a' + topic as u8))
}

fn bounded(data: &Dataset, max_loss: f64, confidence: f64) -> Router {
    let mut options = TrainOptions::default();
    options.bound = Some(Bound::new(max_loss, confidence).unwrap());
    Router::train(data, &options).unwrap().router
}

/// The share of routers whose true loss is over the bound, and their mean share of weak calls.
/// `chances` are those of the big and the small model on a topic.
fn simulate(rows: usize, confidence: f64, chances: fn(usize) -> (f64, f64)) -> (f64, f64) {
    let (mut broken, mut weak) = (0, 0);
    for seed in 0..TRIALS {
        let (mut rng, mut data) = (StdRng::seed_from_u64(seed), Dataset::default());
        for _ in 0..rows {
            let topic = rng.random_range(0..TOPICS);
            let (big, small) = chances(topic);
            let outcomes = pair(rng.random_bool(big).into(), rng.random_bool(small).into());
            data.add(&prompt(topic), &outcomes).unwrap();
        }
        let router = bounded(&data, 0.05, confidence);
        let moved = (0..TOPICS).filter(|&topic| pick(&router, &prompt(topic)) == "small");
        let losses: Vec<f64> = moved.map(chances).map(|(big, small)| big - small).collect();
        broken += u32::from(losses.iter().sum::<f64>() / TOPICS as f64 > 0.05);
        weak += losses.len();
    }
    let found = (f64::from(broken) / TRIALS as f64, weak as f64 / (TRIALS as f64 * TOPICS as f64));
    println!("{rows} rows at {confidence}: broken, weak = {found:?}");
    found
}

#[test]
fn it_holds_as_often_as_it_promises_and_still_saves() {
    for (rows, confidence, least_weak) in [(300, 0.95, 0.0), (1000, 0.95, 0.2), (1000, 0.8, 0.2)] {
        let (broken, weak) = simulate(rows, confidence, |topic| (0.9, 0.9 - 0.03 * topic as f64));
        assert!(broken <= 1.0 - confidence && weak > least_weak, "{broken} {weak}");
    }
}

/// A normal interval fails here, since a sample with few losses also has little variance.
#[test]
fn it_holds_where_losses_are_rare_and_only_just_too_many() {
    let (broken, _) = simulate(250, 0.95, |_| (1.0, 0.945));
    assert!(broken <= 0.05, "{broken}");
}

#[test]
fn with_too_little_evidence_it_stays_on_the_best_model() {
    let easy = format!("{EASY} 1");
    let router = bounded(&easy_and_hard(0..100), 0.02, 0.95);
    assert_eq!((router.cost_weight(), pick(&router, &easy)), (None, "big"));
    assert_eq!(pick(&bounded(&easy_and_hard(0..300), 0.02, 0.95), &easy), "small");
}

#[test]
fn a_missing_score_is_no_evidence() {
    let mut data = Dataset::default();
    for n in 0..2000 {
        data.add(EASY, &pair(1.0, 0.999)[usize::from(n % 10 > 0)..]).unwrap();
    }
    assert_eq!(pick(&bounded(&data, 0.02, 0.95), EASY), "big");
}
