//! Which later requests a refusal holds for. Callers share a target, so this errs toward few: a
//! request that is wrongly left out pays one refused call, and one wrongly taken in loses a hint.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem::discriminant;

use switchyard_protocol::{
    Block, BlockKind, Effort, LlmRequest, ReasoningMode, SettingsChange, Text, Tool, ToolMode,
};

use crate::Target;
use crate::formats::hint_names::REASONING_OBJECTS;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Scope {
    hint: Hint,
    /// The hash of the hint's value, if only that value is known to be refused.
    value: Option<u64>,
    circumstances: Vec<Circumstance>,
    /// A request has to be within these too.
    others: Vec<Scope>,
}

impl Scope {
    /// Requests with any value of `hint`.
    pub(crate) fn any_value(hint: Hint) -> Self {
        Self { hint, value: None, circumstances: Vec::new(), others: Vec::new() }
    }

    /// Requests with the value of `hint` that `request` has.
    pub(crate) fn same_value(hint: Hint, request: &LlmRequest, target: &Target) -> Option<Self> {
        Some(Self { value: Some(hint.value_in(request, target)?), ..Self::any_value(hint) })
    }

    /// Narrows this to requests that share with `request` whichever `possible_causes` it has.
    pub(crate) fn sharing(
        mut self,
        possible_causes: &[Circumstance],
        request: &LlmRequest,
    ) -> Self {
        self.circumstances.extend(possible_causes.iter().filter(|cause| cause.holds_for(request)));
        self
    }

    /// Narrows this to requests that are also within `other`.
    pub(crate) fn and(mut self, other: Self) -> Self {
        self.others.push(other);
        self
    }

    pub(crate) fn hint(&self) -> Hint {
        self.hint
    }

    pub(crate) fn is_general(&self) -> bool {
        self.value.is_none() && self.others.iter().all(Self::is_general)
    }

    pub(crate) fn includes(&self, request: &LlmRequest, target: &Target) -> bool {
        self.circumstances.iter().all(|circumstance| circumstance.holds_for(request))
            && self.others.iter().all(|other| other.includes(request, target))
            && self
                .hint
                .value_in(request, target)
                .is_some_and(|value| self.value.is_none_or(|refused| refused == value))
    }
}

/// A part of a request, as its caller sent it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Hint {
    Reasoning,
    VisibleReasoning,
    /// A top-level member. A translated request has those that the gateway adds.
    Member(&'static str),
    Temperature,
    TopP,
    TopK,
    OutputLimit,
    CacheKey,
    CacheKeyForm,
    CacheMarkers,
    EndUser,
    EndUserForm,
    ServiceTier,
    Verbosity,
    Streaming,
    Store,
    ParallelCalls,
    Schemas,
}

impl Hint {
    /// The hash of this hint's value, if `request` has one.
    fn value_in(self, request: &LlmRequest, target: &Target) -> Option<u64> {
        let (service, sampling) = (&request.service, request.sampling_params.as_ref());
        let translating = target.translates(request);
        let mut hasher = DefaultHasher::new();
        let state = &mut hasher;
        // The same value in another format may be sent differently.
        request.preservation.source().map(|format| format.as_str()).hash(state);
        match self {
            Self::Reasoning => {
                let (reasoning, effort) = (&request.reasoning, effort(request));
                let asked = (reasoning.mode.map(|it| it as u8), effort.map(Effort::as_str));
                if asked == (None, None) && reasoning.budget_tokens.is_none() {
                    (reasoning.visible == Some(true)).then_some(())?;
                }
                (asked, reasoning.budget_tokens).hash(state);
            }
            Self::VisibleReasoning => {
                request.reasoning.visible?.hash(state);
                // The kind of summary is among the members that were not read.
                if let Some(extensions) = &request.extensions {
                    for object in REASONING_OBJECTS {
                        for (_, value) in extensions.members(Some(object)) {
                            value.as_bytes().hash(state);
                        }
                    }
                }
            }
            Self::Member("include") if translating => {}
            Self::Member(_) if translating => return None,
            Self::Member(name) => request.extensions.as_ref()?.get(name)?.as_bytes().hash(state),
            Self::Temperature => sampling?.temperature?.to_bits().hash(state),
            Self::TopP => sampling?.top_p?.to_bits().hash(state),
            Self::TopK => sampling?.top_k?.hash(state),
            Self::OutputLimit => request.output.max_tokens.hash(state),
            Self::CacheKey => service.cache_key.as_ref()?.hash(state),
            Self::CacheKeyForm => {
                // A translated request without a key is given one that is made from its end user.
                let stand_in = service.end_user.as_ref().filter(|_| translating);
                hash_form(service.cache_key.as_ref().or(stand_in)?, state);
            }
            Self::CacheMarkers => marker_kinds(request).hash(state),
            Self::EndUserForm => hash_form(service.end_user.as_ref()?, state),
            Self::EndUser => service.end_user.as_ref()?.hash(state),
            Self::ServiceTier => (service.tier? as u8).hash(state),
            Self::Verbosity => request.output.verbosity.as_ref()?.hash(state),
            Self::Streaming => request.stream.then_some(())?,
            Self::Store => service.store.or(translating.then_some(false))?.hash(state),
            Self::ParallelCalls => request.parallel_tool_calls.filter(|it| *it)?.hash(state),
            Self::Schemas => {
                let added = changes(request).flat_map(|change| &change.add_tools);
                request.tools.iter().chain(added).for_each(|tool| hash_schemas(tool, state));
                let format = request.output.format.as_ref();
                format.and_then(|it| Some(it.schema.as_ref()?.as_bytes())).hash(state);
            }
        }
        Some(hasher.finish())
    }
}

