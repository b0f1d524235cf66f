//! Typed reading, and the members that were left unread.

use serde_json::json;
use switchyard_protocol::{Text, WireFormat};

use crate::generate::parse;

#[test]
fn an_error_names_the_field() {
    let document = parse(r#"{"messages": [{"role": "user"}, {"role": 7}], "tools": {}}"#);
    let root = document.root();
    let second = root.list("messages").unwrap().nth(1).unwrap();

    let wrong = second.required::<Text>("role").unwrap_err();
    assert_eq!(wrong.path(), Some("messages[1].role"));
    assert_eq!(wrong.to_string(), "`messages[1].role` must be a string, not the number 7");
    let missing = second.required::<Text>("content").unwrap_err();
    assert_eq!(missing.to_string(), "`messages[1].content` is required");
    assert_eq!(root.list("tools").err().unwrap().path(), Some("tools"));
    assert_eq!(root.array().unwrap_err().to_string(), "the body must be an array, not an object");
}

#[test]
fn null_is_absent_and_the_last_of_two_members_counts() {
    let document = parse(r#"{"gone": 1, "gone": null, "n": 1, "\u006e": 2}"#);
    assert_eq!(document.root().optional::<u64>("gone"), Ok(None));
    assert_eq!(document.root().optional::<u64>("n"), Ok(Some(2)));
}

#[test]
fn a_count_is_read_as_it_is_or_not_at_all() {
    let count = |json: &str| parse(json).root().to::<u64>();
    assert_eq!(["1024", "1024.0", "1.024e3"].map(count), [Some(1024); 3]);
    assert_eq!(count("18446744073709551615"), Some(u64::MAX));
    for json in ["-1", "1.5", "\"1\"", "18446744073709551616", "1e30", "1e999"] {
        assert_eq!(count(json), None, "{json}");
    }
}

#[test]
fn unread_members_are_collected_with_their_format() {
    let document = parse(r#"{"read": 1, "peeked": 2, "new": null, "inner": {"read": 3, "x": 4}}"#);
    let (root, format) = (document.root(), WireFormat::OpenAiChat.id());
    root.get("read").unwrap();
    root.peek("peeked").unwrap();
    root.enter("inner").unwrap().unwrap().get("read").unwrap();

    assert_eq!(
        serde_json::to_value(root.unread(&format)).unwrap(),
        json!({
            "format": "openai_chat",
            "members": {"peeked": 2, "new": null},
            "within": {"inner": {"x": 4}},
        })
    );
    assert_eq!(parse("{}").root().unread(&format), None);
}

#[test]
fn text_is_a_slice_of_the_body_until_it_is_detached() {
    let document = parse(r#"{"say": "two\nlines"}"#);
    let in_body = |text: &Text| document.bytes().as_ptr_range().contains(&text.escaped().as_ptr());
    let text: Text = document.root().required("say").unwrap();
    assert!(in_body(&text) && in_body(&text.clone()));
    assert!(!in_body(&text.detached()));
}
