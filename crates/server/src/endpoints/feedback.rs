//! `/v1/feedback`: a caller's score for one of its conversations or requests.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use axum::response::Response;
use serde::Deserialize;
use serde_json::{Value, json};
use switchyard_ledger::{Score, Subject};
use switchyard_protocol::{ErrorKind, LlmError};

use super::small_body;
use super::turns::Turns;
use crate::access::PresentedKey;
use crate::config::Config;
use crate::intake::invalid;
use crate::outcomes::{find_placements, in_ledger};
use crate::reply::{self, REQUEST_ID};
use crate::request_facts::{LONGEST_NAME, clipped};
use crate::services::Services;

/// Another gateway that shares the ledger's file has written its calls within this time.
const OTHER_GATEWAYS_DELAY: Duration = Duration::from_millis(500);

static SCORES: Turns = Turns::new("scores", 32);

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct Feedback {
    conversation: Option<String>,
    #[serde(alias = "request_id")]
    request: Option<RequestId>,
    score: f64,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`request` must be a string")]
enum RequestId {
    Text(String),
    Number(i64),
}

pub(super) async fn accept(
    services: &Arc<Services>,
    config: &Config,
    request: Request,
) -> Result<Response, LlmError> {
    let key = PresentedKey::key_of(&request).map(|key| key.name.clone());
    let (key, (head, body)) = (key.as_deref(), request.into_parts());
    let body = services.in_flight.read_json(&head.headers, body, &config.server).await?;
    let (subject, value) = read(&body.bytes)?;
    drop(body);
    let ledger = services.required_ledger()?;
    let _turn = SCORES.take().await?;
    let find = || find_placements(&services.tenants, config, &ledger.calls, key, &subject);
    let mut placements = find().await?;
    if placements.is_empty() {
        tokio::time::sleep(OTHER_GATEWAYS_DELAY).await;
        placements = find().await?;
    }
    if placements.is_empty() {
        return Err(not_found(matches!(subject, Subject::Request(_))));
    }
    ledger.calls.add_scores(Score::of_feedback(key, &subject, placements, value));
    // Once the caller has its reply, reports have the score, and a stop that follows from it holds.
    in_ledger(&ledger.calls, |ledger| {
        ledger.drain();
        Ok(())
    })
    .await?;
    services.review_trials().await;
    reply::serialized(receipt(&subject, value))
}

fn read(body: &[u8]) -> Result<(Subject, f64), LlmError> {
    const SHAPE: &str =
        "the body must hold a `score` from 0 to 1, and either `conversation` or `request`";
    let Feedback { conversation, request, score } = small_body::read(body, SHAPE)?;
    if !(0.0..=1.0).contains(&score) {
        let message = format!("`score` must be from 0 to 1, and is {score:?}");
        return Err(invalid(400, message).with_param("score"));
    }
    let subject = match (conversation, request) {
        // As the ledger has it.
        (Some(id), None) => Subject::Conversation(clipped(id.trim(), LONGEST_NAME).to_owned()),
        (None, Some(RequestId::Number(id))) => Subject::Request(id),
        (None, Some(RequestId::Text(id))) => {
            Subject::Request(id.trim().parse().map_err(|_| not_found(true))?)
        }
        _ => return Err(invalid(400, SHAPE.to_owned())),
    };
    Ok((subject, score))
}

/// The same whether or not another key has such a one.
fn not_found(is_request: bool) -> LlmError {
    let (name, hint) = match is_request {
        true => ("request", format!("send the header `{REQUEST_ID}` of its reply")),
        false => ("conversation", "send the session id that its requests had".to_owned()),
    };
    let message = format!("the gateway knows no such {name} of this caller's; {hint}");
    LlmError::new(ErrorKind::NotFound, message)
        .with_code(format!("{name}_not_found"))
        .with_param(name)
}

fn receipt(subject: &Subject, score: f64) -> Value {
    match subject {
        Subject::Conversation(id) => json!({"conversation": id, "score": score}),
        Subject::Request(id) => json!({"request": id.to_string(), "score": score}),
    }
}
