//! Holds the scanner to `serde_json`. The `json` fuzz target includes this file too.

use serde_json::Value;
use serde_json::value::RawValue;
use switchyard_protocol::json::{Document, MAX_DEPTH, Node};

/// Panics unless both accept or both reject `bytes`, and read the same value from them.
pub(crate) fn assert_agrees(bytes: &[u8]) {
    // A `RawValue` is checked for syntax alone: like ours, it may hold `\ud83d` or `1e999`.
    let theirs = str::from_utf8(bytes).ok().and_then(|s| serde_json::from_str::<&RawValue>(s).ok());
    match (Document::parse(bytes.to_vec().into()), theirs) {
        (Ok(ours), Some(theirs)) => {
            assert_eq!(ours.root().raw().as_str(), theirs.get());
            let read = tree(ours.root());
            if let Ok(value) = serde_json::from_slice::<Value>(bytes) {
                assert_eq!(read, value);
            }
        }
        (Err(_), None) => {}
        (Err(error), Some(_)) => {
            let openings = bytes.iter().filter(|byte| b"[{".contains(byte)).count();
            let too_deep = openings > MAX_DEPTH && error.to_string().contains("levels deep");
            assert!(too_deep, "refused {}: {error}", bytes.escape_ascii());
        }
        (Ok(_), None) => panic!("accepted {}", bytes.escape_ascii()),
    }
}

fn tree(node: Node<'_>) -> Value {
    if node.is_object() {
        node.members().map(|(name, value)| (name.to::<String>().unwrap(), tree(value))).collect()
    } else if node.is_array() {
        node.items().map(tree).collect()
    } else if let Some(string) = node.to::<String>() {
        string.into()
    } else {
        node.raw().to_value().unwrap_or_default()
    }
}
