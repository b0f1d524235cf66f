//! Single sign-on: a token of the company's issuer counts as its user's key.

mod ring_provider;
mod signing_keys;

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use jsonwebtoken::errors::{Error, ErrorKind as TokenFault};
use jsonwebtoken::{AlgorithmFamily, Header, Validation, decode, decode_header};
use serde_json::Value;
use switchyard_protocol::{ErrorKind, LlmError};

use super::fields::JwtFields;
use super::key::{Key, KeySource, LONGEST_USER, Team, is_user_name};
use super::policy::{Faults, Policy};
use super::secret::Digest;
use crate::idle_map::IdleMap;
use crate::limits::Period;
use crate::refusal::Cause;
use crate::sync::lock;
use signing_keys::{SigningKeys, Source};

/// The start of the name of a user's key, which no other key may have.
pub(crate) const USER_PREFIX: &str = "jwt:";
/// For clocks that differ.
const LEEWAY_SECONDS: u32 = 30;
const LONGEST_TOKEN: usize = 32 << 10;
/// Further tokens have their signatures checked each time, until idle ones have gone.
const MOST_REMEMBERED: usize = 100_000;

pub(crate) struct SingleSignOn {
    fields: JwtFields,
    signing_keys: Arc<SigningKeys>,
    /// By the digest of the token.
    remembered: Mutex<IdleMap<Digest, Verified>>,
}

#[derive(Clone)]
struct Verified {
    key: Arc<Key>,
    signed_with: Digest,
}

impl SingleSignOn {
    /// Relative paths start from `folder`. Nothing is contacted.
    pub(crate) fn new(
        fields: JwtFields,
        folder: &Path,
        policy: &Policy,
        faults: &mut Faults,
    ) -> Self {
        policy.check(fields.entitlement(), "table", None, faults);
        let source = Source {
            issuer: fields.issuer.clone(),
            jwks_url: fields.jwks_url.clone(),
            ca_file: fields.ca_file.as_ref().map(|file| folder.join(file)),
        };
        let (field, url) = match &fields.jwks_url {
            Some(url) => ("jwks_url", url),
            None => ("issuer", &fields.issuer),
        };
        if let Err(problem) = source.client_for(url) {
            faults.add(field, problem, None);
        }
        for (field, text) in [("issuer", &fields.issuer), ("audience", &fields.audience)] {
            if text.trim().is_empty() {
                faults.add(field, format!("`{field}` must not be empty"), None);
            }
        }
        let signing_keys = SigningKeys::new(source).into();
        Self { fields, signing_keys, remembered: IdleMap::new(|_| true).into() }
    }

    /// Keeps the signing keys of `running`, so that a reload does not need the issuer.
    pub(super) fn take_over(&mut self, running: &Self) {
        if self.signing_keys.source == running.signing_keys.source {
            self.signing_keys = running.signing_keys.clone();
        }
    }

    /// That of each user's budget, if users have one.
    pub(crate) fn budget_period(&self) -> Option<Period> {
        self.fields.entitlement().budget_period
    }

    /// The key of the user whose key has this `name`.
    pub(crate) fn key(&self, policy: &Policy, name: &str, team: Option<&Arc<Team>>) -> Key {
        Key { source: KeySource::Jwt, ..policy.plain_key(name, self.fields.entitlement(), team) }
    }

    /// The key of a token that has passed before, and still would.
    pub(super) fn remembered(&self, token: Digest) -> Option<Arc<Key>> {
        let Verified { key, signed_with } =
            lock(&self.remembered).get(&token, Instant::now())?.clone();
        (!key.has_expired() && self.signing_keys.lists(signed_with)).then_some(key)
    }

    pub(super) async fn verify(&self, token: &str, policy: &Policy) -> Result<Arc<Key>, LlmError> {
        if token.len() > LONGEST_TOKEN {
            return Err(refusal(&format!("is longer than {LONGEST_TOKEN} bytes")));
        }
        let header =
            decode_header(token).ok().filter(|it| it.alg.family() != AlgorithmFamily::Hmac);
        let header = header.ok_or_else(|| {
            refusal("is not a JWT that is signed with RSA, ES256, ES384 or Ed25519")
        })?;
        let mut checked = self.check(token, &header);
        // An issuer that does not name its keys shows a new one only by a signature that fails.
        if checked.is_none() {
            self.signing_keys.fetch().await;
            checked = self.check(token, &header);
        }
        let (claims, signed_with) = match checked {
            Some(checked) => checked.map_err(|fault| self.explain(&fault))?,
            None if self.signing_keys.current().is_none() => return Err(no_signing_keys()),
            None => return Err(refusal("is not signed with a key that the issuer lists")),
        };
        let name = [USER_PREFIX, &self.user(&claims)?].concat();
        let mut key = self.key(policy, &name, self.team(&claims, policy)?);
        let end = claims["exp"].as_f64().unwrap_or(0.0) + f64::from(LEEWAY_SECONDS + 1);
        key.expires_at = Timestamp::from_second(end as i64).ok();
        let (key, mut remembered) = (Arc::new(key), lock(&self.remembered));
        if remembered.values().len() < MOST_REMEMBERED {
            let verified = Verified { key: key.clone(), signed_with };
            remembered.insert(Digest::of(token), verified, Instant::now());
        }
        Ok(key)
    }

