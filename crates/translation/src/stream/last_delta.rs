//! Reads a delta without parsing it, if it differs from the one before only in its text.
//!
//! Most servers send one such event for each token.

use bytes::Bytes;
use switchyard_protocol::{LlmResponseChunk as Chunk, Text};

/// Bounds what an open stream keeps beside the text of a delta.
const MOST_KEPT_BYTES: usize = 1024;

/// The frame of the last event, if that was a delta. It is copied, so that no read stays alive.
#[derive(Default)]
pub(super) struct LastDelta {
    /// Its chunk, without the text.
    chunk: Option<Chunk>,
    /// Up to the text, with its opening quote.
    before: Vec<u8>,
    /// From the text's closing quote up to the last brace. Anthropic pads each event there with a
    /// varying number of spaces, which are left out.
    after: Vec<u8>,
    /// From that brace on.
    end: Vec<u8>,
}

impl LastDelta {
    /// What `frame` means, if it is the last one with another text.
    #[inline]
    pub(super) fn read(&self, frame: &Bytes) -> Option<Chunk> {
        let chunk = self.chunk.as_ref().filter(|_| frame.starts_with(&self.before))?;
        let text = Text::of_string_at(frame, self.before.len() - 1).filter(|it| !it.is_empty())?;
        let rest = &frame[self.before.len() + text.escaped().len()..];
        let padding = rest.strip_prefix(&self.after[..])?.strip_suffix(&self.end[..])?;
        with_text(chunk, text).filter(|_| padding.iter().all(|byte| *byte == b' '))
    }

    pub(super) fn forget(&mut self) {
        self.chunk = None;
    }

    /// Keeps `frame`, if `chunk` is a delta whose text is a slice of it.
    pub(super) fn keep(&mut self, frame: &[u8], chunk: &Chunk) {
        let Some(text) = chunk.delta().map(Text::escaped) else { return };
        let Some(start) = text.first().and_then(|first| frame.element_offset(first)) else {
            return;
        };
        let (before, rest) = (&frame[..start], &frame[start + text.len()..]);
        let Some(brace) = rest.iter().rposition(|byte| *byte == b'}') else { return };
        if before.len() + rest.len() <= MOST_KEPT_BYTES {
            let padding = rest[..brace].iter().rev().take_while(|byte| **byte == b' ').count();
            before.clone_into(&mut self.before);
            rest[..brace - padding].clone_into(&mut self.after);
            rest[brace..].clone_into(&mut self.end);
            self.chunk = with_text(chunk, Text::default());
        }
    }
}

#[inline]
fn with_text(delta: &Chunk, text: Text) -> Option<Chunk> {
    match *delta {
        Chunk::TextDelta { index, .. } => Some(Chunk::TextDelta { index, text }),
        Chunk::ReasoningDelta { index, .. } => Some(Chunk::ReasoningDelta { index, text }),
        Chunk::ArgumentsDelta { index, .. } => Some(Chunk::ArgumentsDelta { index, text }),
        _ => None,
    }
}
