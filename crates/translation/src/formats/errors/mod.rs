//! Reads what providers say when they fail. Servers borrow each other's shapes and words, whatever
//! format they speak, so one reader serves all.
//!
//! `report` finds the message and the codes in a body. `spelling` and `vocabulary` reduce both to
//! terms and numbers, and `meaning` decides from those, with the help of `sizes` and `wait`.

mod meaning;
pub(crate) mod note;
mod report;
mod sizes;
mod spelling;
mod vocabulary;
mod wait;

use bytes::Bytes;
use switchyard_protocol::json::{Document, JsonError, Node};
use switchyard_protocol::{ErrorKind, FormatId, LlmError, Text};

use self::report::Report;

pub(crate) fn unreadable(cause: JsonError) -> LlmError {
    LlmError::new(ErrorKind::Decode, format!("the provider's reply cannot be read: {cause}"))
}

/// The error in an event or field that a stream names `error`, whatever its payload looks like.
#[cold]
pub(crate) fn announced(payload: Bytes) -> LlmError {
    match Document::parse(payload.clone()) {
        Ok(document) => read(document.root(), None),
        Err(_) => meaning::interpret(Report::of_text(&payload), None),
    }
}

pub(crate) fn from_http(format: &FormatId, status: u16, body: Bytes) -> LlmError {
    let status = if (400..600).contains(&status) { status } else { 502 };
    if let Ok(document) = Document::parse(body.clone()) {
        return read(document.root(), Some(status)).with_body(format.clone(), body);
    }
    // Some servers frame the refusal of a streamed request as an event.
    let data = body.split(|byte| *byte == b'\n').find_map(|line| line.strip_prefix(b"data:"));
    if let Some(Ok(document)) = data.map(|data| Document::parse(body.slice_ref(data))) {
        return read(document.root(), Some(status));
    }
    meaning::interpret(Report::of_text(&body), Some(status))
        .with_context(&format!("the provider answered HTTP {status}"))
}

/// Whether [`reported`] reads the member with this name.
#[inline(always)]
pub(super) fn may_hold_error(name: Node<'_>) -> bool {
    name.is("error") || name.is("base_resp")
}

/// The error in a reply or event that came with a successful status, if it holds one.
#[inline]
pub(super) fn reported(payload: Node<'_>) -> Result<(), LlmError> {
    // Some servers send an empty error with everything.
    let is_filled = |value: Node<'_>| !matches!(value.raw().as_bytes(), b"null" | b"\"\"" | b"0");
    let says_something = |error: &Node<'_>| match error.to::<Text>() {
        Some(message) => !message.is_empty(),
        None => error.members().any(|(_, value)| is_filled(value)),
    };
    if let Some(error) = payload.peek("error").filter(says_something) {
        return Err(read(error, None));
    }
    // MiniMax has a status of its own, which is 0 for success.
    match payload.peek("base_resp") {
        Some(outcome) if outcome.peek("status_code").is_some_and(is_filled) => {
            Err(read(outcome, None))
        }
        _ => Ok(()),
    }
}

/// Reads an error object, a string in its place, or a body that holds either.
#[cold]
pub(super) fn read(error: Node<'_>, status: Option<u16>) -> LlmError {
    meaning::interpret(Report::of_json(error), status)
}
