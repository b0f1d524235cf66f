//! The router file.

use proptest::prelude::*;
use switchyard_learn::{Bound, Router};

use crate::{easy_and_hard, pick, train};

/// Users hold files like this one, so it is never written again.
const VERSION_1: &[u8] = include_bytes!("../fixtures/version-1.router");

#[test]
fn a_file_of_version_1_predicts_what_it_did_when_it_was_written() {
    let router = Router::from_bytes(VERSION_1).unwrap();
    assert_eq!(router.bound(), Bound::new(0.05, 0.95).ok());
    for (prompt, scores, model) in [
        ("WHAT is 7 + 12?", [0.9000000000, 0.8545549253], "small"),
        ("Traduis « été » en ANGLAIS", [0.9000000000, 0.8101039534], "small"),
        ("Prove that 1009 is prime,\nstep by step!", [0.9000000000, 0.1585154882], "big"),
        ("证明这个定理 3", [0.9000000000, 0.1410901749], "big"),
        ("Write a sonnet", [0.9000000000, 0.6259634230], "big"),
    ] {
        let found = router.predict(prompt).scores;
        assert!(found.iter().zip(scores).all(|(a, b)| (a - b).abs() < 1e-9), "{prompt}: {found:?}");
        assert_eq!(pick(&router, prompt), model);
    }
}

#[test]
fn a_saved_router_is_the_same_router() {
    let router = train(&easy_and_hard(0..50));
    let loaded = Router::from_bytes(&router.to_bytes()).unwrap();
    let scores = |router: &Router| router.predict("Add one to 7").scores;
    assert!(scores(&loaded).iter().zip(scores(&router)).all(|(a, b)| (a - b).abs() < 1e-12));
    assert_eq!(pick(&loaded, "Add one to the number 7"), "small");
}

#[test]
fn another_file_is_refused_with_the_cause() {
    for (bytes, cause) in [
        (
            &b"switchyard-router 2\nanything"[..],
            "version 2, and this Switchyard reads up to version 1",
        ),
        (br#"{"prompt": "Hi"}"#, "not a router file"),
        (b"", "not a router file"),
        (&VERSION_1[..VERSION_1.len() / 2], "cut short"),
    ] {
        let error = Router::from_bytes(bytes).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_changed_byte_is_noticed(at in 0..VERSION_1.len(), flip in 1..=u8::MAX) {
        let mut bytes = VERSION_1.to_vec();
        bytes[at] ^= flip;
        prop_assert!(Router::from_bytes(&bytes).is_err());
    }

    #[test]
    fn any_text_has_scores(text in any::<String>(), times in 1..2000_usize) {
        let scores = Router::from_bytes(VERSION_1).unwrap().predict(&text.repeat(times)).scores;
        prop_assert!(scores.iter().all(|score| (0.0..=1.0).contains(score)));
    }
}
