//! Reads what providers say when they fail. Servers borrow each other's shapes and words, whatever
//! format they speak, so one reader serves all.

use bytes::Bytes;
use switchyard_protocol::json::{Document, JsonError, Node};
use switchyard_protocol::{ErrorKind, FormatId, LlmError, Overflow};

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
            "encrypted content",
            "thought signature is not valid",
            "corrupted thought signature",
        ],
    ),
    (ErrorKind::OutOfCredit, &["credit balance is too low"]),
];

/// The words before the prompt's size and before the window's, in each server's message.
const OVERFLOW_SIZES: &[(&str, &str)] = &[
    ("too long: ", " > "),
    ("context limit: ", " > "),
    ("tokens (", "context length is "),
    ("resulted in ", "context length is "),
    ("request (", "context size ("),
    ("token count (", "allowed ("),
];

pub(crate) fn unreadable(cause: JsonError) -> LlmError {
    LlmError::new(ErrorKind::Decode, format!("the provider's reply cannot be read: {cause}"))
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
    match payload
        .peek("error")
        .filter(|error| error.members().next().is_some() || error.to::<String>().is_some())
    {
        Some(error) => Err(read(error, None)),
        None => Ok(()),
    }
}

/// Reads an error object, or a string in its place.
#[cold]
pub(super) fn read(error: Node<'_>, status: Option<u16>) -> LlmError {
    let said = ["message", "detail"].iter().find_map(|name| error.peek(name)).unwrap_or(error);
    let message = said
        .to::<String>()
        .filter(|message| !message.is_empty())
        .unwrap_or_else(|| error.raw().as_str().to_owned());
    let code = error.find::<String>("code").filter(|code| !code.is_empty());
    let nested = error.peek("metadata").and_then(|metadata| metadata.find("error_type"));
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
    let class = status.map(ErrorKind::from_status).or_else(|| by_name(CLASSES));
    let by_phrase =
        PHRASES.iter().find(|(_, phrases)| phrases.iter().any(|phrase| words.contains(phrase)));
    // Words only refine a refusal. Any failure may mention a context window in passing.
    let by_phrase = by_phrase.map(|(kind, _)| *kind).filter(|kind| match class {
        Some(ErrorKind::InvalidRequest | ErrorKind::TooLarge) => *kind != ErrorKind::RateLimited,
        class => class.is_none(),
    });
    let kind = by_name(CODES).or(by_phrase).or(class).unwrap_or(ErrorKind::Provider);

    let mut error = LlmError::new(kind, message);
    if let Some(status) = status {
        error = error.with_status(status);
    }
    match overflow_sizes(&words).filter(|_| kind == ErrorKind::ContextOverflow) {
        Some(sizes) => error.with_overflow(sizes),
        None => error,
    }
}

fn overflow_sizes(words: &str) -> Option<Overflow> {
    let number_after = |lead: &str| {
        words.split_once(lead)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    };
    OVERFLOW_SIZES.iter().find_map(|(prompt, window)| {
        Some(Overflow { prompt_tokens: number_after(prompt)?, window: number_after(window)? })
    })
}
