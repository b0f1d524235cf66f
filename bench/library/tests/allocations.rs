//! Bounds on allocations, which catch a copy of the text or a tree of values without timing anything.

use allocation_counter::measure;
use switchyard_bench::{
    EVENTS, ROUNDS, Script, agent_turn, chat_stream, relay, stream_context, translate,
};
use switchyard_protocol::WireFormat::{self, AnthropicMessages};
use switchyard_translation::{Target, TranslationEngine};

#[test]
fn an_agent_turn_allocates_a_little_for_each_round_and_copies_its_text_once() {
    let (engine, body) = (TranslationEngine::default(), agent_turn(Script::Code));
    for format in WireFormat::ALL {
        let target = Target::new(*format);
        let used = measure(|| drop(translate(&engine, &AnthropicMessages.id(), &body, &target)));
        let limit = if *format == AnthropicMessages { 8 } else { 18 } * ROUNDS as u64;
        assert!(used.count_total < limit, "{format:?}: {used:?}");
        assert!(used.bytes_max < 3 * body.len() as u64, "{format:?}: {used:?}");
    }
}

#[test]
fn a_stream_event_allocates_at_most_once() {
    let (engine, wire) = (TranslationEngine::default(), chat_stream());
    for caller in WireFormat::ALL {
        let context = stream_context(&engine, *caller);
        let used = measure(|| assert!(relay(&engine, *caller, &wire, &context) > EVENTS * 100));
        assert!(used.count_total < EVENTS as u64 * 5 / 4, "{caller:?}: {used:?}");
    }
}
