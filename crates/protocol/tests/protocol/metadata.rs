//! Identity, as read from request headers.

use serde_json::{Map, json};
use switchyard_protocol::Metadata;

const CLAUDE_CHILD: (&str, &str) = ("x-claude-code-agent-id", "child");
const DECLARED: &str = "x-switchyard-is-subagent";

/// Each field, and then its sources in order.
const SOURCES: &str = "
    session_id x-switchyard-session-id x-claude-code-session-id x-nemo-relay-session-id \
        x-session-id codex.session_id session-id
    agent_id x-switchyard-agent-id x-claude-code-agent-id x-nemo-relay-subagent-id \
        x-dynamo-session-id codex.thread_id thread-id
    parent_agent_id x-switchyard-parent-agent-id x-dynamo-parent-session-id \
        codex.parent_thread_id x-codex-parent-thread-id
    agent_kind x-switchyard-agent-kind codex.subagent_kind x-openai-subagent
    agent_role x-switchyard-agent-role codex.agent_role
    task_kind x-switchyard-task-kind codex.task_kind
    turn_id x-switchyard-turn-id codex.turn_id
    task_id x-switchyard-task-id codex.task_id x-task-id
    correlation_id x-switchyard-request-id x-request-id x-client-request-id
    proxy_session_id proxy_x_session_id";

/// `codex.F` stands for the field `F` of Codex's turn header.
fn read(sources: &[(&str, &str)]) -> Metadata {
    let codex: Map<_, _> = sources
        .iter()
        .filter_map(|(name, value)| Some((name.strip_prefix("codex.")?.into(), json!(value))))
        .collect();
    let codex = json!(codex).to_string();
    let headers = [sources, &[("x-codex-turn-metadata", &codex)]].concat();
    Metadata::from_headers(|wanted| Some(headers.iter().find(|(name, _)| *name == wanted)?.1))
}

#[test]
fn the_first_source_that_is_not_blank_wins() {
    for row in SOURCES.trim().lines() {
        let names: Vec<_> = row.split_whitespace().collect();
        let (field, names) = names.split_first().unwrap();
        let padded: Vec<_> = names.iter().map(|name| format!(" {name}\t")).collect();
        let mut sources: Vec<_> =
            names.iter().copied().zip(padded.iter().map(String::as_str)).collect();
        for (at, name) in names.iter().enumerate() {
            assert_eq!(json!(read(&sources))[field], *name);
            assert_eq!(json!(read(&sources[at..]))[field], *name);
            sources[at].1 = " ";
        }
        assert_eq!(read(&sources), Metadata::default());
    }
}

#[test]
fn claude_codes_headers_name_a_parent_only_for_a_child() {
    let (session, parent) =
        (("x-claude-code-session-id", "session"), ("x-claude-code-parent-agent-id", "parent"));
    let parent_of = |sources: &[_]| read(sources).parent_agent_id;
    assert_eq!(parent_of(&[session, parent]), None);
    assert_eq!(parent_of(&[CLAUDE_CHILD, session]).unwrap(), "session");
    assert_eq!(parent_of(&[CLAUDE_CHILD, session, parent]).unwrap(), "parent");
    let codex = ("x-codex-parent-thread-id", "thread");
    assert_eq!(parent_of(&[CLAUDE_CHILD, parent, codex]).unwrap(), "thread");
}

#[test]
fn a_flag_has_several_spellings() {
    for yes in ["1", "true", "yes", "on", " True "] {
        assert!(read(&[("x-switchyard-session-final", yes)]).session_final, "{yes}");
        assert!(read(&[("x-dynamo-session-final", yes)]).session_final, "{yes}");
    }
    for no in ["0", "false", "no", "off", "OFF"] {
        assert!(!read(&[CLAUDE_CHILD, (DECLARED, no)]).is_subagent, "{no}");
        let both = [("x-switchyard-session-final", no), ("x-dynamo-session-final", "1")];
        assert!(!read(&both).session_final, "{no}");
    }
}

#[test]
fn not_every_subagent_does_delegated_work() {
    let (parent, spawned) = (("codex.parent_thread_id", "p"), ("codex.thread_source", "subagent"));
    let kind = |kind| ("x-openai-subagent", kind);
    for (sources, wanted) in [
        (&[][..], (false, false)),
        (&[CLAUDE_CHILD], (true, true)),
        (&[parent], (false, false)),
        (&[spawned], (false, false)),
        (&[parent, spawned], (true, true)),
        (&[kind("collab_spawn")], (true, true)),
        (&[kind("thread_spawn")], (true, true)),
        (&[kind("review")], (true, true)),
        (&[kind("compact"), CLAUDE_CHILD], (true, false)),
        (&[kind("review"), ("codex.subagent_kind", "compact")], (true, false)),
        (&[("x-switchyard-agent-kind", "review")], (false, false)),
        (&[(DECLARED, "true")], (true, true)),
        (&[(DECLARED, "true"), kind("compact")], (true, false)),
        (&[(DECLARED, "false"), kind("review")], (false, false)),
        (&[(DECLARED, "maybe"), CLAUDE_CHILD], (true, true)),
    ] {
        let metadata = read(sources);
        assert_eq!((metadata.is_subagent, metadata.is_delegated_work), wanted, "{sources:?}");
    }
}

#[test]
fn an_old_claude_code_cannot_name_its_agents() {
    let is_old = |agent| read(&[("user-agent", agent)]).subagent_identity_unsupported;
    for agent in
        ["claude-cli/2.1.138 (external, cli)", "claude-cli/1.9.200", "claude-cli/2.1.139-rc.1"]
    {
        assert!(is_old(agent), "{agent}");
    }
    for agent in [
        "claude-cli/2.1.139",
        "claude-cli/2.1.139+b-1",
        "claude-cli/2.10.0-rc",
        "claude-cli/",
        "codex/0.1.0",
    ] {
        assert!(!is_old(agent), "{agent}");
    }
}

#[test]
fn a_broken_codex_header_counts_as_absent() {
    for broken in ["{", "[]", r#"{"session_id": 7}"#] {
        let metadata = read(&[("x-codex-turn-metadata", broken), ("session-id", "next")]);
        assert_eq!(metadata.session_id.unwrap(), "next");
    }
}
