//! Writes the files that commands make.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::Context;

pub(crate) fn write(path: &Path, contents: impl AsRef<[u8]>) -> anyhow::Result<()> {
    fs::write(path, contents).with_context(|| cannot_write(path))
}

/// A program that reads it meanwhile finds the old file or the new one, and never half of one.
pub(crate) fn replace(path: &Path, contents: impl AsRef<[u8]>) -> anyhow::Result<()> {
    // A pipe or a device cannot be replaced.
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return write(path, contents);
    }
    let draft = path.with_added_extension(format!("{}.tmp", std::process::id()));
    let written = File::create(&draft).and_then(|mut file| {
        file.write_all(contents.as_ref())?;
        file.sync_all()
    });
    let replaced = written.and_then(|()| fs::rename(&draft, path));
    if replaced.is_err() {
        // The first error is the one to report.
        let _ = fs::remove_file(&draft);
    }
    replaced.with_context(|| cannot_write(path))
}

pub(crate) fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

pub(crate) fn is_same_file(path: &Path, other: &Path) -> bool {
    path.canonicalize().is_ok_and(|path| other.canonicalize().is_ok_and(|other| other == path))
}
