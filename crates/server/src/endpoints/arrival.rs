//! The start of a request that stats, metrics, the logs and traces report, whether or not it is admitted.

use std::sync::Arc;

use axum::extract::Request;
use switchyard_protocol::{FormatId, LlmError};
use tokio::time::Instant;

use super::{Admitted, FormatEndpoint};
use crate::access::PresentedKey;
use crate::recorder::{Recorder, record_refusal};
use crate::request_facts::RequestFacts;
use crate::services::Services;
use crate::traces::Trace;

pub(super) struct Arrival<'a> {
    services: &'a Arc<Services>,
    format: &'a FormatId,
    started: Instant,
    trace: Option<Box<Trace>>,
}

impl<'a> Arrival<'a> {
    pub(super) fn of(
        services: &'a Arc<Services>,
        endpoint: &'a FormatEndpoint,
        request: &Request,
    ) -> Self {
        let started = Instant::now();
        let trace = services.exporter.load().as_ref().and_then(|exporter| {
            let key_name = PresentedKey::key_of(request).map(|key| key.name.as_str());
            Trace::begin(exporter, request, key_name, &endpoint.asked)
        });
        Self { services, format: &endpoint.format, started, trace }
    }

    pub(super) fn refused(&self, error: &LlmError) {
        record_refusal(self.services, self.format, self.trace.as_deref(), error);
    }

    /// The recorder that reports the rest of the request.
    pub(super) fn admitted(self, admitted: &Admitted) -> Arc<Recorder> {
        let Admitted { route, request, caller, .. } = admitted;
        let mut recorder = admitted.recorder(self.services);
        let facts = RequestFacts::new(route, self.format, request, self.started);
        recorder.add_telemetry(facts, request, &caller.headers, self.trace);
        Arc::new(recorder)
    }
}
