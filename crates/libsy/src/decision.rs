//! What an algorithm chose, and why.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Serialize;
use switchyard_protocol::ModelId;

/// A choice of model, with its grounds.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Decision {
    /// The algorithm that chose. The driver fills this in.
    pub algorithm: String,
    /// The target that answers.
    pub model: ModelId,
    /// The targets to try, in order, if that one fails.
    pub fallbacks: Vec<ModelId>,
    /// Why, in a few words that a person can read. It never quotes the conversation.
    pub reason: Cow<'static, str>,
    /// The signals and scores behind the choice.
    pub evidence: Evidence,
}

impl Decision {
    /// A choice of `model`, with no fallbacks and no evidence.
    pub fn new(model: impl Into<ModelId>, reason: impl Into<Cow<'static, str>>) -> Self {
        let (model, reason) = (model.into(), reason.into());
        Self {
            algorithm: String::new(),
            model,
            fallbacks: Vec::new(),
            reason,
            evidence: Evidence::default(),
        }
    }

    /// Adds `models` as fallbacks, leaving out the chosen one and any repeats.
    pub fn with_fallbacks<'a>(mut self, models: impl IntoIterator<Item = &'a ModelId>) -> Self {
        for model in models {
            if *model != self.model && !self.fallbacks.contains(model) {
                self.fallbacks.push(model.clone());
            }
        }
        self
    }

    /// Adds one piece of evidence.
    pub fn with_evidence(
        mut self,
        name: impl Into<Cow<'static, str>>,
        value: impl Into<EvidenceValue>,
    ) -> Self {
        self.evidence.0.insert(name.into(), value.into());
        self
    }

    /// The chosen target and then its fallbacks.
    pub fn candidates(&self) -> impl Iterator<Item = &ModelId> {
        [&self.model].into_iter().chain(&self.fallbacks)
    }
}

/// Named signals and scores. `source` names the rule that decided.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Evidence(BTreeMap<Cow<'static, str>, EvidenceValue>);

impl Evidence {
    /// The piece `name`, if it is text.
    pub fn text(&self, name: &str) -> Option<&str> {
        if let Some(EvidenceValue::Text(text)) = self.0.get(name) { Some(text) } else { None }
    }

    /// The piece `name`, if it is a number.
    pub fn number(&self, name: &str) -> Option<f64> {
        if let Some(EvidenceValue::Number(number)) = self.0.get(name) {
            Some(*number)
        } else {
            None
        }
    }

    /// Every piece, by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &EvidenceValue)> {
        self.0.iter().map(|(name, value)| (&**name, value))
    }
}

/// One piece of [`Evidence`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum EvidenceValue {
    /// A name or a verdict.
    Text(Cow<'static, str>),
    /// A score or a count.
    Number(f64),
    /// A signal that is on or off.
    Flag(bool),
}

impl From<&'static str> for EvidenceValue {
    fn from(text: &'static str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for EvidenceValue {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<f64> for EvidenceValue {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

impl From<bool> for EvidenceValue {
    fn from(flag: bool) -> Self {
        Self::Flag(flag)
    }
}
