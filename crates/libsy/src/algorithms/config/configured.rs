//! An algorithm that was built from a table, with what its host has to know of it.

use std::fmt;
use std::sync::Arc;

use switchyard_protocol::ModelId;

use super::{ConfigError, Table};
use crate::Algorithm;
use crate::algorithms::Subagents;
use crate::algorithms::conditions::{self, Conditional, Rule};
use crate::algorithms::eligibility::{self, Eligibility};

/// An algorithm, and the targets that its host has to provide.
#[derive(Clone)]
pub struct Configured {
    algorithm: Arc<dyn Algorithm>,
    mentions: Vec<TargetMention>,
    headers: Vec<String>,
    special: Vec<ModelId>,
    eligibility: Option<Eligibility>,
}

impl Configured {
    pub(super) fn new(algorithm: Arc<dyn Algorithm>, mentions: Vec<TargetMention>) -> Self {
        Self { algorithm, mentions, headers: Vec::new(), special: Vec::new(), eligibility: None }
    }

    /// The algorithm.
    pub fn algorithm(&self) -> &Arc<dyn Algorithm> {
        &self.algorithm
    }

    /// Every place where the table names a target.
    pub fn mentions(&self) -> &[TargetMention] {
        &self.mentions
    }

    /// The targets that may answer, in order of precedence, with those of sub-agents and conditions last.
    pub fn answer_targets(&self) -> Vec<ModelId> {
        self.distinct(false)
    }

    /// The targets that judge or advise.
    pub fn judges(&self) -> Vec<ModelId> {
        self.distinct(true)
    }

    /// Whether delegated work is routed apart.
    pub fn routes_subagents(&self) -> bool {
        self.mentions.iter().any(|mention| mention.path[0] == "subagents")
    }

    /// The request headers that its conditions read, in lower case. The host puts those that a
    /// request has into [`Metadata::headers`](switchyard_protocol::Metadata::headers).
    pub fn headers(&self) -> &[String] {
        &self.headers
    }

    /// The targets that only conditions name, and that a long prompt alone does not reach.
    #[doc(hidden)]
    pub fn special_targets(&self) -> &[ModelId] {
        &self.special
    }

    /// Its `eligibility` table, for a host that also makes calls without the algorithm.
    #[doc(hidden)]
    pub fn eligibility(&self) -> Option<&Eligibility> {
        self.eligibility.as_ref()
    }

    /// Gives delegated work to the algorithm of a `subagents` table.
    pub(super) fn with_subagents(mut self, nested: Self) -> Self {
        self.mentions.extend(nested.mentions.into_iter().map(|it| it.within("subagents")));
        Self { algorithm: Arc::new(Subagents::new(self.algorithm, nested.algorithm)), ..self }
    }

    pub(super) fn with_common(self, Common { rules, eligibility }: Common) -> Self {
        let configured = self.with_rules(rules);
        let Some(eligibility) = eligibility else { return configured };
        let eligibility = eligibility.for_targets(&configured.mentions);
        let algorithm = eligibility.around(configured.algorithm);
        Self { algorithm, eligibility: Some(eligibility), ..configured }
    }

    fn with_rules(mut self, rules: Vec<Rule>) -> Self {
        if rules.is_empty() {
            return self;
        }
        let mut general = self.answer_targets();
        let for_long_prompts = rules.iter().filter(|rule| rule.takes_all_long_prompts());
        general.extend(for_long_prompts.flat_map(Rule::targets).map(|(_, target)| target.clone()));
        let named = rules.iter().flat_map(Rule::targets).map(|(_, target)| target);
        self.special = named.filter(|target| !general.contains(target)).cloned().collect();
        for (index, rule) in rules.iter().enumerate() {
            for (key, target) in rule.targets() {
                let path = [conditions::KEY, &index.to_string(), key];
                self.mentions.push(TargetMention::answer(&path, target.as_str()));
            }
            self.headers.extend(rule.headers().map(str::to_owned));
        }
        Self { algorithm: Arc::new(Conditional { rules, algorithm: self.algorithm }), ..self }
    }

    fn distinct(&self, judges: bool) -> Vec<ModelId> {
        let mut targets = Vec::new();
        for mention in &self.mentions {
            if mention.judges == judges && !targets.contains(&mention.target) {
                targets.push(mention.target.clone());
            }
        }
        targets
    }
}

impl fmt::Debug for Configured {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Configured")
            .field("algorithm", &self.algorithm.name())
            .field("mentions", &self.mentions)
            .finish()
    }
}

/// A place where a table names a target.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TargetMention {
    /// The target.
    pub target: ModelId,
    /// The keys that lead from the route's table to the name, or to the list that holds it.
    pub path: Vec<String>,
    /// Whether the target judges there, and does not answer.
    pub judges: bool,
    /// Whether it has to be a decision model there.
    pub decides: bool,
}

impl TargetMention {
    pub(in crate::algorithms) fn answer(path: &[&str], target: &str) -> Self {
        let path = path.iter().map(|key| (*key).to_owned()).collect();
        Self { target: target.into(), path, judges: false, decides: false }
    }

    pub(in crate::algorithms) fn judge(path: &[&str], target: &str) -> Self {
        Self { judges: true, ..Self::answer(path, target) }
    }

    pub(in crate::algorithms) fn deciding(self, decides: bool) -> Self {
        Self { decides, ..self }
    }

    pub(in crate::algorithms) fn within(mut self, key: &str) -> Self {
        self.path.insert(0, key.into());
        self
    }
}

/// The tables that a route of any type may have.
pub(super) struct Common {
    rules: Vec<Rule>,
    eligibility: Option<Eligibility>,
}

impl Common {
    pub(super) fn take(table: &mut Table) -> Result<Self, ConfigError> {
        let rules = table.remove(conditions::KEY).map_or(Ok(Vec::new()), conditions::read);
        let eligibility = table.remove(eligibility::KEY).map(Eligibility::read).transpose();
        Ok(Self { rules: rules?, eligibility: eligibility? })
    }
}
