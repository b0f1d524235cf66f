//! The series behind `/metrics`. No label takes its value from a caller, but for the names of keys
//! and a bounded number of models behind wildcards.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::encoding::text::{encode, encode_registry};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};
use switchyard_libsy::{Decision, Purpose};
use switchyard_llm_client::{CallRecord, Upstream};
use switchyard_protocol::LlmError;
use switchyard_translation::Diagnostic;

use super::series_labels::{Label, Labels, fixed, label};
use super::tokens::Tokens;
use super::{NamedCounts, STAGE_SIGNALS, discarded_tokens, milliseconds};
use crate::request_facts::{RequestFacts, was_abandoned};
use crate::route::Route;

const PREFIX: &str = "switchyard";
const CALL_BUCKETS: [f64; 20] = [
    0., 5., 10., 25., 50., 75., 100., 250., 500., 750., 1e3, 2.5e3, 5e3, 7.5e3, 1e4, 1.5e4, 3e4,
    6e4, 1.2e5, 3e5,
];
const OVERHEAD_BUCKETS: [f64; 15] =
    [0.1, 0.25, 0.5, 1., 2.5, 5., 10., 25., 50., 100., 250., 500., 1e3, 2.5e3, 5e3];
const SIGNAL_BUCKETS: [f64; 7] = [0., 0.1, 0.25, 0.5, 0.75, 0.9, 1.];
const NAMED_STATUSES: [u16; 13] = [200, 400, 401, 403, 404, 408, 409, 422, 429, 500, 502, 503, 504];

type Counters<const N: usize> = Family<Labels<N>, Counter>;
type Histograms<const N: usize> = Family<Labels<N>, Histogram, fn() -> Histogram>;

/// What other parts of the gateway measure themselves, at the time of a report.
pub(crate) struct Readings<'a> {
    pub(crate) refusals: &'a NamedCounts,
    pub(crate) budget_warnings: &'a NamedCounts,
    pub(crate) bytes_in_flight: usize,
    pub(crate) is_store_up: bool,
    pub(crate) dropped_log_lines: u64,
    pub(crate) dropped_ledger_calls: u64,
    pub(crate) dropped_spans: u64,
}

