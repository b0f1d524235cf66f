//! Figures that can be worked out on paper.

use crate::{easy_and_hard, train};

#[test]
fn a_perfect_router_equals_the_oracle_and_a_random_one_recovers_half() {
    let router = train(&easy_and_hard(0..100));
    let found = router.evaluate(&easy_and_hard(100..200)).unwrap();
    let figures = |name| {
        let it = found.routers.iter().find(|it| it.name == name).unwrap();
        [it.apgr, it.cpt_50, it.cpt_80, it.saved_at_equal_score, it.saved_at_95_percent]
            .map(|estimate| (estimate.value * 1e6).round() / 1e6)
    };
    assert_eq!(figures("learned"), [0.75, 0.25, 0.4, 0.5, 0.55]);
    assert_eq!(figures("oracle"), figures("learned"));
    assert_eq!(figures("random"), [0.5, 0.5, 0.8, 0.0, 0.1]);

    // The share of easy rows among 200 has a standard error of 0.035.
    let (low, high) = (found.saved.low, found.saved.high);
    assert!((low - 0.43).abs() < 0.015 && (high - 0.57).abs() < 0.015, "{low} {high}");
    assert_eq!((found.loss.high, found.shares, found.is_training_data), (0.0, vec![0.5; 2], false));
    assert!(router.evaluate(&easy_and_hard(0..100)).unwrap().is_training_data);
}