/// Something else about a request, which may be why its hint was refused.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Circumstance {
    Tools,
    ForcedTool,
    Prefill,
    OutputFormat,
    Streamed,
    NotStreamed,
    ReasoningAskedFor,
    ReasoningNotTurnedOff,
}

impl Circumstance {
    pub(crate) fn holds_for(self, request: &LlmRequest) -> bool {
        let reasons = || match (request.reasoning.mode, effort(request)) {
            (Some(mode), _) => Some(mode != ReasoningMode::Off),
            (None, effort) => effort.map(|effort| *effort != Effort::None),
        };
        match self {
            Self::Tools => request.offers_tools(),
            Self::ForcedTool => {
                request.tool_choice.as_ref().is_some_and(|it| it.mode == ToolMode::Required)
            }
            Self::Prefill => request.messages.last().is_some_and(|last| last.prefill),
            Self::OutputFormat => request.output.format.is_some(),
            Self::Streamed => request.stream,
            Self::NotStreamed => !request.stream,
            Self::ReasoningAskedFor => reasons() == Some(true),
            Self::ReasoningNotTurnedOff => reasons() != Some(false),
        }
    }
}

/// The effort in force, which an instruction in the conversation may have changed.
fn effort(request: &LlmRequest) -> Option<&Effort> {
    let changed = changes(request).filter_map(|change| change.effort.as_ref()).last();
    changed.or(request.reasoning.effort.as_ref())
}

fn changes(request: &LlmRequest) -> impl Iterator<Item = &SettingsChange> {
    let blocks = request.messages.iter().flat_map(|message| &message.content);
    blocks.flat_map(Block::seen_through).filter_map(|block| match &block.kind {
        BlockKind::Settings(change) => Some(&**change),
        _ => None,
    })
}

/// Hashes the length of `text` and the signs in it, which all ids of one kind share.
fn hash_form(text: &Text, state: &mut DefaultHasher) {
    let bytes = text.escaped();
    let signs: BTreeSet<_> = bytes.iter().filter(|byte| !byte.is_ascii_alphanumeric()).collect();
    (bytes.len(), signs).hash(state);
}

/// A hash for each kind of place that has a cache marker, with that marker's settings.
fn marker_kinds(request: &LlmRequest) -> BTreeSet<u64> {
    let opening = request.instruction.iter().flat_map(|instruction| &instruction.content);
    let blocks = opening.chain(request.messages.iter().flat_map(|message| &message.content));
    let on_blocks = blocks.map(|block| (Some(discriminant(&block.kind)), &block.cache));
    let elsewhere = request.tools.iter().map(|tool| &tool.cache).chain([&request.service.cache]);
    let mut kinds = BTreeSet::new();
    for (place, marker) in on_blocks.chain(elsewhere.map(|marker| (None, marker))) {
        let Some(marker) = marker else { continue };
        let mut hasher = DefaultHasher::new();
        place.hash(&mut hasher);
        for (name, value) in marker.extensions.iter().flat_map(|it| it.members(None)) {
            (name.escaped(), value.as_bytes()).hash(&mut hasher);
        }
        kinds.insert(hasher.finish());
    }
    kinds
}

fn hash_schemas(tool: &Tool, state: &mut DefaultHasher) {
    tool.parameters.as_ref().map(|schema| schema.as_bytes()).hash(state);
    tool.tools.iter().for_each(|inner| hash_schemas(inner, state));
}
