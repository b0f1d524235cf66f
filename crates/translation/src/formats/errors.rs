//! Reads what providers say when they fail. Servers borrow each other's shapes and words, whatever
//! format they speak, so one reader serves all.

use bytes::Bytes;
use switchyard_protocol::json::{Document, JsonError, Node};
use switchyard_protocol::{ErrorKind, FormatId, LlmError, Overflow, Text};

const MAX_MESSAGE_CHARS: usize = 4000;

/// Values of `code` and `type` that say more than the status does.
const CODES: &[(ErrorKind, &[&str])] = &[
    (ErrorKind::ContextOverflow, &["context_length_exceeded", "exceed_context_size_error"]),
    (ErrorKind::OutOfCredit, &["insufficient_quota", "billing_error"]),
    (ErrorKind::ReasoningRejected, &["invalid_encrypted_content"]),
    (ErrorKind::ContentPolicy, &["content_policy_violation", "content_filter"]),
];

/// Values of `code` and `type` that stand in for the status inside a stream.
const CLASSES: &[(ErrorKind, &[&str])] = &[
    (ErrorKind::RateLimited, &["rate_limit_error", "rate_limit_exceeded", "slow_down"]),
    (ErrorKind::Overloaded, &["overloaded_error", "server_is_overloaded"]),
    (ErrorKind::Authentication, &["authentication_error", "invalid_api_key"]),
    (ErrorKind::Permission, &["permission_error"]),
    (ErrorKind::NotFound, &["not_found_error", "model_not_found"]),
    (ErrorKind::TooLarge, &["request_too_large"]),
    (ErrorKind::InvalidRequest, &["invalid_request_error", "invalid_prompt"]),
];

/// Words of a refused request, in lower case.
const PHRASES: &[(ErrorKind, &[&str])] = &[
    (ErrorKind::RateLimited, &["rate limit", "tokens per min", "too many requests"]),
    (
        ErrorKind::ContextOverflow,
        &[
            "prompt is too long",
            "prompt too long",
            "input is too long",
            "context length",
            "context window",
            "context limit",
            "available context size",
            "maximum input length",
            "maximum prompt length",
            "exceeded model token limit",
            "maximum allowed input length",
            "exceeds the maximum allowed length",
            "maximum number of tokens",
            "input tokens exceed the configured limit",
            "reduce the length of the",
        ],
    ),
    (
        ErrorKind::ReasoningRejected,
        &[
            "invalid `signature`",
            "invalid signature in thinking",
            "invalid `data` in `redacted_thinking`",
            "bound to a different conversation",
            "blocks in the latest assistant message cannot be modified",
            "encrypted content",
            "thought signature is not valid",
            "corrupted thought signature",
        ],
    ),
    (ErrorKind::OutOfCredit, &["credit balance is too low"]),
];

/// Words that say what happened, whatever status a server gives them.
const SURE_PHRASES: &[(ErrorKind, &[&str])] = &[
    (
        ErrorKind::ContextOverflow,
        &[
            "input length exceeds the context length",
            "exceeds the available context size",
            "context size has been exceeded",
        ],
    ),
    (ErrorKind::ReasoningRejected, &["item with id 'rs_"]),
];

/// The words that name the output limit, and those before its highest value.
const OUTPUT_MAXIMA: &[(&str, &str)] = &[
    ("is too large", "supports at most "),
    ("maximum allowed number of output tokens", " > "),
    ("maximum value for `max_", "less than or equal to `"),
    ("valid range of max_tokens", "[1, "),
];

/// The words before the prompt's size and before the window's, in each server's message.
const OVERFLOW_SIZES: &[(&str, &str)] = &[
    ("too long: ", " > "),
    ("context limit: ", " > "),
    ("your request has ", "context length is "),
    ("prompt contains at least ", "context length is "),
    ("prompt contains ", "context length is "),
    ("request contains ", "prompt length is "),
    ("resulted in ", "context length is "),
    ("request (", "context size ("),
    ("token count (", "allowed ("),
];

pub(crate) fn unreadable(cause: JsonError) -> LlmError {
    LlmError::new(ErrorKind::Decode, format!("the provider's reply cannot be read: {cause}"))
}

/// The error in an event or field that a stream names `error`, whatever its payload looks like.
#[cold]
pub(crate) fn announced(payload: Bytes) -> LlmError {
    match Document::parse(payload.clone()) {
        Ok(document) => read(document.root().peek("error").unwrap_or(document.root()), None),
        Err(_) => classify(String::from_utf8_lossy(&payload).trim().to_owned(), &[], None),
    }
}

