//! A line on standard error that says how far a long command has got.

use std::io::{IsTerminal, Write, stderr};
use std::time::{Duration, Instant};

use crate::printable;

const TERMINAL_PAUSE: Duration = Duration::from_millis(100);
const LOG_PAUSE: Duration = Duration::from_secs(2);

/// On a terminal, each status takes the place of the last. In a log, each is a line.
pub(crate) struct ProgressLine {
    is_terminal: bool,
    shown: Instant,
}

impl ProgressLine {
    pub(crate) fn new() -> Self {
        Self { is_terminal: stderr().is_terminal(), shown: Instant::now() }
    }

    /// Whether it is time for a new status. If so, the wait for the next one starts.
    pub(crate) fn is_due(&mut self) -> bool {
        let pause = if self.is_terminal { TERMINAL_PAUSE } else { LOG_PAUSE };
        let is_due = self.shown.elapsed() >= pause;
        if is_due {
            self.shown = Instant::now();
        }
        is_due
    }

    pub(crate) fn show(&self, status: &str) {
        self.write(status, if self.is_terminal { "" } else { "\n" });
    }

    /// Writes a line that stays.
    pub(crate) fn say(&self, text: &str) {
        self.write(text, "\n");
    }

    fn write(&self, text: &str, end: &str) {
        let erase = if self.is_terminal { "\r\x1b[K" } else { "" };
        // A closed standard error must not stop the work.
        let _ = write!(stderr(), "{erase}{}{end}", printable::line(text));
    }
}
