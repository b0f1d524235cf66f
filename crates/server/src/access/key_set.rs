//! Finds the key that a request came with.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use http::header::{HeaderMap, HeaderValue};
use http::request::Parts;
use switchyard_protocol::{ErrorKind, LlmError};
use switchyard_translation::HttpBinding;

use super::sso::{SingleSignOn, is_token};
use super::{
    Access, ApiKeys, CallerIdentity, Digest, Key, OWN_HEADER, Policy, PresentedKey, for_admins,
};
use crate::limits::Limits;
use crate::refusal::Cause;

/// The keys of a config.
#[derive(Default)]
pub(crate) struct KeySet {
    pub(crate) by_digest: HashMap<Digest, Arc<Key>>,
    pub(crate) policy: Arc<Policy>,
    pub(crate) sign_on: Option<SingleSignOn>,
    /// Whether callers need one. It stays set when a reload revokes the last key, which must not let everyone in.
    pub(crate) is_required: bool,
    /// Present if all callers share a budget. Callers without a key are held to these.
    pub(crate) shared_limits: Option<Arc<Limits>>,
}

/// A header that may hold a key.
#[derive(Clone, Copy)]
struct Place {
    header: &'static str,
    prefix: &'static str,
}

const OWN_PLACE: Place = Place { header: OWN_HEADER, prefix: "" };
/// Where SDKs put a key, and so where a `forward_auth` route expects the provider's.
const SDK_PLACES: [Place; 3] = [
    Place { header: "authorization", prefix: "" },
    Place { header: "x-api-key", prefix: "" },
    Place { header: "api-key", prefix: "" },
];

impl KeySet {
    /// Keeps what has to outlast a reload from the set that is `running`.
    pub(crate) fn take_over(&mut self, running: &Self) {
        self.is_required |= running.is_required;
        if let (Some(new), Some(running)) = (&mut self.sign_on, &running.sign_on) {
            new.take_over(running);
        }
    }

    /// Those of its keys and teams, and those that all callers share.
    pub(crate) fn limits(&self) -> impl Iterator<Item = &Limits> {
        let of_keys = self.by_digest.values().map(|key| &key.limits);
        let of_teams = self.policy.teams.values().map(|team| &team.limits);
        of_keys.chain(of_teams).chain(&self.shared_limits).map(|limits| &**limits)
    }

    /// Swaps the caller's key for a [`PresentedKey`] among the request's extensions, so that nothing can
    /// send the key on. `binding` is that of the endpoint's format, which may have a header of its own.
    pub(crate) async fn admit(
        &self,
        access: Access,
        binding: Option<&HttpBinding>,
        api_keys: &ApiKeys,
        request: &mut Request,
    ) -> Result<(), LlmError> {
        let identity = request.extensions().get::<CallerIdentity>();
        if (!self.is_required && identity.is_none()) || access == Access::Open {
            return Ok(());
        }
        let identified =
            identity.map(|identity| identity.key(&self.policy).map(Arc::new)).transpose()?;
        let of_format = binding.map(|it| Place { header: it.key_header, prefix: it.key_prefix });
        let places = [OWN_PLACE].into_iter().chain(SDK_PLACES).chain(of_format);
        let headers = request.headers_mut();
        // Where the host names the caller, the API key of a request can only be a provider's.
        let is_in_own_header = identified.is_some() || headers.contains_key(OWN_HEADER);
        let sent = take(places.clone(), headers, |secret| self.find(secret, api_keys));
        let key = match identified.or(sent) {
            Some(key) => key,
            None => {
                Box::pin(self.admit_unknown(places, is_in_own_header, api_keys, headers)).await?
            }
        };
        let mut verdict = key.check_validity();
        if verdict.is_ok() && access == Access::Admin && !key.is_admin {
            verdict = Err(for_admins("this endpoint", &key));
        }
        // Also that of a refused request, so that the refusal is counted as the key's.
        request.extensions_mut().insert(PresentedKey { key, is_in_own_header });
        verdict
    }

