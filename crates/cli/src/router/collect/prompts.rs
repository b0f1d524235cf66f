//! Reads a file of prompts.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::io::{BufRead, Cursor};
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use csv::StringRecord;
use serde_json::value::{RawValue, to_raw_value};

use super::expected::Expectation;
use super::journal::Key;
use crate::lines::{Lines, mistake};
use crate::pipe::tell;
use crate::router::cells;
use crate::router::csv_text::{self, Table};
use crate::router::mistakes::Mistakes;
use crate::router::shape::Shape;
use crate::show::counted;

/// As many as a router trains on.
const MAX_PROMPTS: usize = 1_000_000;
/// The names that a field may have, the preferred one first.
const PROMPT: &[&str] = &["prompt", "question", "prompts", "questions"];
const SYSTEM: &[&str] = &["system", "system prompt"];
const EXPECTED: &[&str] = &["expected", "expected answer", "expected output", "answer"];
const PATTERN: &[&str] = &["pattern", "regex"];

pub(super) type Fields = BTreeMap<String, Box<RawValue>>;

pub(super) struct Prompt {
    /// Where it stands in its file.
    pub(super) line: u64,
    pub(super) text: String,
    pub(super) system: Option<String>,
    pub(super) expectation: Expectation,
    /// The row as it was written, for a command that grades.
    pub(super) fields: Fields,
}

impl Prompt {
    fn new(line: u64, fields: Fields) -> anyhow::Result<Self> {
        let string = |names: &[&str]| match field(&fields, names) {
            Some(value) => text_of(value).with_context(|| format!("`{}` is no text", names[0])),
            None => Ok(None),
        };
        ensure!(field(&fields, PROMPT).is_some(), "there is no `prompt`");
        let text = string(PROMPT)?.context("the prompt is empty")?;
        let (system, pattern) = (string(SYSTEM)?, string(PATTERN)?);
        let texts = field(&fields, EXPECTED).map(texts_of).transpose()?.unwrap_or_default();
        Ok(Self { line, text, system, expectation: Expectation { texts, pattern }, fields })
    }

    /// An object, or the prompt alone.
    fn from_json(line: u64, json: &RawValue) -> anyhow::Result<Self> {
        if json.get().starts_with('"') {
            return Self::new(line, [(PROMPT[0].to_owned(), json.to_owned())].into());
        }
        let fields = serde_json::from_str(json.get());
        Self::new(line, fields.map_err(|_| anyhow!("write an object with a `prompt`"))?)
    }

    pub(super) fn id(&self) -> Option<&RawValue> {
        field(&self.fields, &["id"])
    }
}

/// All the prompts at `path`, each once. If any is bad, each such is named, and it fails, so that
/// nothing is paid for before the whole file is sound.
pub(super) fn read(path: &Path, has_grader: bool) -> anyhow::Result<Vec<Prompt>> {
    let mut reader = Reader {
        path,
        has_grader,
        prompts: Vec::new(),
        positions: HashMap::new(),
        repeats: 0,
        mistakes: Mistakes::default(),
    };
    let is_plain = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("txt"));
    match Shape::open(path, is_header)? {
        (Shape::Lines, source) if !is_plain => reader.read_lines(source)?,
        (shape, source) => {
            let text = csv_text::read(path, source)?;
            match (shape, Table::find(&text, is_header)) {
                (Shape::Table, Some(table)) => reader.read_table(&table)?,
                (Shape::List, _) if !is_plain => reader.read_list(&text)?,
                _ if text.trim_start().starts_with("{\"") => {
                    reader.read_lines(Box::new(Cursor::new(text)))?
                }
                _ if is_plain => reader.read_plain(&text)?,
                _ => bail!(
                    "{} is not JSON, and has no header with a `prompt` column; for one prompt on \
                     each line, end its name in `.txt`",
                    path.display()
                ),
            }
        }
    }
    reader.finish()
}

struct Reader<'a> {
    path: &'a Path,
    has_grader: bool,
    prompts: Vec<Prompt>,
    positions: HashMap<Key, usize>,
    repeats: u64,
    mistakes: Mistakes,
}

