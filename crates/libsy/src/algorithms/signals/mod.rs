//! What an agent's recent tool calls and results say about how its work is going.

mod activity;
mod changes;
pub(super) mod compaction;
pub(super) mod demand;
mod outcome;
mod patterns;
mod script;
mod shell;
mod signs;

use switchyard_protocol::{LlmRequest, Message, ToolCall, ToolResult};

use self::activity::Activity;
pub(super) use self::activity::ToolNames;
pub use self::activity::ToolSemantics;
pub use self::changes::may_have_changed_files;
use self::outcome::{FATAL, Failure, HARD, Outcome};
pub(super) use self::patterns::FailurePatterns;
pub use self::signs::Signs;
use crate::Decision;

/// An agent begins by reading, so a shorter turn without changes is not a stall.
const MESSAGES_BEFORE_A_STALL: usize = 8;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Signals {
    /// Where in the conversation the user's current turn starts. Nothing before it counts.
    pub(super) turn: usize,
    /// The worst among the recent results.
    failure: Option<Failure>,
    /// Tests have passed since, or all that failed was a guess at a path or a program.
    failure_is_minor: bool,
    repeated_failure: bool,
    /// This is one of the first requests after a summary.
    pub(super) compacted: bool,
    /// Tests have passed, and nothing has failed since.
    pub(super) tests_passed: bool,
    /// Nothing was changed, and something was read or planned.
    exploring: bool,
    /// Nothing was changed, read or planned.
    spinning: bool,
    /// The share of changes among the recent calls that are understood.
    production: f64,
}

impl Signals {
    /// Reads the last `window` calls and results of the current turn, and no other tool traffic.
    pub(super) fn read(
        request: &LlmRequest,
        window: usize,
        tools: &ToolNames,
        patterns: &FailurePatterns,
    ) -> Self {
        let conversation = request.conversation();
        let turn = patterns.start_of_turn(conversation);
        let messages = &conversation[turn..];
        let outcomes: Vec<Outcome> =
            outcomes(messages, tools, patterns).take(window.max(1)).collect();
        let activities: Vec<Activity> =
            calls(messages).take(window).map(|call| tools.read(call).activity).collect();
        let count = |wanted| activities.iter().filter(|activity| **activity == wanted).count();
        let (changes, looks) = (count(Activity::Change), count(Activity::Look));
        let stalled =
            messages.len() >= MESSAGES_BEFORE_A_STALL && changes + count(Activity::Advance) == 0;
        let mut failed = outcomes.iter().filter(|outcome| outcome.worst().is_some());
        let tests_passed = outcomes
            .iter()
            .take_while(|outcome| outcome.worst().is_none())
            .any(Outcome::tests_passed);
        Self {
            turn,
            failure: outcomes.iter().filter_map(Outcome::worst).min(),
            failure_is_minor: tests_passed || failed.all(Outcome::is_miss),
            repeated_failure: Outcome::any_repeated(&outcomes),
            compacted: compaction::is_recent(conversation),
            tests_passed,
            exploring: stalled && looks > 0,
            spinning: stalled && looks == 0,
            production: changes as f64 / (changes + looks).max(1) as f64,
        }
    }

    /// From -1, for routine work, to 1, for trouble.
    pub(super) fn score(&self) -> f64 {
        let stall = f64::from(self.exploring) + f64::from(self.spinning);
        let failure = self.severity() / HARD;
        // A minor failure is part of looking around, and makes a stall no worse.
        let trouble = if self.failure_is_minor { failure.max(stall) } else { failure + stall };
        (0.5 * (trouble - self.production)).tanh()
    }

    /// The trouble that needs the capable model whatever the score, if there is any.
    pub(super) fn reason_to_escalate(&self) -> Option<&'static str> {
        if self.severity() >= FATAL {
            Some("a command ran out of memory")
        } else if self.repeated_failure {
            Some("the same failure came twice")
        } else {
            None
        }
    }

    /// What is behind the score, in words.
    pub(super) fn summary(&self) -> &'static str {
        match (self.failure.is_some(), self.exploring || self.spinning) {
            _ if self.score() < 0.0 => "the agent is editing steadily",
            (true, true) => "a tool failed, and nothing has been changed lately",
            (true, false) => "a tool failed",
            (false, _) => "nothing has been changed lately",
        }
    }

    /// Notes the signals on `decision`.
    pub(super) fn explain(&self, decision: Decision) -> Decision {
        let score = self.score();
        let mut decision = decision
            .with_evidence("severity", self.severity())
            .with_evidence("spinning", f64::from(self.spinning))
            .with_evidence("exploring", f64::from(self.exploring))
            .with_evidence("production_intensity", self.production)
            .with_evidence("probability", (score + 1.0) / 2.0)
            .with_evidence("confidence", score.abs());
        if let Some(failure) = self.failure {
            decision = decision.with_evidence("failure", failure.name());
        }
        let flags = [
            ("repeated_failure", self.repeated_failure),
            ("compacted", self.compacted),
            ("tests_passed", self.tests_passed),
        ];
        for (name, is_on) in flags {
            if is_on {
                decision = decision.with_evidence(name, true);
            }
        }
        decision
    }

    fn severity(&self) -> f64 {
        self.failure.map_or(0.0, Failure::severity)
    }
}

/// Whether the agent has ever tried to write or edit a file.
pub(super) fn has_changed_files(request: &LlmRequest) -> bool {
    let tools = ToolNames::default();
    calls(&request.messages).any(|call| tools.read(call).activity == Activity::Change)
}

/// The calls, newest first.
fn calls(messages: &[Message]) -> impl Iterator<Item = &ToolCall> {
    messages.iter().flat_map(Message::tool_calls).rev()
}

/// What the results and a framework's requests for a retry show, newest first.
fn outcomes(
    messages: &[Message],
    tools: &ToolNames,
    patterns: &FailurePatterns,
) -> impl Iterator<Item = Outcome> {
    (0..messages.len()).rev().flat_map(move |at| {
        // The turn's first message is the user's own.
        let retry = patterns.retry_in(&messages[at]).filter(|_| at > 0).map(Outcome::of_retry);
        retry.into_iter().chain(results_of_last(&messages[..=at]).map(move |(call, result)| {
            Outcome::read(result, call.map(|call| tools.read(call).output)).flagged_by(patterns)
        }))
    })
}

/// The last message's results that have text or are errors, newest first, each with its call.
fn results_of_last(messages: &[Message]) -> impl Iterator<Item = (Option<&ToolCall>, &ToolResult)> {
    /// How far back a result's call is looked for. An agent has far fewer calls open at once.
    const SEARCHED_CALLS: usize = 256;
    let results = messages.last().into_iter().flat_map(|message| message.tool_results().rev());
    let results = results.filter(|result| result.is_error || !result.joined_text().is_empty());
    results.map(move |result| {
        let mut earlier = calls(messages).take(SEARCHED_CALLS);
        (earlier.find(|call| call.id == result.call_id), result)
    })
}

/// The same for all of `messages`.
fn results(messages: &[Message]) -> impl Iterator<Item = (Option<&ToolCall>, &ToolResult)> {
    (0..messages.len()).rev().flat_map(|at| results_of_last(&messages[..=at]))
}
