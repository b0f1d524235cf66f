//! The choice between a capable model and an efficient one.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use switchyard_protocol::ModelId;

use crate::Decision;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Tier {
    Capable,
    Efficient,
}

/// The target of each tier.
#[derive(Debug)]
pub(super) struct Tiers {
    pub(super) capable: ModelId,
    pub(super) efficient: ModelId,
}

impl Tiers {
    pub(super) fn new(capable: &str, efficient: &str) -> Self {
        Self { capable: capable.into(), efficient: efficient.into() }
    }

    pub(super) fn tier_of(&self, model: &ModelId) -> Tier {
        if *model == self.efficient { Tier::Efficient } else { Tier::Capable }
    }

    /// Has the rule `source` pick `tier` instead. The rest of the evidence stays.
    pub(super) fn overrule(
        &self,
        decision: Decision,
        tier: Tier,
        source: &'static str,
    ) -> Decision {
        let mut overruling = self.pick(tier, source, decision.reason);
        for (name, value) in decision.evidence.iter() {
            if overruling.evidence.text(name).is_none() {
                overruling = overruling.with_evidence(name.to_owned(), value.clone());
            }
        }
        overruling
    }

    /// Picks `tier` by the rule `source`, with the other tier as its fallback.
    pub(super) fn pick(
        &self,
        tier: Tier,
        source: &'static str,
        reason: impl Into<Cow<'static, str>>,
    ) -> Decision {
        self.pick_alone(tier, source, reason).with_fallbacks([&self.capable, &self.efficient])
    }

    /// Picks `tier` by the rule `source`, with no fallback.
    pub(super) fn pick_alone(
        &self,
        tier: Tier,
        source: &'static str,
        reason: impl Into<Cow<'static, str>>,
    ) -> Decision {
        let (model, name) = match tier {
            Tier::Capable => (&self.capable, "capable"),
            Tier::Efficient => (&self.efficient, "efficient"),
        };
        Decision::new(model.clone(), reason)
            .with_evidence("source", source)
            .with_evidence("tier", name)
    }
}