impl Reader<'_> {
    fn read_lines(&mut self, source: Box<dyn BufRead>) -> anyhow::Result<()> {
        for line in Lines::new(self.path, source) {
            let line = line?;
            if let Some(json) = self.mistakes.note(line.parse()) {
                self.add(line.number(), Prompt::from_json(line.number(), json))?;
            }
        }
        Ok(())
    }

    fn read_list(&mut self, text: &str) -> anyhow::Result<()> {
        let items: Vec<&RawValue> = serde_json::from_str(text)
            .with_context(|| format!("{} is no sound JSON list", self.path.display()))?;
        let (mut line, mut counted_to) = (1, 0);
        for item in items {
            let start = item.get().as_ptr().addr() - text.as_ptr().addr();
            line += text[counted_to..start].matches('\n').count() as u64;
            counted_to = start;
            self.add(line, Prompt::from_json(line, item))?;
        }
        Ok(())
    }

    fn read_table(&mut self, table: &Table<'_>) -> anyhow::Result<()> {
        if let Some(line) = table.unclosed_quote() {
            bail!(mistake(self.path, line, "a quote opens in this row and is never closed"));
        }
        let (_, header) = table.header(self.path)?;
        for (line, record) in table.rows() {
            let prompt = csv_text::check_width(&record, header.len()).and_then(|()| {
                let mut fields = Fields::new();
                for (name, cell) in header.iter().zip(&record).filter(|it| !it.0.is_empty()) {
                    fields.insert(name.to_owned(), to_raw_value(cell)?);
                }
                let mut prompt = Prompt::new(line, fields)?;
                if table.has_decimal_commas() {
                    prompt.expectation.allow_decimal_points();
                }
                Ok(prompt)
            });
            self.add(line, prompt)?;
        }
        Ok(())
    }

    fn read_plain(&mut self, text: &str) -> anyhow::Result<()> {
        let lines = (1..).zip(text.lines().map(str::trim));
        for (line, text) in lines.filter(|(_, text)| !text.is_empty()) {
            self.add(line, Prompt::from_json(line, &to_raw_value(text)?))?;
        }
        Ok(())
    }

    fn add(&mut self, line: u64, prompt: anyhow::Result<Prompt>) -> anyhow::Result<()> {
        let added = prompt.and_then(|prompt| self.add_once(prompt));
        self.mistakes.note(added.map_err(|error| mistake(self.path, line, error)));
        let is_within_limit = self.prompts.len() <= MAX_PROMPTS;
        ensure!(is_within_limit, "{} has more than {MAX_PROMPTS} prompts", self.path.display());
        Ok(())
    }

    /// A prompt that stood twice in the rows would be measured on itself in cross-validation.
    fn add_once(&mut self, prompt: Prompt) -> anyhow::Result<()> {
        if !self.has_grader {
            prompt.expectation.check()?;
        }
        match self.positions.entry(Key::of(&(&prompt.system, &prompt.text))) {
            Entry::Occupied(position) => {
                let first = &self.prompts[*position.get()];
                ensure!(
                    first.expectation == prompt.expectation,
                    "line {} has the same prompt, and expects another answer",
                    first.line
                );
                self.repeats += 1;
            }
            Entry::Vacant(position) => {
                position.insert(self.prompts.len());
                self.prompts.push(prompt);
            }
        }
        Ok(())
    }

    fn finish(mut self) -> anyhow::Result<Vec<Prompt>> {
        let path = self.path.display();
        if !self.has_grader {
            let ungraded: Vec<_> =
                self.prompts.iter().filter(|it| it.expectation.is_empty()).collect();
            ensure!(
                ungraded.is_empty() || ungraded.len() < self.prompts.len(),
                "nothing can grade the answers; give each prompt in {path} an `expected` text or a \
                 `pattern`, or use `--check COMMAND` or `--judge TARGET`"
            );
            for prompt in ungraded {
                let problem = "there is no `expected` text or `pattern` to grade by";
                self.mistakes.note::<()>(Err(mistake(self.path, prompt.line, problem)));
            }
        }
        self.mistakes.finish(self.path)?;
        ensure!(!self.prompts.is_empty(), "{path} has no prompts");
        if self.repeats > 0 {
            tell(format_args!(
                "note: {path}: {} left out",
                counted(self.repeats, "repeated prompt")
            ));
        }
        Ok(self.prompts)
    }
}

fn is_header(names: &StringRecord) -> bool {
    names.iter().any(|name| PROMPT.iter().any(|known| is_named(name, known)))
}

fn is_named(name: &str, known: &str) -> bool {
    name.trim().replace(['_', '-'], " ").eq_ignore_ascii_case(known)
}

fn field<'a>(fields: &'a Fields, names: &[&str]) -> Option<&'a RawValue> {
    let named = |known: &&str| fields.iter().find(|(name, _)| is_named(name, known));
    names.iter().find_map(named).map(|(_, value)| &**value)
}

/// A string, or a number or a truth value as it is written. A blank one is none.
fn text_of(value: &RawValue) -> anyhow::Result<Option<String>> {
    let text = match value.get() {
        "null" => return Ok(None),
        json if json.starts_with(['[', '{']) => bail!("write it as a string"),
        json if json.starts_with('"') => serde_json::from_str::<cells::Prompt>(json)?.0,
        json => json.to_owned(),
    };
    Ok(Some(text).filter(|text| !text.trim().is_empty()))
}

/// One text, or each of a list. Anything else stays JSON, for a judge to read.
fn texts_of(value: &RawValue) -> anyhow::Result<Vec<String>> {
    let items = match value.get().starts_with('[') {
        true => serde_json::from_str(value.get())?,
        false => vec![value],
    };
    let text = |item: &RawValue| text_of(item).unwrap_or_else(|_| Some(item.get().to_owned()));
    Ok(items.into_iter().filter_map(text).collect())
}
