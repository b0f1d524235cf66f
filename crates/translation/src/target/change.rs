//! The changes of rules that a refusal can lead to. None of them takes away a guarantee.

use switchyard_protocol::{Effort, LlmRequest, ReasoningMode};

use crate::profile::{Allowed, Documents};
use crate::{Action, Diagnostic, Rules, Target};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Change {
    Efforts(Vec<Effort>),
    ThinkingModes(Vec<ReasoningMode>),
    NoReasoning,
    NoReasoningWithTools,
    NoReasoningWithForcedTool,
    NoVisibleReasoning,
    NoEncryptedReasoning,
    MinTemperature(f64),
    MaxTemperature(f64),
    NoTemperatureWithTopP,
    MaxOutputTokens(u64),
    MaxTokensMember(&'static str),
    NoCacheKey,
    NoCacheMarkers,
    NoEndUser,
    NoServiceTier,
    NoVerbosity,
    NoStreamUsage,
    OmitMember(&'static str),
    OmitKeyword(&'static str),
    PortablePatterns,
    MaxRepetitions(u64),
    CompleteSchemas,
    ObjectSchemas,
    /// These two leave the content to the user's rule `media_notes`, or to another target.
    NoImages,
    NoDocuments,
    /// Changes that help only together.
    Several(Vec<Change>),
}

impl Change {
    pub(crate) fn apply(&self, rules: &mut Rules) {
        match self {
            Self::Efforts(levels) => rules.efforts = Some(levels.clone()),
            Self::ThinkingModes(modes) => rules.thinking_modes = Some(modes.clone()),
            Self::NoReasoning => {
                rules.efforts = Some(Vec::new());
                rules.thinking_modes = Some(Vec::new());
                rules.visible_reasoning = false;
            }
            Self::NoReasoningWithTools => rules.reasoning_with_tools = false,
            Self::NoReasoningWithForcedTool => rules.forced_tool = Allowed::UnlessThinking,
            Self::NoVisibleReasoning => rules.visible_reasoning = false,
            Self::NoEncryptedReasoning => rules.encrypted_reasoning = false,
            Self::MinTemperature(lowest) => rules.min_temperature = Some(*lowest),
            Self::MaxTemperature(highest) => rules.max_temperature = Some(*highest),
            Self::NoTemperatureWithTopP => rules.temperature_with_top_p = false,
            Self::MaxOutputTokens(most) => rules.max_output_tokens = Some(*most),
            Self::MaxTokensMember(name) => rules.max_tokens_member = Some((*name).to_owned()),
            Self::NoCacheKey => rules.cache_key = false,
            Self::NoCacheMarkers => {
                rules.max_cache_markers = Some(0);
                rules.cache_on_request = false;
            }
            Self::NoEndUser => rules.end_user = false,
            Self::NoServiceTier => rules.service_tier = false,
            Self::NoVerbosity => rules.verbosity = false,
            Self::NoStreamUsage => rules.stream_usage = false,
            Self::OmitMember(name) => add_once(&mut rules.omit, name),
            Self::OmitKeyword(keyword) => add_once(&mut rules.omit_schema_keywords, keyword),
            Self::PortablePatterns => rules.portable_patterns = true,
            Self::MaxRepetitions(most) => rules.max_schema_repetitions = Some(*most),
            Self::CompleteSchemas => rules.complete_schemas = true,
            Self::ObjectSchemas => rules.object_schemas = true,
            Self::NoImages => rules.images = false,
            Self::NoDocuments => rules.documents = Documents::None,
            Self::Several(changes) => changes.iter().for_each(|change| change.apply(rules)),
        }
    }

    /// The single changes that this is made of.
    pub(crate) fn parts(&self) -> Vec<&Self> {
        match self {
            Self::Several(changes) => changes.iter().flat_map(Self::parts).collect(),
            single => vec![single],
        }
    }

    /// A route that refuses losses allows only changes to what the caller did not ask for.
    pub(crate) fn is_allowed(&self, request: &LlmRequest, target: &Target) -> bool {
        match self {
            Self::Several(changes) => changes.iter().all(|it| it.is_allowed(request, target)),
            // The config sets this member, so its author has to see the provider's refusal.
            Self::OmitMember(name) if target.extra_body.iter().any(|(it, _)| it == name) => false,
            Self::NoImages | Self::NoDocuments => true,
            Self::MaxTokensMember(_) | Self::CompleteSchemas | Self::NoStreamUsage => true,
            Self::NoEncryptedReasoning if target.translates(request) => true,
            Self::NoCacheKey if request.service.cache_key.is_none() => true,
            _ => !target.refuse_lossy,
        }
    }

    /// What to report, where fitting the request under the changed rule may not say it.
    pub(crate) fn diagnostic(&self) -> Option<Diagnostic> {
        let (action, feature) = match self {
            Self::Efforts(levels) if levels.is_empty() => (Action::Dropped, "effort"),
            Self::Efforts(_) => (Action::Repaired, "effort"),
            Self::ThinkingModes(_) => (Action::Repaired, "thinking"),
            Self::NoReasoning => (Action::Dropped, "thinking"),
            Self::NoVisibleReasoning => (Action::Dropped, "visible_reasoning"),
            Self::NoEncryptedReasoning => (Action::Dropped, "include"),
            Self::MaxTokensMember(_) => (Action::Emulated, "max_tokens"),
            Self::NoCacheKey => (Action::Dropped, "cache_key"),
            Self::NoCacheMarkers => (Action::Dropped, "cache_marker"),
            Self::NoStreamUsage => (Action::Dropped, "stream_usage"),
            Self::OmitMember(name) => (Action::Dropped, *name),
            _ => return None,
        };
        Some(Diagnostic { action, feature, detail: None })
    }
}

fn add_once(names: &mut Vec<String>, name: &str) {
    if !names.iter().any(|known| known == name) {
        names.push(name.to_owned());
    }
}
