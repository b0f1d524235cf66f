//! Reads the small JSON objects that the gateway's own endpoints take.

use serde::de::DeserializeOwned;
use switchyard_protocol::LlmError;

use crate::intake::invalid;

const MOST_BYTES: usize = 64 << 10;

/// Each error begins with `shape`, which says what the body must be.
pub(super) fn read<T: DeserializeOwned>(body: &[u8], shape: &str) -> Result<T, LlmError> {
    if body.len() > MOST_BYTES {
        return Err(invalid(413, format!("{shape}, in at most {MOST_BYTES} bytes")));
    }
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    // Serde would also read a list as the fields in their order.
    if body.trim_ascii_start().starts_with(b"[") {
        return Err(invalid(400, format!("{shape}, as one object")));
    }
    serde_json::from_slice(body)
        .map_err(|cause| invalid(400, format!("{shape}: {:.200}", cause.to_string())))
}
