//! The words by which a framework tells its model that something failed.

use regex::Regex;
use switchyard_protocol::{Message, Role, Text};

use crate::algorithms::config::{ConfigError, ensure, regex};
use crate::algorithms::intent::start_of_turn;

/// A route's `failure_patterns`.
#[derive(Debug, Default)]
pub(crate) struct FailurePatterns(Vec<Regex>);

impl FailurePatterns {
    pub(crate) fn new(patterns: &[String]) -> Result<Self, ConfigError> {
        let compile = |(place, pattern): (usize, &String)| {
            let key = place.to_string();
            let pattern = regex(&key, pattern)?;
            ensure(!pattern.is_match(""), &key, "matches an empty text, and so any result")?;
            Ok(pattern)
        };
        let compiled: Result<_, ConfigError> = patterns.iter().enumerate().map(compile).collect();
        compiled.map(Self).map_err(|error| error.within("failure_patterns"))
    }

    pub(super) fn matches(&self, text: &Text) -> bool {
        !self.0.is_empty() && {
            let text = text.to_str();
            self.0.iter().any(|pattern| pattern.is_match(&text))
        }
    }

    /// The text of `message`, if a framework wrote it in the user's role to have a reply redone.
    pub(super) fn retry_in(&self, message: &Message) -> Option<Text> {
        if self.0.is_empty() || message.role != Role::User {
            return None;
        }
        Some(message.joined_text()).filter(|text| self.matches(text))
    }

    /// Where the user's turn starts. A framework's request for a retry starts none.
    pub(super) fn start_of_turn(&self, conversation: &[Message]) -> usize {
        let mut start = start_of_turn(conversation);
        // A framework may put an instruction ahead of its request.
        let opens_with_retry = |turn: &[Message]| {
            let opening = turn.iter().find(|message| !message.role.instructs());
            opening.is_some_and(|message| self.retry_in(message).is_some())
        };
        while start > 0 && opens_with_retry(&conversation[start..]) {
            start = start_of_turn(&conversation[..start]);
        }
        start
    }
}
