//! llama.cpp. The window that it reports is that of one slot, which is what a request gets.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::{Discovered, Inquiry, items, listing, tokens};

pub(super) async fn ask(inquiry: &mut Inquiry<'_>, model: &str) -> Option<Discovered> {
    let list = inquiry.listing().await;
    let entry = match (listing::entry(&list, model), items(&list["data"])) {
        (Some(entry), _) => entry,
        // A server with one model answers to any name.
        (None, [only]) if only["status"].is_null() => only,
        (None, _) => &Value::Null,
    };
    // Only a server in router mode gives a status. It loads the model that it is asked about.
    let properties = match entry["status"].is_object() {
        true => {
            let path = format!("/props?model={}", utf8_percent_encode(model, NON_ALPHANUMERIC));
            inquiry.load(&path, None).await
        }
        false => inquiry.ask("/props", None).await,
    };
    let mut found =
        Discovered { trained_window: tokens(&entry["meta"]["n_ctx_train"]), ..Default::default() };
    found.facts.context_window = tokens(&properties["default_generation_settings"]["n_ctx"])
        .or(tokens(&entry["meta"]["n_ctx"]));
    found.facts.tools = properties["chat_template_caps"]["supports_tools"].as_bool();
    found.facts.images = properties["modalities"]["vision"].as_bool();
    found.facts.audio = properties["modalities"]["audio"].as_bool();
    Some(found)
}
