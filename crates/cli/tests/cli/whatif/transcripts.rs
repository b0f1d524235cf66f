//! The files that are read. `conformance/agents` tries those of the real agents.

use super::*;

fn totals(report: &Value) -> [u64; 6] {
    let tokens = ["input", "cached_input", "cache_write", "output"].map(|it| &report["tokens"][it]);
    let [a, b, c, d] = tokens;
    [&report["conversations"], &report["turns"], a, b, c, d].map(|it| it.as_u64().unwrap())
}

fn claude(uuid: &str, message: Value) -> Value {
    let time = "2026-01-31T09:30:00.000Z";
    json!({"type": message["role"], "sessionId": "s", "uuid": uuid, "timestamp": time, "message": message})
}

fn claude_reply(uuid: &str, id: &str, block: Value, output: u64) -> Value {
    let usage = json!({"input_tokens": 5, "cache_read_input_tokens": 1000,
        "cache_creation_input_tokens": 200, "output_tokens": output});
    claude(uuid, json!({"role": "assistant", "id": id, "content": [block], "usage": usage}))
}

/// Two replies, the first with the result of one call before the line of its second.
fn claude_session() -> Vec<Value> {
    let call =
        |id| json!({"type": "tool_use", "id": id, "name": "Bash", "input": {"command": "make"}});
    let result = |id, text| {
        let block = json!({"type": "tool_result", "tool_use_id": id, "content": text});
        claude(id, json!({"role": "user", "content": [block]}))
    };
    vec![
        json!({"type": "queue-operation", "sessionId": "s", "content": "Build it."}),
        claude("u1", json!({"role": "user", "content": "Build it."})),
        claude_reply("a1", "m1", call("c1"), 1),
        result("c1", "fine"),
        claude_reply("a2", "m1", call("c2"), 40),
        result("c2", "out of memory"),
        claude_reply("a3", "m2", json!({"type": "text", "text": "It failed."}), 7),
    ]
}

#[test]
fn claude_codes_replies_count_once_however_often_they_are_written() {
    let mut lines = claude_session();
    let notice = json!({"role": "assistant", "model": "<synthetic>", "content": []});
    lines.extend([lines[2].clone(), claude("a4", notice)]);
    let mut fork = claude_session();
    fork.push(claude("u2", json!({"role": "user", "content": "Again."})));
    fork.push(claude_reply("a5", "m3", json!({"type": "text", "text": "No."}), 3));
    fork.iter_mut().for_each(|line| line["sessionId"] = "fork".into());

    let folder = Folder::new(AUTO).with_lines("in/a.jsonl", &lines);
    let report = folder.report();
    assert_eq!(totals(&report), [1, 2, 2410, 2000, 400, 47]);
    assert_eq!(course(&report["by_conversation"][0], 0), ["small", "big"]);
    let report = folder.with_lines("in/deeper/b.jsonl", &fork).report();
    assert_eq!((totals(&report), &report["skipped"]), ([2, 3, 3615, 3000, 600, 50], &json!([])));
}

#[test]
fn a_lost_cache_is_written_again_at_the_price_of_writing() {
    let targets = TARGETS.replace("output = 50", "output = 50, cache_write = 12.5");
    let folder = Folder::new("").with("config.toml", targets + AUTO);
    let report = folder.with_lines("in/a.jsonl", &claude_session()).report();
    assert_near(&report["routes"][0]["low"]["lost_cache_cost"], 0.0115, 1e-9);
}

#[test]
fn an_off_peak_price_holds_only_for_turns_that_were_recorded_in_its_hours() {
    let cost = |hours: &str, lines: &[Value]| {
        let off_peak =
            format!("off_peak = {{ factor = 0.5, weekdays = '{hours}', weekends = '{hours}' }}");
        let targets = TARGETS.replace("output = 50", &format!("output = 50, {off_peak}"));
        let route = "routes.main = { id = 'main', type = 'passthrough', target = 'big' }";
        let folder = Folder::new("").with("config.toml", targets + route);
        let report = folder.with_lines("in/a.jsonl", lines).report();
        assert_eq!(report["routes"][0]["low"]["cost"], report["baselines"][0]["cost"]);
        report["baselines"][0]["cost"].clone()
    };
    assert_near(&cost("10:00-09:00", &claude_session()), 0.00845, 1e-9);
    assert_near(&cost("09:00-10:00", &claude_session()), 0.00845 / 2.0, 1e-9);
    for time in ["2026-01-31T11:30:00+02:00", "2026-01-30T23:30:00.5-1000", "2026-01-31 09:30:00"] {
        let mut lines = claude_session();
        for line in &mut lines {
            line["timestamp"] = time.into();
        }
        assert_near(&cost("09:00-10:00", &lines), 0.00845 / 2.0, 1e-9);
    }
    assert_near(&cost("00:00-24:00", &[trajectory(1, &[])]), 0.105, 1e-9);
}

