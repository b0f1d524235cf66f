//! The dashboard of a ledger, with no gateway behind it.

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::response::{IntoResponse, Redirect, Response};
use serde_json::json;
use switchyard_ledger::LedgerReader;
use switchyard_protocol::LlmError;
use switchyard_translation::TranslationEngine;
use tokio::task::spawn_blocking;

use super::files::file;
use super::question::Question;
use super::records::Records;
use crate::capture::Folder;
use crate::config::ServerKeys;
use crate::endpoints::table::Endpoint;
use crate::errors::internal;
use crate::{guard, reply};

/// Serves the dashboard of `ledger` and `captures` at `/ui`. It asks for no key, so it belongs on loopback.
pub fn dashboard_of(ledger: LedgerReader, captures: Option<Folder>) -> Router {
    let engine = Arc::new(TranslationEngine::default());
    Router::new().fallback(async move |request: Request| {
        let endpoint = Endpoint::of(&request, &engine);
        let served = serve(&endpoint, Records { ledger, captures }, request).await;
        served.unwrap_or_else(|error| reply::error(&engine, &endpoint.error_format(), &error))
    })
}

async fn serve(
    endpoint: &Endpoint,
    records: Records,
    request: Request,
) -> Result<Response, LlmError> {
    guard::check(&request, &ServerKeys::default(), true)?;
    let uri = request.into_parts().0.uri;
    match endpoint {
        Endpoint::DashboardData => {
            let question = Question::new(&uri, None);
            let data = match question.name.as_str() {
                // Only a gateway knows of budgets.
                "budgets" => json!({}),
                _ => spawn_blocking(move || records.read(&question)).await.map_err(internal)??,
            };
            reply::private(data)
        }
        _ if uri.path() == "/" => Ok(Redirect::temporary("/ui").into_response()),
        _ => file(uri.path()),
    }
}
