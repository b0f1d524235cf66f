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

/// Writes to standard output.
pub(crate) fn print(bytes: impl AsRef<[u8]>) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    allow_closed(out.write_all(bytes.as_ref()).and_then(|()| out.flush()))
}

pub(crate) fn print_line(line: impl Display) -> anyhow::Result<()> {
    print(format!("{line}\n"))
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