#[test]
fn writes_for_an_hour_cost_more_only_at_a_model_that_keeps_them() {
    let mut lines = claude_session();
    for line in lines.iter_mut().filter(|line| line["type"] == "assistant") {
        line["message"]["usage"]["cache_creation"] = json!({"ephemeral_1h_input_tokens": 200});
    }
    let report = |model: &str| {
        let folder = Folder::new("").with("config.toml", TARGETS.replace("large", model) + AUTO);
        folder.with_lines("in/a.jsonl", &lines).report()
    };
    let (claude, other) = (report("claude-example"), report("large"));
    assert_near(&other["baselines"][0]["cost"], 0.00845, 1e-9);
    assert_near(&claude["baselines"][0]["cost"], 0.00845 + 400.0 * 10e-6, 1e-9);
    assert_near(&claude["routes"][0]["low"]["lost_cache_cost"], 1000.0 * 19e-6, 1e-9);
}

#[test]
fn a_sub_agent_takes_the_route_for_sub_agents() {
    let routes = "routes.main = { id = 'main', type = 'passthrough', target = 'big', \
        subagents = { type = 'passthrough', target = 'small' } }";
    let mut child = claude_session();
    child.iter_mut().for_each(|line| (line["agentId"], line["uuid"]) = ("x".into(), Value::Null));
    let report =
        Folder::new(routes).with_lines("in/a.jsonl", &[claude_session(), child].concat()).report();
    let courses = [0, 1].map(|at| course(&report["by_conversation"][at], 0));
    assert_eq!(courses, [["big"; 2], ["small"; 2]]);
}

#[test]
fn since_counts_the_later_turns_as_they_went_after_the_earlier_ones() {
    let mut lines = claude_session();
    lines[6]["timestamp"] = "2026-02-01T00:00:00Z".into();
    lines.push(trajectory(3, &[]));
    let folder = Folder::new(AUTO).with_lines("in/a.jsonl", &lines);
    let ran = folder.run(&["--json", "--since", "2026-02-01", "in"]);
    let report: Value = serde_json::from_str(&ran.out).unwrap();
    assert_eq!(
        (totals(&report), &report["undated_turns"]),
        ([1, 1, 1205, 1000, 200, 7], &json!(3))
    );
    assert_eq!(course(&report["by_conversation"][0], 0), ["big"]);
    assert_eq!(report["routes"][0]["low"]["lost_cache_tokens"], 1000);

    let ran = folder.run(&["--since", "2026-02-02", "in"]);
    assert!(ran.err.contains("leaves no turn (2 earlier, 3 without a time)"), "{}", ran.err);
}

#[test]
fn the_recorded_models_cost_what_a_target_or_the_catalogue_says() {
    let answered_by = |first: &str, second: &str| {
        let mut lines = claude_session();
        for (at, model) in [(2, first), (4, first), (6, second)] {
            lines[at]["message"]["model"] = model.into();
        }
        Folder::new(AUTO).with_lines("in/a.jsonl", &lines)
    };
    let folder = answered_by("large", "little");
    assert_near(&folder.report()["recorded"]["cost"], 0.00505 + 0.00034, 1e-9);
    let table = folder.run(&["in"]).out;
    let row = table.lines().find(|line| line.starts_with("as recorded")).unwrap();
    assert!(row.contains("$0.0054") && row.ends_with("large 50.0%, little 50.0%"), "{table}");

    // Haiku 4.5 lists at $1, $0.10 cached, $1.25 written and $5 for the reply.
    let folder = answered_by("claude-haiku-4-5-20251001", "nonesuch");
    let recorded = &folder.report()["recorded"];
    assert_near(&recorded["models"][0]["cost"], 555e-6, 1e-9);
    assert_eq!(recorded["cost"], Value::Null);
    let table = folder.run(&["in"]).out;
    assert!(table.contains("over $0.0006") && table.contains("`nonesuch` has no price"), "{table}");
}

