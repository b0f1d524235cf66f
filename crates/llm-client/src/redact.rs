//! Takes keys out of whatever a provider sends back.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue};
use memchr::memmem::Finder;
use switchyard_protocol::LlmError;

pub(crate) const MARK: &str = "[REDACTED]";
/// Local servers are given keys such as `none` or `ollama`, which an answer may well contain.
const SHORTEST_IN_ANSWERS: usize = 12;
const SHORTEST_IN_ERRORS: usize = 4;

const SECRET_WORDS: &[&str] = &[
    "key",
    "token",
    "secret",
    "auth",
    "authorization",
    "cookie",
    "password",
    "passwd",
    "passphrase",
    "credential",
    "bearer",
    "jwt",
    "signature",
];
/// Words that hold one of those by chance, or that tell something about a secret.
const PLAIN_WORDS: &[&str] = &[
    "author",
    "authority",
    "keyword",
    "keywords",
    "tokens",
    "tokenizer",
    "type",
    "method",
    "mode",
    "provider",
    "version",
    "name",
    "budget",
    "limit",
    "monkey",
    "portkey",
];

/// Whether a header or query parameter of this name is likely to hold a credential.
pub fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let mut words = name.rsplit(|c: char| !c.is_ascii_alphanumeric());
    // The last word says what the value is. An earlier one may be a product's name, as Portkey's is.
    let last = words.next().unwrap_or_default();
    let is_secret_word = |word: &str| SECRET_WORDS.contains(&word) || word == "apikey";
    !PLAIN_WORDS.contains(&last)
        && (SECRET_WORDS.iter().any(|word| last.contains(word)) || words.any(is_secret_word))
}

#[derive(Clone, Default)]
pub(crate) struct Secrets(Arc<Vec<Finder<'static>>>);

impl Secrets {
    /// These secrets and `values`. Of a value such as `Bearer x`, the last word is the secret.
    pub(crate) fn and<'a>(&self, values: impl IntoIterator<Item = &'a str>) -> Self {
        let secrets = values.into_iter().filter_map(|value| value.split_whitespace().last());
        let is_new = |secret: &&str| self.0.iter().all(|known| known.needle() != secret.as_bytes());
        let mut secrets = secrets.filter(is_new).peekable();
        if secrets.peek().is_none() {
            return self.clone();
        }
        let mut finders = Vec::clone(&self.0);
        for secret in secrets {
            finders.push(Finder::new(secret).into_owned());
            if secret.contains('/') {
                // Some JSON writers escape slashes.
                finders.push(Finder::new(&secret.replace('/', "\\/")).into_owned());
            }
        }
        Self(finders.into())
    }

    pub(crate) fn redact_error(&self, body: Bytes) -> Bytes {
        self.at_least(SHORTEST_IN_ERRORS).fold(body, replace)
    }

    pub(crate) fn redact_message(&self, error: LlmError) -> LlmError {
        let message = self.redact_error(error.message().to_owned().into());
        error.with_message(String::from_utf8_lossy(&message))
    }

    pub(crate) fn redact_answer(&self, body: Bytes) -> Bytes {
        self.at_least(SHORTEST_IN_ANSWERS).fold(body, replace)
    }

    pub(crate) fn redact_headers(&self, headers: &mut HeaderMap) {
        for value in headers.values_mut() {
            if self
                .at_least(SHORTEST_IN_ANSWERS)
                .any(|secret| secret.find(value.as_bytes()).is_some())
            {
                let redacted = self.redact_answer(Bytes::copy_from_slice(value.as_bytes()));
                *value = HeaderValue::from_maybe_shared(redacted)
                    .unwrap_or(HeaderValue::from_static(""));
            }
        }
    }

    /// Redacts the next piece of a body. An end that may begin a secret waits in `held`.
    pub(crate) fn redact_piece(&self, held: &mut Bytes, mut piece: Bytes) -> Bytes {
        if !held.is_empty() {
            piece = [std::mem::take(held), piece].concat().into();
        }
        piece = self.redact_answer(piece);
        // No secret holds a line break, so a whole event never waits.
        if !piece.ends_with(b"\n") {
            let begun =
                self.at_least(SHORTEST_IN_ANSWERS).map(Finder::needle).filter_map(|secret| {
                    (1..secret.len()).rev().find(|length| piece.ends_with(&secret[..*length]))
                });
            if let Some(length) = begun.max() {
                *held = piece.split_off(piece.len() - length);
            }
        }
        piece
    }

    fn at_least(&self, length: usize) -> impl Iterator<Item = &Finder<'static>> {
        self.0.iter().filter(move |secret| secret.needle().len() >= length)
    }
}

fn replace(text: Bytes, secret: &Finder<'_>) -> Bytes {
    if secret.find(&text).is_none() {
        return text;
    }
    let (mut redacted, mut from) = (Vec::with_capacity(text.len()), 0);
    for at in secret.find_iter(&text) {
        redacted.extend_from_slice(&text[from..at]);
        redacted.extend_from_slice(MARK.as_bytes());
        from = at + secret.needle().len();
    }
    redacted.extend_from_slice(&text[from..]);
    redacted.into()
}
