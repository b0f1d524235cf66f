//! Seeded generators of strings and JSON texts.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use switchyard_protocol::Text;
use switchyard_protocol::json::Document;

pub(crate) fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(7);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

pub(crate) fn parse(json: &str) -> Document {
    Document::parse(json.to_owned().into()).unwrap()
}

/// The text that arrives as `escaped` between quotes.
pub(crate) fn received(escaped: &str) -> Text {
    parse(&format!("\"{escaped}\"")).root().read().unwrap()
}

/// Any string. `any::<String>()` leaves out control characters.
pub(crate) fn string() -> impl Strategy<Value = String> {
    vec(any::<char>(), 0..40).prop_map(String::from_iter)
}

/// The contents of a JSON string, rich in escapes and long enough to cross several blocks.
pub(crate) fn escaped() -> impl Strategy<Value = String> {
    const PIECES: &[&str] = &[
        r"\\",
        r#"\""#,
        r"\/",
        r"\b",
        r"\f",
        r"\n",
        r"\r",
        r"\t",
        r"\u0000",
        r"\u00E9",
        r"\u005c",
        r"\ud83d\ude82",
        "a",
        "u",
        "n",
        " ",
        "/",
        "é",
        "世",
        "🚂",
        "\u{7f}",
        "fifteen letters",
    ];
    prop_oneof![vec(select(PIECES), 0..4), vec(select(PIECES), 0..80)].prop_map(|p| p.concat())
}

pub(crate) fn space() -> impl Strategy<Value = &'static str> {
    select(&["", "", " ", "\r\n\t "][..])
}

/// A valid JSON text, with white space wherever it may stand.
pub(crate) fn json() -> impl Strategy<Value = String> {
    const SCALARS: &[&str] = &[
        "null",
        "true",
        "false",
        "0",
        "-0",
        "17",
        "-1.50",
        "1e2",
        "2.5E-3",
        "0e+0",
        "12345678901234567890123",
    ];
    let quoted = || escaped().prop_map(|contents| format!("\"{contents}\""));
    let leaf = prop_oneof![select(SCALARS).prop_map(String::from), quoted()];
    let value = leaf.prop_recursive(4, 24, 4, move |value| {
        let member = (spaced(quoted()), spaced(value.clone()))
            .prop_map(|(name, value)| format!("{name}:{value}"));
        prop_oneof![
            (vec(spaced(value), 0..4), space()).prop_map(|(v, s)| format!("[{s}{}]", v.join(","))),
            (vec(member, 0..4), space()).prop_map(|(m, s)| format!("{{{s}{}}}", m.join(","))),
        ]
    });
    spaced(value)
}

pub(crate) fn spaced(text: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    (space(), text, space()).prop_map(|(before, text, after)| format!("{before}{text}{after}"))
}
