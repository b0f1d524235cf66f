//! Hides what may be a secret in the lines that a report quotes, since reports end up in logs.
//!
//! It reads text and not TOML, because a file with a mistake may not parse.

use switchyard_llm_client::names_a_secret;

const SIGNS: &[&str] =
    &["key", "auth", "secret", "token", "password", "cookie", "proxy", "url", "headers"];

/// `text` with stars over whatever may be a secret. Offsets hold.
pub(super) fn masked(text: &str) -> String {
    let (mut in_secret_table, mut unclosed) = (false, Unclosed::default());
    let mask_line = |line: &str| {
        let start = match table_name(line) {
            Some(name) => {
                in_secret_table = name == "keys" || name.ends_with("headers");
                unclosed = Unclosed::default();
                start_of_secret(line)
            }
            None if unclosed.is_any() => Some(0),
            None if in_secret_table => start_of_value(line, 0),
            None => start_of_secret(line),
        };
        // Any later argument of a command may be a secret.
        if start.is_some() || line.contains("command") {
            unclosed.count(line);
        }
        let (open, secret) = line.split_at(start.unwrap_or(line.len()));
        let stars = secret.chars().map(|c| if c.is_ascii_alphanumeric() { '*' } else { c });
        open.chars().chain(stars).collect::<String>()
    };
    text.split_inclusive('\n').map(mask_line).collect()
}

/// What a secret value has opened, and so goes on in the next line.
#[derive(Default)]
struct Unclosed {
    brackets: usize,
    long_string: bool,
}

impl Unclosed {
    fn is_any(&self) -> bool {
        self.brackets > 0 || self.long_string
    }

    fn count(&mut self, line: &str) {
        self.brackets += line.matches(['[', '{']).count();
        self.brackets = self.brackets.saturating_sub(line.matches([']', '}']).count());
        self.long_string ^= (line.matches("\"\"\"").count() + line.matches("'''").count()) % 2 == 1;
    }
}

/// The name in a line such as `[targets.big]`.
fn table_name(line: &str) -> Option<&str> {
    let (name, _) = line.trim_start().strip_prefix('[')?.split_once(']')?;
    let name = name.trim_start_matches('[').trim();
    name.starts_with(|c: char| c.is_ascii_lowercase()).then_some(name)
}

/// Where the first value after `from` begins. People who are used to YAML write a colon for `=`.
fn start_of_value(line: &str, from: usize) -> Option<usize> {
    Some(from + line[from..].find(['=', ':'])? + 1)
}

fn start_of_secret(line: &str) -> Option<usize> {
    let lower = line.to_ascii_lowercase();
    let first_name = line.split(['=', ':']).next().unwrap_or_default().trim();
    let sign = match names_a_secret(first_name) {
        true => Some(0),
        false => SIGNS.iter().filter_map(|sign| lower.find(sign)).min(),
    };
    // A URL's login or query may be a secret under any key. In a command, no `=` need come before one.
    let has_login_or_query =
        line.split_once("://").is_some_and(|(_, rest)| rest.contains(['@', '?']));
    if has_login_or_query || (sign.is_some() && lower.contains("command")) {
        return Some(start_of_value(line, 0).unwrap_or(0));
    }
    let start = start_of_value(line, sign?)?;
    let (name, value) = (line[..start - 1].trim(), &line[start..]);
    let is_plain_url =
        name == "base_url" && !value.contains(['?', '@', '=']) && !value.contains("://:");
    let is_variable = name.contains("_env") && !value.contains(|c: char| c.is_ascii_lowercase());
    (!is_plain_url && !is_variable).then_some(start)
}
