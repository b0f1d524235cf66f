//! Config files as people save them, and the mistakes that they make.

use std::path::Path;

use switchyard_server::{Loader, config_reference, config_schema};

use crate::support::*;

fn report(text: &str) -> String {
    loader().parse(text, "routes.toml".as_ref()).expect_err("the config has mistakes").to_string()
}

fn doc(name: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs").join(name))
        .unwrap()
}

#[test]
fn every_mistake_is_reported_with_its_line_and_a_hint() {
    let report = report(
        "schema_version = 1
        default_route = 'mian'
        [llm_clients.one]
        format = 'openai_chat'
        base_url = 'localhost:8000'
        max_retrys = 1
        timeout_ms = '5'
        api_key_env = 'UNSET'
        [llm_clients.two]
        format = 'openai-chat'
        base_url = 'http://localhost'
        [targets.big]
        id = 'm'
        llm_client = 'oen'
        [routes.main]
        id = 'main'
        type = 'passthrough'
        target = 'bug'
        [routes.other]
        id = 'main'
        type = 'noop'
        vison = true",
    );
    let expected = [
        (2, "did you mean `main`?"),
        (5, "must start with `https://`"),
        (6, "did you mean `max_retries`?"),
        (7, "a whole number"),
        (8, "`UNSET` is not set"),
        (10, "did you mean `openai_chat`?"),
        (14, "did you mean `one`?"),
        (18, "did you mean `big`?"),
        (20, "used twice"),
        (22, "`vision`"),
    ];
    let mistakes: Vec<_> = report.split("\n\n").collect();
    assert_eq!(mistakes.len(), expected.len(), "{report}");
    for (mistake, (line, words)) in mistakes.iter().zip(expected) {
        assert!(
            mistake.contains(&format!("routes.toml:{line}:")) && mistake.contains(words),
            "{mistake}"
        );
    }
}

#[test]
fn a_report_quotes_no_secret() {
    let lines = [
        "llm_clients.p.api_key = 'sk-hunter2'",
        "llm_clients.q = { format = 'openai_chat', base_url = 'http://localhost', api_key_env = 'sk-hunter2' }",
        "llm_clients.q = { format = 'openai_chat', base_url = 'http://me:hunter2@localhost' }",
        "llm_clients.p.extra_headers = { Authorization = 'Bearer hunter2' }",
        "llm_clients.p.extra_headers = 'x-key: hunter2'",
        "llm_clients.p.proxy = 'socks5://me:hunter2@localhost'",
        "llm_clients.p.api_key = 'hunter2",
        "[ledger]\nurl = 'host=localhost password=hunter2'",
        "[store]\nurl = 'localhost:6379,password=hunter2'",
        "[store]\nurl = 'redis://:hunter2'",
        "[store]\nurl_env = 'hunter2'",
        "[decision_clients.d]\nformat = 'system_one'\nendpoint = 'ftp://localhost/v1?code=hunter2'",
        "routes.main.check.command = ['', '-H', 'Authorization: Bearer hunter2']",
        "[store]\nurl = 'redis-cli -a hunter2'",
        "[keys]\nann = 'hunter2'",
        "llm_clients.p.api_key: hunter2",
        "llm_clients.p.credential = 'hunter2'",
        "[llm_clients.q.extra_headers]\nx-pass = 'hunter2",
        "llm_clients.p.extra_headers = [\n  'x-pass hunter2',\n]",
        "llm_clients.p.extra_headers = '''\nhunter2\n'''",
        "routes.main.check.command = [\n  'curl',\n  'hunter2' 'more',\n]",
    ];
    for line in lines {
        let report = report(&config("openai_chat", "http://localhost", line));
        assert!(!report.contains("hunter2"), "{report}");
    }
}

#[test]
fn a_report_shows_the_lines_after_a_secret() {
    for secret in [
        "llm_clients.p.extra_headers = {\n  a = 'b',\n}\n",
        "llm_clients.p.proxy = '''\nA'''\n",
        "[llm_clients.q.extra_headers]\na = 'b'\n[server]\n",
    ] {
        let more = format!("{secret}misspelt = 'shown'");
        let report = report(&config("openai_chat", "http://localhost", &more));
        assert!(report.contains("misspelt = 'shown'"), "{report}");
    }
}

#[tokio::test]
async fn a_file_reads_the_same_however_it_was_saved_or_pasted() {
    let provider = Provider::start(hello).await;
    let formats = [("openai_chat", CHAT, "/v1"), ("anthropic_messages", "/v1/messages", "")];
    for (format, path, plain) in formats {
        for ending in
            [plain, "/v1/", "/v1 ", "/v1/chat/completions", "/v1/messages/", "/v1/responses"]
        {
            let text = config(format, &format!(" http://{}{ending}", provider.address), "");
            Running::start(&format!("\u{feff}{}", text.replace('\n', "\r\n")))
                .post(CHAT, &hi("main"))
                .await;
            let (head, _) = &provider.seen()[0];
            assert_eq!(head.uri, path, "{ending}");
            assert!(head.headers.values().any(|value| value.as_bytes().ends_with(KEY.as_bytes())));
        }
    }
}

#[test]
fn the_reference_and_the_schema_are_current() {
    assert!(
        doc("config-reference.md") == config_reference(),
        "run `switchyard schema --markdown > docs/config-reference.md`"
    );
    assert!(
        doc("config.schema.json") == config_schema(),
        "run `switchyard schema > docs/config.schema.json`"
    );
}

#[test]
fn the_manuals_examples_load() {
    let page = doc("configuration.md");
    let examples: String =
        page.split("```toml").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    let config = Loader::default()
        .with_variables(|_| Some(KEY.into()))
        .with_discovery_time(None)
        .parse(&examples, "configuration.md".as_ref())
        .unwrap();
    assert_eq!(config.route("claude-opus-5").unwrap().id(), "main");
}

#[test]
fn the_mistakes_of_many_keys_and_routes_are_not_multiplied() {
    let mut text = "schema_version = 1
        llm_clients.one = { format = 'openai_chat', base_url = 'https://example.com/v1' }
        targets.unpriced = { id = 'unknown-model', llm_client = 'one' }\n"
        .to_owned();
    for n in 0..200 {
        text += &format!(
            "routes.r{n} = {{ id = 'r{n}', type = 'passthrough', target = 'unpriced' }}
            keys.k{n} = {{ key_sha256 = '{n:064x}', budget_usd = 1, budget_period = 'day' }}\n"
        );
    }
    let report = report(&text);
    assert_eq!(report.matches("has no price").count(), 100);
    assert!(report.ends_with("The check stopped at 100 mistakes."));
}

#[test]
fn a_hosts_algorithm_can_have_a_decision_model_only_as_a_judge() {
    let loader = loader().with_algorithm("own", switchyard_libsy::algorithms::Noop);
    let parse = |lists: &str| {
        let more = format!(
            "decision_clients.c = {{ format = 'system_one', endpoint = 'http://localhost/decide' }}
            decision_targets.d = {{ id = 'd', decision_client = 'c' }}
            routes.own = {{ id = 'own', type = 'own', {lists} }}"
        );
        loader.parse(&config("openai_chat", "http://localhost", &more), "routes.toml".as_ref())
    };
    parse("targets = ['t'], judges = ['d']").unwrap();
    let report = parse("targets = ['t', 'd']").unwrap_err().to_string();
    assert!(report.contains("`d` is a decision model"), "{report}");
}
