//! `/v1/keys`: an admin lists keys, and makes, changes, rotates and revokes those of the ledger.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use axum::extract::Request;
use axum::response::Response;
use http::{Method, header};
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde_json::{Map, Value, json};
use switchyard_ledger::{KeyChange, KeyEvent, KeyOutcome, LedgerError, StoredKeys, UsageGroup};
use switchyard_protocol::{ErrorKind, LlmError};

use super::small_body;
use super::standings::{KeyStanding, Spent, Standing, TeamStanding};
use super::turns::{in_ledger, in_ledger_at_once};
use crate::access::{Faults, HOST_PREFIX, Key, KeyFields, NewKey, USER_PREFIX};
use crate::config::Config;
use crate::errors::endpoint_not_found;
use crate::intake::invalid;
use crate::limits::Period;
use crate::reply;
use crate::services::Services;

pub(super) const PATH: &str = "/v1/keys";
const LONGEST_NAME: usize = 128;
const MOST_KEYS: usize = 100_000;
const SHOWN_CHANGES: u32 = 100;

type Fields = Map<String, Value>;

/// One request of an admin.
struct Management<'a> {
    services: &'a Services,
    config: &'a Config,
    admin: &'a Key,
}

#[derive(Serialize)]
struct Listing<'a> {
    keys: Vec<KeyStanding<'a>>,
    teams: Vec<TeamStanding<'a>>,
    shared_budget: Option<Standing<'a>>,
}

pub(super) async fn manage(
    services: &Services,
    config: &Config,
    admin: &Key,
    request: Request,
) -> Result<Response, LlmError> {
    let (head, body) = request.into_parts();
    let below = head.uri.path().strip_prefix(PATH).unwrap_or_default().trim_matches('/');
    let parts = below.split_terminator('/').map(|it| percent_decode_str(it).decode_utf8_lossy());
    let parts = Vec::from_iter(parts);
    let fields = async {
        let body = services.in_flight.read_json(&head.headers, body, &config.server).await?;
        small_body::read::<Fields>(
            &body.bytes,
            "the body must be a JSON object with a key's fields",
        )
    };
    let method = if head.method == Method::HEAD { "GET" } else { head.method.as_str() };
    let only = |allowed: &str| {
        invalid(405, format!("this endpoint takes {allowed} only"))
            .with_header(header::ALLOW.as_str(), allowed)
    };
    let keys = Management { services, config, admin };
    match (&parts[..], method) {
        ([], "GET") => reply::private(keys.list().await?),
        ([], "POST") => keys.create(fields.await?).await,
        ([], _) => Err(only("GET, POST")),
        ([name], "GET") => keys.show(name).await,
        ([name], "PATCH") => keys.update(name, fields.await?).await,
        ([name], "DELETE") => keys.revoke(name).await,
        ([_], _) => Err(only("GET, PATCH, DELETE")),
        ([name, verb], "POST") if verb == "rotate" => keys.rotate(name).await,
        ([_, verb], _) if verb == "rotate" => Err(only("POST")),
        _ => {
            let message = "nothing is served here; a slash in a key's name is written as `%2F`";
            Err(endpoint_not_found(message))
        }
    }
}

/// What `GET /v1/keys` answers.
pub(super) async fn listing(
    services: &Services,
    config: &Config,
    admin: &Key,
) -> Result<Value, LlmError> {
    Management { services, config, admin }.list().await
}

