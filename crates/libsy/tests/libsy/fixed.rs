//! `noop`, `passthrough`, `random` and `subagents`.

use switchyard_protocol::LlmResponse;

use crate::host::*;

const RANDOM: &str = "type = 'random'\ntargets = ['big', 'mid', 'small']\n";

#[test]
fn noop_answers_by_itself_and_streams_if_asked() {
    let mut request = task();
    request.llm_request.stream = true;
    let run = Host::new("type = 'noop'").run(request);
    assert!(run.calls.is_empty());
    assert!(matches!(run.response.as_ref().unwrap().llm_response, LlmResponse::Stream(_)));
    assert_eq!(run.text(), "OK");
}

#[test]
fn passthrough_offers_its_fallbacks_once_each() {
    let table = "type = 'passthrough'\ntarget = 'a'\nfallbacks = ['b', 'a', 'c', 'b']";
    assert_eq!(Host::new(table).run(task()).candidates(), ["a", "b", "c"]);
}

#[test]
fn a_seed_gives_the_same_draws_as_in_nvidias_switchyard() {
    let mut host = Host::new(&format!("{RANDOM}weights = [1, 2, 5]\nseed = 7"));
    let draws: Vec<String> = (0..8).map(|_| host.called(task())).collect();
    assert_eq!(draws.join(" "), "big mid mid small mid small mid mid");
}

#[test]
fn a_weight_of_zero_is_neither_drawn_nor_a_fallback() {
    let mut host = Host::new(&format!("{RANDOM}weights = [1, 0, 1]"));
    for _ in 0..50 {
        let run = host.run(task());
        assert!(matches!(run.candidates()[..], ["big", "small"] | ["small", "big"]));
    }
}

#[test]
fn delegated_work_has_its_own_route_under_the_parents_name() {
    let table = "type = 'stage_router'\ncapable_target = 'big'\nefficient_target = 'small'\n\
        picker = 'efficient_first'\nconfidence_threshold = 0.5\n\
        subagents = { type = 'passthrough', target = 'helper' }";
    let mut host = Host::new(table);
    assert_eq!(host.called(task().crash()), "big");
    let run = host.run(task().crash().subagent("child"));
    assert_eq!(
        (run.called().as_str(), run.decision().algorithm.as_str()),
        ("helper", "stage_router")
    );
}
