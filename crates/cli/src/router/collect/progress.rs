//! Shows on standard error how far the prompts have got, and what has failed.

use crate::progress_line::ProgressLine;
use crate::show::{amount, grouped};

const BAR_CELLS: u64 = 24;
/// A provider that is down fails for every prompt.
const SHOWN_FAILURES: u64 = 20;

pub(super) struct Progress {
    line: ProgressLine,
    total: u64,
    done: u64,
    failures: u64,
    has_shown_feedback: bool,
}

impl Progress {
    pub(super) fn new(total: usize, done: usize, spent: f64) -> Self {
        let (total, done) = (total as u64, done as u64);
        let progress =
            Self { line: ProgressLine::new(), total, done, failures: 0, has_shown_feedback: false };
        progress.line.show(&progress.status(spent));
        progress
    }

    pub(super) fn advance(&mut self, spent: f64) {
        self.done += 1;
        if self.line.is_due() {
            self.line.show(&self.status(spent));
        }
    }

    pub(super) fn failed(&mut self, message: &str) {
        self.failures += 1;
        if self.failures <= SHOWN_FAILURES {
            self.say(message);
        }
    }

    /// A script that crashes exits like one that fails an answer, and only its output tells which it did.
    pub(super) fn show_first_feedback(&mut self, line: u64, feedback: &str) {
        if !std::mem::replace(&mut self.has_shown_feedback, true) {
            self.say(&format!("note: the first answer to fail was to line {line}:"));
            for said in feedback.lines() {
                self.say(&format!("  {said}"));
            }
        }
    }

    pub(super) fn say(&self, message: &str) {
        self.line.say(message);
    }

    pub(super) fn finish(self, spent: f64) {
        self.line.say(&self.status(spent));
    }

    fn status(&self, spent: f64) -> String {
        let filled = "#".repeat((BAR_CELLS * self.done / self.total) as usize);
        let (done, total, width) = (grouped(self.done), grouped(self.total), BAR_CELLS as usize);
        format!("[{filled:-<width$}] {done}/{total} prompts, {} spent", amount(Some(spent), 0))
    }
}
