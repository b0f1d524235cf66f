//! Turns a provider's chunks into those that the caller's own provider would have sent.

use std::collections::BTreeMap;
use std::mem::replace;
use std::sync::Arc;

use switchyard_protocol::json::{Document, TextBuilder};
use switchyard_protocol::{
    Block, BlockKind, CallKind, Citation, Fold, LlmResponseChunk as Chunk, Stop, StopReason, Text,
    ToolCall, Usage,
};

use super::Exchange;
use super::in_text::TextReader;
use super::seal::EnvelopeWriter;
use super::stop_sequences::StopSequenceMatcher;
use super::usage::ZeroFilter;
use crate::call_id::UsedIds;
use crate::envelope::SignedCall;
use crate::formats::{FREEFORM_ARGUMENT, failed};
use crate::{Diagnostic, ExchangeContext, FormatTraits};

const MAX_LINKS: usize = 256;
/// Far more than a model writes in one reply. Later blocks keep no state, and pass as new ones.
const MAX_BLOCKS: usize = 100_000;

pub(crate) struct Restorer {
    exchange: Arc<Exchange>,
    traits: &'static FormatTraits,
    reply_id: Option<String>,
    used_ids: UsedIds,
    envelopes: Option<EnvelopeWriter>,
    text_reader: Option<Box<TextReader>>,
    /// By the provider's index.
    blocks: BTreeMap<usize, OpenBlock>,
    next_index: usize,
    /// The text block that came last, if nothing but blocks that the caller never sees came since.
    last_text: Option<LastText>,
    stop_matcher: StopSequenceMatcher,
    zeros: ZeroFilter,
    /// The last counts, which are billed even if the model then fails.
    usage: Option<Box<Usage>>,
    links: Vec<Citation>,
    has_text: bool,
    has_lost_image: bool,
    has_ended: bool,
}

/// What becomes of a provider's block that has started and not yet ended.
enum OpenBlock {
    Dropped,
    Plain(usize),
    Call { index: usize, id: Text, wrapped_input: Option<TextBuilder> },
}

struct LastText {
    index: usize,
    item_id: Option<Text>,
    /// A block was dropped since, so what follows is a new paragraph.
    is_interrupted: bool,
}

impl Restorer {
    /// A restorer for the exchange, unless its reply can go to the caller as it is.
    pub(crate) fn new(context: &ExchangeContext) -> Option<Self> {
        let exchange = context.exchange.as_ref().filter(|exchange| exchange.rewrites)?;
        let traits = exchange.caller.as_ref().map(|caller| caller.traits());
        let text_rules = exchange.text_rules.clone();
        Some(Self {
            exchange: exchange.clone(),
            traits: traits.unwrap_or(&FormatTraits::DEFAULT),
            reply_id: traits.map(|traits| context.caller.mint_reply_id(traits)),
            used_ids: exchange.used_ids.clone(),
            envelopes: EnvelopeWriter::new(exchange),
            text_reader: text_rules
                .map(|rules| TextReader::new(rules, context.caller.seed()).into()),
            blocks: BTreeMap::new(),
            next_index: 0,
            last_text: None,
            stop_matcher: StopSequenceMatcher::default(),
            zeros: ZeroFilter::default(),
            usage: None,
            links: Vec::new(),
            has_text: false,
            has_lost_image: false,
            has_ended: false,
        })
    }

    /// Whether a stop sequence has ended the reply before its provider did.
    pub(crate) fn has_ended(&self) -> bool {
        self.has_ended
    }

    #[inline]
    pub(crate) fn push(&mut self, chunk: Chunk, out: &mut Vec<Chunk>) {
        let Some(reader) = &mut self.text_reader else { return self.restore(chunk, out) };
        let mut read = Vec::new();
        reader.push(chunk, &mut read);
        read.into_iter().for_each(|chunk| self.restore(chunk, out));
    }

    fn restore(&mut self, chunk: Chunk, out: &mut Vec<Chunk>) {
        match chunk {
            _ if self.has_ended => {}
            Chunk::Start(mut start) => {
                start.id = self.reply_id.clone().or(start.id);
                if let Some(usage) = &mut start.usage {
                    self.zeros.filter(usage);
                    self.usage = Some(Box::new(*usage));
                }
                out.push(Chunk::Start(start));
            }
            Chunk::Usage(mut usage) => {
                self.zeros.filter(&mut usage);
                self.usage = Some(usage.clone());
                out.push(Chunk::Usage(usage));
            }
            Chunk::Extensions { index, ref extensions } => {
                self.zeros.note(Some(extensions));
                self.push_to_block(index, chunk, out);
            }
            // As an error it is retried, while an empty reply would make an agent stop or loop.
            Chunk::Stop(stop) if stop.reason == StopReason::Failed => {
                out.push(Chunk::Error(failed(&stop).with_usage(self.usage.take())));
                self.has_ended = true;
            }
            Chunk::Stop(stop) => self.stop(stop, out),
            Chunk::BlockStart { index, block } => {
                let mut chunks = block.into_chunks(index);
                if let Some(Chunk::BlockStart { block, .. }) = chunks.next() {
                    self.start_block(index, *block, out);
                }
                chunks.for_each(|chunk| self.restore(chunk, out));
            }
            _ => match chunk.index() {
                Some(source) => self.push_to_block(source, chunk, out),
                None => out.push(chunk),
            },
        }
    }

