//! A caller whom the host has identified by its own means.

use switchyard_protocol::{ErrorKind, LlmError};

use super::fields::KeyFields;
use super::key::{Key, LONGEST_USER, is_user_name};
use super::policy::Policy;
use crate::refusal::Cause;

/// Keeps a user apart from a key of the same name.
pub(crate) const HOST_PREFIX: &str = "host:";

/// Says who a request comes from. A host puts it among the request's extensions before
/// [`Gateway::router`](crate::Gateway::router) gets that, and the request then needs no key.
///
/// The user is a tenant of its own, which the ledger and the logs call `host:USER`.
#[derive(Clone, Debug)]
pub struct CallerIdentity {
    user: String,
    team: Option<String>,
    is_admin: bool,
}

impl CallerIdentity {
    /// A user who may call every route. The name has at most 200 bytes, and no control character.
    pub fn new(user: impl Into<String>) -> Self {
        Self { user: user.into(), team: None, is_admin: false }
    }

    /// Holds the user to the routes and limits of this team of the config.
    pub fn with_team(self, team: impl Into<String>) -> Self {
        Self { team: Some(team.into()), ..self }
    }

    /// Whether the user may also use the endpoints that need an admin's key.
    pub fn with_admin(self, is_admin: bool) -> Self {
        Self { is_admin, ..self }
    }

    pub(super) fn key(&self, policy: &Policy) -> Result<Key, LlmError> {
        let refusal = |message| LlmError::new(ErrorKind::Permission, message);
        if !is_user_name(&self.user) {
            return Err(refusal(format!(
                "the user's name must have from 1 to {LONGEST_USER} bytes, and no control character"
            )));
        }
        let team = self.team.as_ref().map(|name| {
            let unknown = || {
                Cause::UnknownTeam
                    .mark(refusal(format!("the gateway's config has no team `{name:.200}`")))
            };
            policy.teams.get(name).ok_or_else(unknown)
        });
        let name = [HOST_PREFIX, &self.user].concat();
        let key = policy.plain_key(&name, KeyFields::default().entitlement(), team.transpose()?);
        Ok(Key { is_admin: self.is_admin, ..key })
    }
}
