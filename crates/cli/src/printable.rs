//! Makes the text of callers, providers and files safe to print: it cannot move the cursor, set the
//! clipboard or turn a line around.

use serde::Serialize;

/// `text` on one line.
pub(crate) fn line(text: &str) -> String {
    escaped(text, &[], |it| it.escape_default().to_string())
}

/// `text` with its line breaks and tabs.
pub(crate) fn lines(text: &str) -> String {
    escaped(&text.replace("\r\n", "\n"), &['\n', '\t'], |it| it.escape_default().to_string())
}

pub(crate) fn json(value: &impl Serialize) -> serde_json::Result<String> {
    Ok(json_text(&serde_json::to_string_pretty(value)?) + "\n")
}

/// JSON's own escapes leave out some controls. Those can only be within strings, where an escape
/// means the same.
pub(crate) fn json_text(json: &str) -> String {
    escaped(json, &['\n'], |it| format!("\\u{:04x}", u32::from(it)))
}

fn escaped(text: &str, allowed: &[char], escape: fn(char) -> String) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        let changes_layout = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if (character.is_control() || changes_layout) && !allowed.contains(&character) {
            safe += &escape(character);
        } else {
            safe.push(character);
        }
    }
    safe
}
