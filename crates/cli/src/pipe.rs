//! Output whose reader may leave early.

use std::io::{self, ErrorKind::BrokenPipe};

/// A reader that has seen enough, such as `head`, is no failure.
pub(crate) fn allow_closed(outcome: Result<(), impl Into<anyhow::Error>>) -> anyhow::Result<()> {
    match outcome.map_err(Into::<anyhow::Error>::into) {
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(BrokenPipe) => Ok(()),
        outcome => outcome,
    }
}
