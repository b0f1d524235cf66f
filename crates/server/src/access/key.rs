//! A key and its team, and what they open.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use switchyard_protocol::{ErrorKind, LlmError};

use crate::limits::Limits;
use crate::pattern::{fits, overlap};
use crate::refusal::Cause;
use crate::route::Route;

pub(super) const LONGEST_USER: usize = 200;

/// A caller's key. Its name is also its tenant's.
pub(crate) struct Key {
    pub(crate) name: String,
    pub(crate) source: KeySource,
    /// Why it is refused, if it was made by API and no longer fits the config.
    pub(crate) problem: Option<String>,
    /// The ids of the routes that have lost a price since then, so that its budget cannot count them.
    pub(super) unpriced_routes: Vec<String>,
    pub(crate) team: Option<Arc<Team>>,
    pub(crate) routes: Routes,
    /// Its own and its team's together.
    pub(crate) required_labels: Option<Arc<[String]>>,
    pub(crate) expires_at: Option<Timestamp>,
    pub(crate) max_owned_ids: NonZeroU32,
    pub(crate) is_admin: bool,
    pub(crate) allows_commands: bool,
    /// They lead to those of the team.
    pub(crate) limits: Arc<Limits>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum KeySource {
    Config,
    Api,
    Jwt,
    /// The program that embeds the gateway has named the caller.
    Host,
}

pub(crate) struct Team {
    pub(crate) name: String,
    pub(crate) routes: Routes,
    pub(crate) required_labels: Option<Vec<String>>,
    pub(crate) limits: Arc<Limits>,
}

/// The routes that may be used.
pub(crate) struct Routes {
    /// Their ids, or patterns of them. Without a list, all may.
    pub(crate) entries: Option<BTreeSet<String>>,
    /// The entries with a star, but for those that are the id of a route that is no wildcard.
    pub(super) patterns: Vec<String>,
}

impl Routes {
    /// A wildcard is allowed if any of its names is. The route of each name is checked in its turn.
    fn allows(&self, route: &Route) -> bool {
        match route.is_wildcard() {
            true => self.reaches(route.id()),
            false => self.lists(route.parent_id().unwrap_or(route.name())),
        }
    }

    pub(super) fn lists(&self, name: &str) -> bool {
        self.entries.as_ref().is_none_or(|ids| ids.contains(name))
            || self.patterns.iter().any(|pattern| fits(pattern, name))
    }

    /// Whether it lists any name that fits a wildcard's `id`.
    pub(super) fn reaches(&self, id: &str) -> bool {
        self.entries.as_ref().is_none_or(|ids| ids.iter().any(|name| fits(id, name)))
            || self.patterns.iter().any(|pattern| overlap(pattern, id))
    }
}

impl Key {
    pub(crate) fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|end| end <= Timestamp::now())
    }

    pub(super) fn check_validity(&self) -> Result<(), LlmError> {
        if let Some(problem) = &self.problem {
            let message =
                format!("the key `{}` does not fit the gateway's config: {problem}", self.name);
            return Err(Cause::InvalidKey.mark(LlmError::new(ErrorKind::Permission, message)));
        }
        let Some(end) = self.expires_at.filter(|_| self.has_expired()) else { return Ok(()) };
        let message = format!("the key `{}` expired at {end}; ask an admin to renew it", self.name);
        let error = LlmError::new(ErrorKind::Authentication, message).with_code("key_expired");
        Err(Cause::ExpiredKey.mark(error))
    }

    pub(crate) fn may_use(&self, route: &Route) -> bool {
        self.barred_by(route).is_none() && route.serves_labels(self.required_labels.as_ref())
    }

    /// The names and patterns that it may use of a wildcard's `id`, if they are fewer than all.
    pub(crate) fn narrowing(&self, id: &str) -> Vec<&str> {
        let lists = || [&self.routes].into_iter().chain(self.team.as_ref().map(|it| &it.routes));
        let is_allowed = |name: &str| lists().all(|routes| routes.lists(name));
        if is_allowed(id) {
            return Vec::new();
        }
        let entries =
            lists().filter_map(|routes| routes.entries.as_ref()).flatten().map(String::as_str);
        let within: BTreeSet<_> = entries.filter(|it| fits(id, it) && is_allowed(it)).collect();
        within.into_iter().collect()
    }

    /// Refuses `wildcard` unless all of its names are allowed.
    pub(crate) fn check_all_names(&self, wildcard: &Route) -> Result<(), LlmError> {
        if !self.routes.lists(wildcard.id()) {
            return Err(self.refusal(wildcard, &self.limits, Cause::KeyRoute));
        }
        match self.team.as_ref().filter(|team| !team.routes.lists(wildcard.id())) {
            Some(team) => Err(self.refusal(wildcard, &team.limits, Cause::TeamRoute)),
            None => Ok(()),
        }
    }

    fn cannot_pay_for(&self, route: &Route) -> bool {
        self.unpriced_routes.iter().any(|id| id == route.parent_id().unwrap_or(route.id()))
    }

    /// The limits of whoever may not use `route`, with the cause.
    fn barred_by(&self, route: &Route) -> Option<(&Limits, Cause)> {
        if !self.routes.allows(route) || self.cannot_pay_for(route) {
            return Some((&self.limits, Cause::KeyRoute));
        }
        let team = self.team.as_ref().filter(|team| !team.routes.allows(route))?;
        Some((&team.limits, Cause::TeamRoute))
    }

    pub(crate) fn check_route(&self, route: &Route) -> Result<(), LlmError> {
        let Some((limits, cause)) = self.barred_by(route) else { return Ok(()) };
        Err(self.refusal(route, limits, cause))
    }

    fn refusal(&self, route: &Route, limits: &Limits, cause: Cause) -> LlmError {
        let reason = if self.cannot_pay_for(route) {
            ", whose target has no price for its budget"
        } else {
            ""
        };
        let message = format!(
            "{} may not use the route `{}`{reason}; `/v1/models` lists its routes",
            limits.holder,
            route.name()
        );
        let error = LlmError::new(ErrorKind::Permission, message);
        cause.mark(error.with_code("route_not_allowed").with_param("model"))
    }
}

/// Whether a token or a host may give a user this `name`.
pub(super) fn is_user_name(name: &str) -> bool {
    (1..=LONGEST_USER).contains(&name.len()) && !name.contains(char::is_control)
}
