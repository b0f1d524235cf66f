//! Tells the user, on standard error, how far the replay has got and what it has skipped.

use crate::progress_line::ProgressLine;
use crate::show::counted;

/// How many skipped lines are shown. A newer agent may write thousands of lines of one new kind.
const SHOWN_SKIPS: u64 = 50;

pub(super) struct Progress {
    files: usize,
    file: usize,
    conversations: u64,
    turns: u64,
    skips: u64,
    line: ProgressLine,
}

impl Progress {
    pub(super) fn new(files: usize) -> Self {
        Self { files, file: 0, conversations: 0, turns: 0, skips: 0, line: ProgressLine::new() }
    }

    pub(super) fn next_file(&mut self) {
        self.file += 1;
    }

    pub(super) fn replayed(&mut self, turns: usize) {
        self.conversations += 1;
        self.turns += turns as u64;
        if self.line.is_due() {
            self.line.show(&self.status());
        }
    }

    pub(super) fn skipped(&mut self, why: &str) {
        self.skips += 1;
        if self.skips <= SHOWN_SKIPS {
            self.line.say(&format!("skipped {why}"));
        }
    }

    pub(super) fn finish(self) {
        if self.skips > SHOWN_SKIPS {
            let more = counted(self.skips - SHOWN_SKIPS, "more line");
            self.line.say(&format!("skipped {more}; `--json` lists them all"));
        }
        self.line.say(&self.status());
    }

    fn status(&self) -> String {
        let conversations = counted(self.conversations, "conversation");
        let turns = counted(self.turns, "turn");
        format!("file {} of {}: replayed {conversations}, {turns}", self.file, self.files)
    }
}
