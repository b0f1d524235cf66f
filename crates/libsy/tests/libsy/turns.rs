//! Whose words and which results count, in the shapes that the real agents send.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use switchyard_protocol::{Block, BlockKind, Media, MediaSource, Message, Request, Role};

use crate::host::*;

const FAILURE: &str = "Traceback (most recent call last):\nValueError: 1";
const CLAUDE_SUMMARY: &str = "This session is being continued from a previous conversation.";
const CODEX_SUMMARY: &str = "Another language model started to solve this problem.";
const REMINDER: &str = "<system-reminder>\nNever ultrathink.\n</system-reminder>\n";

/// `request` and a message with one block for each of `texts`.
fn then(mut request: Request, role: Role, texts: &[&str]) -> Request {
    let blocks: Vec<Block> = texts.iter().map(|text| Block::text(*text)).collect();
    request.llm_request.messages.push(Message::new(role, blocks));
    request
}

fn asks(text: &str) -> Request {
    Request::default().user(text)
}

fn when(condition: &str) -> Host {
    Host::new(&format!("{AUTO}[[when]]\n{condition}\ntarget = 'picked'"))
}

/// The targets of `start`, and of the five clean edits that follow it.
fn edits_after(start: Request, host: &mut Host) -> String {
    let requests = std::iter::successors(Some(start), |request| Some(request.clone().edit()));
    requests.take(6).map(|request| host.called(request)).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_compaction_counts_for_three_requests_with_or_without_a_conversation_id() {
    let keeps = format!(
        "{CLAUDE_SUMMARY} The messages after this summary are the most recent messages from before compaction."
    );
    let opencode = || asks("What did we do so far?");
    let starts = [
        asks(CLAUDE_SUMMARY),
        asks(&keeps).user("Go on."),
        asks(&keeps).edit(),
        then(task(), Role::User, &[CODEX_SUMMARY]),
        opencode().user("Go on."),
        opencode().user("Continue if you have next steps, or stop."),
        // The second summary counts afresh.
        asks(CODEX_SUMMARY).edit().edit().edit().edit().user(CODEX_SUMMARY),
    ];
    for (number, start) in starts.into_iter().enumerate() {
        for request in [start.clone(), start.session("a")] {
            let targets = edits_after(request, &mut Host::new(AUTO));
            assert_eq!(targets, "big big big small small small", "start {number}");
        }
    }
}

#[test]
fn a_compaction_that_keeps_recent_turns_counts_from_when_it_is_first_seen() {
    let mut host = Host::new(AUTO);
    for summary in ["The first.", "The second."] {
        let start = compacted_with_kept_turns(summary);
        assert_eq!([host.called(start.clone()), host.called(start.clone())], ["big", "big"]);
        assert_eq!(edits_after(start, &mut host), "big big big small small small");
    }
}

#[test]
fn a_reply_in_several_messages_is_one_reply() {
    let remark = |request| then(request, Role::Assistant, &["I will edit it."]);
    let request = remark(remark(asks(CLAUDE_SUMMARY)).edit()).edit();
    assert_eq!(Host::new(AUTO).called(request), "big");
}

#[test]
fn failures_and_their_hold_end_with_the_turn() {
    let mut host = Host::new(AUTO);
    let failing = task().bash("make", FAILURE).bash("make", FAILURE).session("a");
    let thanked = failing.clone().bash("make", "Built.").user("Thanks.");
    assert_eq!(host.called(failing.clone()), "big");
    assert_eq!(host.called(thanked.clone()), "small");
    assert_eq!(host.called(thanked.clone().user("What is 2+2?")), "small");
    // One failure in the new turn is neither a repeat nor part of a stall.
    assert_eq!(host.called(thanked.clone().bash("make", FAILURE)), "small");
    assert_eq!(host.called(thanked.clone().crash()), "big");
    assert_eq!(host.called(thanked.crash().edit().edit().edit()), "big");
}

#[test]
fn a_turn_is_not_over_if_the_user_interrupts_or_only_the_agent_speaks() {
    let failing = || task().bash("make", FAILURE).bash("make", FAILURE);
    for request in [
        then(failing(), Role::User, &["[Request interrupted by user]", "Try the other file."]),
        then(failing(), Role::User, &[REMINDER]),
        failing().user("<task-notification>A job has ended.</task-notification>"),
    ] {
        assert_eq!(Host::new(AUTO).called(request), "big");
    }
}

#[test]
fn what_an_agent_writes_is_not_the_users_words() {
    let added: [&[&str]; 12] = [
        &["The user said ultrathink.\n\nResume; do not re-introduce, do not greet the user again."],
        &[
            "<plan-mode-active>Plan.</plan-mode-active>",
            "<background-tasks>One.</background-tasks>",
        ],
        &[
            "The following files were recently accessed before that:\n\n- ultrathink.md",
            "Recently accessed file (whole):\n\n## a.md\n\nNever ultrathink.",
        ],
        &["<hook_context>Never ultrathink.</hook_context>"],
        &["<state_snapshot>The user said ultrathink.</state_snapshot>"],
        &[REMINDER],
        &["<bash-input>grep ultrathink</bash-input>\n", "<bash-stdout>ultrathink</bash-stdout>"],
        &["# AGENTS.md instructions for /work\n\nNever ultrathink."],
        &["<environment_context>\n<cwd>/ultrathink</cwd>\n</environment_context>"],
        &["Another language model started to solve this problem. The user said ultrathink."],
        &["Attached media from tool result:"],
        &["Base directory for this skill: /skills/ultrathink"],
    ];
    let mut host = when("user_says = 'ultrathink'");
    for texts in added {
        for (words, is_picked) in [("Please ultrathink.", true), ("Fix it.", false)] {
            let request = then(asks(words).read(), Role::User, texts);
            assert_eq!(host.called(request) == "picked", is_picked, "{words} {texts:?}");
        }
    }
    let claude = then(Request::default(), Role::User, &[REMINDER, "Fix it."]);
    assert_eq!(host.called(then(claude, Role::System, &["Do not ultrathink."])), "small");
    assert_eq!(host.called(asks("What is <system-reminder>? ultrathink")), "picked");
}

#[test]
fn a_picture_that_an_agent_sends_again_leaves_the_users_words_in_force() {
    let mut request = asks("ultrathink").user("Recent visual snapshots preserved from before it:");
    let picture = Media::new(MediaSource::Url("https://example.com/a.png".into()));
    let last = request.llm_request.messages.last_mut().unwrap();
    last.content.push(BlockKind::Image(picture.into()).into());
    assert_eq!(when("user_says = 'ultrathink'").called(request), "picked");
}

#[test]
fn a_picture_alone_replaces_the_users_earlier_words() {
    let mut request = asks("ultrathink").user("");
    let picture = Media::new(MediaSource::Url("https://example.com/a.png".into()));
    request.llm_request.messages[2].content =
        vec![Block::from(BlockKind::Image(picture.into()))].into();
    assert_eq!(when("user_says = 'ultrathink'").called(request), "small");
}

fn titles() -> [Request; 4] {
    let told = |prompt| then(Request::default(), Role::System, &[prompt]);
    let quoted = |request| then(request, Role::User, &["It is still wrong, ultrathink."]);
    [
        quoted(told("You are naming a coding session so the user can pick it out of a list.")),
        quoted(told("You are a title generator.")),
        quoted(told("Generate a short title that captures the topic of this conversation.")),
        asks("Generate a concise, single-line task title. User prompt:\nultrathink"),
    ]
}

#[test]
fn titles_and_summaries_are_background_and_the_users_own_requests_are_not() {
    let mut host = when("background = true");
    let summaries = [
        then(
            then(
                Request::default(),
                Role::System,
                &["You are responsible for distilling chat history."],
            ),
            Role::User,
            &["Here."],
        ),
        task().with_tools().user("CRITICAL: Respond with TEXT ONLY. Do NOT call any tools."),
        task().read().user("You are performing a CONTEXT CHECKPOINT COMPACTION."),
        then(
            then(Request::default(), Role::System, &["You are a context summarization agent."]),
            Role::User,
            &["Here."],
        ),
    ];
    for request in titles().into_iter().chain(summaries) {
        assert_eq!(host.called(request), "picked");
    }
    for request in [
        asks("Hello."),
        asks("Write a title for my essay."),
        asks("Summarise this article."),
        asks("Change the title of this chat window.").with_tools(),
        asks(CLAUDE_SUMMARY).with_tools(),
        asks(
            "This session is being continued from a previous conversation. The summary below covers the earlier portion of the conversation.",
        ),
    ] {
        assert_ne!(host.called(request.clone()), "picked", "{request:?}");
    }
}

#[test]
fn a_title_never_reaches_the_capable_target() {
    let mut host = Host::new(&format!("{AUTO}escalate_on_request = true"));
    host.run(task().crash().with_tools().session("a"));
    for title in titles() {
        assert_eq!(host.run(title.clone().session("a")).candidates(), ["small"]);
        assert_eq!(when("user_says = 'ultrathink'").called(title), "small");
    }
}

#[test]
fn a_summary_passes_over_a_target_that_it_does_not_fit() {
    let mut host = when("background = true");
    host.targets.entry("picked".into()).or_default().context_window = Some(1000);
    let summary = |words| asks(&"word ".repeat(words)).user("Summarise the conversation.");
    assert_eq!([host.called(summary(100)), host.called(summary(2000))], ["picked", "small"]);
}

#[test]
fn the_user_escalates_in_several_wordings_and_a_sub_agents_job_does_not() {
    let mut host = Host::new(&format!("{AUTO}escalate_on_request = true"));
    for words in ["still wrong", "It still doesn’t work!", "The test still fails.", "ULTRATHINK"]
    {
        let run = host.run(task().user(words).read());
        assert_eq!((run.called(), run.evidence("source")), ("big".into(), "user_request".into()));
        assert_eq!(host.called(asks(words).subagent("child")), "small");
    }
    for words in ["It still works.", "Distill wrong answers."] {
        assert_eq!(host.called(task().user(words)), "small");
    }
}

#[test]
fn auto_takes_sub_agents_and_conditions_come_first() {
    let subagents = "subagents = { type = 'passthrough', target = 'third' }";
    let when = "when = [{ user_says = 'SQL', subagent = true, target = 'picked' }]";
    let mut host = Host::new(&format!("{AUTO}{subagents}\n{when}"));
    let requests = [asks("SQL"), task().subagent("a"), asks("SQL").subagent("a")];
    assert_eq!(requests.map(|request| host.called(request)), ["small", "third", "picked"]);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 64, ..Config::default() })]

    #[test]
    fn reminders_around_the_users_words_change_nothing(
        words in "[a-zé<>/ \n]{0,12}(ultrathink)?[a-z]",
        before in 0..3usize,
        after in 0..3usize,
    ) {
        let text = [REMINDER.repeat(before), words.clone(), REMINDER.repeat(after)].concat();
        let picked = when("user_says = 'ultrathink'").called(asks(&text)) == "picked";
        prop_assert_eq!(picked, words.contains("ultrathink"));
    }
}
