//! `switchyard router`, and its manual.

use std::io::Write;
use std::path::Path;

use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::switchyard;

const MANUAL: &str = include_str!("../../../../docs/learned-router.md");

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        std::fs::write(self.0.path().join(name), contents).unwrap();
        self
    }

    /// Whether it succeeded, what it printed, and its complaints.
    fn attempt(&self, line: &str) -> (bool, String, String) {
        let words: Vec<_> = line.split_whitespace().collect();
        let output = switchyard(&words).current_dir(&self.0).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (output.status.success(), text(output.stdout), text(output.stderr))
    }

    fn run(&self, line: &str) -> String {
        let (succeeded, printed, complaints) = self.attempt(line);
        assert!(succeeded, "{line}: {complaints}");
        printed
    }

    fn router_from(&self, data: impl AsRef<[u8]>) -> Vec<u8> {
        self.write("data", data).run("router train data --out router");
        std::fs::read(self.0.path().join("router")).unwrap()
    }
}

fn examples(language: &str) -> Vec<&'static str> {
    let blocks = MANUAL.split("```").skip(1).step_by(2);
    blocks.filter_map(|block| block.strip_prefix(language)?.strip_prefix(['\r', '\n'])).collect()
}

fn outcomes(numbers: std::ops::Range<u32>) -> String {
    let row = |n: u32| {
        let (prompt, small) = [("Add one to", 1), ("Prove the conjecture for", 0)][n as usize % 2];
        let models = json!({"big": {"score": 1}, "small": {"score": small}});
        format!("{}\n", json!({"id": n, "prompt": format!("{prompt} {n}"), "models": models}))
    };
    numbers.map(row).collect()
}

