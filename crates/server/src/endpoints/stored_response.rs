//! `GET` and `DELETE /v1/responses/{id}`.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use http::Method;
use http::request::Parts;
use percent_encoding::percent_decode_str;
use switchyard_libsy::{ScopedStore, Store};
use switchyard_llm_client::{Caller, Upstream};
use switchyard_protocol::{ErrorKind, LlmError, WireFormat};
use switchyard_translation::{ExchangeContext, StoredReply};

use super::relay::relay;
use crate::access::PresentedKey;
use crate::config::Config;
use crate::reply;
use crate::services::Services;
use crate::tenants::unreachable_store;

/// One request for a response that its tenant has stored.
struct Asked<'a> {
    config: &'a Config,
    head: &'a Parts,
    id: &'a str,
    store: &'a ScopedStore,
    stored: StoredReply,
}

pub(super) async fn serve(
    services: &Arc<Services>,
    config: &Config,
    request: Request,
) -> Result<Response, LlmError> {
    let (mut head, body) = request.into_parts();
    let id = percent_decode_str(last_segment(&head)).decode_utf8_lossy().into_owned();
    let key = head.extensions.get::<PresentedKey>().map(|presented| presented.key.clone());
    // Each tenant has a store of its own, so another's response is as unknown as one that never was.
    let store = services.tenants.memories(key.as_ref().map(|key| &*key.name));
    let entry = store.get(&StoredReply::key(&id)).await.map_err(unreachable_store)?;
    let stored = entry.and_then(|entry| StoredReply::read(&entry));
    if stored.is_none() && config.fallback_client.is_some() {
        return relay(services, config, Request::from_parts(head, body)).await;
    }
    if let Some(key) = &key {
        config.key_set.remove_keys(&services.api_keys, &mut head);
        services.limiter.count_request(&key.limits).await?;
    }
    let stored = stored.ok_or_else(|| not_found(&id))?;
    let asked = Asked { config, head: &head, id: &id, store: &store, stored };
    if head.method == Method::DELETE { asked.delete().await } else { asked.get().await }
}

impl Asked<'_> {
    async fn get(&self) -> Result<Response, LlmError> {
        let keys = self.stored.content_keys(self.id);
        if keys.is_empty() {
            return self.ask_holder(Method::GET).await;
        }
        let mut parameters = self.head.uri.query().unwrap_or_default().split('&');
        if parameters.any(|parameter| parameter == "stream=true") {
            let message =
                "this response was translated, and can only be fetched whole; leave out `stream`";
            return Err(LlmError::new(ErrorKind::InvalidRequest, message).with_param("stream"));
        }
        let found = self.store.get_many(&keys).await.map_err(unreachable_store)?;
        let whole = self.stored.reply(self.id, &found).ok_or_else(|| not_found(self.id))?;
        let (format, context) = (WireFormat::OpenAiResponses.id(), ExchangeContext::default());
        self.config.engine.encode_response(&format, &whole, &context).map(reply::json)
    }

    async fn delete(&self) -> Result<Response, LlmError> {
        let is_kept_here = !self.stored.content_keys(self.id).is_empty();
        let own_reply = || Ok(reply::json(self.config.engine.encode_deletion(self.id)));
        let replied = match &self.stored.holder {
            None => own_reply(),
            Some(_) => match self.ask_holder(Method::DELETE).await {
                // The provider may still hold it, so the caller has to be able to try again.
                Err(error) if !matches!(error.status(), 404 | 405 | 501) => return Err(error),
                Err(_) if is_kept_here => own_reply(),
                replied => replied,
            },
        };
        for key in self.stored.all_keys(self.id) {
            self.store.delete(&key).await.map_err(unreachable_store)?;
        }
        replied
    }

    async fn ask_holder(&self, method: Method) -> Result<Response, LlmError> {
        let holder = self.holder().ok_or_else(|| {
            let message =
                "the client whose provider holds this response is no longer in the config";
            LlmError::new(ErrorKind::NotFound, message)
        })?;
        if let Some(presented) = self.head.extensions.get::<PresentedKey>()
            && holder.provider().forwarded_family().is_some()
        {
            presented.check_relay(holder.provider())?;
        }
        let mut caller = Caller::default();
        caller.headers = self.head.headers.clone();
        let (id, query) = (last_segment(self.head), self.head.uri.query());
        Ok(holder.call_stored_reply(method, id, query, &caller).await?.map(Body::from_stream))
    }

    fn holder(&self) -> Option<&Upstream> {
        let holder = self.stored.holder.as_ref()?;
        let deployments = self.config.targets().iter().flat_map(|target| target.deployments());
        let able = deployments.filter(|it| it.shares_account_with(holder));
        able.min_by_key(|it| it.config().id.as_str() != holder.model)
    }
}

fn last_segment(head: &Parts) -> &str {
    head.uri.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}

fn not_found(id: &str) -> LlmError {
    let message = format!(
        "there is no stored response `{id:.200}`; it may have been made with `store: false` or another key, or have been deleted or forgotten"
    );
    LlmError::new(ErrorKind::NotFound, message).with_code("response_not_found")
}
