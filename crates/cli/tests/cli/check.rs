//! `check --online` and `--json`.

use std::fs;

use serde_json::{Value, json};

use crate::provider::Provider;
use crate::{Ran, noop, run, switchyard};

fn check(config: &str, flags: &[&str]) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("routes.toml"), config).unwrap();
    run(switchyard(&["check", "routes.toml"]).args(flags).current_dir(&folder))
}

/// One route over `models`, at a client with these further `keys`.
fn config(url: &str, keys: &str, models: &[&str]) -> String {
    let targets =
        models.iter().map(|it| format!("targets.{it} = {{ id = '{it}', llm_client = 'p' }}\n"));
    format!(
        "schema_version = 1
        llm_clients.p = {{ format = 'openai_chat', base_url = '{url}', max_retries = 0{keys} }}
        routes.main = {{ id = 'main', type = 'random', targets = {models:?} }}\n{}",
        targets.collect::<String>()
    )
}

#[test]
fn online_says_what_is_wrong_with_each_target() {
    let provider = Provider::start();
    let expected = [
        ("fine", "ok "),
        ("status-401", "missing, wrong or revoked"),
        ("status-402", "add credit"),
        ("status-404", "a model named `status-404`"),
        ("status-500", "try later"),
        ("web-page", "no reply in the format `openai_chat`"),
    ];
    let config = config(&provider.url, "", &expected.map(|(model, _)| model));
    assert_eq!(check(&config, &[]).code, Some(0));
    assert!(provider.seen().is_empty());

    let ran = check(&config, &["--online"]);
    let reports: Vec<_> = ran.out.split("\nfailed").collect();
    assert_eq!(reports.len(), expected.len(), "{}", ran.out);
    for (report, (model, words)) in reports.iter().zip(expected) {
        assert!(report.contains(model) && report.contains(words), "{report}");
    }
    assert!(ran.out.contains("by the provider") && !ran.out.contains('\u{1b}'));
    assert_eq!((ran.code, &*ran.err), (Some(1), "error: 5 of 6 targets failed\n"));
}

#[test]
fn online_gives_up_on_silence_and_spends_no_callers_key() {
    let provider = Provider::start();
    let target = |keys| {
        let flags = ["--online", "--json", "--timeout", "50ms"];
        let ran = check(&config(&provider.url, keys, &["silent"]), &flags);
        (ran.code, serde_json::from_str::<Value>(&ran.out).unwrap()["targets"][0].take())
    };
    let (code, skipped) = target(", forward_auth = true");
    assert_eq!((code, &skipped["status"]), (Some(0), &json!("skipped")));
    assert!(provider.seen().is_empty());
    let (code, silent) = target("");
    assert_eq!(
        (code, &silent["status"], &silent["kind"]),
        (Some(1), &json!("failed"), &json!("timeout"))
    );
}

#[test]
fn json_lists_the_routes_or_the_mistakes() {
    let report =
        |config: &str| serde_json::from_str::<Value>(&check(config, &["--json"]).out).unwrap();
    assert_eq!(
        report(&noop("one")),
        json!({"ok": true, "mistakes": [], "routes": ["one"], "targets": []})
    );
    let failed = report(&noop("one").replace("noop", "nop"));
    assert_eq!((&failed["ok"], &failed["mistakes"][0]["line"]), (&json!(false), &json!(2)));
    assert_eq!(failed["mistakes"][0]["hint"], "did you mean `noop`?");
}

#[test]
fn a_pipe_gets_colour_only_if_it_asks() {
    let flags = ["check", "--model", "vllm/m", "--base-url", "ftp://nowhere"];
    assert!(!run(&mut switchyard(&flags)).err.contains('\u{1b}'));
    assert!(run(switchyard(&flags).env("CLICOLOR_FORCE", "1")).err.contains('\u{1b}'));
}

#[test]
fn a_key_of_the_file_that_stands_in_a_table_is_sent_up() {
    for table in ["[routes.other]\nid = 'other'\ntype = 'noop'", "[ledger]"] {
        let config = format!(
            "schema_version = 1\n[routes.main]\nid = 'main'\ntype = 'noop'\n{table}\ndefault_route = 'main'\n"
        );
        let ran = check(&config, &[]);
        assert!(ran.err.contains("move it above the first table"), "{}", ran.err);
    }
}