    fn start_block(&mut self, source: usize, mut block: Block, out: &mut Vec<Chunk>) {
        if self.blocks.len() >= MAX_BLOCKS {
            self.blocks.pop_first();
        }
        let caller_format = self.exchange.caller.as_ref().map(|caller| caller.format());
        if let (BlockKind::Opaque(opaque), Some(own)) = (&block.kind, &caller_format)
            && own != opaque.format()
        {
            if let Some(loss) = Diagnostic::of_reply_block(&block, own)
                && !replace(&mut self.has_lost_image, true)
            {
                self.exchange.diagnostics.add(loss);
            }
            if let Some(text) = &mut self.last_text {
                text.is_interrupted = true;
            }
            self.blocks.insert(source, OpenBlock::Dropped);
            return;
        }
        self.release_text(out);
        self.zeros.note(block.extensions.as_ref());
        let unwraps = if let BlockKind::ToolCall(call) = &mut block.kind {
            self.restore_call(call)
        } else {
            false
        };
        let (call_id, item_id) =
            (block.as_tool_call().map(|call| call.id.clone()), block.item_id.clone());

        if let Some(envelopes) = &mut self.envelopes {
            let signature = block.signature.take_if(|_| call_id.is_some());
            let call = signature
                .zip(call_id.clone())
                .map(|(signature, id)| SignedCall { id, signature: signature.value });
            envelopes.close(block.phase.take(), call, &mut self.next_index, out);
            match block.kind {
                BlockKind::Reasoning(_) => envelopes.open(self.next_index, &mut block),
                BlockKind::ToolCall(_) => envelopes.count_call(),
                _ => {}
            }
            block.item_id = None;
            block.extensions.take_if(|_| !matches!(block.kind, BlockKind::Opaque(_)));
        }

        let index = self.next_index;
        self.next_index += 1;
        let is_text = block.as_text().is_some();
        out.push(Chunk::BlockStart { index, block: Box::new(block) });
        self.blocks.insert(
            source,
            match call_id {
                Some(id) => {
                    OpenBlock::Call { index, id, wrapped_input: unwraps.then(TextBuilder::default) }
                }
                None => OpenBlock::Plain(index),
            },
        );
        // Callers join neighbouring text blocks, which the provider had kept apart.
        let is_new_paragraph = self
            .last_text
            .take()
            .is_some_and(|last| last.is_interrupted || last.item_id != item_id);
        if is_text {
            self.last_text = Some(LastText { index, item_id, is_interrupted: false });
            if is_new_paragraph {
                self.send_text(index, "\n\n".into(), out);
            }
        }
    }

    /// Gives the call the id, name and kind that its caller expects. Returns whether its input has
    /// to be taken out of its arguments.
    fn restore_call(&mut self, call: &mut ToolCall) -> bool {
        if let Some(id) = self.used_ids.substitute(&call.id, self.traits.call_ids) {
            call.id = id;
        }
        let Some((original, kind)) = self.exchange.emulations.tool_names.original(&call.name)
        else {
            return false;
        };
        let unwraps = *kind == CallKind::Freeform && call.kind == CallKind::Function;
        (call.name, call.namespace, call.kind) =
            (original.name.clone(), original.namespace.clone(), *kind);
        unwraps
    }

