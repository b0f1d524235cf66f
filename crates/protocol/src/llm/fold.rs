//! From a stream's chunks to a whole reply, and back.

use std::collections::btree_map::{BTreeMap, Entry};
use std::mem::take;

use crate::json::TextBuilder;
use crate::{
    AggLlmResponse, Block, BlockKind, ErrorKind, LlmError, LlmResponseChunk as Chunk, ReplyStart,
    Text,
};

/// Gathers the chunks of a stream into a whole reply of at most [`MAX_BYTES`](Self::MAX_BYTES).
#[derive(Debug, Default)]
pub struct Fold {
    reply: AggLlmResponse,
    blocks: BTreeMap<usize, (Block, TextBuilder)>,
    bytes: usize,
    stopped: bool,
}

impl Fold {
    /// The largest reply that is gathered, far above any model's output limit.
    pub const MAX_BYTES: usize = 64 << 20;

    /// Adds one chunk. Fails with the chunk's own error, if it is one.
    pub fn push(&mut self, chunk: &Chunk) -> Result<(), LlmError> {
        match chunk {
            Chunk::Start(start) => {
                let ReplyStart { id, model, created, usage } = (**start).clone();
                self.reply = AggLlmResponse { id, model, created, usage, ..take(&mut self.reply) };
            }
            Chunk::Usage(usage) => self.reply.usage = Some(**usage),
            Chunk::Stop(stop) => (self.reply.stop, self.stopped) = ((**stop).clone(), true),
            Chunk::Error(error) => return Err(error.clone()),
            Chunk::End | Chunk::BlockEnd { .. } => {}
            _ => self.push_to_block(chunk)?,
        }
        if self.bytes > Self::MAX_BYTES {
            return Err(LlmError::oversized_reply());
        }
        Ok(())
    }

    /// The reply, or an error if the stream ended before the model had stopped.
    pub fn finish(self) -> Result<AggLlmResponse, LlmError> {
        if !self.stopped {
            return Err(LlmError::cut_stream());
        }
        let content = self.blocks.into_values().map(|(mut block, mut text)| {
            block.set_streamed(text.finish());
            block
        });
        Ok(AggLlmResponse { content: content.collect(), ..self.reply })
    }

    fn push_to_block(&mut self, chunk: &Chunk) -> Result<(), LlmError> {
        let Some(index) = chunk.index() else { return Ok(()) };
        self.bytes += match (chunk.delta(), chunk) {
            (Some(delta), _) => delta.escaped().len(),
            (None, Chunk::BlockStart { block, .. }) if **block == Block::text(Text::default()) => 0,
            // These are few, and their serde form covers whatever they may hold.
            (None, _) => serde_json::to_vec(chunk).map_or(0, |json| json.len()),
        };
        let (block, text) = match self.blocks.entry(index) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => match chunk.opened_block() {
                Some(mut block) => {
                    self.bytes += size_of::<Block>();
                    let text = TextBuilder::from(&block.take_streamed());
                    entry.insert((block, text))
                }
                None if chunk.delta().is_some() => {
                    let message =
                        format!("arguments arrived for block {index} before its tool call");
                    return Err(LlmError::new(ErrorKind::Decode, message));
                }
                None => return Ok(()),
            },
        };
        match chunk {
            Chunk::Citation { citation, .. } => block.citations.push((**citation).clone()),
            Chunk::Signature { signature, .. } => block.signature = Some(signature.clone()),
            Chunk::Extensions { extensions, .. } => block.extensions = Some(extensions.clone()),
            _ => {
                if let Some(delta) = chunk.delta() {
                    text.push(delta);
                }
            }
        }
        Ok(())
    }
}

impl LlmError {
    /// The error for a reply of more than [`Fold::MAX_BYTES`].
    #[doc(hidden)]
    pub fn oversized_reply() -> Self {
        Self::new(ErrorKind::Decode, "the reply is larger than 64 MiB")
    }

    /// The error for a stream that ended before the model had stopped.
    pub fn cut_stream() -> Self {
        Self::new(ErrorKind::Transport, "the provider's stream ended before the reply was complete")
    }
}

impl Chunk {
    /// The block that this chunk starts if it is the first with its index.
    pub fn opened_block(&self) -> Option<Block> {
        match self {
            Self::BlockStart { block, .. } => Some((**block).clone()),
            Self::TextDelta { .. } | Self::Citation { .. } => Some(Block::text(Text::default())),
            Self::RefusalDelta { .. } => Some(BlockKind::Refusal(Text::default()).into()),
            Self::ReasoningDelta { .. } | Self::Signature { .. } => {
                Some(Block::reasoning(Text::default()))
            }
            _ => None,
        }
    }
}

impl Block {
    /// The chunk that adds `text` to this block, if it is of a kind that arrives in deltas.
    pub fn delta(&self, index: usize, text: Text) -> Option<Chunk> {
        match self.kind {
            BlockKind::Text(_) => Some(Chunk::TextDelta { index, text }),
            BlockKind::Refusal(_) => Some(Chunk::RefusalDelta { index, text }),
            BlockKind::Reasoning(_) => Some(Chunk::ReasoningDelta { index, text }),
            BlockKind::ToolCall(_) => Some(Chunk::ArgumentsDelta { index, text }),
            _ => None,
        }
    }

    /// The chunks that open this block at `index`: an empty block, and then what it holds.
    pub fn into_chunks(mut self, index: usize) -> impl Iterator<Item = Chunk> {
        let text = self.take_streamed();
        let delta = if text.is_empty() { None } else { self.delta(index, text) };
        let citations = take(&mut self.citations).into_iter();
        let citations =
            citations.map(move |citation| Chunk::Citation { index, citation: Box::new(citation) });
        [Chunk::BlockStart { index, block: Box::new(self) }]
            .into_iter()
            .chain(delta)
            .chain(citations)
    }

    /// Takes the part that arrives in deltas.
    fn take_streamed(&mut self) -> Text {
        match &mut self.kind {
            BlockKind::Text(text) | BlockKind::Refusal(text) | BlockKind::Reasoning(text) => {
                take(text)
            }
            BlockKind::ToolCall(call) => take(&mut call.arguments).to_text(),
            _ => Text::default(),
        }
    }

    /// Sets the part that arrives in deltas.
    pub fn set_streamed(&mut self, streamed: Text) {
        match &mut self.kind {
            BlockKind::Text(text) | BlockKind::Refusal(text) | BlockKind::Reasoning(text) => {
                *text = streamed
            }
            BlockKind::ToolCall(call) => call.arguments = streamed.into(),
            _ => {}
        }
    }
}

impl AggLlmResponse {
    /// The chunks of a stream that folds into this reply.
    pub fn into_chunks(self) -> impl Iterator<Item = Chunk> + Send {
        let Self { id, model, created, content, stop, usage, .. } = self;
        let blocks = content.into_iter().enumerate();
        [Chunk::Start(Box::new(ReplyStart { id, model, created, usage }))]
            .into_iter()
            .chain(blocks.flat_map(|(index, block)| {
                block.into_chunks(index).chain([Chunk::BlockEnd { index }])
            }))
            .chain([Chunk::Stop(Box::new(stop)), Chunk::End])
    }
}
