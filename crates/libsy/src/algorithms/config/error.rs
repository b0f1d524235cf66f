//! A mistake in an algorithm's settings.

use std::fmt;

use regex::Regex;

/// A setting that cannot be used: which key, why, and what to do.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct ConfigError {
    path: Vec<String>,
    problem: String,
    hint: Option<String>,
    others: Vec<ConfigError>,
}

impl ConfigError {
    /// A mistake at `key`. `problem` continues a sentence that starts with the key.
    pub fn new(key: &str, problem: impl Into<String>) -> Self {
        Self { path: vec![key.into()], problem: problem.into(), hint: None, others: Vec::new() }
    }

    /// Adds what to do about it.
    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// The same mistakes, as seen from the table that holds theirs under `key`.
    pub fn within(mut self, key: &str) -> Self {
        self.path.insert(0, key.into());
        self.others = self.others.into_iter().map(|other| other.within(key)).collect();
        self
    }

    /// The same mistake, at another name for its key.
    pub(crate) fn renamed(mut self, key: String) -> Self {
        self.path.pop();
        self.path.push(key);
        self
    }

    /// Fails with all of `mistakes`, if there are any.
    pub(crate) fn gather(mistakes: Vec<Self>) -> Result<(), Self> {
        mistakes.into_iter().reduce(Self::and).map_or(Ok(()), Err)
    }

    /// These mistakes, and then those of `later`.
    #[doc(hidden)]
    pub fn and(mut self, mut later: Self) -> Self {
        let rest = std::mem::take(&mut later.others);
        self.others.push(later);
        self.others.extend(rest);
        self
    }

    /// The keys that lead from the route's table to the one at fault, which may be missing.
    pub fn path(&self) -> &[String] {
        &self.path
    }

    /// What is wrong, in a sentence that names the key.
    pub fn message(&self) -> String {
        format!("`{}` {}", self.path.join("."), self.problem)
    }

    /// What to do, where the message does not say it.
    pub fn hint(&self) -> Option<&str> {
        self.hint.as_deref()
    }

    /// This mistake, and then the others that were found with it.
    pub fn all(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(&self.others)
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.all().map(|mistake| match mistake.hint() {
            Some(hint) => format!("{}; {hint}", mistake.message()),
            None => mistake.message(),
        });
        f.write_str(&lines.collect::<Vec<_>>().join("\n"))
    }
}

/// Fails at `key` unless `holds`.
pub(crate) fn ensure(holds: bool, key: &str, problem: &str) -> Result<(), ConfigError> {
    if holds { Ok(()) } else { Err(ConfigError::new(key, problem)) }
}

pub(crate) fn ensure_fraction(key: &str, value: f64) -> Result<(), ConfigError> {
    ensure((0.0..=1.0).contains(&value), key, &format!("must be from 0 to 1, not {value}"))
}

pub(crate) fn ensure_at_least(key: &str, value: u64, least: u64) -> Result<(), ConfigError> {
    ensure(value >= least, key, &format!("must be at least {least}, not {value}"))
}

pub(crate) fn ensure_not_blank(key: &str, text: Option<&str>) -> Result<(), ConfigError> {
    ensure(!text.is_some_and(|text| text.trim().is_empty()), key, "must not be blank")
}

pub(crate) fn ensure_distinct(key: &str, names: &[String]) -> Result<(), ConfigError> {
    match names.iter().enumerate().find(|(at, name)| names[..*at].contains(name)) {
        Some((_, name)) => Err(ConfigError::new(key, format!("lists `{name}` twice"))),
        None => Ok(()),
    }
}

/// The regular expression that is written at `key`.
pub(crate) fn regex(key: &str, pattern: &str) -> Result<Regex, ConfigError> {
    ensure_not_blank(key, Some(pattern))?;
    // In double quotes, TOML and Python both read `\b` as a backspace, which nobody means.
    if pattern.contains('\u{8}') {
        let hint = r"write the pattern in single quotes, so that `\b` keeps its backslash";
        return Err(ConfigError::new(key, "holds a backspace").with_hint(hint));
    }
    Regex::new(pattern).map_err(|error| {
        // The lines before the last repeat the pattern.
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        ConfigError::new(key, format!("is not a regular expression: {cause}"))
            .with_hint(r"put `\` before a mark such as `(` or `*` to mean the mark itself")
    })
}
