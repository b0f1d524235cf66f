//! The bad rows of a file.

use std::path::Path;

use anyhow::bail;

use crate::pipe::tell;

/// Reports each bad row as it is found.
#[derive(Default)]
pub(super) struct Mistakes(usize);

impl Mistakes {
    /// A file in the wrong shape has as many mistakes as lines.
    const SHOWN: usize = 100;

    pub(super) fn note<T>(&mut self, row: anyhow::Result<T>) -> Option<T> {
        if let Err(error) = &row {
            self.0 += 1;
            if self.0 <= Self::SHOWN {
                tell(format_args!("{error:#}"));
            }
        }
        row.ok()
    }

    pub(super) fn finish(self, path: &Path) -> anyhow::Result<()> {
        let rows = match self.0 {
            0 => return Ok(()),
            1 => "a bad row".into(),
            count if count <= Self::SHOWN => format!("{count} bad rows"),
            count => format!("{count} bad rows, of which the first {} are shown", Self::SHOWN),
        };
        bail!("{} has {rows}; correct or remove each", path.display())
    }
}
