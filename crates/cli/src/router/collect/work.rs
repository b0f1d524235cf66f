//! Makes the calls of a plan, a few at a time and within its spending limit.

use std::cell::RefCell;
use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use anyhow::anyhow;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use switchyard_libsy::Purpose;
use switchyard_protocol::{ErrorKind, LlmError, StopReason};

use super::grader::Case;
use super::journal::{Answer, Entry, Journal, Key};
use super::model::Model;
use super::plan::{Plan, Stage, answer_key};
use super::progress::Progress;
use super::prompts::Prompt;
use crate::printable;
use crate::process;

/// After so many, the other models' answers would be paid for without a row to show for it.
const FAILURES_IN_A_ROW: u32 = 5;
/// How long open calls, which are paid for already, may go on after an interrupt.
const GRACE: Duration = Duration::from_secs(600);

/// How a run ended.
#[derive(Default)]
pub(super) struct Ending {
    /// Why not every prompt was tried.
    pub(super) stop: Option<Stop>,
    /// The calls that another run may get through.
    pub(super) failed: u64,
    /// The calls whose prompt a provider will never take.
    pub(super) refused: u64,
}

pub(super) enum Stop {
    Limit { needed: f64 },
    Interrupted,
    Failing(anyhow::Error),
}

pub(super) async fn run(
    plan: &Plan,
    journal: &mut Journal,
    concurrency: usize,
) -> anyhow::Result<Ending> {
    let mut waiting: Vec<_> = plan.prompts.iter().filter(|it| !plan.is_done(it, journal)).collect();
    // Prompts that have failed before come last, so that they cannot stop every later run.
    waiting.sort_by_cached_key(|prompt| {
        plan.models.iter().any(|model| journal.has_failed(answer_key(prompt, model)))
    });
    let total = plan.prompts.len();
    let progress = Progress::new(total, total - waiting.len(), journal.spent());
    let state = State { journal, progress, ending: Ending::default(), streaks: HashMap::new() };
    let work = Work { plan, state: RefCell::new(state) };

    let interrupt = process::stop_signal(GRACE)?.then(|given_up| {
        let mut state = work.state.borrow_mut();
        state.progress.say("Stopping once the open calls have ended. Ctrl-C again gives them up.");
        state.stop(Stop::Interrupted);
        given_up
    });
    futures_util::future::select(pin!(work.all(waiting, concurrency)), pin!(interrupt)).await;

    let State { journal, progress, ending, .. } = work.state.into_inner();
    progress.finish(journal.spent());
    Ok(ending)
}

/// All prompts advance in one task, and none holds the state across a wait.
struct Work<'a> {
    plan: &'a Plan,
    state: RefCell<State<'a>>,
}

struct State<'a> {
    journal: &'a mut Journal,
    progress: Progress,
    ending: Ending,
    /// The failures in a row of each model, and of the grader.
    streaks: HashMap<String, u32>,
}

