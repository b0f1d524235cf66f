//! Fits a request to its target in the neutral form, so that a codec only has to write it.
//!
//! Each pass looks only at a turn and at what came before it. Adding a turn therefore never changes
//! how the earlier ones are sent, which prompt caches and signed reasoning depend on.

mod cache;
mod content;
mod exchanges;
mod foreign;
mod lists;
mod media;
mod past_calls;
mod reasoning;
mod schema;
mod schema_keywords;
mod schema_strict;
mod schema_union;
mod settings;
mod thinking;
mod tool_choice;
mod tool_names;
mod tools;
mod turns;

use std::fmt::Display;

use switchyard_protocol::{Block, BlockKind, ErrorKind, LlmError, LlmRequest, Text};

pub(crate) use schema_keywords::optional_keywords;
pub(crate) use tool_names::ToolNames;

use crate::{Action, Codec, Diagnostic, Rules, Target};

/// Keeps the header and log line that list diagnostics short.
const MAX_DIAGNOSTICS: usize = 32;
const MAX_DETAIL_CHARS: usize = 64;

/// What was done to a request that has to be undone, or finished, in its reply.
#[derive(Debug, Default)]
pub(crate) struct Emulations {
    pub tool_names: ToolNames,
    /// The stop sequences that the provider was not given.
    pub stop_sequences: Vec<String>,
}

pub(crate) struct Adapter<'a> {
    target: &'a Target,
    rules: &'a Rules,
    /// The request did not come in the target's format.
    translating: bool,
    source: Option<&'a dyn Codec>,
    diagnostics: Vec<Diagnostic>,
    emulations: Emulations,
}

impl<'a> Adapter<'a> {
    pub(crate) fn new(
        target: &'a Target,
        rules: &'a Rules,
        translating: bool,
        source: Option<&'a dyn Codec>,
    ) -> Self {
        Self {
            target,
            rules,
            translating,
            source,
            diagnostics: Vec::new(),
            emulations: Emulations::default(),
        }
    }

    /// Whether a request needs work even for a server that accepts anything in its format.
    pub(crate) fn must_run(&self, request: &LlmRequest) -> bool {
        let is_foreign = |block: &Block| match &block.kind {
            BlockKind::Opaque(opaque) => *opaque.format() != self.target.format,
            _ => reasoning::is_ours(block),
        };
        self.target.reset_reasoning
            || self.target.reasoning_effort.is_some()
            || request.messages.iter().flat_map(|message| &message.content).any(is_foreign)
    }

    pub(crate) fn run(&mut self, request: &mut LlmRequest) -> Result<(), LlmError> {
        self.open_reasoning(request);
        self.remove_foreign(request)?;
        self.fit_tools(request)?;
        self.fit_content(request)?;
        self.fit_thinking(request)?;
        self.fit_settings(request)?;
        self.fit_turns(request)?;
        self.supply_required_reasoning(request);
        self.fit_cache_markers(request);
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<(Vec<Diagnostic>, Emulations), LlmError> {
        let losses =
            self.diagnostics.iter().filter(|diagnostic| diagnostic.action != Action::Emulated);
        if self.target.refuse_lossy && losses.clone().next().is_some() {
            let losses = losses.map(ToString::to_string).collect::<Vec<_>>().join(", ");
            let message = format!(
                "this route refuses a translation that loses anything, and this one would have {losses}"
            );
            return Err(
                LlmError::new(ErrorKind::Unsupported, message).with_code("lossy_translation")
            );
        }
        Ok((self.diagnostics, self.emulations))
    }

    /// Whether what only the caller's own provider understands has to be replaced.
    fn rebuilds(&self) -> bool {
        self.translating || !self.rules.provider_features
    }

    fn dropped(&mut self, feature: &'static str) {
        self.note(Action::Dropped, feature, None);
    }

    fn emulated(&mut self, feature: &'static str) {
        self.note(Action::Emulated, feature, None);
    }

    fn repaired(&mut self, feature: &'static str) {
        self.note(Action::Repaired, feature, None);
    }

    /// Drops a setting that the target does not have.
    fn drop_unless<T>(&mut self, exists: bool, setting: &mut Option<T>, feature: &'static str) {
        if !exists && setting.take().is_some() {
            self.dropped(feature);
        }
    }

    fn note(&mut self, action: Action, feature: &'static str, detail: Option<&dyn Display>) {
        // The first diagnostic of each action is recorded even when the list is full, so that a
        // route that refuses losses sees it.
        let is_full = self.diagnostics.len() >= MAX_DIAGNOSTICS
            && self.diagnostics.iter().any(|diagnostic| diagnostic.action == action);
        if !is_full {
            let detail =
                detail.map(|detail| detail.to_string().chars().take(MAX_DETAIL_CHARS).collect());
            let diagnostic = Diagnostic { action, feature, detail };
            if !self.diagnostics.contains(&diagnostic) {
                self.diagnostics.push(diagnostic);
            }
        }
    }

    /// The refusal of `field`. `why` ends a sentence about the target.
    fn refuse(&self, field: impl Display, why: &str) -> LlmError {
        let field: String = field.to_string().chars().take(MAX_DETAIL_CHARS).collect();
        let model =
            self.target.model.as_deref().map_or("the target".into(), |model| format!("`{model}`"));
        let message = format!(
            "`{field}` cannot be sent to {model} ({}), which {why}. Leave it out, or use a route to a model that takes it.",
            self.target.format
        );
        LlmError::new(ErrorKind::Unsupported, message)
            .with_code("unsupported_parameter")
            .with_param(field)
    }
}

/// `text` between two fixed strings.
fn framed(before: &str, text: &Text, after: &str) -> Text {
    Text::join([&before.into(), text, &after.into()], "")
}

/// Adds `text` after the caller's instructions.
fn instruct(request: &mut LlmRequest, text: impl Into<Text>) {
    request.instruction.get_or_insert_default().content.push(Block::text(text));
}
