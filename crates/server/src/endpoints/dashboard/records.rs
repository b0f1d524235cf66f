//! Answers the questions about what was recorded, which need no running gateway.

use std::collections::BTreeSet;
use std::slice;
use std::time::{Duration, UNIX_EPOCH};

use ring::digest::{SHA256, digest};
use serde_json::{Value, json};
use switchyard_ledger::{
    ConversationOrder, Dimension, LedgerError, LedgerReader, QualityReport, Scope,
};
use switchyard_protocol::{ErrorKind, LlmError};

use super::captures;
use super::question::Question;
use crate::capture::Folder;
use crate::errors::internal;
use crate::report_period;

/// So many of the places in `colours.js` are easy to tell apart, whichever two meet.
const FIRST_COLOURS: usize = 12;

pub(super) struct Records {
    pub(super) ledger: LedgerReader,
    /// Absent if there are none, or the reader may not see them.
    pub(super) captures: Option<Folder>,
}

impl Records {
    /// It blocks.
    pub(super) fn read(&self, question: &Question) -> Result<Value, LlmError> {
        let (ledger, key) = (&self.ledger, question.key());
        let read = match question.name.as_str() {
            "context" => return self.context(question),
            "exchange" => return captures::one(self.captures.as_ref(), question.required("id")?),
            "exchanges" => return captures::all(self.captures.as_ref()),
            "calls" => ledger.calls(
                &question.scope()?,
                question.optional("failed")?.unwrap_or(false),
                question.optional("before")?,
                question.required("limit")?,
            ),
            "conversation" => {
                let id: String = question.required("id")?;
                ledger.timeline(&id, key, question.optional("page")?)
            }
            "conversations" => ledger.conversations(
                &question.scope()?,
                match question.text("order") {
                    Some("latest") => ConversationOrder::Latest,
                    _ => ConversationOrder::Cost,
                },
                question.text("search").unwrap_or_default().trim(),
                question.optional("offset")?.unwrap_or(0),
                question.required("limit")?,
            ),
            "quality" => {
                question.check_admin()?;
                quality(ledger, question.required("since")?)
            }
            "refusals" => ledger.refusals(&question.scope()?),
            "running" => Ok(ledger.open_requests(key, question.text("conversation"))),
            "steps" => ledger.steps(key, &question.list("edges")?),
            "sums" => ledger.sums(&question.scope()?, question.required("group")?),
            _ => return Err(LlmError::new(ErrorKind::NotFound, "the dashboard has no such data")),
        };
        read.map_err(|error| unreadable(question, error))
    }

    /// What every screen needs: the models with the places of their colours, and the requests that were captured.
    fn context(&self, question: &Question) -> Result<Value, LlmError> {
        let names = |key: Option<&str>| {
            let all_time = Scope { since_ms: 0, key: key.map(str::to_owned) };
            let sums = self.ledger.sums(&all_time, Dimension::Model);
            let sums = sums.map_err(|error| unreadable(question, error))?;
            let models = sums.as_array().into_iter().flatten();
            Ok::<BTreeSet<_>, LlmError>(
                models.filter_map(|it| Some(it["name"].as_str()?.to_owned())).collect(),
            )
        };
        // Places are counted among everyone's models, so that all readers see the same colours.
        let own = question.key().map(|key| names(Some(key))).transpose()?;
        let mut models = with_colours(names(None)?);
        models.retain(|(name, _)| own.as_ref().is_none_or(|own| own.contains(name)));
        Ok(json!({
            "is_admin": question.sees_everything(),
            "models": models,
            "captured": captures::ids(self.captures.as_ref()),
        }))
    }
}

/// A model's place follows from its name, so a new model leaves the others their colours. Only where
/// names draw the same place does their order decide.
fn with_colours(models: BTreeSet<String>) -> Vec<(String, usize)> {
    let mut times_drawn = [0; FIRST_COLOURS];
    let with_colour = |name: String| {
        let drawn = usize::from(digest(&SHA256, name.as_bytes()).as_ref()[0]) % FIRST_COLOURS;
        let place = drawn + times_drawn[drawn] * FIRST_COLOURS;
        times_drawn[drawn] += 1;
        (name, place)
    };
    models.into_iter().map(with_colour).collect()
}

/// The cause may describe the operator's network, so only an admin gets it.
fn unreadable(question: &Question, error: LedgerError) -> LlmError {
    if question.sees_everything() { internal(error) } else { internal("the ledger cannot be read") }
}

fn quality(ledger: &LedgerReader, since_ms: u64) -> Result<Value, LedgerError> {
    let since = UNIX_EPOCH.checked_add(Duration::from_millis(since_ms)).unwrap_or(UNIX_EPOCH);
    let period = since..report_period::open_end();
    let routes = QualityReport::of(slice::from_ref(ledger), period)?.routes.into_iter();
    Ok(routes
        .map(|it| json!({"report": it, "summary": it.summary(), "warning": it.warning()}))
        .collect())
}