pub(crate) fn from_http(format: &FormatId, status: u16, body: Bytes) -> LlmError {
    let status = if (400..600).contains(&status) { status } else { 502 };
    match Document::parse(body.clone()) {
        Ok(document) => {
            // Gemini wraps its error in an array.
            let root = document.root().items().next().unwrap_or(document.root());
            read(root.peek("error").unwrap_or(root), Some(status)).with_body(format.clone(), body)
        }
        Err(_) => {
            let text = String::from_utf8_lossy(&body);
            classify(
                format!("the provider answered HTTP {status}: {}", text.trim()),
                &[],
                Some(status),
            )
        }
    }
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
    match payload.peek("error").filter(says_something) {
        Some(error) => Err(read(error, None)),
        None => Ok(()),
    }
}

/// Reads an error object, or a string in its place.
#[cold]
pub(super) fn read(error: Node<'_>, status: Option<u16>) -> LlmError {
    let said = ["message", "detail"].iter().find_map(|name| error.peek(name)).unwrap_or(error);
    let mut message = said
        .to::<String>()
        .filter(|message| !message.is_empty())
        .unwrap_or_else(|| error.raw().as_str().to_owned());
    let code = error.find::<String>("code").filter(|code| !code.is_empty());
    let metadata = error.peek("metadata");
    // OpenRouter's own message only says that the provider behind it failed.
    if let Some(cause) = metadata.and_then(|metadata| metadata.find::<String>("raw")) {
        message = format!("{message}: {cause}");
    }
    let nested = metadata.and_then(|metadata| metadata.find("error_type"));
    let names: Vec<String> =
        [code.clone(), nested, error.find("type")].into_iter().flatten().collect();
    let numeric = ["code", "status_code"]
        .iter()
        .find_map(|name| error.find::<u64>(name))
        .filter(|code| (400..600).contains(code));

    let mut read = classify(message, &names, status.or(numeric.map(|code| code as u16)));
    if let (Some(prompt_tokens), Some(window)) =
        (error.find("n_prompt_tokens"), error.find("n_ctx"))
    {
        read = read.with_overflow(Overflow { prompt_tokens, window });
    }
    if let Some(code) = code {
        read = read.with_code(code);
    }
    match error.find::<String>("param") {
        Some(param) => read.with_param(param),
        None => read,
    }
}

fn classify(message: String, names: &[String], status: Option<u16>) -> LlmError {
    let message: String = message.chars().take(MAX_MESSAGE_CHARS).collect();
    let words = message.to_lowercase();
    let by_name = |table: &[(ErrorKind, &[&str])]| {
        names
            .iter()
            .find_map(|name| table.iter().find(|(_, known)| known.contains(&name.as_str())))
            .map(|(kind, _)| *kind)
    };
    let by_phrase = |table: &[(ErrorKind, &[&str])]| {
        let is_said = |phrase: &&str| words.contains(phrase);
        table.iter().find(|(_, phrases)| phrases.iter().any(is_said)).map(|(kind, _)| *kind)
    };
    let class = status.map(ErrorKind::from_status).or_else(|| by_name(CLASSES));
    // Most words only refine a refusal. Any failure may mention a context window in passing.
    let refined = by_phrase(PHRASES).filter(|kind| match class {
        Some(ErrorKind::InvalidRequest | ErrorKind::TooLarge) => *kind != ErrorKind::RateLimited,
        class => class.is_none(),
    });
    let kind = by_name(CODES).or_else(|| by_phrase(SURE_PHRASES)).or(refined).or(class);

    let mut error = LlmError::new(kind.unwrap_or(ErrorKind::Provider), message);
    if let Some(status) = status {
        error = error.with_status(status);
    }
    match (error.kind(), overflow_sizes(&words), output_maximum(&words)) {
        (ErrorKind::ContextOverflow, Some(sizes), _) => error.with_overflow(sizes),
        (ErrorKind::InvalidRequest, _, Some(limit)) => error.with_max_output_tokens(limit),
        _ => error,
    }
}

fn overflow_sizes(words: &str) -> Option<Overflow> {
    let after = |lead| number_after(words, lead);
    let named = OVERFLOW_SIZES.iter().find_map(|(prompt, window)| {
        Some(Overflow { prompt_tokens: after(prompt)?, window: after(window)? })
    });
    // "You requested N tokens (… M in the completion)", where the prompt may come in several parts.
    named.or_else(|| {
        let total = after("you requested about ").or_else(|| after("you requested "))?;
        let output = [" in the completion", " in the output"]
            .iter()
            .find_map(|tail| words.split_once(tail)?.0.rsplit([' ', '(']).next()?.parse().ok());
        let prompt_tokens = total.checked_sub(output.unwrap_or(0))?;
        Some(Overflow { prompt_tokens, window: after("context length is ")? })
    })
}

fn output_maximum(words: &str) -> Option<u64> {
    let (_, lead) = OUTPUT_MAXIMA.iter().find(|(about, _)| words.contains(about))?;
    number_after(words, lead)
}

fn number_after(words: &str, lead: &str) -> Option<u64> {
    words.split_once(lead)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
