//! What the scanner accepts, and its limits.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use switchyard_protocol::RawJson;
use switchyard_protocol::json::{MAX_DEPTH, MAX_VALUES};

use crate::generate::{json, received, seeded};
use crate::reference::assert_agrees;

const TELLING_BYTES: &[u8] = b"\"\\{}[],:0-+.eEun/ \n\0\x1f\x80\xc3\xff";

fn refusal(json: impl Into<Vec<u8>>) -> String {
    RawJson::parse(json.into()).unwrap_err().to_string()
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn valid_texts_read_as_they_do_in_serde_json(text in json()) {
        prop_assert!(RawJson::parse(text.clone()).is_ok());
        assert_agrees(text.as_bytes());
    }

    #[test]
    fn damaged_texts_are_judged_as_they_are_in_serde_json(
        text in json(),
        damage in vec((any::<Index>(), select(TELLING_BYTES)), 8),
    ) {
        let text = text.as_bytes();
        for (at, byte) in damage {
            let (head, tail) = text.split_at(at.index(text.len()));
            assert_agrees(head);
            assert_agrees(&[head, &tail[1..]].concat());
            assert_agrees(&[head, &[byte], tail].concat());
            assert_agrees(&[head, &[byte], &tail[1..]].concat());
        }
    }
}

#[test]
fn every_short_text_of_punctuation_is_judged_as_it_is_in_serde_json() {
    let alphabet = br#"[]{},:"01-.e"#;
    let mut texts = vec![Vec::new()];
    for _ in 0..4 {
        let longer = |text: &Vec<u8>| alphabet.map(|byte| [text, &[byte][..]].concat());
        texts = texts.iter().flat_map(longer).collect();
        texts.iter().for_each(|text| assert_agrees(text));
    }
}

#[test]
fn a_run_of_backslashes_may_cross_any_boundary() {
    // Lanes of 16 and blocks of 64 count from the quote.
    for opening in ["", r"\n"] {
        for offset in 0..=130 {
            for run in (1..=5).chain([15, 16, 17, 63, 64, 65, 128, 129]) {
                let head = format!("\"{opening}{}{}", "a".repeat(offset), r"\".repeat(run));
                for tail in ["", "\"", "\"\"", "n\"", "x\"", "u00e9\"", "u00e\"", "\n\""] {
                    assert_agrees(format!("{head}{tail}").as_bytes());
                }
            }
        }
    }
}

#[test]
fn every_byte_is_judged_alike_alone_after_an_escape_and_as_one() {
    for byte in 0..=u8::MAX {
        for head in [r#"""#, r#""\n"#, r#""\"#, r#""\u00e"#] {
            assert_agrees(&[head.as_bytes(), &[byte], b"\""].concat());
        }
    }
}

#[test]
fn half_a_surrogate_pair_is_accepted_and_kept() {
    for (escaped, read) in [
        (r"\ud83d", "\u{fffd}"),
        (r"\ude82 on", "\u{fffd} on"),
        (r"\ud83d\n", "\u{fffd}\n"),
        (r"\ud83d\u0041", "\u{fffd}A"),
        (r"\ud83d\ud83d\ude82", "\u{fffd}🚂"),
    ] {
        let text = received(escaped);
        assert_eq!((text.escaped(), &*text.to_str()), (escaped.as_bytes(), read));
    }
}

#[test]
fn a_refusal_says_what_and_where() {
    for (json, problem) in [
        (&b""[..], "the text ends early at byte 0"),
        (br#"{"a": "b"#, "the text ends early at byte 8"),
        (br#"{"a" 1}"#, "expected a colon at byte 5"),
        (b"{'a': 1}", "expected a member name in double quotes at byte 1"),
        (b"[1,]", "expected a value at byte 3"),
        (b"{} {}", "text follows the value at byte 3"),
        (b"\"caf\xe9\"", "not UTF-8 at byte 4"),
    ] {
        assert_eq!(refusal(json), format!("the body is not valid JSON: {problem}"));
    }
}

#[test]
fn nesting_has_a_limit() {
    for (open, close) in [("[", "]"), (r#"{"a":"#, "}")] {
        let nested = |depth| format!("{}0{}", open.repeat(depth), close.repeat(depth));
        assert!(RawJson::parse(nested(MAX_DEPTH)).is_ok());
        for depth in [MAX_DEPTH + 1, 100_000] {
            assert!(refusal(nested(depth)).contains(&format!("more than {MAX_DEPTH} levels")));
        }
    }
}

#[test]
fn the_number_of_values_has_a_limit() {
    let values = |count: usize| format!("[{}0]", "0,".repeat(count - 2));
    assert!(RawJson::parse(values(MAX_VALUES)).is_ok());
    assert!(refusal(values(MAX_VALUES + 1)).contains("more than 2,000,000 values"));
}

#[test]
fn whatever_follows_a_long_run_of_common_escapes_is_judged() {
    let code = r#"say(\"a\")\n\tand then "#.repeat(12);
    for length in 100..code.len() {
        for odd in [r"\\", r#"\\""#, r"\x", r"\u00e9", r"\u00g9", "\"", "\t", r"\r", ""] {
            assert_agrees(format!("\"{}{odd}{code}\"", &code[..length]).as_bytes());
        }
    }
}