impl Management<'_> {
    async fn list(&self) -> Result<Value, LlmError> {
        let key_set = &self.config.key_set;
        self.refresh().await?;
        let mut keys = self.services.api_keys.all();
        keys.extend(key_set.by_digest.values().cloned().chain(self.users(None).await));
        keys.sort_by(|a, b| a.name.cmp(&b.name));
        let teams = key_set.policy.teams.values();
        let limits = keys.iter().map(|key| &*key.limits).chain(teams.clone().map(|it| &*it.limits));
        let limits = Vec::from_iter(limits).into_iter();
        let spent = Spent::read(self.services, key_set.shared_limits.as_ref(), limits).await;
        Ok(json!(Listing {
            keys: keys.iter().map(|key| spent.of_key(key)).collect(),
            teams: teams.map(|team| spent.of_team(team)).collect(),
            shared_budget: spent.of_shared_budget(),
        }))
    }

    async fn show(&self, name: &str) -> Result<Response, LlmError> {
        self.refresh().await?;
        let mut of_file = self.config.key_set.by_digest.values().filter(|key| key.name == name);
        let mut key = of_file.next().cloned().or_else(|| self.services.api_keys.named(name));
        if key.is_none() {
            key = self.users(Some(name)).await.pop();
        }
        let mut changes = Vec::new();
        if self.services.ledger.load().is_some() {
            let name = name.to_owned();
            changes = self.in_ledger(move |keys| keys.history(Some(&name), SHOWN_CHANGES)).await?;
        }
        let mut shown = match key {
            Some(key) => self.described(&key).await,
            None if changes.is_empty() => return Err(unknown(name)),
            // The record of a revoked key stays readable, though the key is gone.
            None => json!({"name": name, "revoked": true}),
        };
        shown["changes"] = changes.into_iter().map(described_change).collect();
        reply::private(shown)
    }

    async fn create(&self, mut fields: Fields) -> Result<Response, LlmError> {
        let name = checked_name(fields.remove("name"))?;
        self.refuse_if_in_file(&name)?;
        if self.services.api_keys.count() >= MOST_KEYS {
            return Err(invalid(409, format!("there are {MOST_KEYS} keys already; revoke some")));
        }
        let (fields, NewKey { secret, sha256 }) =
            (self.checked(&name, fields)?, NewKey::generate());
        let create = move |keys: &StoredKeys, name: &str, by: &str| {
            keys.change(name, by, KeyChange::Create { hash: &sha256, fields: &fields })
        };
        let key = self.change(&name, "created", create).await?;
        self.reply_with_secret(&key, secret).await
    }

    /// A field that is `null` is removed, and one that is not named stays.
    async fn update(&self, name: &str, mut patch: Fields) -> Result<Response, LlmError> {
        self.refuse_if_in_file(name)?;
        if patch.remove("name").is_some_and(|given| given != name) {
            let message = "a key cannot be renamed, since its state and usage belong to its name";
            return Err(invalid(400, message.to_owned()).with_param("name"));
        }
        let owned_name = name.to_owned();
        let stored = self.in_ledger(move |keys| keys.get(&owned_name)).await?;
        let stored = stored.ok_or_else(|| unknown(name))?;
        let mut fields: Fields = serde_json::from_str(&stored.fields).unwrap_or_default();
        fields.extend(patch);
        let fields = self.checked(name, fields)?;
        let update = move |keys: &StoredKeys, name: &str, by: &str| {
            keys.change(name, by, KeyChange::Update { fields: &fields, revision: stored.revision })
        };
        let key = self.change(name, "changed", update).await?;
        reply::private(self.described(&key).await)
    }

    async fn rotate(&self, name: &str) -> Result<Response, LlmError> {
        self.refuse_if_in_file(name)?;
        let NewKey { secret, sha256 } = NewKey::generate();
        let rotate = move |keys: &StoredKeys, name: &str, by: &str| {
            keys.change(name, by, KeyChange::Rotate { hash: &sha256 })
        };
        let key = self.change(name, "rotated", rotate).await?;
        self.reply_with_secret(&key, secret).await
    }

    async fn revoke(&self, name: &str) -> Result<Response, LlmError> {
        // The file may have taken the name later. Such a key would work again once the file drops it.
        if self.services.api_keys.named(name).is_none() {
            self.refuse_if_in_file(name)?;
        }
        self.change(name, "revoked", |keys, name, by| keys.change(name, by, KeyChange::Revoke))
            .await?;
        reply::private(json!({"name": name, "revoked": true}))
    }

    /// Has this replica know of the change before the admin does. Returns the key as it now is.
    async fn change(
        &self,
        name: &str,
        done: &'static str,
        change: impl FnOnce(&StoredKeys, &str, &str) -> Result<KeyOutcome, LedgerError> + Send + 'static,
    ) -> Result<Key, LlmError> {
        let (key, by) = (name.to_owned(), self.admin.name.clone());
        let api_keys = self.services.api_keys.clone();
        let outcome = self.in_ledger(move |keys| {
            let outcome = change(keys, &key, &by)?;
            if matches!(outcome, KeyOutcome::Done(_)) {
                tracing::info!(key, by, "a key was {done}");
                // The change is made, and must be told as such. The next poll reads it.
                let _ = api_keys.refresh();
            }
            Ok(outcome)
        });
        let conflict = |message: String, code| Err(invalid(409, message).with_code(code));
        match outcome.await? {
            KeyOutcome::Done(key) => Ok(self.config.key_set.policy.stored_key(name, &key.fields)),
            KeyOutcome::Unknown => Err(unknown(name)),
            KeyOutcome::Exists => conflict(
                format!("there is a key `{name}` already; change, rotate or revoke that one"),
                "key_exists",
            ),
            KeyOutcome::Outdated => conflict(
                format!("the key `{name}` was changed at the same moment; send this again"),
                "key_changed",
            ),
        }
    }

    /// It waits behind no report, since those may come from the very key that is to be revoked.
    async fn in_ledger<T: Send + 'static>(
        &self,
        work: impl FnOnce(&StoredKeys) -> Result<T, LedgerError> + Send + 'static,
    ) -> Result<T, LlmError> {
        in_ledger_at_once(self.services, |ledger| work(&ledger.keys())).await
    }

    /// Learns what another replica has just done. While the ledger is down, the last reading serves.
    async fn refresh(&self) -> Result<(), LlmError> {
        let api_keys = self.services.api_keys.clone();
        let refreshed = self.in_ledger(move |_| api_keys.refresh()).await;
        if self.services.api_keys.is_unread() { refreshed } else { Ok(()) }
    }

    /// The keys of tokens' users who have made a call this month: of all, or of the one with this name.
    async fn users(&self, name: Option<&str>) -> Vec<Arc<Key>> {
        let key_set = &self.config.key_set;
        let Some(sign_on) = &key_set.sign_on else { return Vec::new() };
        let (name, month) = (name.map(str::to_owned), Period::Month.around(SystemTime::now()));
        let lines = in_ledger(self.services, move |ledger| {
            ledger.drain();
            let groups = [UsageGroup::Key, UsageGroup::Team];
            Ok(ledger.reader().usage(&groups, name.as_deref(), month)?.lines)
        });
        let lines = lines.await.unwrap_or_default();
        // A user who has changed teams is shown in the one where it spent most, which comes first.
        let teams: BTreeMap<_, _> =
            lines.iter().rev().map(|it| (&it.names[0], &it.names[1])).collect();
        let users = teams.into_iter().filter(|(name, _)| name.starts_with(USER_PREFIX));
        let policy = &key_set.policy;
        users.map(|(name, team)| sign_on.key(policy, name, policy.teams.get(team)).into()).collect()
    }

    fn refuse_if_in_file(&self, name: &str) -> Result<(), LlmError> {
        if !self.config.key_set.policy.names_in_file.contains(name) {
            return Ok(());
        }
        let message =
            format!("the key `{name}` is in the config file, and can only be changed there");
        Err(invalid(409, message).with_code("key_in_config"))
    }

    /// `fields` as they are stored, if they make a key that fits the config.
    fn checked(&self, name: &str, mut fields: Fields) -> Result<String, LlmError> {
        let wrong =
            |field: &str, message| invalid(400, message).with_param(format!("{field:.100}"));
        for (field, value) in &fields {
            if field == "key_env" || field == "key_sha256" {
                return Err(wrong(
                    field,
                    format!("the gateway makes the key, so leave out `{field}`"),
                ));
            }
            // One at a time, since serde does not say which field it stumbled over.
            match serde_json::from_value::<KeyFields>(json!({field: value})) {
                Err(cause)
                    if !value.is_null() || cause.to_string().starts_with("unknown field") =>
                {
                    return Err(wrong(
                        field,
                        format!("`{field:.100}`: {:.600}", cause.to_string()),
                    ));
                }
                _ => {}
            }
        }
        fields.retain(|_, value| !value.is_null());
        let text = Value::Object(fields).to_string();
        let read = serde_json::from_str(&text).map_err(|cause| invalid(400, cause.to_string()))?;
        let mut faults = Faults::default();
        self.config.key_set.policy.key(name, &read, &mut faults);
        match faults.0.first() {
            Some(fault) => Err(wrong(fault.field, fault.to_string())),
            None => Ok(text),
        }
    }

    async fn described(&self, key: &Key) -> Value {
        let shared = self.config.key_set.shared_limits.as_ref();
        json!(Spent::read(self.services, shared, key.limits.with_team()).await.of_key(key))
    }

    async fn reply_with_secret(&self, key: &Key, secret: String) -> Result<Response, LlmError> {
        let mut shown = self.described(key).await;
        shown["key"] = secret.into();
        reply::private(shown)
    }
}