    /// The claims, and the digest of the key that signed them. Absent if newer keys might know better.
    fn check(&self, token: &str, header: &Header) -> Option<Result<(Value, Digest), Error>> {
        ring_provider::install();
        let mut rules = Validation::new(header.alg);
        rules.set_issuer(&[&self.fields.issuer]);
        rules.set_audience(&[&self.fields.audience]);
        rules.set_required_spec_claims(&["exp", "iss", "aud"]);
        (rules.validate_nbf, rules.leeway) = (true, LEEWAY_SECONDS.into());
        let list = self.signing_keys.current()?;
        list.for_token(header).find_map(|key| match decode(token, &key.key, &rules) {
            Err(fault) if *fault.kind() == TokenFault::InvalidSignature && header.kid.is_none() => {
                None
            }
            decoded => Some(decoded.map(|decoded| (decoded.claims, key.digest))),
        })
    }

    fn explain(&self, fault: &Error) -> LlmError {
        refusal(&match fault.kind() {
            TokenFault::ExpiredSignature => "has expired; sign in again".to_owned(),
            TokenFault::ImmatureSignature => "is not valid yet".to_owned(),
            TokenFault::InvalidSignature => "has a wrong signature".to_owned(),
            TokenFault::InvalidIssuer => format!("is not from the issuer `{}`", self.fields.issuer),
            TokenFault::InvalidAudience => {
                format!("is not for the audience `{}`", self.fields.audience)
            }
            TokenFault::MissingRequiredClaim(name) | TokenFault::InvalidClaimFormat(name) => {
                format!("has no usable claim `{name}`")
            }
            _ => "cannot be read".to_owned(),
        })
    }

    fn user(&self, claims: &Value) -> Result<String, LlmError> {
        let name = &self.fields.user_claim;
        // Anyone can type another's address into a profile.
        let verified = &claims["email_verified"];
        if name == "email" && (*verified == false || *verified == "false") {
            return Err(refusal("has an `email` that the issuer has not verified"));
        }
        let user = match claim(claims, name) {
            Value::String(user) => user.clone(),
            Value::Number(user) => user.to_string(),
            _ => String::new(),
        };
        if !is_user_name(&user) {
            return Err(refusal(&format!(
                "must name its user in the claim `{name}`, in at most {LONGEST_USER} bytes"
            )));
        }
        Ok(user)
    }

    /// Of several groups, the first by name counts: an issuer may list them in any order.
    fn team<'a>(
        &self,
        claims: &Value,
        policy: &'a Policy,
    ) -> Result<Option<&'a Arc<Team>>, LlmError> {
        let Some(name) = &self.fields.team_claim else { return Ok(None) };
        let given = claim(claims, name);
        let groups = given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice);
        let teams = groups.iter().filter_map(|group| policy.teams.get(group.as_str()?));
        teams.min_by_key(|team| &team.name).map(Some).ok_or_else(|| {
            let message = format!(
                "the token's claim `{name}` names no team of this gateway: it is {:.200}",
                given.to_string()
            );
            let error = LlmError::new(ErrorKind::Permission, message).with_code("team_not_found");
            Cause::UnknownTeam.mark(error)
        })
    }
}

/// Whether `secret` has the form of a token: three parts, of which the first is a JSON object.
pub(super) fn is_token(secret: &str) -> bool {
    secret.starts_with("ey") && secret.bytes().filter(|byte| *byte == b'.').count() == 2
}

/// A name with dots may be a claim's own, as a URL is, or else lead into an object.
fn claim<'a>(claims: &'a Value, name: &str) -> &'a Value {
    claims.get(name).unwrap_or_else(|| name.split('.').fold(claims, |within, part| &within[part]))
}

fn refusal(problem: &str) -> LlmError {
    let error = LlmError::new(ErrorKind::Authentication, format!("the token {problem}"));
    Cause::InvalidToken.mark(error.with_code("invalid_token"))
}

fn no_signing_keys() -> LlmError {
    let message = "the gateway cannot fetch the issuer's signing keys; its log says why";
    LlmError::new(ErrorKind::Overloaded, message).with_retry_after(Duration::from_secs(5))
}
