//! CSV as people save it: with any line ends and separator, and perhaps a title above the header.

use std::collections::HashSet;
use std::io::Read;
use std::path::Path;

use anyhow::{bail, ensure};
use csv::{ReaderBuilder, StringRecord};

use crate::lines::{MAX_FILE_MIB, mistake, whole_text};
use crate::pipe::tell;

/// How far down the header may stand, below a title.
const HEADER_LINES: usize = 20;
/// The first stands in no text, so a comma in a table of one column stays a part of its cell.
const SEPARATORS: [u8; 5] = *b"\x1f,;\t|";

/// The file's text, with every line end as `\n`.
pub(super) fn read(path: &Path, source: impl Read) -> anyhow::Result<String> {
    let text = whole_text(path, source, MAX_FILE_MIB)?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// A text in which a header was found.
pub(super) struct Table<'a> {
    text: &'a str,
    /// Where the header starts.
    start: usize,
    separator: u8,
}

impl<'a> Table<'a> {
    pub(super) fn find(text: &'a str, is_header: fn(&StringRecord) -> bool) -> Option<Self> {
        let mut end = 0;
        text.split_inclusive('\n').take(HEADER_LINES).find_map(|line| {
            end += line.len();
            let splits_header =
                |&separator: &u8| records(line, 0, separator).any(|(_, names)| is_header(&names));
            let separator = SEPARATORS.into_iter().find(splits_header)?;
            Some(Self { text, start: end - line.len(), separator })
        })
    }

    /// The header and its line. It tells the user if anything stands above it.
    pub(super) fn header(&self, path: &Path) -> anyhow::Result<(u64, StringRecord)> {
        let (line, header) = self.records().next().unwrap_or_default();
        if !self.text[..self.start].trim().is_empty() {
            tell(format_args!(
                "note: {}:{line}: this is the header; what is above is left out",
                path.display()
            ));
        }
        let mut seen = HashSet::new();
        for name in header.iter().filter(|name| !name.is_empty()) {
            if !seen.insert(name.to_ascii_lowercase()) {
                let problem = format!("two columns are named `{name}`; rename or remove one");
                bail!(mistake(path, line, problem));
            }
        }
        Ok((line, header))
    }

    /// The rows below the header that are not blank, each with the line where it begins.
    pub(super) fn rows(&self) -> impl Iterator<Item = (u64, StringRecord)> {
        self.records().skip(1).filter(|(_, record)| record.iter().any(|cell| !cell.is_empty()))
    }

    /// The line of a row whose quote is never closed, and which so takes in the rest of the file.
    pub(super) fn unclosed_quote(&self) -> Option<u64> {
        let extended = format!("{}\nend", self.text);
        let (line, last) = records(&extended, self.start, self.separator).last()?;
        (last != vec!["end"]).then_some(line)
    }

    pub(super) fn has_decimal_commas(&self) -> bool {
        self.separator == b';'
    }

    fn records(&self) -> impl Iterator<Item = (u64, StringRecord)> {
        records(self.text, self.start, self.separator)
    }
}

pub(super) fn check_width(record: &StringRecord, width: usize) -> anyhow::Result<()> {
    let cells = record.len();
    ensure!(
        cells >= width && record.iter().skip(width).all(str::is_empty),
        "it has {cells} cells, and the header {width}; look for a missing cell or quote"
    );
    Ok(())
}

/// The trimmed records from `start` on, each with the line where it begins.
fn records(text: &str, start: usize, separator: u8) -> impl Iterator<Item = (u64, StringRecord)> {
    let (above, text) = text.split_at(start);
    let lines_above = above.matches('\n').count() as u64;
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(separator).trim(csv::Trim::All);
    // Reading valid text from memory, with any number of cells, cannot fail.
    builder.from_reader(text.as_bytes()).into_records().flatten().map(move |record| {
        let (line, byte) = record.position().map_or((1, 0), |at| (at.line(), at.byte()));
        let blank = text.as_bytes()[byte as usize..].iter().take_while(|&&it| it == b'\n').count();
        (lines_above + line + blank as u64, record)
    })
}