    /// Leaves out each header and query parameter that holds a key, for a request that is passed
    /// on as it is. Its path need not tell its format, and so neither where its key is.
    pub(crate) fn remove_keys(&self, api_keys: &ApiKeys, Parts { uri, headers, .. }: &mut Parts) {
        let is_key = |value: &str| self.find(secret_in(value), api_keys).is_some();
        let with_key = headers.iter().filter(|(_, value)| value.to_str().is_ok_and(is_key));
        for name in Vec::from_iter(with_key.map(|(name, _)| name.clone())) {
            headers.remove(name);
        }
        let Some(query) = uri.query() else { return };
        let holds_key =
            |pair: &str| form_urlencoded::parse(pair.as_bytes()).any(|(_, value)| is_key(&value));
        let rest = Vec::from_iter(query.split('&').filter(|pair| !holds_key(pair))).join("&");
        let separator = if rest.is_empty() { "" } else { "?" };
        *uri = [uri.path(), separator, &rest].concat().parse().unwrap_or_default();
    }

    fn find(&self, secret: &str, api_keys: &ApiKeys) -> Option<Arc<Key>> {
        let digest = Digest::of(secret);
        let of_token = || self.sign_on.as_ref()?.remembered(digest);
        self.by_digest.get(&digest).cloned().or_else(|| api_keys.find(digest)).or_else(of_token)
    }

    /// What is not known as a key may still be a token that has not been seen.
    async fn admit_unknown(
        &self,
        places: impl Iterator<Item = Place> + Clone,
        is_in_own_header: bool,
        api_keys: &ApiKeys,
        headers: &mut HeaderMap,
    ) -> Result<Arc<Key>, LlmError> {
        let counted = places.clone().take(if is_in_own_header { 1 } else { usize::MAX });
        let shown = Vec::from_iter(counted.flat_map(|place| place.secrets(headers)));
        let token = shown.iter().find(|secret| is_token(secret)).map(|it| (*it).to_owned());
        let (Some(sign_on), Some(token)) = (&self.sign_on, token) else {
            if !shown.is_empty() && api_keys.is_unread() {
                let message = "the gateway has not yet been able to read the keys in its ledger";
                let error = LlmError::new(ErrorKind::Overloaded, message);
                return Err(error.with_retry_after(Duration::from_secs(1)));
            }
            let problem = if shown.is_empty() { "needs a key" } else { "does not know this key" };
            let message = format!(
                "this gateway {problem}; send one of its keys as the API key, or in `{OWN_HEADER}`"
            );
            return Err(Cause::UnknownKey.mark(LlmError::new(ErrorKind::Authentication, message)));
        };
        let key = sign_on.verify(&token, &self.policy).await?;
        take(places, headers, |secret| (secret == token).then_some(()));
        Ok(key)
    }
}

/// Removes each header whose secret `find` knows, so that a key that was sent twice is also removed
/// twice. If there is the gateway's own header, only what that holds is returned.
fn take<T>(
    places: impl Iterator<Item = Place>,
    headers: &mut HeaderMap,
    find: impl Fn(&str) -> Option<T>,
) -> Option<T> {
    let (is_in_own_header, mut first) = (headers.contains_key(OWN_HEADER), None);
    for place in places {
        let Some(found) = place.secrets(headers).find_map(&find) else { continue };
        headers.remove(place.header);
        if !is_in_own_header || place.header == OWN_HEADER {
            first = first.or(Some(found));
        }
    }
    first
}

impl Place {
    /// Each value of the header: alone, as a bearer token or after the prefix.
    fn secrets(self, headers: &HeaderMap) -> impl Iterator<Item = &str> {
        headers.get_all(self.header).into_iter().map(move |value: &HeaderValue| {
            let secret = secret_in(value.to_str().unwrap_or_default());
            secret.strip_prefix(self.prefix).unwrap_or(secret)
        })
    }
}

fn secret_in(value: &str) -> &str {
    match value.trim().split_once(' ') {
        Some((scheme, secret)) if scheme.eq_ignore_ascii_case("bearer") => secret.trim(),
        _ => value.trim(),
    }
}
