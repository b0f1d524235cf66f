//! `launch`, with shell scripts for agents. `conformance/agents` runs the real ones.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::discovery::ollama;
use crate::provider::Provider;
use crate::{Ran, run, send, switchyard};

pub(crate) const ONE_MODEL: &str = "--model vllm/m --base-url http://127.0.0.1:1";

pub(crate) struct Home(TempDir);

impl Home {
    /// Its only agents are `script`.
    pub(crate) fn new(script: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("agent");
        // A file that this process wrote could still be open in another test's fork, and so be busy.
        let save = r#"printf '#!/bin/sh\n%s\n' "$1" > "$0" && chmod +x "$0""#;
        assert!(
            Command::new("sh")
                .args(["-c", save])
                .arg(&path)
                .arg(script)
                .status()
                .unwrap()
                .success()
        );
        for name in ["claude", "codex", "opencode", "gemini", "qwen", "aider", "python"] {
            symlink(&path, folder.path().join(name)).unwrap();
        }
        Self(folder)
    }

    pub(crate) fn launch(&self, args: &str) -> Command {
        self.switchyard(&format!("launch {args}"))
    }

    pub(crate) fn switchyard(&self, args: &str) -> Command {
        let mut command = switchyard(&[]);
        command.args(args.split(' ')).current_dir(&self.0);
        command.envs(["PATH", "HOME", "TMPDIR"].map(|name| (name, self.0.path())));
        // Out of the foreground, in case the tests run in a terminal.
        command.process_group(0);
        command
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    fn logs(&self) -> Vec<String> {
        let paths = fs::read_dir(&self.0).unwrap().map(|entry| entry.unwrap().path());
        let logs = paths.filter(|path| path.extension().is_some_and(|it| it == "log"));
        logs.map(|path| fs::read_to_string(path).unwrap()).collect()
    }
}

/// Returns once the agent has printed a line, and that line.
pub(crate) fn start(mut command: Command) -> (Child, String) {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let line = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    (child, line)
}

/// Asks for each of `routes` while an agent waits.
fn session(flags: &str, config: &str, routes: &[&str]) -> (Ran, Home) {
    let home = Home::new("echo $ANTHROPIC_BASE_URL; read line; exit 0");
    fs::write(home.0.path().join("routes.toml"), config).unwrap();
    let (child, url) = start(home.launch(&format!("claude {flags}")));
    for route in routes {
        let body = json!({"model": route, "messages": [{"role": "user", "content": "Hi"}]});
        send(url.strip_prefix("http://").unwrap(), "POST /v1/chat/completions", &body.to_string());
    }
    (child.wait_with_output().unwrap().into(), home)
}

pub(crate) fn three_routes(url: &str) -> String {
    format!(
        "schema_version = 1
        llm_clients.p = {{ format = 'openai_chat', base_url = '{url}', max_retries = 0 }}
        targets.a = {{ id = 'priced', llm_client = 'p', price = {{ input = 4.0, output = 10.0 }}, context_window = 64000 }}
        targets.b = {{ id = 'unpriced', llm_client = 'p' }}
        targets.c = {{ id = 'status-500', llm_client = 'p' }}
        routes.a = {{ id = 'a', type = 'passthrough', target = 'a' }}
        routes.b = {{ id = 'b', type = 'passthrough', target = 'b' }}
        routes.c = {{ id = 'c', type = 'passthrough', target = 'c' }}"
    )
}

#[test]
fn the_summary_is_all_that_it_prints_and_no_log_is_left() {
    let provider = Provider::start();
    let flags = format!("--model vllm/small --base-url {} --price 4/10/0.4", provider.url);
    let (ran, home) = session(&flags, "", &["any", "name"]);
    // Twice 25,000 tokens at $4, 75,000 at $0.40 and 2,000 at $10 a million.
    let expected = "
Switchyard  calls   input  output  cache hits     cost
small           2  200000    4000         75%  $0.3000
total           2  200000    4000         75%  $0.3000
";
    assert_eq!((ran.code, &*ran.out, &*ran.err), (Some(0), "", expected));
    assert!(home.logs().is_empty());

    let (ran, _) = session(&format!("{flags} --json"), "", &["any"]);
    let summary: Value = serde_json::from_str(&ran.err).unwrap();
    assert_eq!(summary["models"]["small"]["cost_usd"], 0.15);
    assert_eq!((&summary["total"]["calls"], &summary["cache_hit_rate"]), (&json!(1), &json!(0.75)));
}

#[test]
fn the_summary_escapes_control_codes_and_lines_up_wide_names() {
    let provider = Provider::start();
    let config = three_routes(&provider.url)
        .replace("'priced'", r#""\u001b[2J\u009b""#)
        .replace("'unpriced'", "'通义千问'");
    let flags = "--config routes.toml --route a";
    let (ran, _) = session(flags, &config, &["a", "b"]);
    for start in ["Switchyard       calls", r"\u{1b}[2J\u{9b}      1", "通义千问             1"]
    {
        assert!(ran.err.lines().any(|line| line.starts_with(start)), "{}", ran.err);
    }

    let (ran, _) = session(&format!("{flags} --json"), &config, &["a"]);
    assert!(ran.err.contains(r#""\u001b[2J\u009b":{"calls":1"#), "{}", ran.err);
}

#[test]
fn an_unknown_price_is_not_zero_and_a_failure_keeps_the_log() {
    let provider = Provider::start();
    let config = three_routes(&provider.url);
    let (ran, home) = session("--config routes.toml --route a", &config, &["a", "b", "c"]);
    for words in
        ["75%            unknown\n", "$0.4200 + unknown\n", "`--price`", "failed: 1. See /"]
    {
        assert!(ran.err.contains(words), "{}", ran.err);
    }
    assert!(home.logs()[0].contains("by the provider") && !ran.err.contains("by the provider"));
}

#[test]
fn a_failed_request_is_captured_unless_that_is_turned_off() {
    let provider = Provider::start();
    let config = three_routes(&provider.url);
    let (ran, home) = session("--config routes.toml --route a", &config, &["c", "a"]);
    let (_, command) = ran.err.trim_end().rsplit_once(": switchyard ").unwrap();
    let shown = run(&mut home.switchyard(command)).out;
    assert!(shown.contains("by the provider [model `status-500` at provider `p`]"), "{shown}");
    assert_eq!(run(&mut home.switchyard("inspect")).out, shown);

    let (ran, home) = session("--config routes.toml --route a --capture off", &config, &["c"]);
    assert!(!ran.err.contains("inspect"), "{}", ran.err);
    assert_eq!(run(&mut home.switchyard("inspect")).code, Some(1));
}

#[test]
fn a_call_that_a_fallback_answered_has_not_failed() {
    let provider = Provider::start();
    let config = three_routes(&provider.url)
        + "\nroutes.d = { id = 'd', type = 'passthrough', target = 'c', fallbacks = ['a'] }";
    let (ran, _) = session("--config routes.toml --route a", &config, &["d", "d"]);
    assert!(ran.err.contains("Calls that a fallback answered: 2. See /"), "{}", ran.err);
    assert!(!ran.err.contains("failed") && !ran.err.contains("inspect"), "{}", ran.err);

    let (ran, _) = session("--config routes.toml --route a --json", &config, &["d", "c", "d"]);
    let summary: Value = serde_json::from_str(&ran.err).unwrap();
    assert_eq!([&summary["failed_calls"], &summary["calls_answered_by_fallback"]], [1, 2]);
}

#[test]
fn arguments_and_the_exit_status_pass_through() {
    let home = Home::new(r#"printf '[%s]' "$@"; exit 7"#);
    let mut command = home.launch(&format!("opencode {ONE_MODEL} -- --model"));
    let ran = run(command.args(["two words", "$HOME", "--"]));
    assert_eq!((ran.code, &*ran.out), (Some(7), "[--model][two words][$HOME][--]"));
    assert_eq!(ran.err, "\nSwitchyard: no model was called.\n");
}

#[test]
fn a_signal_reaches_the_agent_and_is_reported_as_a_shell_would() {
    for (trap, signal, status) in
        [("", Signal::TERM, 143), ("", Signal::HUP, 129), ("trap 'exit 5' INT;", Signal::INT, 5)]
    {
        let home = Home::new(&format!("{trap} echo ready; read line"));
        let (mut child, _) = start(home.launch(&format!("codex {ONE_MODEL}")));
        let _open = child.stdin.take();
        kill_process(Pid::from_child(&child), signal).unwrap();
        let ran = Ran::from(child.wait_with_output().unwrap());
        assert!(ran.code == Some(status) && ran.err.contains("no model"), "{signal:?}");
    }
}

#[test]
fn each_agent_is_told_the_route_and_its_window() {
    let home = Home::new(
        r#"echo "$* $ANTHROPIC_DEFAULT_HAIKU_MODEL/$CLAUDE_CODE_MAX_CONTEXT_TOKENS $OPENCODE_CONFIG_CONTENT""#,
    );
    fs::write(home.0.path().join("routes.toml"), three_routes("http://127.0.0.1:1")).unwrap();
    for (agent, expected) in [
        ("Claude", &[" a/64000 ", "disableAutoMode"][..]),
        ("codex", &[r#"-c model="a""#, "-c model_context_window=64000"]),
        ("opencode", &[r#""small_model":"switchyard/a""#, r#""context":64000"#, r#""own":1"#]),
    ] {
        let mut command = home.launch(&format!("{agent} --config routes.toml --route a"));
        let told = run(command.env("OPENCODE_CONFIG_CONTENT", r#"{"own": 1}"#)).out;
        assert!(expected.iter().all(|words| told.contains(words)), "{told}");
    }
}

#[test]
fn a_local_model_needs_no_window_and_one_too_small_for_the_agent_is_warned_of() {
    let home = Home::new(r#"echo "$* /$CLAUDE_CODE_MAX_CONTEXT_TOKENS/""#);
    let provider = ollama(&["tools"], "", 40_000);
    let launch = |agent: &str| {
        run(&mut home.launch(&format!("{agent} -m ollama/m --base-url {}", provider.url)))
    };
    let (claude, codex) = (launch("claude"), launch("codex"));
    assert!(claude.out.contains("/40000/") && codex.out.contains("model_context_window=40000"));
    assert!(claude.err.contains("`OLLAMA_CONTEXT_LENGTH=65536`"), "{}", claude.err);
    assert!(!codex.err.contains("warning"), "{}", codex.err);

    provider.answer("/api/show", &json!({"capabilities": ["completion"]}));
    let summary: Value = serde_json::from_str(&launch("codex --json").err).unwrap();
    assert!(summary["warnings"][0].as_str().unwrap().contains("not made for tools"), "{summary}");
}

#[test]
fn no_agent_compacts_in_a_window_that_its_own_prompt_fills() {
    let home = Home::new(r#"echo "$DISABLE_AUTO_COMPACT$OPENCODE_DISABLE_AUTOCOMPACT""#);
    for agent in ["claude", "opencode"] {
        for (window, expected) in [("4096", "1\n"), ("32768", "\n")] {
            let args = format!("{agent} {ONE_MODEL} --context-window {window}");
            assert_eq!(run(&mut home.launch(&args)).out, expected, "{args}");
        }
    }
}

#[test]
fn an_image_that_the_model_cannot_read_becomes_a_note_unless_a_file_says_otherwise() {
    let provider = ollama(&["tools"], "", 70_000);
    let home = Home::new("echo $ANTHROPIC_BASE_URL; read line; exit 0");
    let source = json!({"type": "base64", "media_type": "image/png", "data": "AAAA"});
    let turn = json!({"role": "user", "content": [{"type": "image", "source": source}]});
    let body = json!({"model": "b", "max_tokens": 9, "messages": [turn]}).to_string();
    let by_flags = format!("-m ollama/m --base-url {}", provider.url);
    for (flags, rules, calls) in [
        (&*by_flags, "", 1),
        ("--config routes.toml --route b", "images = false", 1),
        ("--config routes.toml --route b", "images = false, media_notes = false", 0),
    ] {
        let keys = format!("rules = {{ {rules} }}");
        let config = three_routes(&provider.url).replace("max_retries = 0", &keys);
        fs::write(home.0.path().join("routes.toml"), config).unwrap();
        let (child, url) = start(home.launch(&format!("claude {flags}")));
        let reply = send(url.strip_prefix("http://").unwrap(), "POST /v1/messages", &body);
        child.wait_with_output().unwrap();
        let seen = provider.seen();
        assert_eq!(seen.len(), calls, "{flags} {rules}: {reply}");
        assert!(seen.iter().all(|(_, body)| body.to_string().contains("was left out")));
    }
}

#[test]
fn claude_code_cannot_be_switched_to_another_provider() {
    let home = Home::new(r#"echo "$CLAUDE_CODE_USE_MANTLE$CLAUDE_CODE_USE_ANTHROPIC_AWS $*""#);
    let switches = [("CLAUDE_CODE_USE_MANTLE", "1"), ("CLAUDE_CODE_USE_ANTHROPIC_AWS", "1")];
    let told = run(home.launch(&format!("claude {ONE_MODEL}")).envs(switches)).out;
    assert!(told.starts_with("00 ") && told.contains(r#""CLAUDE_CODE_USE_MANTLE":"0""#), "{told}");
}

#[test]
fn claude_code_is_given_a_name_under_which_it_obeys_the_window() {
    let home = Home::new(r#"echo "$ANTHROPIC_MODEL $CLAUDE_CODE_AUTO_COMPACT_WINDOW""#);
    for (flags, expected) in [
        ("vllm/claude-opus-5-5", "vllm/claude-opus-5-5 \n"),
        ("vllm/claude-opus-5-5 --context-window 64k", "vllm/claude_opus-5-5 \n"),
        ("vllm/claude-opus-5-5 --context-window 128k", "vllm/claude-opus-5-5 128000\n"),
        ("vllm/claude-opus-5-5 --context-window 1m", "vllm/claude-opus-5-5[1m] 1000000\n"),
        ("vllm/qwen3 --context-window 1m", "vllm/qwen3 \n"),
    ] {
        let args = format!("claude --base-url http://127.0.0.1:1 --model {flags}");
        assert_eq!(run(&mut home.launch(&args)).out, expected);
    }
}

#[test]
fn the_agent_keeps_its_own_key_only_if_the_route_forwards_it() {
    let home = Home::new(r#"echo "$ANTHROPIC_API_KEY|$ANTHROPIC_AUTH_TOKEN|$no_proxy""#);
    let told = |keys: &str| {
        let config = three_routes("http://127.0.0.1:1").replace("max_retries = 0", keys);
        fs::write(home.0.path().join("routes.toml"), config).unwrap();
        let variables =
            [("ANTHROPIC_API_KEY", "own"), ("SWITCHYARD_API_KEY", "ours"), ("NO_PROXY", ".corp")];
        run(home.launch("claude --config routes.toml --route a").envs(variables)).out
    };
    assert_eq!(told("forward_auth = false"), "|ours|.corp,127.0.0.1\n");
    assert_eq!(told("forward_auth = true"), "own||.corp,127.0.0.1\n");
}

#[test]
fn what_is_missing_is_named_before_the_agent_starts() {
    let home = Home::new("echo started");
    fs::write(home.0.path().join("routes.toml"), three_routes("http://127.0.0.1:1")).unwrap();
    fs::remove_file(home.0.path().join("codex")).unwrap();
    for (args, words) in [
        ("claude", "`--model ollama/qwen3`, or a file, as in `--config switchyard.toml`"),
        ("claude --model groq/m --base-url http://127.0.0.1:1", "GROQ_API_KEY"),
        ("claude --config routes.toml", "`--route` the id of one of the config's routes: a, b, c"),
        ("claude --config routes.toml --route d", "the routes are: a, b, c"),
        (&format!("codex {ONE_MODEL}"), "`codex` is not on PATH"),
    ] {
        let ran = run(&mut home.launch(args));
        assert!(
            ran.code == Some(1) && ran.out.is_empty() && ran.err.contains(words),
            "{}",
            ran.err
        );
    }
    assert!(home.logs().is_empty());
}

#[test]
fn each_command_in_the_manual_works_against_a_scripted_provider() {
    let manual = include_str!("../../../../docs/agents.md");
    let commands: Vec<_> = manual.lines().filter_map(|it| it.strip_prefix("switchyard ")).collect();
    let (home, provider) = (Home::new("exit 0"), Provider::start());
    let keys =
        ["ANTHROPIC", "GROQ", "OPENAI", "OPENROUTER"].map(|it| (format!("{it}_API_KEY"), "sk-x"));
    assert!(!commands.is_empty());
    // `inspect` needs a request that has failed, so the tests of captures run it.
    for line in commands.into_iter().filter(|line| !line.starts_with("inspect")) {
        let mut words = shlex::split(line).unwrap().into_iter();
        let subcommand = words.next().unwrap();
        let mut command = home.switchyard(&subcommand);
        for role in
            ["model", "capable", "efficient", "background", "vision", "search", "long-context"]
        {
            if line.contains(&format!("--{role} ")) {
                command.arg(format!("--base-url={role}={}", provider.url));
            }
        }
        // List prices hold only at a provider's own address.
        command.args(line.contains("--budget ").then_some("--price=3/15"));
        command.args((subcommand == "serve").then_some("--dry-run"));
        let ran = run(command.args(words).envs(keys.clone()));
        assert_eq!(ran.code, Some(0), "{line}: {}", ran.err);
    }
}
