//! `switchyard whatif`.

mod recorded_runs;
mod routes;
mod transcripts;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Ran, run, switchyard};

const MANUAL: &str = include_str!("../../../../../docs/whatif.md");
const TARGETS: &str = "schema_version = 1
llm_clients.a = { format = 'openai_chat', base_url = 'http://127.0.0.1:9/v1', api_key_env = 'UNSET' }
targets.big = { id = 'large', llm_client = 'a', price = { input = 10, cached_input = 1, output = 50 } }
targets.small = { id = 'little', llm_client = 'a', price = { input = 1, cached_input = 0.1, output = 5 } }
";
const AUTO: &str = "[routes.auto]
id = 'auto'
type = 'auto'
capable_target = 'big'
efficient_target = 'small'
";

/// A config, and files of conversations under `in`.
struct Folder(TempDir);

impl Folder {
    fn new(routes: &str) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.with("config.toml", [TARGETS, routes].concat())
    }

    fn with(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
        self
    }

    fn with_lines(self, name: &str, lines: &[Value]) -> Self {
        self.with(name, lines.iter().map(|line| format!("{line}\n")).collect::<String>())
    }

    fn run(&self, args: &[&str]) -> Ran {
        run(switchyard(&["whatif", "--config", "config.toml"]).args(args).current_dir(&self.0))
    }

    fn report(&self) -> Value {
        let ran = self.run(&["--json", "in"]);
        assert_eq!(ran.code, Some(0), "{}", ran.err);
        serde_json::from_str(&ran.out).unwrap()
    }
}

/// A run whose prompt starts at 10,000 tokens and grows by 1,000, with a perfect cache and replies of
/// 100. Its command runs out of memory in the turns `crashes`.
fn trajectory(turns: u64, crashes: &[u64]) -> Value {
    let (mut messages, mut usage) = (vec![json!({"role": "user", "content": "Build it."})], vec![]);
    for turn in 0..turns {
        let function = json!({"name": "bash", "arguments": r#"{"command": "pytest"}"#});
        let call = json!({"id": format!("c{turn}"), "type": "function", "function": function});
        let output = if crashes.contains(&turn) { "out of memory" } else { "12 passed in 1s" };
        messages.push(json!({"role": "assistant", "tool_calls": [call]}));
        messages.push(json!({"role": "tool", "tool_call_id": call["id"], "content": output}));
        let (prompt, cached) = (10_000 + 1_000 * turn, turn.min(1) * (9_000 + 1_000 * turn));
        usage.push(
            json!({"prompt_tokens": prompt, "cached_tokens": cached, "completion_tokens": 100}),
        );
    }
    json!({"id": "build", "messages": messages, "usage": usage})
}

/// The manual's example in `language`.
fn example(language: &str) -> &'static str {
    let (_, rest) = MANUAL.split_once(&format!("```{language}")).unwrap();
    rest.split_once("```").unwrap().0
}

/// The target of each turn.
fn course(conversation: &Value, route: usize) -> Vec<&str> {
    let stays = conversation["routes"][route]["stays"].as_array().unwrap().iter();
    let turns = |stay: &Value| stay["turns"].as_u64().unwrap() as usize;
    stays.flat_map(|stay| vec![stay["target"].as_str().unwrap(); turns(stay)]).collect()
}

#[track_caller]
fn assert_near(value: &Value, expected: f64, tolerance: f64) {
    let value = value.as_f64().unwrap();
    assert!((value - expected).abs() <= tolerance, "{value} is not {expected}");
}