pub(crate) struct Metrics {
    registry: Registry,
    total_requests: Gauge,
    total_errors: Gauge,
    requests: Counters<1>,
    errors: Counters<1>,
    /// In the order of the fields of `Tokens`.
    tokens: [Counters<1>; 5],
    cost: Family<Labels<1>, Counter<f64, AtomicU64>>,
    call_latency: Histograms<1>,
    total_latency: Histograms<1>,
    first_token: Histograms<1>,
    llm_calls: Counters<3>,
    llm_call_duration: Histograms<3>,
    deployment_calls: Counters<3>,
    deployment_tokens: Counters<2>,
    deployment_waits: Counters<1>,
    retry_recovered: Counter,
    attempts: Counters<2>,
    responses: Counters<1>,
    diagnostics: Counters<2>,
    checks: Counters<1>,
    in_flight: Family<Labels<1>, Gauge>,
    runs: Counters<2>,
    run_duration: Histograms<2>,
    overhead: Histograms<1>,
    decisions: Counters<2>,
    fail_open: Counters<2>,
    stage_decisions: Counters<2>,
    stage_signals: [Histogram; STAGE_SIGNALS.len()],
    reviews: Counters<2>,
    consult_failures: Counters<1>,
    discarded_turns: Counter,
    discarded_tokens: Counters<1>,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix(PREFIX);
        let r = &mut registry;
        let build: Family<Labels<1>, Gauge> = add(r, "build_info", "The version that is running");
        build.get_or_create(&[label("version", env!("CARGO_PKG_VERSION"))]).set(1);
        let of_calls = || Histogram::new(CALL_BUCKETS);
        let metrics = Self {
            total_requests: add(r, "total_requests", "Answer calls, failed or not"),
            total_errors: add(r, "total_errors", "Answer calls that failed"),
            requests: add(r, "requests", "Answer calls that succeeded"),
            errors: add(r, "errors", "Answer calls that failed"),
            tokens: ["prompt", "cached", "cache_creation", "completion", "reasoning"]
                .map(|kind| add(r, &format!("{kind}_tokens"), "Tokens of answer calls")),
            cost: add(r, "cost_usd", "Dollars spent on models with a known price, judges too"),
            call_latency: histograms(
                r,
                "model_call_latency_ms",
                "From an answer call's start to its end",
                of_calls,
            ),
            total_latency: histograms(
                r,
                "total_latency_ms",
                "From a request's start to its answer's end",
                of_calls,
            ),
            first_token: histograms(
                r,
                "time_to_first_token_ms",
                "From a streamed answer call's start to its first content",
                of_calls,
            ),
            llm_calls: add(r, "llm_calls", "Model calls, with those of judges"),
            llm_call_duration: histograms(
                r,
                "llm_call_duration_ms",
                "From any model call's start to its end",
                of_calls,
            ),
            deployment_calls: add(r, "deployment_calls", "Calls to deployments"),
            deployment_tokens: add(r, "deployment_tokens", "Their tokens, of prompts and replies"),
            deployment_waits: add(r, "deployment_waits", "Times that no deployment was free"),
            retry_recovered: add(r, "router_retry_recovered", "Calls that succeeded after a retry"),
            attempts: add(r, "upstream_attempts", "HTTP exchanges with providers"),
            responses: add(r, "client_responses", "Inference requests, by how they ended"),
            diagnostics: add(
                r,
                "translation_diagnostics",
                "Features that were dropped, emulated or repaired",
            ),
            checks: add(r, "checks", "Replies that were checked, by the result"),
            in_flight: add(r, "algorithms_in_flight", "Requests that are being routed or answered"),
            runs: add(r, "runs", "Requests that reached a route"),
            run_duration: histograms(
                r,
                "run_duration_ms",
                "From a request's start to its end",
                of_calls,
            ),
            overhead: histograms(
                r,
                "routing_overhead_ms",
                "From a request's start to its decision",
                || Histogram::new(OVERHEAD_BUCKETS),
            ),
            decisions: add(r, "decisions", "Choices of a model"),
            fail_open: add(r, "classifier_fail_open", "Judgements that gave no verdict"),
            stage_decisions: add(
                r,
                "stage_router_routing_decisions",
                "Stage decisions, by the rule that fired",
            ),
            stage_signals: STAGE_SIGNALS.map(|name| {
                let eighths = (0..=8).map(|eighths| f64::from(eighths) / 8.0);
                let histogram = if name == "probability" {
                    Histogram::new(eighths)
                } else {
                    Histogram::new(SIGNAL_BUCKETS)
                };
                r.register(
                    format!("stage_router_{name}"),
                    "A stage signal, from 0 to 1",
                    histogram.clone(),
                );
                histogram
            }),
            reviews: add(r, "advisor_gate_reviews", "Drafts that an advisor was asked about"),
            consult_failures: add(
                r,
                "advisor_gate_consult_failures",
                "Reviews that gave no verdict",
            ),
            discarded_turns: add(
                r,
                "advisor_gate_discarded_turns",
                "Drafts that an advisor sent back",
            ),
            discarded_tokens: add(r, "advisor_gate_discarded_tokens", "Tokens of those drafts"),
            registry,
        };
        // Prometheus misses the first increase of a series that did not start at zero.
        for status in [Some(200), Some(404), Some(429), Some(500), Some(504), None] {
            let _ = metrics.attempts.get_or_create(&attempt_labels(status, status.unwrap_or(502)));
        }
        for status in [200, 400, 499, 500] {
            let _ = metrics.responses.get_or_create(&[fixed("outcome", outcome(status))]);
        }
        metrics
    }
}

