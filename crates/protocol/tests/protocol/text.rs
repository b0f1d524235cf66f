//! Escaping and unescaping.

use std::hash::{BuildHasher, RandomState};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use switchyard_protocol::json::Writer;
use switchyard_protocol::{RawJson, Text};

use crate::generate::{escaped, json, received, seeded, string};

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn serde_json_reads_what_was_escaped(string in string()) {
        let text = Text::from(string.as_str());
        prop_assert_eq!(text.to_str(), string.as_str());
        prop_assert_eq!(Writer::value(text).to_value().unwrap(), string);
    }

    #[test]
    fn every_spelling_of_a_string_is_the_same_text(escaped in escaped()) {
        let string: String = serde_json::from_str(&format!("\"{escaped}\"")).unwrap();
        let (ours, theirs) = (Text::from(string.as_str()), received(&escaped));
        prop_assert_eq!(theirs.to_str(), string.as_str());
        prop_assert_eq!(&theirs, &string.as_str());
        prop_assert_eq!(&theirs, &ours);
        let hasher = RandomState::new();
        prop_assert_eq!(hasher.hash_one(&theirs), hasher.hash_one(&ours));
        prop_assert_eq!(theirs.is_blank(), string.trim().is_empty());
    }

    #[test]
    fn a_prefix_is_found_however_it_is_spelt(escaped in escaped(), at in any::<Index>()) {
        let text = received(&escaped);
        let string = text.to_str();
        let prefix = &string[..string.floor_char_boundary(at.index(string.len() + 1))];
        prop_assert!(text.starts_with(prefix));
        for other in ["a", "u", "n", "/", "\\", "\\n", "é"].map(|more| prefix.to_owned() + more) {
            prop_assert_eq!(text.starts_with(&other), string.starts_with(&other));
        }
    }

    #[test]
    fn joining_texts_joins_their_strings(parts in vec(string(), 0..4), separator in string()) {
        let texts: Vec<Text> = parts.iter().cloned().map(Text::from).collect();
        prop_assert_eq!(Text::join(&texts, &separator).to_string(), parts.join(&separator));
    }

    #[test]
    fn json_inside_a_string_keeps_its_bytes(json in json()) {
        let raw = RawJson::parse(json.clone()).unwrap();
        prop_assert_eq!(raw.to_text().to_string(), json.trim());
    }
}

#[test]
fn a_character_that_a_stream_cut_in_two_can_be_mended() {
    let mut first = received(r"train \ud83d");
    let half = first.take_half_character().unwrap();
    assert_eq!(first, "train ");
    assert_eq!(Text::join([&half, &received(r"\ude82")], ""), "🚂");

    for whole in [r"\ud83d\ude82", r"\\ud83d", r"\u00e9", "short"] {
        assert_eq!(received(whole).take_half_character(), None, "{whole}");
    }
}

#[test]
fn text_splits_only_at_marks_that_no_escape_holds() {
    let text = received(r"image\/png,AA\n,");
    assert_eq!(text.split_once(b','), Some(("image/png".into(), "AA\n,".into())));
    assert_eq!([b'/', b'n', b'\\', b';'].map(|mark| text.split_once(mark)), [const { None }; 4]);
}
