//! Every mistake in a config file, each with its line, its cause and a hint.

use std::fmt;
use std::ops::Range;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde::Serialize;
use switchyard_libsy::algorithms::suggestion;

use super::masking::masked;

/// To show a mistake takes time in proportion to the file, and so does a guess at a misspelt name.
const MOST_MISTAKES: usize = 100;

/// Why a config cannot be used. Its `Display` shows up to 100 mistakes in their lines, and it serializes
/// as a list of objects with `message`, and perhaps `line` and `hint`.
#[derive(thiserror::Error, Serialize)]
#[error("{plain}")]
#[serde(transparent)]
pub struct ConfigReport {
    #[serde(skip)]
    plain: String,
    #[serde(skip)]
    coloured: String,
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct Finding {
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<String>,
}

impl fmt::Debug for ConfigReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.plain)
    }
}

impl ConfigReport {
    /// What `Display` shows, with a terminal's colours.
    #[doc(hidden)]
    pub fn coloured(&self) -> &str {
        &self.coloured
    }

    pub(super) fn unreadable(path: &Path, cause: impl fmt::Display) -> Self {
        let message = format!("cannot read {}: {cause}", path.display());
        let plain = format!("error: {message}");
        let findings = vec![Finding { message, line: None, hint: None }];
        Self { coloured: plain.clone(), plain, findings }
    }
}

#[derive(Default)]
pub(super) struct Mistakes(Vec<Mistake>);

struct Mistake {
    span: Range<usize>,
    message: String,
    hint: Option<String>,
}

impl Mistakes {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn is_full(&self) -> bool {
        self.0.len() >= MOST_MISTAKES
    }

    pub(super) fn add(
        &mut self,
        span: Range<usize>,
        message: impl fmt::Display,
        hint: Option<String>,
    ) {
        if self.is_full() {
            return;
        }
        let message = message.to_string();
        // The keys of a target are read once for each of its deployments.
        if !self.0.iter().any(|known| known.span == span && known.message == message) {
            self.0.push(Mistake { span, message, hint });
        }
    }

    /// Notes that nothing of the kind `what` is called `name`.
    pub(super) fn unknown<'a>(
        &mut self,
        span: Range<usize>,
        what: &str,
        name: &str,
        known: impl Iterator<Item = &'a str>,
    ) {
        if self.is_full() {
            return;
        }
        let known: Vec<_> = known.collect();
        let hint = if known.is_empty() {
            "the file defines none".into()
        } else {
            suggestion(name, &known)
        };
        self.add(span, format!("there is no {what} `{name}`"), Some(hint));
    }

    pub(super) fn check(&mut self, text: &str, path: &Path) -> Result<(), ConfigReport> {
        if self.0.is_empty() {
            return Ok(());
        }
        self.0.sort_by_key(|mistake| mistake.span.start);
        let (text, path) = (masked(text), path.display().to_string());
        let group = |Mistake { span, message, hint }: &Mistake, renderer: &Renderer| {
            let line = Snippet::source(&text)
                .path(&path)
                .annotation(AnnotationKind::Primary.span(span.clone()));
            let group = Level::ERROR.primary_title(message).element(line);
            renderer.render(&[group.elements(hint.iter().map(|hint| Level::HELP.message(hint)))])
        };
        let [plain, coloured] = [Renderer::plain(), Renderer::styled()].map(|renderer| {
            let more =
                self.is_full().then(|| format!("The check stopped at {MOST_MISTAKES} mistakes."));
            let groups = self.0.iter().map(|it| group(it, &renderer));
            groups.chain(more).collect::<Vec<_>>().join("\n\n")
        });
        let findings = self.0.drain(..).map(|Mistake { span, message, hint }| {
            let breaks = text.bytes().take(span.start).filter(|byte| *byte == b'\n').count();
            Finding { message, line: Some(breaks + 1), hint }
        });
        Err(ConfigReport { plain, coloured, findings: findings.collect() })
    }
}
