//! The routes that stand for one target of another route, so that a caller can choose a model.

use std::sync::Arc;

use switchyard_ledger::RouteFacts;
use switchyard_libsy::Decision;
use switchyard_llm_client::{LlmClient, Upstream};

use super::{FixedDecision, Route, RouteKeys};

impl Route {
    /// The id of the route whose `direct` table made this one.
    #[doc(hidden)]
    pub fn parent_id(&self) -> Option<&str> {
        self.keys.parent_id.as_deref()
    }

    /// A route for each entry of its `direct` table, in the order of its targets.
    pub(crate) fn direct_routes(&self) -> impl Iterator<Item = Self> {
        self.client.answering().filter_map(|upstream| {
            let (id, aliases) = self.keys.direct.get(upstream.name().as_str())?.split_first()?;
            Some(self.direct_route(upstream, id, aliases))
        })
    }

    fn direct_route(&self, upstream: &Upstream, id: &str, aliases: &[String]) -> Self {
        let keys = RouteKeys {
            id: id.to_owned(),
            aliases: aliases.to_vec(),
            parent_id: Some(self.id().to_owned()),
            tool_calling: self.keys.tool_calling,
            vision: self.keys.vision,
            reasoning: self.keys.reasoning,
            reply_model: self.keys.reply_model,
            refuse_lossy: self.keys.refuse_lossy,
            codex_catalog: self.keys.codex_catalog,
            eligibility: self.keys.eligibility.as_ref().map(|it| it.for_targets(&[])),
            ..RouteKeys::default()
        };
        let decision = Decision::new(upstream.name().clone(), "it was chosen by name")
            .with_evidence("source", "direct");
        let client = LlmClient::new(self.engine.clone(), [upstream.clone()]);
        let algorithm = Arc::new(FixedDecision(decision));
        let mut route = Self::new(keys, algorithm, client, self.engine.clone());
        // A cheaper model saves as much when the caller chooses it as when the algorithm does.
        route.facts = Arc::new(RouteFacts {
            id: id.to_owned(),
            targets: route.facts.targets.clone(),
            capable: self.facts.capable.clone(),
        });
        route
    }
}
