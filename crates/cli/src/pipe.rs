//! Output whose reader may leave early.

use std::fmt::Display;
use std::io::{self, ErrorKind::BrokenPipe, Write};

use crate::printable;

/// A reader that has seen enough, such as `head`, is no failure.
pub(crate) fn allow_closed(outcome: Result<(), impl Into<anyhow::Error>>) -> anyhow::Result<()> {
    match outcome.map_err(Into::<anyhow::Error>::into) {
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(BrokenPipe) => Ok(()),
        outcome => outcome,
    }
}

/// Writes a line to standard error, whose reader may be gone. `eprintln!` would then panic.
///
/// It may quote a file or a server, so it is made [`printable`].
pub(crate) fn tell(line: impl Display) {
    tell_in_colour(printable::lines(&line.to_string()));
}

pub(crate) fn tell_in_colour(line: impl Display) {
    let _ = writeln!(anstream::stderr(), "{line}");
}
