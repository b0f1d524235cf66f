//! Edits a reply's text, wherever its deltas happen to cut it.

use std::mem::take;

use futures_util::StreamExt;

use crate::{
    AggLlmResponse, BlockKind, Fold, LlmError, LlmResponse, LlmResponseChunk as Chunk,
    LlmResponseStreamEvent as Event, Text,
};

/// How much text an edit sees at once. A stream's text is held back until its unit is whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TextUnit {
    /// Up to and including the next white space.
    Word,
    /// Up to and including the next line break.
    Line,
    /// A whole text block.
    Block,
}

impl TextUnit {
    fn ends_at(self, character: char) -> bool {
        match self {
            Self::Word => character.is_whitespace(),
            Self::Line => character == '\n',
            Self::Block => false,
        }
    }
}

impl LlmResponse {
    /// Puts each `unit` of the reply's text through `edit`, with the same result whether it is whole
    /// or streamed. Reasoning and tool calls stay as they are.
    ///
    /// The provider's own bytes are never replayed, since they may hold text that `edit` has not
    /// seen, such as a second choice.
    ///
    /// ```
    /// use switchyard_protocol::{LlmResponse, TextUnit, text_response};
    ///
    /// let reply = LlmResponse::from(text_response(None, "The key is sk-123."));
    /// let reply = reply.edit_text(TextUnit::Word, |word| word.replace("sk-123", "hidden"));
    /// # let reply = futures_executor::block_on(reply.into_agg()).unwrap();
    /// # assert_eq!(reply.joined_text(), "The key is hidden.");
    /// ```
    pub fn edit_text(
        self,
        unit: TextUnit,
        edit: impl FnMut(&str) -> String + Send + 'static,
    ) -> Self {
        let (mut editor, mut edit) = (TextEditor::new(unit), edit);
        match self {
            Self::Agg(mut reply) => {
                editor.edit_whole(&mut reply, &mut edit);
                Self::Agg(reply)
            }
            Self::Stream(events) => {
                Self::Stream(events.map(move |event| editor.edit_event(event, &mut edit)).boxed())
            }
        }
    }
}

type Edit<'a> = &'a mut dyn FnMut(&str) -> String;

/// The state of editing one reply.
#[derive(Debug)]
pub struct TextEditor {
    unit: TextUnit,
    /// The block that `held` belongs to.
    index: usize,
    /// The start of a unit. If the stream fails it is never sent, since the edit has not seen it whole.
    held: String,
    half_character: Option<Text>,
}

impl TextEditor {
    /// An editor that hands over one `unit` at a time.
    pub fn new(unit: TextUnit) -> Self {
        Self { unit, index: 0, held: String::new(), half_character: None }
    }

    /// Edits a whole reply.
    pub fn edit_whole(&self, reply: &mut AggLlmResponse, edit: Edit<'_>) {
        reply.preservation = Default::default();
        for block in &mut reply.content {
            let BlockKind::Text(text) = &mut block.kind else { continue };
            let edited = self.edit_units(&text.to_str(), edit);
            if edited != text.to_str() {
                *text = edited.into();
                // Unknown members may say the text again, as Gemini's grounding does.
                reply.extensions = None;
            }
            block.citations.iter_mut().for_each(|citation| citation.range = None);
        }
    }

    /// Edits the next event of a stream.
    pub fn edit_event(&mut self, event: Event, edit: Edit<'_>) -> Event {
        let mut edited = Vec::new();
        for chunk in event.normalized() {
            match chunk {
                Chunk::BlockStart { index, block } if block.as_text().is_some() => {
                    for chunk in block.clone().into_chunks(*index) {
                        self.edit_chunk(chunk, edit, &mut edited);
                    }
                }
                _ => self.edit_chunk(chunk.clone(), edit, &mut edited),
            }
        }
        if self.held.len() > Fold::MAX_BYTES {
            self.held = String::new();
            return LlmError::oversized_reply().into();
        }
        Event::new(edited)
    }

    fn edit_chunk(&mut self, mut chunk: Chunk, edit: Edit<'_>, out: &mut Vec<Chunk>) {
        let ends_block = match &chunk {
            Chunk::Stop(_) | Chunk::End => true,
            Chunk::BlockEnd { index } => *index == self.index,
            Chunk::BlockStart { index, .. }
            | Chunk::TextDelta { index, .. }
            | Chunk::RefusalDelta { index, .. }
            | Chunk::ReasoningDelta { index, .. } => *index != self.index,
            _ => false,
        };
        if ends_block {
            self.held.extend(self.half_character.take().map(|half| half.to_string()));
            if !self.held.is_empty() {
                let text = edit(&take(&mut self.held)).into();
                out.push(Chunk::TextDelta { index: self.index, text });
            }
        }
        match &mut chunk {
            Chunk::TextDelta { index, text } => {
                self.index = *index;
                *text = self.whole_units(text, edit);
            }
            // A range counts characters of the text as it was.
            Chunk::Citation { citation, .. } => citation.range = None,
            _ => {}
        }
        out.push(chunk);
    }

    /// Adds `delta` to what is held, and returns the edit of the units that are then whole.
    fn whole_units(&mut self, delta: &Text, edit: Edit<'_>) -> Text {
        let half = self.half_character.take();
        let mut joined = Text::join(half.iter().chain([delta]), "");
        self.half_character = joined.take_half_character();
        let joined = joined.to_str();
        let rest = joined.rsplit(|it| self.unit.ends_at(it)).next().unwrap_or_default();
        let ending = &joined[..joined.len() - rest.len()];
        let whole = if ending.is_empty() { String::new() } else { take(&mut self.held) + ending };
        self.held.push_str(rest);
        self.edit_units(&whole, edit).into()
    }

    fn edit_units(&self, text: &str, edit: Edit<'_>) -> String {
        text.split_inclusive(|it| self.unit.ends_at(it)).map(edit).collect()
    }
}
