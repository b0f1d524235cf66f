//! Finds conversations in files. Each line is recognised by itself, so files may be joined.

mod claude;
mod codex;
mod trajectory;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, anyhow, bail, ensure};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use switchyard_protocol::{LlmRequest, WireFormat};
use switchyard_translation::TranslationEngine;

use self::claude::ClaudeCode;
use self::codex::Codex;
use super::conversation::{Conversation, Recording};
use super::tally::Totals;
use crate::lines::{Line, Lines, json_problem};

const ENDINGS: [&str; 3] = [".jsonl", ".jsonl.gz", ".ndjson"];
/// What to do when there is nothing to replay.
pub(super) const ADVICE: &str = "give transcripts of Claude Code (~/.claude/projects) or Codex \
    (~/.codex/sessions), or JSON Lines with the `messages` of one conversation on each line";

pub(super) enum Found {
    Conversation(Box<Conversation>),
    /// A line that was not understood: its file, its number, and why.
    Skipped(String),
}

/// Remembers enough across files to count a call once, though a fork has copied it.
#[derive(Default)]
pub(super) struct Reader {
    engine: TranslationEngine,
    claude: ClaudeCode,
    codex: Codex,
}

/// The keys that show which kind of file a line is from.
#[derive(Deserialize)]
#[serde(expecting = "a JSON object")]
struct LineKeys {
    #[serde(rename = "type")]
    kind: Option<String>,
    payload: Option<IgnoredAny>,
    messages: Option<IgnoredAny>,
}

impl Reader {
    pub(super) fn read(
        &mut self,
        path: &Path,
        mut take: impl FnMut(Found) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let found = |it: Recording| it.finish().map(|it| Found::Conversation(Box::new(it)));
        for line in Lines::open(path)? {
            match line.and_then(|line| self.line(&line)) {
                Ok(ended) => {
                    if let Some(conversation) = ended.and_then(found) {
                        take(conversation)?;
                    }
                }
                Err(error) => take(Found::Skipped(format!("{error:#}")))?,
            }
        }
        let open = self.claude.end_file().chain(self.codex.end_thread());
        for conversation in open.filter_map(found) {
            take(conversation)?;
        }
        Ok(())
    }

    /// The tokens of calls that an agent counted, but left no record of.
    pub(super) fn unreplayed(&self, since: Option<SystemTime>) -> Totals {
        self.claude.unrecorded(since)
    }

    /// Reads `line`, and returns the conversation that it completes, if any.
    fn line(&mut self, line: &Line<'_>) -> anyhow::Result<Option<Recording>> {
        let engine = &self.engine;
        let keys = line.parse().map_err(|error| match line.parse::<Vec<IgnoredAny>>() {
            Ok(_) => line.mistake("it is a JSON array; write one JSON object on each line"),
            Err(_) => error,
        });
        let ended = match keys? {
            LineKeys { kind: Some(kind), .. } if claude::is_bookkeeping(&kind) => Ok(None),
            LineKeys { kind: Some(kind), payload: Some(_), .. } => {
                self.codex.read(engine, &kind, &line.parse()?)
            }
            LineKeys { messages: Some(_), .. } => trajectory::read(engine, line.parse()?).map(Some),
            LineKeys { kind: Some(kind), .. } => {
                self.claude.read(engine, &kind, &line.parse()?).map(|()| None)
            }
            _ => Err(anyhow!("it has neither `messages` nor the `type` of a transcript's line")),
        };
        ended.map_err(|error| line.mistake(error))
    }
}

/// The files that `paths` name or hold, each once.
pub(super) fn files(paths: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let (mut files, mut seen) = (Vec::new(), HashSet::new());
    for path in paths {
        let is_absent = path != "-" && path.try_exists().is_ok_and(|exists| !exists);
        ensure!(!is_absent, "cannot read {}: it does not exist; {ADVICE}", path.display());
        collect(path, &mut files, &mut seen)?;
    }
    ensure!(!files.is_empty(), "there is no `.jsonl` file in {}; {ADVICE}", paths[0].display());
    Ok(files)
}

fn collect(
    path: &Path,
    files: &mut Vec<PathBuf>,
    seen: &mut HashSet<PathBuf>,
) -> anyhow::Result<()> {
    // Visiting each path once also stops a loop of symbolic links.
    if !seen.insert(path.canonicalize().unwrap_or_else(|_| path.into())) {
        return Ok(());
    }
    let unreadable = || format!("cannot read {}", path.display());
    if path == "-" || !path.metadata().with_context(unreadable)?.is_dir() {
        files.push(path.into());
        return Ok(());
    }
    let entries = path.read_dir().and_then(|entries| entries.map(|it| Ok(it?.path())).collect());
    let mut entries: Vec<PathBuf> = entries.with_context(unreadable)?;
    entries.sort();
    let is_wanted = |entry: &&PathBuf| {
        let name = entry.to_string_lossy().to_lowercase();
        entry.is_dir() || ENDINGS.iter().any(|ending| name.ends_with(ending))
    };
    for entry in entries.iter().filter(is_wanted) {
        collect(entry, files, seen)?;
    }
    Ok(())
}

fn decode(
    engine: &TranslationEngine,
    format: WireFormat,
    body: String,
) -> anyhow::Result<LlmRequest> {
    let request = engine.decode_request(&format.id(), body.into())?.llm_request;
    Ok(LlmRequest { preservation: Default::default(), ..request })
}

fn parse<'a, T: Deserialize<'a>>(name: &str, json: &'a RawValue) -> anyhow::Result<T> {
    serde_json::from_str(json.get())
        .map_err(|error| anyhow!("in `{name}`, {}", json_problem(&error)))
}

fn time(timestamp: Option<&str>) -> anyhow::Result<Option<SystemTime>> {
    let Some(text) = timestamp else { return Ok(None) };
    // A time without an offset is in UTC.
    match text.parse::<Timestamp>().or_else(|_| format!("{text}Z").parse()) {
        Ok(time) => Ok(Some(time.try_into()?)),
        Err(_) => bail!("the `timestamp` is not a time such as 2026-01-31T09:30:00Z"),
    }
}

fn unknown(kind: &str) -> anyhow::Error {
    anyhow!("the type `{:.80}` is not known", kind.escape_debug().to_string())
}
