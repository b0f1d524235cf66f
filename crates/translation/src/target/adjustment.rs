//! The changes to a target's rules that its provider's refusals have led to.

use std::borrow::Cow;

use switchyard_protocol::LlmRequest;

use super::{Change, Scope, Target};
use crate::{Diagnostic, Rules};

/// A change to a target's rules, and the requests that are known to need it.
#[derive(Clone, Debug, PartialEq)]
pub struct Adjustment {
    pub(crate) change: Change,
    /// Nothing, if the refusal says nothing about other requests.
    pub(crate) scope: Option<Scope>,
}

impl Adjustment {
    /// Whether other requests can need it too.
    pub fn is_reusable(&self) -> bool {
        self.scope.is_some()
    }

    /// Whether it is for every value of its hint, and not just for the one that was refused.
    pub fn is_general(&self) -> bool {
        self.scope.as_ref().is_some_and(Scope::is_general)
    }

    /// Whether it says that the model cannot read some media, which another target may.
    pub fn is_about_media(&self) -> bool {
        matches!(self.change, Change::NoImages | Change::NoDocuments)
    }

    /// Whether `target` would refuse `request` as it did the request that led to this.
    pub fn applies_to(&self, request: &LlmRequest, target: &Target) -> bool {
        self.change.is_allowed(request, target)
            && self.scope.as_ref().is_some_and(|scope| scope.includes(request, target))
    }
}

impl Target {
    /// The `rules` of a config file that would do what its reusable adjustments do for `request`.
    #[doc(hidden)]
    pub fn adjusted_rules_line(&self, request: &LlmRequest) -> String {
        let usual = self.profile.rules(self.translates(request)).unwrap_or(Rules::anything());
        let mut adjusted = usual.clone();
        for adjustment in self.adjustments.iter().filter(|it| it.is_reusable()) {
            adjustment.change.apply(&mut adjusted);
        }
        let pair = |(name, _): &(&str, &str)| {
            let value = adjusted.get(name).filter(|it| usual.get(name).as_ref() != Some(it))?;
            // TOML reads these JSON values as they are.
            Some(format!("{name} = {value}"))
        };
        let mut pairs: Vec<_> = Rules::REFERENCE.iter().filter_map(pair).collect();
        pairs.sort_unstable();
        format!("rules = {{ {} }}", pairs.join(", "))
    }

    /// Adds to `diagnostics` the adjustments that they do not show.
    pub(crate) fn report_adjustments(&self, diagnostics: &mut Vec<Diagnostic>) {
        let changes = self.adjustments.iter().flat_map(|it| it.change.parts());
        for diagnostic in changes.filter_map(Change::diagnostic) {
            if diagnostics.iter().all(|known| known.feature != diagnostic.feature) {
                diagnostics.push(diagnostic);
            }
        }
    }

    /// Whether `request` came in another format.
    pub(crate) fn translates(&self, request: &LlmRequest) -> bool {
        request.preservation.source() != Some(&self.format)
    }

    /// The profile's rules with the adjustments. A request in an unknown server's own format has none.
    pub(crate) fn rules(&self, translating: bool) -> Option<Cow<'_, Rules>> {
        let mut rules = Cow::Borrowed(self.profile.rules(translating)?);
        for adjustment in &self.adjustments {
            adjustment.change.apply(rules.to_mut());
        }
        Some(rules)
    }
}
