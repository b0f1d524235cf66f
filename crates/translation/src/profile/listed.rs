//! Turns what the catalogue lists of one model into rules, on top of those for its family.

use switchyard_catalog::{Catalog, ModelFacts};
use switchyard_protocol::{Effort, FormatId, ReasoningMode, WireFormat};

use super::{Allowed, Rules};

/// These run others' models with limits that change by deployment. A listed limit that is too low
/// would cut answers short, while one that is too high is refused and then learned.
const HOSTS: &[&str] = &["fireworks", "nvidia", "openrouter", "together"];

pub(super) struct Listed {
    facts: ModelFacts,
    /// The format says whether to think apart from how hard.
    has_modes: bool,
}

impl Listed {
    pub(super) fn find(
        catalog: &Catalog,
        server: &str,
        format: &FormatId,
        model: &str,
    ) -> Option<Self> {
        let has_modes = *format == WireFormat::AnthropicMessages.id()
            || (format.as_str() == "bedrock_converse"
                && model.to_ascii_lowercase().contains("claude-"));
        // In Anthropic's format, Claude is the same model behind any proxy.
        let as_claude = || catalog.find("anthropic", model).filter(|_| has_modes);
        let mut facts = catalog.find(server, model).or_else(as_claude)?;
        if HOSTS.contains(&server) {
            facts.max_output_tokens = None;
        }
        Some(Self { facts, has_modes })
    }

    /// Changes the `rules` of the model's family. A request in the server's own format gets only
    /// the changes that record a refusal.
    pub(super) fn apply(&self, rules: &mut Rules, translating: bool) {
        let facts = &self.facts;
        if translating || rules.max_output_tokens.is_some() {
            rules.max_output_tokens =
                facts.max_output_tokens.map(u64::from).or(rules.max_output_tokens);
        }
        if let Some(levels) = self.efforts(rules, translating) {
            rules.efforts = Some(levels);
        }
        if let Some(modes) = self.thinking_modes(rules) {
            rules.thinking_modes = Some(modes);
        }
        rules.thinks_by_default |=
            facts.reasoning == Some(true) && facts.takes_effort(&Effort::None) == Some(false);
        rules.encrypted_reasoning &= facts.reasoning != Some(false);
        rules.images &= facts.images != Some(false);
        if self.has_modes && facts.sampling == Some(false) {
            rules.sampling = Allowed::Never;
        }
        if self.has_modes && facts.forced_tools == Some(false) {
            rules.forced_tool = Allowed::Never;
        }
    }

    fn efforts(&self, family: &Rules, translating: bool) -> Option<Vec<Effort>> {
        let takes = |level: &Effort| self.facts.takes_effort(level);
        let usual = match (&family.efforts, &self.facts.efforts) {
            (_, Some(whole)) if translating => whole,
            (Some(usual), _) if !usual.is_empty() => usual,
            (None, None) if Effort::LEVELS.iter().any(|it| takes(it) == Some(false)) => {
                Effort::LEVELS
            }
            _ => return None,
        };
        let exists = |level: &&Effort| match level {
            Effort::None if self.has_modes => false,
            level => takes(level).unwrap_or(usual.contains(level)),
        };
        Some(Effort::LEVELS.iter().filter(exists).cloned().collect())
    }

    fn thinking_modes(&self, family: &Rules) -> Option<Vec<ReasoningMode>> {
        if !self.has_modes {
            return None;
        }
        let mut modes = family.thinking_modes.clone()?;
        let can_stop = self.facts.takes_effort(&Effort::None);
        for (mode, exists) in [
            (ReasoningMode::Adaptive, self.facts.adaptive_thinking),
            (ReasoningMode::Off, can_stop),
        ] {
            if let Some(exists) = exists {
                modes.retain(|known| *known != mode);
                modes.extend(exists.then_some(mode));
            }
        }
        Some(modes)
    }
}
