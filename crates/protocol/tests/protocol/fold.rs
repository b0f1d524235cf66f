//! From chunks to a whole reply, and back.

use futures_executor::block_on;
use futures_util::{StreamExt, stream};
use proptest::collection::vec;
use proptest::prelude::*;
use switchyard_protocol::json::Writer;
use switchyard_protocol::{
    AggLlmResponse, Block, BlockKind, Citation, ErrorKind, Fold, LlmError, LlmResponse,
    LlmResponseChunk as Chunk, LlmResponseStreamEvent as Event, Opaque, ProviderExtensions,
    Signature, StopReason, Text, ToolCall, Usage, text_response,
};

use crate::generate::{received, seeded, string};

fn fold_events(events: Vec<Event>) -> Result<AggLlmResponse, LlmError> {
    block_on(LlmResponse::Stream(stream::iter(events).boxed()).into_agg())
}

fn fold(chunks: impl IntoIterator<Item = Chunk>) -> Result<AggLlmResponse, LlmError> {
    fold_events(chunks.into_iter().map(Event::from).collect())
}

fn text(index: usize, text: impl Into<Text>) -> Chunk {
    Chunk::TextDelta { index, text: text.into() }
}

fn start(index: usize, block: impl Into<Block>) -> Chunk {
    Chunk::BlockStart { index, block: Box::new(block.into()) }
}

fn stop() -> Chunk {
    Chunk::Stop(Box::default())
}

fn signature(value: impl Into<Text>) -> Box<Signature> {
    Box::new(Signature::new("own".into(), value.into()))
}

fn citation(title: impl Into<Text>) -> Citation {
    let mut citation = Citation::default();
    citation.title = title.into();
    citation
}

fn opaque(contents: Text) -> Opaque {
    Opaque::new("own".into(), "new".into(), Writer::value(contents), None)
}

fn extensions(value: Text) -> ProviderExtensions {
    let mut extensions = ProviderExtensions::new("own");
    extensions.insert("x", Writer::value(value));
    extensions
}

fn block() -> impl Strategy<Value = Block> {
    (0..5, string().prop_map(Text::from), any::<bool>()).prop_map(|(kind, text, is_adorned)| {
        let mut block = match kind {
            0 => Block::text(text),
            1 => Block::reasoning(text),
            2 => BlockKind::Refusal(text).into(),
            3 => ToolCall::new("c", "read", text).into(),
            _ => opaque(text).into(),
        };
        if is_adorned {
            block.signature = Some(signature("c2ln"));
            block.citations = vec![citation("first"), citation("second")];
            block.extensions = Some(extensions("y".into()));
        }
        block
    })
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_reply_turned_into_a_stream_folds_into_itself(content in vec(block(), 0..5)) {
        let mut reply = text_response(Some("small".into()), "");
        (reply.id, reply.created, reply.content) = (Some("r".into()), Some(1), content);
        (reply.stop, reply.usage) = (StopReason::MaxTokens.into(), Some(Usage::new(9, 2)));

        let events = LlmResponse::Agg(reply.clone()).into_stream();
        prop_assert_eq!(block_on(LlmResponse::Stream(events).into_agg()), Ok(reply));
    }

    #[test]
    fn deltas_find_their_block_however_they_are_mixed_and_grouped(
        deltas in vec((0..3usize, string()), 0..12),
        per_event in 1..5usize,
    ) {
        let mut wanted = [const { String::new() }; 3];
        let mut chunks = vec![text(2, ""), text(0, ""), text(1, "")];
        for (index, delta) in deltas {
            wanted[index] += &delta;
            chunks.push(text(index, delta));
        }
        chunks.push(stop());

        let events = chunks.chunks(per_event).map(|group| Event::new(group.to_vec()));
        prop_assert_eq!(fold_events(events.collect()).unwrap().content, wanted.map(Block::text));
    }
}

#[test]
fn the_last_signature_and_usage_count() {
    let reply = fold([
        Chunk::Usage(Box::new(Usage::new(9, 1))),
        Chunk::Signature { index: 0, signature: signature("early") },
        Chunk::Signature { index: 0, signature: signature("late") },
        stop(),
        Chunk::Usage(Box::new(Usage::new(9, 7))),
    ])
    .unwrap();
    assert_eq!(reply.content[0].signature, Some(signature("late")));
    assert_eq!(reply.usage, Some(Usage::new(9, 7)));
}

#[test]
fn a_character_cut_between_deltas_is_whole_again() {
    let reply = fold([text(0, received(r"\ud83d")), text(0, received(r"\ude82")), stop()]);
    assert_eq!(reply.unwrap().joined_text(), "🚂");
}

#[test]
fn a_citation_may_come_before_its_text() {
    let cite = Chunk::Citation { index: 0, citation: Box::new(citation("source")) };
    let reply = fold([cite, text(0, "Fact"), stop()]).unwrap();
    assert_eq!(reply.joined_text(), "Fact");
    assert_eq!(reply.content[0].citations, [citation("source")]);
}

#[test]
fn a_decode_error_a_providers_error_and_a_cut_are_told_apart() {
    for kind in [ErrorKind::Decode, ErrorKind::Provider, ErrorKind::Overloaded] {
        let error = LlmError::new(kind, "Broken").with_code("c");
        assert_eq!(fold([text(0, "A"), Chunk::Error(error.clone())]), Err(error.clone()));
        assert_eq!(fold([stop(), Chunk::Error(error.clone())]), Err(error));
    }
    for cut in [vec![], vec![text(0, "A")], vec![text(0, "A"), Chunk::End]] {
        assert_eq!(fold(cut).unwrap_err().kind(), ErrorKind::Transport);
    }
}

#[test]
fn arguments_without_a_call_are_an_error() {
    let orphan = Chunk::ArgumentsDelta { index: 0, text: "{}".into() };
    assert_eq!(fold([orphan, stop()]).unwrap_err().kind(), ErrorKind::Decode);
}

#[test]
fn whatever_a_reply_holds_counts_towards_its_limit() {
    const PARTS: usize = 64;
    let part = Text::from("a".repeat(Fold::MAX_BYTES / PARTS));
    let (raw, unknown) = (opaque(part.clone()), extensions(part.clone()));
    let kinds: [&dyn Fn(usize) -> Chunk; 5] = [
        &|index| text(index, part.clone()),
        &|index| start(index + PARTS, raw.clone()),
        &|index| Chunk::Signature { index, signature: signature(part.clone()) },
        &|index| Chunk::Citation { index, citation: Box::new(citation(part.clone())) },
        &|index| Chunk::Extensions { index, extensions: unknown.clone() },
    ];
    for (kind, chunk) in kinds.iter().enumerate() {
        let mut fold = Fold::default();
        let mut add = |index| fold.push(&text(index, "")).and_then(|()| fold.push(&chunk(index)));
        assert_eq!((0..PARTS - 1).try_for_each(&mut add), Ok(()), "kind {kind}");
        assert_eq!(add(PARTS - 1).map_err(|e| e.kind()), Err(ErrorKind::Decode), "kind {kind}");
    }
}

#[test]
fn endless_empty_blocks_meet_the_limit_too() {
    let mut fold = Fold::default();
    assert!((0..1_000_000).any(|index| fold.push(&text(index, "")).is_err()));
}
