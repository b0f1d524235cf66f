//! The `learned` route, with a file whose `small` model fixes parsers and proves nothing.

use serde_json::json;
use switchyard_protocol::{Block, Message, Request, Role};

use crate::host::{Conversation, Host, configure, task};

const ROUTE: &str = "type = 'learned'\nfile = '../learn/tests/fixtures/version-1.router'\n";
const TARGETS: &str = "targets = { big = 'cloud', small = 'local' }\n";

fn host(keys: &str) -> Host {
    Host::new(&format!("{ROUTE}{TARGETS}{keys}"))
}

#[test]
fn the_users_latest_words_decide_and_hold_through_tool_calls() {
    let mut host = host("");
    let run = host.run(task());
    assert_eq!(run.candidates(), ["local", "cloud"]);
    assert_eq!(run.evidence("source"), "learned");

    let mut working = task().read().crash();
    let reminder = Message::text(Role::User, "<system-reminder>Now prove it.</system-reminder>");
    working.llm_request.messages.push(reminder);
    assert_eq!(host.called(working.clone()), "local");
    let run = host.run(working.user("Now prove it."));
    assert_eq!(run.candidates(), ["cloud", "local"]);
    assert_eq!(run.evidence("source"), "learned");
}

#[test]
fn cost_weight_moves_hard_prompts_but_not_what_the_router_cannot_read() {
    let mut host = host("cost_weight = 5");
    assert_eq!(host.called(Request::default().user("Now prove it.")), "local");

    let image = json!({"type": "image", "url": "https://example.com/parser.png"});
    let mut with_image = task();
    let image: Block = serde_json::from_value(image).unwrap();
    with_image.llm_request.messages[0].content.push(image);
    for request in [Request::default(), Request::default().user("Écris un poème"), with_image] {
        let run = host.run(request);
        assert_eq!((run.called(), run.evidence("source")), ("cloud".into(), "unfamiliar".into()));
    }
}

#[test]
fn the_file_and_its_models_are_checked_at_load() {
    for (table, words) in [
        (format!("type = 'learned'\nfile = 'absent'\n{TARGETS}"), "cannot load absent"),
        (format!("type = 'learned'\nfile = 'Cargo.toml'\n{TARGETS}"), "not a router file"),
        (format!("{ROUTE}targets.big = 'cloud'"), "no target for the model `small`"),
        (format!("{ROUTE}targets = {{ big = 'a', smal = 'b' }}"), "did you mean `small`?"),
        (format!("{ROUTE}{TARGETS}cost_weight = -1"), "must be 0 or more"),
    ] {
        let error = configure(&table).err().unwrap().to_string();
        assert!(error.contains(words), "{error}");
    }
}
