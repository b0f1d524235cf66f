//! Reads the text files that users bring: gzipped or not, whole or as JSON Lines.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, stdin};
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use flate2::read::MultiGzDecoder;
use serde::Deserialize;

const GZIP: &[u8] = b"\x1f\x8b";
const BOM: &[u8] = b"\xef\xbb\xbf";
const UTF_16: [&[u8]; 2] = [b"\xff\xfe", b"\xfe\xff"];
/// A line may hold a whole conversation, with its images.
const MAX_LINE_MIB: u64 = 256;
/// For a file of data that is read whole.
pub(crate) const MAX_FILE_MIB: u64 = 1024;
const NOT_UTF_8: &str = "it is not UTF-8 text; save it as UTF-8";

/// The unpacked text of the file at `path`, without a byte order mark. `-` is standard input.
pub(crate) fn open(path: &Path) -> anyhow::Result<Box<dyn BufRead>> {
    let open = || {
        let source: Box<dyn Read> =
            if path == "-" { Box::new(stdin()) } else { Box::new(File::open(path)?) };
        let (mut start, mut rest) = split_start(source)?;
        if start.starts_with(GZIP) {
            let unpacked = MultiGzDecoder::new(Cursor::new(start).chain(rest));
            (start, rest) = split_start(Box::new(unpacked)).context("its gzip data is damaged")?;
        }
        let is_utf_16 = UTF_16.iter().any(|mark| start.starts_with(mark));
        ensure!(!is_utf_16, "it is UTF-16 text; save it as UTF-8");
        if start == BOM {
            start.clear();
        }
        Ok(Box::new(BufReader::new(Cursor::new(start).chain(rest))) as Box<dyn BufRead>)
    };
    open().with_context(|| format!("cannot read {}", path.display()))
}

/// The whole of what [`open`] gives, unless that is larger than `most_mib`.
pub(crate) fn read_text(path: &Path, most_mib: u64) -> anyhow::Result<String> {
    whole_text(path, open(path)?, most_mib)
}

/// As [`read_text`], for a `source` that was [opened](open) at `path`.
pub(crate) fn whole_text(path: &Path, source: impl Read, most_mib: u64) -> anyhow::Result<String> {
    let read = || {
        let (mut bytes, mut source) = (Vec::new(), source.take((most_mib << 20) + 1));
        source.read_to_end(&mut bytes)?;
        ensure!(source.limit() > 0, "it is larger than {most_mib} MiB");
        Ok(bytes)
    };
    let bytes = read().with_context(|| format!("cannot read {}", path.display()))?;
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = 1 + valid.iter().filter(|&&byte| byte == b'\n').count();
        mistake(path, line as u64, NOT_UTF_8)
    })
}

/// Enough bytes to recognise a mark, however a pipe delivers them, and the rest.
fn split_start(mut source: Box<dyn Read>) -> io::Result<(Vec<u8>, Box<dyn Read>)> {
    let mut start = Vec::new();
    source.by_ref().take(BOM.len() as u64).read_to_end(&mut start)?;
    Ok((start, source))
}

/// A mistake at a line of a file.
pub(crate) fn mistake(path: &Path, line: u64, problem: impl Display) -> anyhow::Error {
    anyhow!("{}:{line}: {problem:#}", path.display())
}

/// What `error` says, without its place in a text that is only a part of a file.
pub(crate) fn json_problem(error: &serde_json::Error) -> String {
    let said = error.to_string();
    format!("{:.200}", said.rsplit_once(" at line ").map_or(&*said, |(problem, _)| problem))
}

/// The lines of a file that are not blank. It ends after an error, since the rest cannot be read.
pub(crate) struct Lines<'a> {
    path: &'a Path,
    text: Option<Box<dyn BufRead>>,
    number: u64,
}

impl<'a> Lines<'a> {
    pub(crate) fn open(path: &'a Path) -> anyhow::Result<Self> {
        Ok(Self::new(path, open(path)?))
    }

    /// The lines of `text`, which was [opened](open) at `path`.
    pub(crate) fn new(path: &'a Path, text: Box<dyn BufRead>) -> Self {
        Self { path, text: Some(text), number: 0 }
    }

    fn read(&mut self) -> anyhow::Result<Option<Line<'a>>> {
        let Some(mut text) = self.text.take() else { return Ok(None) };
        let (mut bytes, limit) = (Vec::new(), MAX_LINE_MIB << 20);
        while bytes.trim_ascii().is_empty() {
            bytes.clear();
            self.number += 1;
            let mut within_limit = text.by_ref().take(limit);
            if within_limit.read_until(b'\n', &mut bytes).context("the file is damaged")? == 0 {
                return Ok(None);
            }
            ensure!(within_limit.limit() > 0, "the line is longer than {MAX_LINE_MIB} MiB");
        }
        self.text = Some(text);
        Ok(Some(Line { path: self.path, number: self.number, bytes }))
    }
}

impl<'a> Iterator for Lines<'a> {
    type Item = anyhow::Result<Line<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().map_err(|error| mistake(self.path, self.number, error)).transpose()
    }
}

/// One line, which knows where it came from.
pub(crate) struct Line<'a> {
    path: &'a Path,
    number: u64,
    bytes: Vec<u8>,
}

impl Line<'_> {
    /// The line's JSON value.
    pub(crate) fn parse<'de, T: Deserialize<'de>>(&'de self) -> anyhow::Result<T> {
        let text = str::from_utf8(&self.bytes).map_err(|_| self.mistake(NOT_UTF_8))?;
        // Files that were joined keep their byte order marks.
        let text = text.trim_start_matches('\u{feff}').trim_end();
        serde_json::from_str(text).map_err(|error| {
            // Python writes these for a missing number.
            let rest = text.get(error.column().saturating_sub(1)..).unwrap_or_default();
            let is_not_a_number = rest.starts_with("NaN") || rest.starts_with("Infinity");
            let advice = match error.is_data() {
                true => "",
                false if is_not_a_number => "; JSON has no NaN or Infinity, so write null",
                false if text.trim().contains('\r') => "; end lines with LF or CRLF, and not CR",
                false => "; write one JSON object on each line",
            };
            self.mistake(format_args!(
                "{} at column {}{advice}",
                json_problem(&error),
                error.column()
            ))
        })
    }

    pub(crate) fn number(&self) -> u64 {
        self.number
    }

    /// `problem`, with the file and line.
    pub(crate) fn mistake(&self, problem: impl Display) -> anyhow::Error {
        mistake(self.path, self.number, problem)
    }
}