#[test]
fn the_manuals_commands_train_measure_and_serve() {
    let folder = Folder::new();
    folder.write("outcomes.jsonl", outcomes(0..1000)).write("unseen.jsonl", outcomes(1000..1100));
    folder.write("prompts.jsonl", r#"{"id": "a", "prompt": "Add one to 77"}"#);
    let lines = examples("sh").into_iter().flat_map(str::lines);
    let commands = lines.filter_map(|line| line.strip_prefix("switchyard "));
    let printed: Vec<_> = commands.map(|line| folder.run(line)).collect();

    assert!(printed[0].contains("1000 rows in cross-validation"), "{}", printed[0]);
    for words in ["learned  0.750 [", "random   0.500 [", "cost saved 50.0% [", "* learned"] {
        assert!(printed[1].contains(words), "{}", printed[1]);
    }
    let predicted: Value = serde_json::from_str(&printed[2]).unwrap();
    assert!(predicted["id"] == "a" && predicted["scores"]["small"].as_f64() > Some(0.9));
    assert!(printed[3].contains("95% confidence, the loss against big is at most 0.02"));
    assert!(printed[4].contains("No chain reaches the score of big for less"), "{}", printed[4]);

    // The file is found beside the config, and not in the working folder.
    folder.write("config", examples("toml")[0]);
    let (elsewhere, config) = (Folder::new(), folder.0.path().join("config"));
    elsewhere.write("request", r#"{"model": "chat", "input": "Add one to 77"}"#);
    let mut explain = switchyard(&["explain", "request", "--json", "--config"]);
    let output = explain.arg(config).current_dir(&elsewhere.0).output().unwrap();
    let explained: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(explained["decision"]["model"], "cheap");
}

#[test]
fn eval_prices_chains_with_a_router_and_without() {
    let folder = Folder::new();
    let rows = "a,1,10,1,1\nb,1,10,1,1\nc,0,10,1,1\nd,1,10,0,1\ne,1,10,0,1\n".repeat(4);
    folder.write("data", format!("prompt,big score,big cost,small score,small cost\n{rows}"));
    folder.run("router train data --out router");
    for start in ["router eval data", "router eval router data"] {
        let verdict = "The best chain is small > big: it reaches the score of big for 50.0% less.";
        assert!(folder.run(start).contains(verdict), "{start}");
        let found: Value =
            serde_json::from_str(&folder.run(&format!("{start} --miss 25% --json"))).unwrap();
        assert_eq!(found["cascades"]["best_chain"], json!(["small", "big"]));
        let figure = |name| found["cascades"]["chains"][0][name].as_f64().unwrap();
        assert!((figure("score") - 0.9).abs() < 1e-9 && (figure("cost") - 4.0).abs() < 1e-9);
        assert!(folder.run(&format!("{start} --miss 0.6")).contains("No chain reaches"));
        assert!(folder.attempt(&format!("{start} --miss 20")).2.contains("0.2 or 20%"));
    }
    folder.run("router eval router --json data");
    assert!(folder.attempt("router eval router").2.contains("name the rows after it"));

    folder.write("unpriced", outcomes(0..10));
    assert!(!folder.run("router eval router unpriced").contains("Chain"));
    assert!(folder.attempt("router eval unpriced").2.contains("no model has a cost"));
}

#[test]
fn with_too_little_evidence_it_says_so() {
    let folder = Folder::new();
    for rows in [1, 2, 60] {
        folder.write("data", outcomes(0..rows));
        let printed = folder.run("router train data --out router --max-loss 0.02");
        assert!(printed.contains("too little evidence"), "{printed}");
        assert!(folder.run("router eval router data").contains("cost saved 0.0%"));
    }
}

#[test]
fn the_same_rows_give_the_same_router_however_they_are_saved() {
    let (folder, lines) = (Folder::new(), examples("json")[0]);
    let expected = folder.router_from(lines);
    let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    write!(packed, "\u{feff}\r\n{}", lines.replace('\n', "\r\n \r\n")).unwrap();
    assert_eq!(folder.router_from(packed.finish().unwrap()), expected);

    for table in examples("csv").into_iter().map(str::trim_start) {
        let (header, rows) = table.split_once('\n').unwrap();
        for saved in [
            table.to_owned(),
            table.replace(',', " \t"),
            format!("{header},remarks\n{}", rows.replace('\n', ",fine\n")),
            format!("\u{feff}{}", table.replace('\n', "\r\n,,,\r\n")),
            format!("Results\n\n{}\n{rows}", header.replace("prompt", "Prompt")),
            table.replace(',', ";").replace("0.", "0,"),
        ] {
            assert!(folder.router_from(&saved) == expected, "{saved}");
        }
    }
}

#[test]
fn a_models_name_may_be_in_any_case_and_its_usual_spelling_is_kept() {
    let (folder, lines) = (Folder::new(), outcomes(0..20));
    assert!(folder.router_from(lines.replacen("big", " BIG", 1)) == folder.router_from(&lines));
    let table =
        "prompt,model,score\nHi,big,1\nHi,small,0\nHi,big,0\nHi,small,1\nHo,big,1\nHo,small,0";
    assert!(folder.router_from(table.replacen("big", "Big", 1)) == folder.router_from(table));
    let printed = folder.run("router train data --out router --json --cost BIG=7 --cost small=1");
    let best = &serde_json::from_str::<Value>(&printed).unwrap()["models"][0];
    assert_eq!((&best["name"], &best["cost"]), (&json!("big"), &json!(7.0)));
}

#[test]
fn bare_columns_are_models_if_they_hold_scores() {
    let folder = Folder::new();
    let expected = folder.router_from("prompt,big score,small score\nHi,1,0.5");
    assert_eq!(folder.router_from("id,prompt,big,remarks,small\n7,Hi,TRUE,fine,50%"), expected);
    assert!(
        folder.attempt("router eval router data").2.contains("data:1: `remarks` has no scores")
    );
}

#[test]
fn each_bad_row_is_named_and_nothing_is_written() {
    let good = outcomes(0..1);
    let lines = format!(
        "{good}\n{{\"prompt\": \n{}{}{{\"models\": {{}}}}\n{good}",
        good.replace(":1}", ":7}"),
        good.replace("Add one to 0", " ")
    );
    let table =
        "prompt,big,small\r\n\"Two\r\nlines\",1,1\r\n\r\nHi,yes,0\r\nHi, you,1,0\r\nHi,,\r\n";
    let cases: [(&[u8], &[&str]); 9] = [
        (
            lines.as_bytes(),
            &["data:3: EOF", "data:4: the score of `big` is 7", "data:5: the prompt", "data:6: "],
        ),
        (table.as_bytes(), &["data:5: the score of `big`", "data:6: it has 4", "data:7: no model"]),
        (b"prompt,big,small\nCaf\xe9,1,0", &["data:2: it is not UTF-8"]),
        (b"\xff\xfep\0", &["UTF-16"]),
        (b"question,big,small\nHi,1,0", &["`prompt` column"]),
        (b"prompt,big\nHi,1", &["two models"]),
        (b"\n", &["no rows"]),
        (b"# Outcomes\n{}", &["data:1: expected value", "data:2: missing field"]),
        (b"{\"prompt\": \"a\", \"models\": {}}\r{}\r", &["data:1: ", "not CR"]),
    ];
    let folder = Folder::new();
    for (data, causes) in cases {
        let (succeeded, _, said) =
            folder.write("data", data).attempt("router train data --out out");
        assert!(!succeeded && causes.iter().all(|cause| said.contains(cause)), "{said}");
        assert!(!folder.0.path().join("out").exists());
    }
}

#[test]
fn predict_answers_every_good_line_and_names_the_bad() {
    let folder = Folder::new();
    folder.router_from(outcomes(0..20));
    let prompts = r#"{"id": 18446744073709551616, "prompt": "Cut \ud83d"}
        {"id": "b", "prompt": 3}
        {"id": "c", "prompt": ""}"#;
    let (succeeded, printed, said) =
        folder.write("in", prompts).attempt("router predict router in");
    let ids: Vec<_> = printed.lines().filter_map(|line| line.split(',').next()).collect();
    assert_eq!(ids, [r#"{"id":18446744073709551616"#, r#"{"id":"c""#]);
    assert!(!succeeded && said.contains("in:2: `prompt` must be a string"), "{said}");
}

#[test]
#[ignore = "needs ROUTING_DATA"]
fn one_set_of_defaults_beats_the_baselines_on_recorded_outcomes() {
    let data = std::env::var_os("ROUTING_DATA").expect("ROUTING_DATA names the folder of data");
    let folder = Folder::new();
    let learned = |name: &str, flags: &str| {
        folder.write("data", std::fs::read(Path::new(&data).join(name)).unwrap());
        let printed = folder.run(&format!("router train data --out router --json {flags}"));
        serde_json::from_str::<Value>(&printed).unwrap()["routers"][0].take()
    };
    assert!(learned("mmlu.jsonl.gz", "")["apgr"]["value"].as_f64() >= Some(0.68));
    assert!(learned("gsm8k.jsonl.gz", "")["apgr"]["value"].as_f64() >= Some(0.64));
    let prices = include_str!("../../../../bench/llmrouter-prices.txt").lines();
    let flags: String = prices.map(|price| format!(" --cost {price}")).collect();
    let saved = &learned("llmrouter.jsonl.gz", &flags)["saved_at_equal_score"];
    assert!(saved["value"].as_f64() >= Some(0.6), "{saved}");
}

#[test]
fn chains_name_the_scores_that_are_missing() {
    let folder = Folder::new();
    let rows = "a,big,1,9\na,small,1,1\nb,big.,1,9\nb,small,0,1\nc,big,1,9\nc,small,0,1\n";
    let printed =
        folder.write("data", format!("prompt,model,score,cost\n{rows}")).run("router eval data");
    for line in ["big has no score in 1 row,", "big. has no score in 2 rows,"] {
        assert!(printed.contains(line), "{printed}");
    }
    assert!(!printed.contains("small has no score"), "{printed}");
}

#[test]
fn a_bad_row_names_its_cause_and_cannot_drive_the_terminal() {
    let folder = Folder::new();
    for (score, cause) in [
        ("NaN", "JSON has no NaN"),
        ("-Infinity", "JSON has no NaN"),
        (r#""\u202e\u001b[2J""#, r"is `\u{202e}\u{1b}[2J`"),
    ] {
        let row = format!(r#"{{"prompt": "café", "models": {{"big": {{"score": {score}}}}}}}"#);
        let (_, _, complaints) = folder.write("data", row).attempt("router eval data");
        assert!(complaints.contains(cause), "{complaints}");
    }
}

#[test]
fn collect_asks_no_provider_for_a_star() {
    let config = "schema_version = 1
llm_clients.a = { format = 'openai_chat', base_url = 'http://127.0.0.1:9/v1' }
targets.any = { id = '*', llm_client = 'a' }
routes.any = { id = 'a/*', type = 'passthrough', target = 'any' }";
    let folder = Folder::new();
    folder.write("config.toml", config).write("prompts", r#"{"prompt": "Hi", "expected": "Hi"}"#);
    let line = "router collect prompts --config config.toml --target any --dry-run";
    let (succeeded, _, complaints) = folder.attempt(line);
    assert!(!succeeded && complaints.contains("`any` has a star"), "{complaints}");
}
