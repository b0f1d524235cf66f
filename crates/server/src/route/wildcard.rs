//! A route with a star in its id, and in a target's. It serves each name that fits through a route
//! of that name's own.

use std::sync::Arc;

use quick_cache::sync::Cache;
use switchyard_ledger::Prices;
use switchyard_llm_client::LlmClient;
use switchyard_protocol::{ErrorKind, LlmError};

use super::Route;
use crate::pattern::matched;
use crate::price_source::add_price;

/// The most targets and deployments that one wildcard keeps ready, over all its names.
const MOST_KEPT_DEPLOYMENTS: usize = 2048;
const LEAST_KEPT_NAMES: usize = 32;
const LONGEST_TEXT: usize = 256;
/// What providers' names hold beside letters and digits. None of these ends or escapes a path.
const PUNCTUATION: &str = "-_.:/@+=~,[]()";

pub(super) struct Wildcard {
    prices: Arc<Prices>,
    /// By the text that the star matched. One that was evicted is made again, with fresh breakers.
    routes: Cache<String, Arc<Route>>,
}

impl Route {
    /// Makes it a wildcard if a target has a star to fill in. The models behind that are priced by `prices`.
    pub(crate) fn with_wildcard(self, prices: &Arc<Prices>) -> Self {
        let wildcard = self.client.upstreams().iter().any(|it| it.is_wildcard()).then(|| {
            let names = MOST_KEPT_DEPLOYMENTS / self.client.deployments().count().max(1);
            Wildcard { prices: prices.clone(), routes: Cache::new(names.max(LEAST_KEPT_NAMES)) }
        });
        Self { wildcard: wildcard.map(Box::new), ..self }
    }

    /// Whether it serves only through [`for_model`](Self::for_model).
    #[doc(hidden)]
    pub fn is_wildcard(&self) -> bool {
        self.wildcard.is_some()
    }

    /// The model name that reaches it: its id, with the caller's text in place of a star.
    #[doc(hidden)]
    pub fn name(&self) -> &str {
        self.filled_id.as_deref().unwrap_or(self.id())
    }

    /// The route that serves a caller who has asked this one for `model`. That is this very route,
    /// unless its id and a target's have a star. Then it is one whose targets have what the star matched.
    pub fn for_model(self: &Arc<Self>, model: &str) -> Result<Arc<Self>, LlmError> {
        let Some(wildcard) = &self.wildcard else { return Ok(self.clone()) };
        let text = self.text_in(model);
        if let Some(route) = wildcard.routes.get(text) {
            return Ok(route);
        }
        self.check_text(text)?;
        let route = Arc::new(self.filled(text, &wildcard.prices)?);
        wildcard.routes.insert(text.to_owned(), route.clone());
        Ok(route)
    }

    /// The [`name`](Self::name) of the route that a wildcard has for `model`.
    pub(crate) fn name_for(&self, model: &str) -> String {
        self.id().replacen('*', self.text_in(model), 1)
    }

    fn text_in<'a>(&self, model: &'a str) -> &'a str {
        let mut patterns = [&self.keys.id].into_iter().chain(&self.keys.aliases);
        // A name that came by the default route, or by an alias without a star, is sent on whole.
        patterns.find_map(|pattern| matched(pattern, model)).unwrap_or(model)
    }

    fn check_text(&self, text: &str) -> Result<(), LlmError> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || PUNCTUATION.contains(c);
        let problem = if text.len() > LONGEST_TEXT {
            format!("may have {LONGEST_TEXT} bytes at most")
        } else if text.is_empty() || text == "*" {
            "has to be a model's name at the provider".to_owned()
        } else if !text.chars().all(is_allowed) {
            format!("may hold only ASCII letters, digits and {PUNCTUATION}")
        } else if text.split('/').any(|part| matches!(part, "" | "." | "..")) {
            "must not have a part between slashes that is empty, `.` or `..`".to_owned()
        } else {
            return Ok(());
        };
        let message = format!("in `model`, what stands for the star of `{}` {problem}", self.id());
        Err(LlmError::new(ErrorKind::InvalidRequest, message).with_param("model"))
    }

    fn filled(&self, text: &str, prices: &Prices) -> Result<Self, LlmError> {
        let client = fill_stars(&self.client, text, prices)?;
        let (keys, algorithm) = (self.keys.clone(), self.algorithm.clone());
        let route = Self::new(keys, algorithm, client, self.engine.clone());
        Ok(Self {
            old_client_warning: self.old_client_warning.clone(),
            headers: self.headers.clone(),
            check: self.check.clone(),
            filled_id: Some(self.id().replacen('*', text, 1)),
            ..route
        })
    }
}

/// `client` with `text` in place of its targets' stars, and with the prices of those models.
pub(crate) fn fill_stars(
    client: &LlmClient,
    text: &str,
    prices: &Prices,
) -> Result<LlmClient, LlmError> {
    client.filled(text, &|config, provider, target_id| {
        add_price(prices, config, provider, Some(target_id), None).map_err(|cause| {
            LlmError::new(ErrorKind::Internal, format!("in the price file, {cause}"))
        })
    })
}
