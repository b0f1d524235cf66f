//! What calls and results are taken to mean.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use switchyard_protocol::{BlockKind, CallKind, Request};

use crate::host::*;

fn signal(request: Request, name: &str) -> Value {
    Host::new(AUTO).run(request).evidence(name)
}

fn activity(arguments: Value) -> &'static str {
    let run =
        Host::new(AUTO).run((0..4).fold(task(), |it, _| it.tool("shell", arguments.clone(), "ok")));
    let signals =
        [("production_intensity", "change"), ("exploring", "look"), ("spinning", "other")];
    signals.into_iter().find(|(signal, _)| run.evidence(signal) == 1.0).unwrap().1
}

#[test]
fn a_command_counts_for_what_its_programs_do() {
    let changes = [
        "cat > a.py <<'EOF'\nls\nEOF",
        "cd src && echo x >> a.py",
        "LANG=C /usr/bin/sed -i.bak s/a/b/ a.py",
        "grep -l a . | xargs -n 1 perl -pi -e s/a/b/",
        r"find . -name '*.py' -exec sed -i s/a/b/ {} \;",
        "git -C repo apply fix.diff",
        "python3 -c \"open('a', 'w').write('x')\"",
        "uv run ruff check --fix",
        "cargo fmt",
        "git checkout src/a.py",
        "ls; rm a.py",
    ];
    let looks = [
        "grep -rn 'sed -i' . 2> /dev/null",
        "rg 'a > b; rm x' src # then rm it",
        "sed -n 1,9p a.py",
        "git --no-pager log",
        "git branch -a",
        "make 2>&1 | tail -5",
        "command -v rustc",
        "env",
    ];
    let others = [
        "pytest tests/tools -q",
        "cargo fmt --check",
        "git branch new",
        "git checkout v1.2",
        "make > build.log",
    ];
    for (lines, expected) in [(&changes[..], "change"), (&looks, "look"), (&others, "other")] {
        for line in lines {
            assert_eq!(activity(json!({"cmd": line})), expected, "{line}");
            assert_eq!(activity(json!({"command": ["bash", "-lc", line]})), expected, "{line}");
            assert_eq!(activity(json!({"commands": ["true", line]})), expected, "{line}");
        }
    }
}

#[test]
fn a_result_has_the_severity_of_its_worst_line() {
    let results = [
        ("java.lang.OutOfMemoryError: Java heap space", 1.0),
        ("ModuleNotFoundError: No module named 'x'", 0.7),
        ("sh: 1: make: not found\r\n", 0.7),
        ("   Compiling x\nerror[E0308]: mismatched types", 0.7),
        ("TypeError: x is undefined\n    at main (a.js:1)", 0.7),
        ("panic: runtime error: nil map\n\ngoroutine 1", 0.7),
        ("Process exited with code 2", 0.3),
        ("Exit code: 0", 0.0),
        ("rm: cannot remove 'a': No such file or directory", 0.0),
        ("TypeError: is what this would raise", 0.0),
        ("the word compilation failed to rhyme", 0.0),
        ("    except MemoryError:\n    12\tassert 'timed out'", 0.0),
    ];
    for (result, severity) in results {
        assert_eq!(signal(task().bash("make", result), "severity"), severity, "{result}");
    }
}

#[test]
fn what_a_file_says_is_no_failure() {
    let source =
        "fatal: out of memory\nTraceback (most recent call last):\nexit code 1\n".repeat(9);
    let source = format!("{}\n{source}{}", "-".repeat(200), "-".repeat(200));
    let commands =
        ["cat a.log", "cd src && grep -rn memory . | sort | head", "git diff", "nl a | sed -n 1p"];
    for command in commands {
        assert_eq!(signal(task().bash(command, &source), "severity"), 0.0, "{command}");
    }
    for tool in [
        "Read",
        "Grep",
        "WebFetch",
        "mcp__docs__search_pages",
        "readFile",
        "Task",
        "mcp__git__get_file",
    ] {
        assert_eq!(signal(task().tool(tool, json!({}), &source), "severity"), 0.0, "{tool}");
    }
    assert_eq!(signal(task().bash("python a.py | tail", &source), "severity"), 1.0);
}

