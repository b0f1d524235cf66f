//! The web pages that a reply rests on, as OpenAI's two formats spell and place them.

use switchyard_protocol::json::{Node, Writer};
use switchyard_protocol::{Block, Citation, Text};

pub(super) fn read_citation(link: Node<'_>) -> Option<Box<Citation>> {
    let mut citation = Citation::default();
    citation.url = link.find("url")?;
    citation.title = link.find("title").unwrap_or_default();
    citation.range = link.find("start_index").zip(link.find("end_index"));
    Some(Box::new(citation))
}

pub(super) fn write_citation(citation: &Citation, out: &mut Writer<'_>) {
    let (start, end) = citation.range.unwrap_or_default();
    out.member("url", &citation.url);
    out.member("title", &citation.title);
    out.member("start_index", start);
    out.member("end_index", end);
}

/// Places the citations of text blocks within the one text that they are joined into.
#[derive(Default)]
pub(super) struct Citations {
    pub placed: Vec<Citation>,
    /// Those of the current block, which may come before its text.
    pending: Vec<Citation>,
    block_start: u64,
    characters: u64,
}

impl Citations {
    const MAX: usize = 10_000;

    pub(super) fn of<'a>(blocks: impl Iterator<Item = &'a Block> + Clone) -> Vec<Citation> {
        let mut citations = Self::default();
        if blocks.clone().any(|block| !block.citations.is_empty()) {
            for block in blocks {
                if let Some(text) = block.as_text() {
                    citations.add_text(text);
                }
                block.citations.iter().for_each(|citation| citations.add(citation));
                citations.end_block();
            }
        }
        citations.placed
    }

    #[inline]
    pub(super) fn add_text(&mut self, text: &Text) {
        self.characters += match text.escaped() {
            ascii if ascii.iter().all(|byte| byte.is_ascii() && *byte != b'\\') => ascii.len(),
            _ => text.to_str().chars().count(),
        } as u64;
    }

    pub(super) fn add(&mut self, citation: &Citation) {
        if self.placed.len() + self.pending.len() < Self::MAX {
            self.pending.push(citation.clone());
        }
    }

    pub(super) fn end_block(&mut self) {
        let (start, end) = (self.block_start, self.characters);
        self.placed.extend(self.pending.drain(..).map(|mut citation| {
            citation.range = Some(citation.range.map_or((start, end), |(from, to)| {
                (start.saturating_add(from), start.saturating_add(to))
            }));
            citation
        }));
        self.block_start = end;
    }
}
