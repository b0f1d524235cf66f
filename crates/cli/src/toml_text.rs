//! Names and values as a config file spells them.

use serde_json::Value;

/// TOML spells a string as JSON does, but for one control character that JSON leaves bare.
pub(crate) fn quoted(text: &str) -> String {
    Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}

/// `name`, in quotes if it needs them.
pub(crate) fn key(name: &str) -> String {
    let needs_quotes = name.is_empty() || !name.chars().all(is_bare);
    if needs_quotes { quoted(name) } else { name.to_owned() }
}

/// Whether a key may hold `character` without quotes.
pub(crate) fn is_bare(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

/// `json`, which holds no null, on one line.
pub(crate) fn value(json: &Value) -> String {
    match json {
        Value::String(text) => quoted(text),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(value)).join(", ")),
        Value::Object(members) => {
            let members = members.iter().map(|(name, it)| format!("{} = {}", key(name), value(it)));
            format!("{{ {} }}", Vec::from_iter(members).join(", "))
        }
        other => other.to_string(),
    }
}
