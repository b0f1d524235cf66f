//! The data of a running gateway's dashboard: its records, and what only it knows.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use axum::extract::Request;
use axum::response::Response;
use serde_json::{Value, json};
use switchyard_protocol::LlmError;

use super::question::Question;
use super::records::Records;
use crate::access::{Key, PresentedKey};
use crate::config::Config;
use crate::endpoints::keys;
use crate::endpoints::standings::OwnStanding;
use crate::endpoints::turns::in_ledger;
use crate::reply;
use crate::services::Services;

pub(crate) async fn data(
    services: &Services,
    config: &Config,
    request: Request,
) -> Result<Response, LlmError> {
    let (head, _) = request.into_parts();
    let key = head.extensions.get::<PresentedKey>().map(|presented| &*presented.key);
    let question =
        Question::new(&head.uri, key.filter(|it| !it.is_admin).map(|it| it.name.clone()));
    if question.name == "budgets" {
        return reply::private(budgets(services, config, key, &question).await?);
    }
    // A capture holds whole prompts, so without keys it is only for callers on this machine.
    let sees_captures = key.map_or(!services.is_exposed.load(Relaxed), |key| key.is_admin);
    let capturer = services.capturer.load_full().filter(|_| sees_captures);
    let records = Records {
        ledger: services.required_ledger()?.calls.reader(),
        captures: capturer.map(|capturer| capturer.folder.clone()),
    };
    let is_context = question.name == "context";
    let mut data = in_ledger(services, move |_| Ok(records.read(&question))).await??;
    if is_context {
        data["key"] = json!(key.map(|key| &key.name));
        data["routes"] = routes(config, key);
        if key.is_none_or(|key| key.is_admin) {
            data["targets"] = targets(config);
        }
    }
    reply::private(data)
}

/// The reader's own, and for an admin those of all keys and teams, or of those that are locked out.
async fn budgets(
    services: &Services,
    config: &Config,
    key: Option<&Key>,
    question: &Question,
) -> Result<Value, LlmError> {
    let mut data = json!(OwnStanding::read(services, config, key).await);
    let Some(admin) = key.filter(|key| key.is_admin) else { return Ok(data) };
    let only_locked = question.optional("locked_out")?.unwrap_or(false);
    let mut listing = keys::listing(services, config, admin).await?;
    for kind in ["keys", "teams"] {
        data[kind] = listing[kind].take();
        if let Some(holders) = data[kind].as_array_mut() {
            holders.retain(|holder| !only_locked || !holder["locked_out"].is_null());
        }
    }
    Ok(data)
}

fn routes(config: &Config, key: Option<&Key>) -> Value {
    let described = config.routes_of(key).map(|route| {
        json!({"id": route.id(), "calls_a_model": route.client().deployments().next().is_some()})
    });
    described.collect()
}

fn targets(config: &Config) -> Value {
    let upstreams = config.routes().iter().flat_map(|route| route.client().deployments());
    let states: BTreeMap<_, _> =
        upstreams.map(|it| ((it.name(), it.deployment_name()), it.is_taken_out())).collect();
    let described = states.into_iter().map(|((name, deployment), is_taken_out)| {
        json!({"name": name, "deployment": deployment, "is_taken_out": is_taken_out})
    });
    described.collect()
}