impl Metrics {
    pub(crate) fn report(
        &self,
        routes: &[Arc<Route>],
        readings: &Readings<'_>,
    ) -> Result<String, fmt::Error> {
        let mut now = Registry::with_prefix(PREFIX);
        now.register(
            "request_bytes_in_flight",
            "Bytes of request bodies that are held",
            ConstGauge::new(readings.bytes_in_flight as i64),
        );
        now.register(
            "log_lines_dropped",
            "Log lines that could not be written",
            ConstCounter::new(readings.dropped_log_lines),
        );
        now.register(
            "ledger_calls_dropped",
            "Calls that could not be written to the ledger",
            ConstCounter::new(readings.dropped_ledger_calls),
        );
        now.register(
            "store_up",
            "Whether the store answers",
            ConstGauge::new(i64::from(readings.is_store_up)),
        );
        now.register(
            "spans_dropped",
            "Spans that did not reach the collector",
            ConstCounter::new(readings.dropped_spans),
        );
        let refusals: Counters<2> =
            add(&mut now, "refusals", "Requests that the gateway turned away");
        readings.refusals.for_each(|key, cause, count| {
            refusals.get_or_create(&[label("key", key), fixed("cause", cause)]).inc_by(count);
        });
        let warnings: Counters<2> =
            add(&mut now, "budget_warnings", "Keys and teams that have spent most of a budget");
        readings.budget_warnings.for_each(|name, kind, count| {
            warnings.get_or_create(&[fixed("kind", kind), label("name", name)]).inc_by(count);
        });
        let breakers: Family<Labels<1>, Gauge> =
            add(&mut now, "breaker_open", "Whether a target is taken out");
        // A wildcard has breakers for each of its names, and none of its own.
        let targets = routes.iter().flat_map(|route| route.client().upstreams());
        let targets = targets.filter(|target| !target.is_wildcard());
        for upstream in targets.clone() {
            breakers
                .get_or_create(&[label("target", upstream.name().as_str())])
                .set(upstream.is_taken_out().into());
        }
        let deployments: Family<Labels<2>, Gauge> =
            add(&mut now, "deployment_out", "Whether a deployment is taken out");
        for upstream in targets.flat_map(|target| target.deployments()) {
            if let Some(labels) = deployment_labels(upstream) {
                deployments.get_or_create(&labels).set(upstream.is_taken_out_of_any_work().into());
            }
        }
        let mut text = String::new();
        encode_registry(&mut text, &self.registry)?;
        encode(&mut text, &now)?;
        Ok(text)
    }

    pub(crate) fn began(&self, algorithm: &str) {
        self.in_flight.get_or_create(&[label("algorithm", algorithm)]).inc();
    }

    pub(crate) fn finished(&self, algorithm: &str, has_failed: bool, duration: Duration) {
        self.in_flight.get_or_create(&[label("algorithm", algorithm)]).dec();
        let labels = [label("algorithm", algorithm), success(has_failed)];
        self.runs.get_or_create(&labels).inc();
        self.run_duration.get_or_create(&labels).observe(milliseconds(duration));
    }

    pub(crate) fn responded(&self, status: u16, has_failed: bool) {
        // A stream that breaks has already sent its 200, but counts as an error.
        let status = if has_failed && status == 200 { 502 } else { status };
        self.responses.get_or_create(&[fixed("outcome", outcome(status))]).inc();
    }

    pub(crate) fn attempted(&self, status: Option<u16>, error: Option<&LlmError>) {
        self.attempts
            .get_or_create(&attempt_labels(status, error.map_or(200, LlmError::status)))
            .inc();
    }

    pub(crate) fn waited(&self, target: &str) {
        self.deployment_waits.get_or_create(&[label("target", target)]).inc();
    }

    fn spent(&self, model: &str, cost: f64) {
        self.cost.get_or_create(&[label("model", model)]).inc_by(cost);
    }

    pub(crate) fn checked(&self, result: &'static str) {
        self.checks.get_or_create(&[fixed("result", result)]).inc();
    }

    pub(crate) fn diagnosed(&self, diagnostic: &Diagnostic) {
        self.diagnostics
            .get_or_create(&[
                label("action", diagnostic.action.as_str()),
                fixed("feature", diagnostic.feature),
            ])
            .inc();
    }

