//! Finds what a caller scores, whichever replica served it. Each replica has a ledger of its own,
//! so each request also leaves a note among its key's memories in a shared store.

use std::time::Duration;

use switchyard_ledger::{Ledger, Placement, Subject};
use switchyard_libsy::{ScopedStore, Store};
use switchyard_protocol::LlmError;

use super::{decode, encode, in_ledger};
use crate::config::Config;
use crate::tenants::{Tenants, unreachable_store};

const REQUEST_LIFETIME: Duration = Duration::from_secs(24 * 3600);
const CONVERSATION_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

/// Leaves the notes of the request `id` in `memories`. The request does not wait for that.
pub(crate) fn share_placement(memories: ScopedStore, id: i64, placement: Placement) {
    tokio::spawn(async move {
        let note = encode(&placement);
        // If this fails, the replica that served it can still take its score.
        let _ = memories.put(&request_name(id), note.clone(), REQUEST_LIFETIME).await;
        if let Some(conversation) = &placement.conversation {
            let name = conversation_name(&placement.route, conversation);
            let _ = memories.put(&name, note, CONVERSATION_LIFETIME).await;
        }
    });
}

/// Where `subject` was served for the key named `key`. That is nowhere if it is another key's.
pub(crate) async fn find_placements(
    tenants: &Tenants,
    config: &Config,
    ledger: &Ledger,
    key: Option<&str>,
    subject: &Subject,
) -> Result<Vec<Placement>, LlmError> {
    let (own_key, own_subject) = (key.map(str::to_owned), subject.clone());
    let search = move |ledger: &Ledger| ledger.placements(own_key.as_deref(), &own_subject);
    let mut placements = in_ledger(ledger, search).await?;
    if !tenants.is_shared() {
        return Ok(placements);
    }
    let names = match subject {
        Subject::Request(id) => vec![request_name(*id)],
        Subject::Conversation(id) => {
            config.routes_of(None).map(|route| conversation_name(route.id(), id)).collect()
        }
    };
    match tenants.memories(key).get_many(&names).await {
        Ok(notes) => placements.extend(notes.iter().flatten().filter_map(|it| decode(it))),
        Err(error) if placements.is_empty() => return Err(unreachable_store(error)),
        Err(_) => {}
    }
    Ok(placements)
}

fn request_name(id: i64) -> String {
    format!("served-request/{id}")
}

fn conversation_name(route: &str, id: &str) -> String {
    format!("served-conversation/{}:{route}/{id}", route.len())
}