#[test]
fn conditions_read_each_agents_effort_and_the_headers_that_are_given() {
    let when = "when = [{ background = true, target = 'small' }, \
        { effort_at_least = 'high', target = 'big' }, { header = 'x-team', target = 'big' }]";
    let route =
        format!("[routes.main]\nid = 'main'\ntype = 'passthrough'\ntarget = 'small'\n{when}");
    let mut claude = claude_session();
    claude[6]["effort"] = "max".into();
    let [start, task, call, result, answer] = codex_items();
    let context = codex("turn_context", json!({"model": "large", "effort": "high"}));
    let compacted = codex("compacted", json!({"message": "A summary."}));
    let thread =
        [start, context, task, call, token_count(1), result, answer, token_count(2), compacted];
    let mut run = trajectory(2, &[]);
    run["reasoning_effort"] = "high".into();
    for (lines, expected) in
        [(&claude[..], ["small", "big"]), (&thread, ["big", "small"]), (&[run], ["big", "big"])]
    {
        let report = Folder::new(&route).with_lines("in/a.jsonl", lines).report();
        assert_eq!(course(&report["by_conversation"][0], 0), expected);
    }
    let folder = Folder::new(&route).with_lines("in/a.jsonl", &claude_session());
    let report: Value =
        serde_json::from_str(&folder.run(&["--json", "-H", "x-team: a", "in"]).out).unwrap();
    assert_eq!(course(&report["by_conversation"][0], 0), ["big"; 2]);
}

fn codex(kind: &str, payload: Value) -> Value {
    json!({"timestamp": "2026-01-31T09:30:00.000Z", "type": kind, "payload": payload})
}

fn token_count(turn: u64) -> Value {
    let counts = |turns| json!({"input_tokens": 1000 * turns, "cached_input_tokens": 600 * turns, "output_tokens": 9 * turns});
    let info = json!({"last_token_usage": counts(1), "total_token_usage": counts(turn)});
    codex("event_msg", json!({"type": "token_count", "info": info}))
}