    pub(crate) fn called(
        &self,
        request: &RequestFacts,
        call: &CallRecord,
        model: &str,
        since_request: Duration,
    ) {
        let has_failed = call.error.is_some();
        if let Some(labels) = deployment_labels(&call.upstream) {
            let tokens = call.billed_usage().with_iterations().total_tokens();
            self.deployment_tokens.get_or_create(&labels).inc_by(tokens);
            let [target, deployment] = labels;
            self.deployment_calls.get_or_create(&[target, deployment, success(has_failed)]).inc();
        }
        if was_abandoned(call) {
            if let Some(cost) = call.cost()
                && cost > 0.0
            {
                self.spent(model, cost);
            }
            return;
        }
        if request.streams(call)
            && let Some(wait) = call.first_content
        {
            self.first_token.get_or_create(&[label("model", model)]).observe(milliseconds(wait));
        }
        let algorithm = request.algorithm();
        let labels =
            [label("algorithm", algorithm), label("selected_model", model), success(has_failed)];
        self.llm_calls.get_or_create(&labels).inc();
        self.llm_call_duration.get_or_create(&labels).observe(milliseconds(call.duration));
        if call.retries > 0 && !has_failed {
            self.retry_recovered.inc();
        }
        if let Some(cost) = call.cost() {
            self.spent(model, cost);
        }
        if call.purpose == Purpose::Judgement {
            return;
        }
        let (model, used) = ([label("model", model)], Tokens::of(call));
        let counts = [
            used.prompt_tokens,
            used.cached_tokens,
            used.cache_creation_tokens,
            used.completion_tokens,
            used.reasoning_tokens,
        ];
        for (family, count) in self.tokens.iter().zip(counts).filter(|(_, count)| *count > 0) {
            family.get_or_create(&model).inc_by(count);
        }
        self.total_requests.inc();
        if has_failed {
            self.total_errors.inc();
            self.errors.get_or_create(&model).inc();
        } else {
            self.requests.get_or_create(&model).inc();
            self.call_latency.get_or_create(&model).observe(milliseconds(call.duration));
            self.total_latency.get_or_create(&model).observe(milliseconds(since_request));
        }
    }

    /// `model` and `judge` are the ids of the targets that `decision` names.
    pub(crate) fn decided(
        &self,
        decision: &Decision,
        model: &str,
        judge: Option<&str>,
        overhead: Duration,
    ) {
        let (algorithm, evidence) = (&*decision.algorithm, &decision.evidence);
        self.overhead
            .get_or_create(&[label("algorithm", algorithm)])
            .observe(milliseconds(overhead));
        self.decisions
            .get_or_create(&[label("algorithm", algorithm), label("selected_model", model)])
            .inc();
        if let ("stage_router", Some(source)) = (algorithm, evidence.text("source")) {
            self.stage_decisions
                .get_or_create(&[label("decision_source", source), label("target_name", model)])
                .inc();
            for (histogram, name) in self.stage_signals.iter().zip(STAGE_SIGNALS) {
                if let Some(value) = evidence.number(name) {
                    histogram.observe(value);
                }
            }
        }
        let failure = evidence.text("reason_code");
        if let (Some(verdict), Some(trigger)) = (evidence.text("verdict"), evidence.text("trigger"))
        {
            self.reviews
                .get_or_create(&[label("verdict", verdict), label("trigger", trigger)])
                .inc();
            if let Some(reason) = failure {
                self.consult_failures.get_or_create(&[label("reason", reason)]).inc();
            }
            self.discarded_turns.inc_by((verdict == "redo").into());
            for (kind, tokens) in discarded_tokens(evidence) {
                self.discarded_tokens.get_or_create(&[fixed("kind", kind)]).inc_by(tokens);
            }
        } else if let (Some(judge), Some(reason)) = (judge, failure) {
            self.fail_open
                .get_or_create(&[label("judge_model", judge), label("reason", reason)])
                .inc();
        }
    }
}

fn deployment_labels(upstream: &Upstream) -> Option<Labels<2>> {
    let deployment = label("deployment", upstream.deployment_name()?);
    Some([label("target", upstream.name().as_str()), deployment])
}

fn success(has_failed: bool) -> Label {
    fixed("outcome", if has_failed { "error" } else { "ok" })
}

fn outcome(status: u16) -> &'static str {
    match status {
        200..300 => "ok",
        499 => "client_disconnected",
        408 | 429 | 500.. => "retryable_error",
        _ => "other_error",
    }
}

/// `sent` is the provider's status, and `meant` is the one that its reply amounts to.
fn attempt_labels(sent: Option<u16>, meant: u16) -> Labels<2> {
    let code = match sent {
        Some(status) if NAMED_STATUSES.contains(&status) => status.to_string(),
        Some(status) => format!("{}xx", status / 100),
        None => "none".to_owned(),
    };
    [fixed("outcome", outcome(meant)), label("code", &code)]
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

fn histograms<const N: usize>(
    registry: &mut Registry,
    name: &str,
    help: &str,
    new: fn() -> Histogram,
) -> Histograms<N> {
    let family = Family::new_with_constructor(new);
    registry.register(name, help, family.clone());
    family
}
