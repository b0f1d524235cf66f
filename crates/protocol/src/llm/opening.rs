//! The start of a stream, during which another target can still take over.

use futures_util::StreamExt;

use crate::{
    ErrorKind, LlmError, LlmResponseChunk, LlmResponseStream, LlmResponseStreamEvent, RawEvent,
};

/// A provider that sends more than this before any content is taken to have begun.
pub const MOST_OPENING_EVENTS: usize = 4096;
const MOST_OPENING_BYTES: usize = 4 << 20;

/// Reads up to the first content. Until then the caller has seen nothing, so a failure can be mended.
pub async fn read_opening(
    events: &mut LlmResponseStream,
) -> Result<Vec<LlmResponseStreamEvent>, LlmError> {
    let (mut held, mut bytes) = (Vec::new(), 0);
    while let Some(event) = events.next().await {
        let has_content = event.ends_opening()?;
        if let Some(RawEvent::Frame(frame)) = event.preservation().map(|preserved| &preserved.raw) {
            bytes += frame.len();
        }
        held.push(event);
        if has_content || held.len() >= MOST_OPENING_EVENTS || bytes >= MOST_OPENING_BYTES {
            return Ok(held);
        }
    }
    Err(LlmError::new(ErrorKind::Transport, "the provider's stream ended before any content"))
}

impl LlmResponseStreamEvent {
    /// Whether it has content. Fails with its error if it has only that.
    #[doc(hidden)]
    pub fn ends_opening(&self) -> Result<bool, LlmError> {
        let has_content = self.normalized().iter().any(LlmResponseChunk::is_content);
        match self.error() {
            Some(error) if !has_content => Err(error.clone()),
            _ => Ok(has_content),
        }
    }
}