impl Work<'_> {
    /// A prompt starts only if the limit has room for the most that all its calls can cost, so the
    /// limit leaves no row half done.
    async fn all(&self, prompts: Vec<&Prompt>, concurrency: usize) {
        let (mut open, mut set_aside) = (FuturesUnordered::new(), 0.0);
        // A provider may bill more than a prompt was thought to cost at most, and then will again.
        let mut excess = 0.0_f64;
        for prompt in prompts {
            let most = self.plan.cost(prompt, self.state.borrow().journal).most;
            let needed = loop {
                let needed = if most > 0.0 { most + excess } else { 0.0 };
                let left = self.plan.max_cost - self.state.borrow().journal.spent() - set_aside;
                if open.len() < concurrency && (needed == 0.0 || needed <= left) {
                    break needed;
                }
                let Some((held, overrun)) = open.next().await else {
                    return self.state.borrow_mut().stop(Stop::Limit { needed });
                };
                (set_aside, excess) = (set_aside - held, excess.max(overrun));
            };
            if self.has_stopped() {
                break;
            }
            set_aside += needed;
            open.push(self.one(prompt).map(move |cost| (needed, cost - most)));
        }
        open.count().await;
    }

    /// Returns what it cost.
    async fn one(&self, prompt: &Prompt) -> f64 {
        let mut cost = 0.0;
        for model in &self.plan.models {
            if self.has_stopped() {
                return cost;
            }
            cost += self.ask(prompt, model).await.unwrap_or(0.0);
            cost += self.grade(prompt, model).await.unwrap_or(0.0);
        }
        let state = &mut *self.state.borrow_mut();
        state.progress.advance(state.journal.spent());
        cost
    }

    /// Gets the answer unless it is kept, and returns what that cost.
    async fn ask(&self, prompt: &Prompt, model: &Model) -> Option<f64> {
        let key = answer_key(prompt, model);
        if self.state.borrow().journal.answer(key, model.max_tokens).is_some() {
            return None;
        }
        let request = model.request(prompt.system.as_deref(), &prompt.text);
        let called = model.call(Purpose::Answer, request).await;
        let entry = called.reply.map_err(Into::into).map(|reply| {
            Entry::Answer(Answer {
                key,
                target: model.name().to_owned(),
                line: prompt.line,
                text: reply.joined_text().to_str().into_owned(),
                cost: called.cost,
                cut_at: (reply.stop.reason == StopReason::MaxTokens).then_some(model.max_tokens),
            })
        });
        let who = format!("`{}`", model.name());
        self.state.borrow_mut().record(who, prompt, key, entry, called.cost);
        called.cost
    }

    /// Grades the answer if there is one without a grade, and returns what that cost.
    async fn grade(&self, prompt: &Prompt, model: &Model) -> Option<f64> {
        let answer = match self.plan.stage(prompt, model, self.state.borrow().journal) {
            Stage::Answered(answer) => answer.clone(),
            Stage::Unasked | Stage::Graded(..) => return None,
        };
        let (grader, case) = (&self.plan.grader, Case { prompt, model, answer: &answer });
        let graded = grader.grade(case).await;
        if let Some(feedback) = &graded.feedback {
            self.state.borrow_mut().progress.show_first_feedback(prompt.line, feedback);
        }
        let (key, cost) = (grader.key(case), graded.cost);
        let entry = graded.score.map(|score| Entry::Grade { key, score, cost });
        self.state.borrow_mut().record(grader.name(), prompt, answer.key, entry, cost);
        cost
    }

    fn has_stopped(&self) -> bool {
        self.state.borrow().ending.stop.is_some()
    }
}

impl State<'_> {
    fn stop(&mut self, stop: Stop) {
        self.ending.stop.get_or_insert(stop);
    }

    /// Keeps what `who` gave for the answer with `key`, or that it failed.
    fn record(
        &mut self,
        who: String,
        prompt: &Prompt,
        key: Key,
        entry: anyhow::Result<Entry>,
        cost: Option<f64>,
    ) {
        let entry = match entry {
            Ok(entry) => {
                self.streaks.remove(&who);
                entry
            }
            Err(error) => {
                self.note_failure(who, prompt, &error);
                Entry::Failure { key, cost }
            }
        };
        if let Err(error) = self.journal.add(entry) {
            self.stop(Stop::Failing(error));
        }
    }

    fn note_failure(&mut self, who: String, prompt: &Prompt, error: &anyhow::Error) {
        use ErrorKind::*;
        let cause = format!("{:.400}", error.to_string().trim());
        self.progress.failed(&format!("line {}: {who} failed: {cause}", prompt.line));
        let kind = error.downcast_ref().map(LlmError::kind);
        if matches!(kind, Some(ContextOverflow | ContentPolicy | TooLarge)) {
            self.ending.refused += 1;
            return;
        }
        self.ending.failed += 1;
        let streak = self.streaks.entry(who.clone()).or_default();
        *streak += 1;
        let is_lasting = matches!(kind, Some(Authentication | Permission | NotFound | OutOfCredit));
        if is_lasting || *streak >= FAILURES_IN_A_ROW {
            self.stop(Stop::Failing(anyhow!(
                "stopped, since {who} fails: {}",
                printable::line(&cause)
            )));
        }
    }
}
