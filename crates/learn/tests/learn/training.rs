//! What a router learns.

use switchyard_learn::{CostSource, Dataset, Outcome, Router, TrainOptions};

use crate::{EASY, HARD, easy_and_hard, pair, pick, train};

#[test]
fn predictions_are_expected_scores() {
    let mut data = Dataset::default();
    for n in 0..500 {
        data.add(EASY, &pair(f64::from(n % 10 > 0), f64::from(n % 5 > 0))).unwrap();
        data.add(HARD, &pair(0.7, 0.2)).unwrap();
    }
    let router = train(&data);
    for (prompt, expected) in [(EASY, [0.9, 0.8]), (HARD, [0.7, 0.2])] {
        let scores = router.predict(prompt).scores;
        assert!(scores.iter().zip(expected).all(|(a, b)| (a - b).abs() < 0.01), "{scores:?}");
    }
}

#[test]
fn each_subject_goes_to_the_cheapest_model_that_masters_it() {
    let subjects = ["请把这句话翻译成英文", "Реши это уравнение", "Fix this race condition"];
    let models = [("tiny", 0.1), ("medium", 1.0), ("huge", 10.0)];
    let mut data = Dataset::default();
    for n in 0..300 {
        let outcomes = models.iter().enumerate().map(|(skill, &(name, cost))| {
            Outcome::new(name, f64::from(skill >= n % 3)).with_cost(cost)
        });
        data.add(&format!("{} {n}", subjects[n % 3]), &outcomes.collect::<Vec<_>>()).unwrap();
    }
    let router = train(&data);
    let picks = subjects.map(|subject| pick(&router, &format!("{} 999", subject.to_uppercase())));
    assert_eq!(picks[..2], ["tiny", "medium"]);
    assert_eq!(pick(&router, "Fix this race condition 999"), "huge");
}

#[test]
fn a_prompt_unlike_the_data_goes_to_the_best_model_however_much_cost_counts() {
    let router = train(&easy_and_hard(0..100)).with_cost_weight(100.0);
    assert_eq!(pick(&router, &format!("{HARD} 5")), "small");
    let long = format!("{EASY} 5 ").repeat(2000);
    for prompt in ["", "1 2 3 4 5 6 7 8 9", "Write a sonnet on the sea", "写一首关于海的诗", &long]
    {
        assert_eq!(pick(&router, prompt), "big", "{prompt:.40}");
    }
}

#[test]
fn a_missing_run_is_no_failure_and_a_few_lucky_ones_make_no_best_model() {
    let mut data = Dataset::default();
    data.add(EASY, &[Outcome::new("lucky", 1.0)]).unwrap();
    for n in 0..200 {
        data.add(EASY, &pair(0.9, 0.6)[n % 2..]).unwrap();
    }
    let router = train(&data);
    assert_eq!([&router.models()[0].name, &router.models()[1].name], ["big", "small"]);
    assert!((router.predict(EASY).scores[1] - 0.6).abs() < 0.01);
}

#[test]
fn costs_are_given_or_recorded_or_else_guessed_with_caution() {
    let costs = |recorded: Option<f64>, given: &[(&str, f64)]| {
        let (mut data, mut options) = (Dataset::default(), TrainOptions::default());
        let [small, big] = pair(1.0, 0.5);
        data.add(EASY, &[small, big.with_cost(recorded)]).unwrap();
        options.costs = given.iter().map(|&(model, cost)| (model.into(), cost)).collect();
        let router = Router::train(&data, &options).unwrap().router;
        router.models().iter().map(|it| (it.cost, it.cost_source)).collect::<Vec<_>>()
    };
    assert_eq!(costs(None, &[]), [(1.0, CostSource::Ranked), (0.0, CostSource::Ranked)]);
    assert_eq!(costs(Some(3.0), &[]), [(3.0, CostSource::Recorded), (3.0, CostSource::Dearest)]);
    assert_eq!(
        costs(Some(3.0), &[("big", 5.0), ("small", 2.0)]),
        [(5.0, CostSource::Given), (2.0, CostSource::Given)]
    );
}

#[test]
fn the_same_rows_give_the_same_file() {
    let data = easy_and_hard(0..50);
    assert_eq!(train(&data).to_bytes(), train(&data).to_bytes());
}