/// The start, the task, a call, its result and the answer.
fn codex_items() -> [Value; 5] {
    let items = [
        json!({"type": "message", "role": "user", "content": "Build it."}),
        json!({"type": "function_call", "call_id": "c", "name": "shell", "arguments": r#"{"command": "make"}"#}),
        json!({"type": "function_call_output", "call_id": "c", "output": "out of memory"}),
        json!({"type": "message", "role": "assistant", "content": "It failed."}),
    ];
    let [task, call, result, answer] = items.map(|item| codex("response_item", item));
    [codex("session_meta", json!({"id": "t", "source": "cli"})), task, call, result, answer]
}

#[test]
fn older_codex_versions_state_usage_in_events_before_or_after_the_reply() {
    let [start, task, call, result, answer] = codex_items();
    let (one, two) = (token_count(1), token_count(2));
    for order in [
        [&start, &task, &call, &result, &one, &one, &answer, &two],
        [&start, &task, &one, &call, &result, &one, &two, &answer],
    ] {
        let report = Folder::new(AUTO).with_lines("in/a.jsonl", &order.map(Value::clone)).report();
        assert_eq!(totals(&report), [1, 2, 2000, 1200, 0, 18]);
        assert_eq!(course(&report["by_conversation"][0], 0), ["small", "big"]);
    }
}

#[test]
fn a_fork_of_codex_does_not_count_its_past_again() {
    let [start, task, call, result, answer] = codex_items();
    let parent =
        [start, task.clone(), call, result, token_count(1), answer.clone(), token_count(2)];
    let own = codex("session_meta", json!({"id": "fork", "forked_from_id": "t"}));
    let fork = [&[own], &parent[..], &[task, answer, token_count(3)]].concat();
    let folder =
        Folder::new(AUTO).with_lines("in/1.jsonl", &parent).with_lines("in/2.jsonl", &fork);
    assert_eq!(totals(&folder.report()), [2, 3, 3000, 1800, 0, 27]);
}

#[test]
fn missing_counts_are_estimated_and_the_table_says_so() {
    let mut run = trajectory(3, &[]);
    run["usage"][2] = Value::Null;
    let folder = Folder::new(AUTO).with_lines("in/a.jsonl", &[run]);
    // The last prompt is taken to be the one before it, with the few tokens that were added.
    assert_near(&folder.report()["tokens"]["input"], 32_025.0, 20.0);
    let out = folder.with_lines("in/b.jsonl", &codex_items()).run(&["in"]).out;
    assert!(out.contains("5 turns:") && out.contains("estimated for 3 turns"), "{out}");
}

#[test]
fn files_read_alike_when_joined_or_saved_on_windows() {
    let lines = [&claude_session()[..], &codex_items(), &[trajectory(2, &[])]].concat();
    let text: String = lines.iter().map(|line| format!("{line}\r\n\r\n")).collect();
    let joined = Folder::new(AUTO).with("in/ALL.JSONL", format!("\u{feff}{text}")).report();
    let apart = Folder::new(AUTO)
        .with_lines("in/a.jsonl", &lines[..7])
        .with_lines("in/b.jsonl", &lines[7..12])
        .with_lines("in/c.jsonl", &lines[12..]);
    assert_eq!((totals(&joined), &joined["skipped"]), (totals(&apart.report()), &json!([])));
}

#[test]
fn a_bad_line_is_reported_with_its_place_and_the_rest_are_read() {
    let changed = |pointer: &str, value: Value| {
        let mut run = trajectory(2, &[]);
        *run.pointer_mut(pointer).unwrap() = value;
        run.to_string()
    };
    let cases = [
        (r#"{"type": "user", "mess"#.into(), "EOF while parsing"),
        (r#"{"type": "hologram"}"#.into(), "the type `hologram` is not known"),
        (codex("hologram", json!({})).to_string(), "the type `hologram` is not known"),
        (r#"{"type": "assistant"}"#.into(), "it has no `message`"),
        (r#"{"prompt": "Hi"}"#.into(), "it has neither `messages` nor"),
        (json!([trajectory(1, &[])]).to_string(), "it is a JSON array"),
        (changed("/messages", json!([])), "no reply"),
        (changed("/messages/1/role", json!("Assistant")), r#"the role "Assistant" is not one of"#),
        (changed("/messages/1", json!(7)), "messages[1]"),
        (changed("/usage", json!([null])), "`usage` has 1 entries for 2 assistant messages"),
        (changed("/usage/1/cached_tokens", json!(99_000)), "at reply 2: more tokens are cached"),
        (changed("/usage/0/prompt_tokens", json!(-1)), "at reply 1: a count of tokens is negative"),
        (changed("/usage/0", json!({"promptTokens": 9})), "`usage` has no count that is known"),
        (changed("/usage/0/prompt_tokens", json!(1e30)), "a count is above"),
        (changed("/usage/0/prompt_tokens", json!("many")), "in `usage`, invalid type"),
    ];
    let bad: String = cases.iter().map(|(line, _): &(String, _)| format!("{line}\n")).collect();
    let folder = Folder::new(AUTO).with("in/a.jsonl", format!("{bad}{}", trajectory(2, &[])));
    let (report, ran) = (folder.report(), folder.run(&["in"]));
    assert_eq!(report["turns"], 2);
    for (at, (_, cause)) in cases.iter().enumerate() {
        let said = report["skipped"][at].as_str().unwrap();
        assert!(said.contains(&format!("a.jsonl:{}: ", at + 1)) && said.contains(cause), "{said}");
        assert!(ran.err.contains(said), "{}", ran.err);
    }
    assert!(ran.out.contains("Skipped: 15 lines."), "{}", ran.out);
}

#[test]
fn nothing_to_replay_is_an_error() {
    let folder = Folder::new(AUTO).with("in/notes.txt", "").with("empty.jsonl", "");
    for (path, cause) in [
        ("in", "there is no `.jsonl` file in in"),
        ("empty.jsonl", "no model's reply was found"),
        ("absent", "cannot read absent"),
    ] {
        let ran = folder.run(&[path]);
        assert!(ran.code == Some(1) && ran.err.contains(cause), "{}", ran.err);
        assert!(ran.err.contains("~/.codex/sessions"), "{}", ran.err);
    }
}

#[test]
fn a_providers_own_usage_object_reads_like_ours() {
    for cached in [0, 600] {
        let details = json!({"cached_tokens": cached});
        for entry in [
            json!({"prompt_tokens": 9000.0, "cached_tokens": cached, "completion_tokens": 7, "model": "m"}),
            json!({"prompt_tokens": 9000, "prompt_tokens_details": details, "completion_tokens": 7, "total_tokens": 9007}),
            json!({"prompt_tokens": 9000, "prompt_cache_hit_tokens": cached, "completion_tokens": 7}),
            json!({"input_tokens": 9000, "input_tokens_details": details, "output_tokens": 7}),
            json!({"input_tokens": 9000 - cached, "cache_read_input_tokens": cached, "output_tokens": 7}),
        ] {
            let mut run = trajectory(2, &[]);
            run["usage"] = json!([entry, entry]);
            let report = Folder::new(AUTO).with_lines("in/a.jsonl", &[run]).report();
            assert_eq!(totals(&report), [1, 2, 18_000, 2 * cached, 0, 14], "{entry}");
            assert_eq!(report["estimated_turns"], 0, "{entry}");
        }
    }
}
