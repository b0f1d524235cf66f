//! Subcommands that run to an end.

use crate::{noop, run, switchyard};

#[test]
fn the_demo_crosses_every_format_and_exits() {
    let output = switchyard(&["demo", "--once"]).output().unwrap();
    let shown = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    for words in
        ["scripted provider", "run_tests({})", "The tests say: parse_empty_input", "Return early"]
    {
        assert!(shown.contains(words), "{shown}");
    }
}

#[test]
fn check_lists_the_routes_or_names_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("routes.toml");
    let check = |contents: &[u8]| {
        std::fs::write(&path, contents).unwrap();
        let output = switchyard(&["check", "--config"]).arg(&path).output().unwrap();
        (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    assert_eq!(check(noop("one").as_bytes()), (Some(0), "server OK: one\n".to_owned()));
    for (contents, cause) in [
        (&b"\xff\xfes\0"[..], "save it as UTF-8"),
        (b"", "schema_version"),
        ("id = “x”".as_bytes(), "straight quotes"),
    ] {
        let (code, said) = check(contents);
        assert!(code == Some(1) && said.contains(cause), "{said}");
    }
}

#[test]
fn completions_know_the_subcommands_and_flags() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = crate::run(&mut switchyard(&["completions", shell])).out;
        assert!(script.contains("explain") && script.contains("context-window"), "{shell}");
    }
}

#[test]
fn explain_takes_models_as_flags_and_refuses_a_misspelt_route() {
    let request = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&request, r#"{"messages": [{"role": "user", "content": "Hi"}]}"#).unwrap();
    let flags = ["explain", "--capable", "vllm/big", "--efficient", "vllm/small", "--route"];
    let explain = |route| run(switchyard(&flags).arg(route).arg(request.path()));
    assert!(explain("auto").out.contains("efficient (small)"));
    assert!(explain("atuo").err.contains("no route has the id `atuo`"));
}

#[test]
fn a_failure_is_no_panic_when_nobody_reads_it() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(
        switchyard(&["check", "absent.toml"]).stderr(writer).status().unwrap().code(),
        Some(1)
    );
}

#[test]
fn a_reader_that_leaves_early_is_no_failure() {
    for line in [
        "schema",
        "completions bash",
        "init - --model ollama/a",
        "check --model ollama/a",
        "check --json --model ollama/a",
        "demo --once",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran = run(switchyard(&Vec::from_iter(line.split(' '))).stdout(writer));
        assert_eq!((ran.code, ran.err.as_str()), (Some(0), ""), "{line}");
    }
}

#[test]
fn check_takes_a_budget_as_serve_does() {
    for start in [&["check"][..], &["serve", "--dry-run"]] {
        let with = |budget| {
            run(switchyard(start).args(["-m", "ollama/a", "--price", "1/2", "--budget", budget]))
        };
        assert_eq!(with("20/day").out, "server OK: ollama/a\n");
        assert!(with("0/day").err.contains("a budget of $0"));
    }
}
