//! The writer's commas, escapes and copies.

use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::json;
use switchyard_protocol::json::Writer;
use switchyard_protocol::{RawJson, Text};

use crate::generate::{escaped, json, received, seeded, string};

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn what_is_written_is_what_serde_json_reads(
        first in any::<Option<bool>>(),
        entries in vec((string(), string()), 0..3),
        counts in vec(any::<u64>(), 0..3),
    ) {
        let written = Writer::object(0, |out| {
            out.optional("first", first);
            out.object_member_if_filled("entries", |out| {
                entries.iter().for_each(|(name, value)| out.entry(name, value));
            });
            out.array_member("objects", |out| {
                counts.iter().for_each(|count| out.object_item(|out| out.member("n", count)));
            });
            out.member("counts", counts.as_slice());
            out.object_member("empty", |_| {});
            out.member("last", first);
        });

        let objects: Vec<_> = counts.iter().map(|count| json!({"n": count})).collect();
        let mut wanted = json!({"objects": objects, "counts": counts, "empty": {}, "last": first});
        if let Some(first) = first {
            wanted["first"] = first.into();
        }
        for (name, value) in entries {
            wanted["entries"][name] = value.into();
        }
        prop_assert_eq!(written.to_value().unwrap(), wanted);
    }

    #[test]
    fn raw_json_is_copied_as_it_is(json in json()) {
        let raw = RawJson::parse(json.clone()).unwrap();
        let written = Writer::object(0, |out| out.member("raw", raw));
        prop_assert_eq!(written.as_str(), format!("{{\"raw\":{}}}", json.trim()));
    }

    #[test]
    fn a_rope_holds_the_same_bytes_and_shares_long_texts(texts in vec((escaped(), 0..30_usize), 0..5)) {
        let texts: Vec<_> = texts.iter().map(|(text, times)| received(&text.repeat(*times))).collect();
        let members = |out: &mut Writer<'_>| {
            out.array_member("texts", |out| texts.iter().for_each(|text| out.item(text)));
        };
        let (rope, whole) = (Writer::rope(0, members), Writer::object(0, members));
        prop_assert_eq!(rope.len(), whole.as_bytes().len());
        prop_assert_eq!(rope.to_bytes(), whole.into_bytes());
        for long in texts.iter().map(Text::escaped).filter(|text| text.len() > 1000) {
            prop_assert!(rope.pieces().any(|piece| std::ptr::eq(piece, long)));
        }
    }

    #[test]
    fn a_float_keeps_its_value(number in any::<f64>()) {
        let document = Writer::value(number).document().unwrap();
        prop_assert_eq!(document.root().to::<f64>(), Some(number));
    }
}

#[test]
fn a_float_that_json_lacks_is_null() {
    assert_eq!(Writer::value([f64::NAN, f64::INFINITY].as_slice()).as_str(), "[null,null]");
}