#[test]
fn a_script_counts_for_the_tools_that_it_calls() {
    let ran = |source: &str| {
        let mut request = task().tool("exec", json!({}), "die(\"out of memory\");");
        let BlockKind::ToolCall(call) = &mut request.llm_request.messages[1].content[0].kind else {
            unreachable!()
        };
        (call.kind, call.arguments) = (CallKind::Freeform, source.into());
        ["production_intensity", "severity"].map(|name| signal(request.clone(), name))
    };
    assert_eq!(ran(r#"text(await tools.apply_patch("*** Begin Patch\n"))"#)[0], 1.0);
    assert_eq!(ran("// it's an edit\nconst cmd = `rm a`; await tools.exec_command({cmd})")[0], 1.0);
    assert_eq!(ran(r#"tools.exec_command({"cmd": "rg \"tools.apply_patch\""})"#), [0.0, 0.0]);
    assert_eq!(ran("tools.exec_command({cmd: 'make', workdir: 'cat'})"), [0.0, 1.0]);
}

#[test]
fn a_read_that_fails_is_a_failure() {
    let mut flagged = task().read();
    let block = &mut flagged.llm_request.messages.last_mut().unwrap().content[0];
    let BlockKind::ToolResult(result) = &mut block.kind else { unreachable!() };
    result.is_error = true;
    let requests = [
        flagged,
        task().bash("cat a b", "text\ncat: b: No such file or directory"),
        task().bash("rg x", "/bin/bash: line 1: rg: command not found"),
        task().tool("Read", json!({}), "File does not exist."),
    ];
    assert_eq!(requests.map(|request| signal(request, "severity")), [0.7; 4]);
}

#[test]
fn a_failure_repeats_if_only_its_numbers_and_paths_differ() {
    let repeats = |a, b| signal(task().bash("make", a).edit().bash("make", b), "repeated_failure");
    assert_eq!(repeats("ValueError: 12 in /tmp/a", "ValueError:  7 in /tmp/bb"), true);
    assert_eq!(repeats("ValueError: bad name", "ValueError: bad size"), Value::Null);
    let caught = "Exception:\nTraceback (most recent call last):\n  File a\n";
    let (key, name) = (format!("{caught}KeyError"), format!("{caught}NameError"));
    assert_eq!(repeats(&key, &name), Value::Null);
    assert_eq!(repeats("exit code 1", "exit code 1"), Value::Null);
}

#[test]
fn a_wrong_guess_or_a_mended_failure_makes_a_stall_no_worse() {
    let stall = || task().read().read().read();
    let requests = [
        stall().bash("ls lib", "ls: cannot access 'lib': No such file or directory"),
        stall().bash("pytest", "bash: pytest: command not found"),
        stall().bash("python -m pytest", "/usr/bin/python: No module named pytest"),
        stall().bash("pytest", "AssertionError").bash("pytest", "3 passed"),
    ];
    assert_eq!(requests.map(|request| Host::new(AUTO).called(request)), ["small"; 4]);
    let broken = stall().bash("python a.py", "ModuleNotFoundError: No module named 'a'");
    assert_eq!(Host::new(AUTO).called(broken), "big");
}

#[test]
fn tests_have_passed_only_if_none_failed() {
    let passed = |result| signal(task().bash("pytest", result), "tests_passed") == true;
    assert!(passed("test result: ok. 10 passed; 0 failed"));
    assert!(!passed("9 passed, 10 failed"));
    assert!(!passed("3 passed\nerror: could not write the report"));
}

#[test]
fn each_agents_compaction_is_recognised_but_not_in_a_file() {
    let summaries = [
        "This session is being continued from a previous conversation.",
        "Another language model started to solve this problem and produced a summary.",
        "What did we do so far?",
    ];
    for summary in summaries {
        assert_eq!(signal(Request::default().user(summary).user("Go on."), "compacted"), true);
        assert_eq!(signal(task().bash("cat notes", summary), "compacted"), Value::Null);
    }
    assert_eq!(signal(task().user(summaries[2]).read(), "compacted"), Value::Null);
}

fn pieces(words: &'static [&'static str]) -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(words), 0..24).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

    #[test]
    fn any_command_and_result_give_a_probability(
        command in pieces(&[
            "cat", "sh -c", "find -exec", " ", "\n", "\u{a0}", "'", "\"", "\\", "<<", ">", "&", "#", "é", "(",
        ]),
        result in pieces(&["\n", " ", "\n  at ", "ok ", "exit code", "1", "é", "✓ ", "cat: ", "error:", " failed"]),
    ) {
        let request = task().bash(&command, &result).bash(&command, &result);
        prop_assert!((0.0..=1.0).contains(&signal(request, "probability").as_f64().unwrap()));
    }
}