fn checked_name(given: Option<Value>) -> Result<String, LlmError> {
    let name = given.as_ref().and_then(Value::as_str).unwrap_or_default().trim();
    // Clients resolve dots in a path, so such a key could not be named again.
    let problem = if name.trim_matches('.').is_empty() {
        "a key needs a `name`, as text".to_owned()
    } else if name.len() > LONGEST_NAME || name.contains(char::is_control) {
        format!("a `name` has at most {LONGEST_NAME} bytes, and no control character")
    } else if let Some(prefix) = [USER_PREFIX, HOST_PREFIX].iter().find(|it| name.starts_with(**it))
    {
        format!("a `name` that starts with `{prefix}` is that of a user who has signed in")
    } else {
        return Ok(name.to_owned());
    };
    Err(invalid(400, problem).with_param("name"))
}

fn described_change(KeyEvent { time_ms, action, by, fields, .. }: KeyEvent) -> Value {
    let time = Timestamp::from_millisecond(time_ms).ok().map(|time| time.to_string());
    let fields: Value = serde_json::from_str(&fields).unwrap_or_default();
    json!({"time": time, "by": by, "action": action, "fields": fields})
}

fn unknown(name: &str) -> LlmError {
    let message = format!(
        "no key `{name:.200}` was made by API, or it is revoked; `GET {PATH}` lists the keys"
    );
    LlmError::new(ErrorKind::NotFound, message).with_code("key_not_found")
}