    fn push_to_block(&mut self, source: usize, chunk: Chunk, out: &mut Vec<Chunk>) {
        let Some(open_block) = self.blocks.get_mut(&source) else {
            if let Some(block) = chunk.opened_block() {
                self.start_block(source, block, out);
                self.push_to_block(source, chunk, out);
            }
            return;
        };
        match (open_block, chunk, &mut self.envelopes) {
            (OpenBlock::Dropped, ..) => {}
            (&mut OpenBlock::Plain(index), Chunk::TextDelta { text, .. }, _) => {
                self.push_text(index, text, out)
            }
            (
                OpenBlock::Call { wrapped_input: Some(arguments), .. },
                Chunk::ArgumentsDelta { text, .. },
                _,
            ) => {
                if arguments.len() < Fold::MAX_BYTES {
                    arguments.push(&text);
                }
            }
            (OpenBlock::Call { index, wrapped_input, .. }, Chunk::BlockEnd { .. }, _) => {
                if let Some(mut arguments) = wrapped_input.take() {
                    let arguments = arguments.finish();
                    match unwrap_input(&arguments) {
                        Some(text) => out.push(Chunk::ArgumentsDelta { index: *index, text }),
                        // Only the stop reason tells whether the reply was cut short or the model
                        // made a mistake.
                        None => return *wrapped_input = Some(TextBuilder::from(&arguments)),
                    }
                }
                out.push(Chunk::BlockEnd { index: *index });
            }
            (OpenBlock::Call { id, .. }, Chunk::Signature { signature, .. }, Some(envelopes)) => {
                let call = SignedCall { id: id.clone(), signature: signature.value };
                envelopes.close(None, Some(call), &mut self.next_index, out);
            }
            (&mut OpenBlock::Plain(index), Chunk::Signature { signature, .. }, Some(envelopes)) => {
                envelopes.sign(index, *signature)
            }
            (
                &mut OpenBlock::Plain(index),
                Chunk::Extensions { extensions, .. },
                Some(envelopes),
            ) => envelopes.extend(index, extensions),
            (&mut OpenBlock::Plain(index), Chunk::BlockEnd { .. }, envelopes) => {
                if !envelopes.as_ref().is_some_and(|envelopes| envelopes.is_open(index)) {
                    self.release_text(out);
                    out.push(Chunk::BlockEnd { index });
                }
            }
            (_, Chunk::Citation { citation, .. }, _) if !self.traits.plain_citations => {
                if self.links.len() < MAX_LINKS
                    && !self.links.iter().any(|link| link.url == citation.url)
                {
                    self.links.push(*citation);
                }
            }
            (&mut (OpenBlock::Plain(index) | OpenBlock::Call { index, .. }), chunk, envelopes) => {
                if let (Chunk::ReasoningDelta { text, .. }, Some(envelopes)) = (&chunk, envelopes) {
                    envelopes.add_reasoning(text);
                }
                self.has_text |= matches!(chunk, Chunk::RefusalDelta { .. });
                out.push(chunk.with_index(index));
            }
        }
    }

    fn push_text(&mut self, index: usize, text: Text, out: &mut Vec<Chunk>) {
        if self.exchange.emulations.stop_sequences.is_empty() {
            return self.send_text(index, text, out);
        }
        let (text, met) = self.stop_matcher.push(&text, &self.exchange.emulations.stop_sequences);
        let met = met.cloned();
        self.send_text(index, text, out);
        if met.is_some() {
            let mut stop = Stop::from(StopReason::StopSequence);
            (stop.sequence, self.stop_matcher) = (met, StopSequenceMatcher::default());
            self.stop(Box::new(stop), out);
            out.push(Chunk::End);
            self.has_ended = true;
        }
    }

    fn send_text(&mut self, index: usize, text: Text, out: &mut Vec<Chunk>) {
        if !text.is_empty() {
            if let Some(envelopes) = &mut self.envelopes {
                envelopes.count_text(&text);
            }
            self.has_text = true;
            out.push(Chunk::TextDelta { index, text });
        }
    }

    fn release_text(&mut self, out: &mut Vec<Chunk>) {
        if let Some(last) = self.last_text.as_ref()
            && !self.exchange.emulations.stop_sequences.is_empty()
        {
            let (index, held) = (last.index, self.stop_matcher.release());
            self.send_text(index, held, out);
        }
    }

    fn stop(&mut self, stop: Box<Stop>, out: &mut Vec<Chunk>) {
        self.release_text(out);
        for open_block in self.blocks.values_mut() {
            if let OpenBlock::Call { index, wrapped_input: held @ Some(_), .. } = open_block {
                let arguments = held.take().unwrap_or_default().finish();
                // A model that forgot the wrapper still meant this as the input.
                out.push(Chunk::ArgumentsDelta {
                    index: *index,
                    text: unwrap_input(&arguments).unwrap_or(arguments),
                });
                out.extend(
                    (!stop.reason.is_cut_short()).then_some(Chunk::BlockEnd { index: *index }),
                );
            }
        }
        if let Some(envelopes) = &mut self.envelopes {
            envelopes.close(None, None, &mut self.next_index, out);
        }
        let explanation =
            stop.explanation.as_deref().filter(|_| !self.has_text && self.envelopes.is_some());
        let closing = [
            explanation.map(|words| BlockKind::Refusal(words.into()).into()),
            list_links(&self.links),
        ];
        for block in closing.into_iter().flatten() {
            out.extend(
                block
                    .into_chunks(self.next_index)
                    .chain([Chunk::BlockEnd { index: self.next_index }]),
            );
            self.next_index += 1;
        }
        self.links.clear();
        out.extend(self.zeros.true_zeros().map(Chunk::Usage));
        out.push(Chunk::Stop(stop));
    }
}

fn unwrap_input(arguments: &Text) -> Option<Text> {
    Document::parse(arguments.to_str().into_owned().into()).ok()?.root().find(FREEFORM_ARGUMENT)
}

fn list_links(links: &[Citation]) -> Option<Block> {
    links.first()?;
    let lines: String =
        links.iter().map(|link| format!("\n- [{}]({})", link.title, link.url)).collect();
    Some(Block::text(format!("\n\nSources:{lines}")))
}
