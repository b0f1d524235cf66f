//! Captured exchanges for the page. An id is text there, since it passes what JavaScript can count.

use serde_json::{Value, json};
use switchyard_protocol::{ErrorKind, LlmError};

use crate::capture::{Body, Folder};
use crate::errors::internal;

/// A provider's error fits in this, and the page stays quick. `switchyard inspect` shows the rest.
const SHOWN_BODY_BYTES: usize = 16 << 10;
const LISTED_EXCHANGES: usize = 200;

/// A folder that cannot be read must not take the other screens with it. [`all`] reports it.
pub(super) fn ids(folder: Option<&Folder>) -> Vec<String> {
    let ids = folder.and_then(|folder| folder.ids().ok()).unwrap_or_default();
    ids.iter().map(u64::to_string).collect()
}

/// The latest first, without those whose files are damaged.
pub(super) fn all(folder: Option<&Folder>) -> Result<Value, LlmError> {
    let listed = folder.map(Folder::list).transpose().map_err(internal)?.unwrap_or_default();
    let outlines = listed.into_iter().rev().flatten().take(LISTED_EXCHANGES).map(|exchange| {
        let mut outline = json!(exchange.outline);
        outline["id"] = exchange.outline.id.to_string().into();
        outline
    });
    Ok(outlines.collect())
}

pub(super) fn one(folder: Option<&Folder>, id: u64) -> Result<Value, LlmError> {
    let found = folder.map(|folder| folder.find(id)).transpose().map_err(internal)?.flatten();
    let message = "this request is not captured here, or is not for this key to see";
    let exchange = found.ok_or_else(|| LlmError::new(ErrorKind::NotFound, message))?;
    Ok(json!(exchange.map_bodies(|Body { bytes, bytes_left_out }| {
        let shown = bytes.len().min(SHOWN_BODY_BYTES);
        Body { bytes_left_out: bytes_left_out + bytes.len() - shown, bytes: bytes.slice(..shown) }
    })))
}
