//! What training a router costs, and one of its decisions.
//!
//! `ROUTING_DATA` names a folder with `mmlu.jsonl.gz`. Without it, nothing is measured.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::Arc;

use divan::Bencher;
use futures_util::{FutureExt, StreamExt};
use serde_json::Value;
use switchyard_learn::{Dataset, Outcome, Router, TrainOptions};
use switchyard_libsy::Algorithm;
use switchyard_libsy::algorithms::{Learned, LearnedConfig};
use switchyard_protocol::{Message, Request, Role};

const PROMPT_BYTES: usize = 2048;

fn main() {
    divan::main();
}

fn mmlu() -> Option<Vec<Value>> {
    let path = Path::new(&std::env::var_os("ROUTING_DATA")?).join("mmlu.jsonl.gz");
    let lines = BufReader::new(flate2::read::GzDecoder::new(File::open(path).unwrap())).lines();
    Some(lines.map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect())
}

fn trained(rows: &[Value]) -> Router {
    let mut data = Dataset::default();
    for row in rows {
        let runs = row["models"].as_object().unwrap().iter();
        let outcomes = runs.map(|(model, run)| Outcome::new(model, run["score"].as_f64().unwrap()));
        data.add(row["prompt"].as_str().unwrap(), &outcomes.collect::<Vec<_>>()).unwrap();
    }
    Router::train(&data, &TrainOptions::default()).unwrap().router
}

#[divan::bench(sample_count = 3)]
fn train(bencher: Bencher) {
    let Some(rows) = mmlu() else { return };
    bencher.bench(|| trained(&rows));
}

/// Each decision is on another prompt, so that its words are not in the processor's cache.
#[divan::bench(sample_count = 2000)]
fn decision(bencher: Bencher) {
    let Some(rows) = mmlu() else { return };
    let (router, file) = (trained(&rows), Path::new(env!("CARGO_TARGET_TMPDIR")).join("mmlu"));
    std::fs::write(&file, router.to_bytes()).unwrap();
    let targets = router.models().iter().map(|model| (&*model.name, &*model.name));
    let route = Arc::new(Learned::new(LearnedConfig::new(file, targets)).unwrap());

    let mut questions = rows.iter().map(|row| row["prompt"].as_str().unwrap()).cycle();
    let request = || {
        let (mut prompt, mut request) = (String::new(), Request::default());
        while prompt.len() < PROMPT_BYTES {
            prompt.extend(questions.next());
        }
        prompt.truncate(prompt.floor_char_boundary(PROMPT_BYTES));
        request.llm_request.messages.push(Message::text(Role::User, prompt));
        request
    };
    bencher.with_inputs(request).bench_local_values(|request| {
        let mut steps = route.clone().run_stream(request);
        (steps.next().now_or_never().is_some(), steps)
    });
}
