//! The totals behind `/v1/stats`, since the start or the last reset.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;
use std::time::Duration;

use serde_json::{Map, Value, json};
use switchyard_libsy::{Decision, Purpose};
use switchyard_llm_client::CallRecord;
use switchyard_protocol::{ErrorKind, LlmError, ModelId};

use super::tokens::Tokens;
use super::{STAGE_SIGNALS, discarded_tokens, milliseconds};
use crate::request_facts::was_abandoned;
use crate::sync::lock;

const SAMPLES: usize = 10_000;

#[derive(Default)]
pub(crate) struct Stats(Mutex<Totals>);

#[derive(Clone, Default)]
struct Totals {
    answers: BTreeMap<ModelId, Model>,
    judgements: BTreeMap<ModelId, Model>,
    /// The prompts of calls that were left before any content, which are in no model's figures.
    abandoned: Spend,
    overhead: Latency,
    overflow_fallbacks: u64,
    other_fallbacks: u64,
    /// The failed calls that a fallback then answered.
    recovered_calls: u64,
    stage: Stage,
    advisor: Advisor,
}

#[derive(Clone, Default)]
struct Model {
    calls: u64,
    errors: u64,
    tokens: Tokens,
    spend: Spend,
    largest_prompt: u64,
    call_latency: Latency,
    total_latency: Latency,
}

#[derive(Clone, Copy, Default)]
struct Spend {
    /// Of the calls that have a price.
    dollars: Option<f64>,
    unpriced_calls: u64,
    estimated_calls: u64,
}

#[derive(Clone, Default)]
struct Latency {
    count: u64,
    total: f64,
    range: Option<(f64, f64)>,
    recent: VecDeque<f32>,
}

/// Counts by one name and then another.
type Breakdown = BTreeMap<String, BTreeMap<String, u64>>;

#[derive(Clone, Default)]
struct Stage {
    decisions: Breakdown,
    /// The count and the sum of each of `STAGE_SIGNALS`.
    signals: [(u64, f64); STAGE_SIGNALS.len()],
}

#[derive(Clone, Default)]
struct Advisor {
    reviews: Breakdown,
    failures: BTreeMap<String, u64>,
    discarded_turns: u64,
    discarded_tokens: BTreeMap<&'static str, u64>,
}

impl Stats {
    pub(crate) fn reset(&self) {
        *lock(&self.0) = Totals::default();
    }

    pub(crate) fn called(&self, call: &CallRecord, model: &str, since_request: Duration) {
        if was_abandoned(call) {
            if let Some(cost) = call.cost()
                && cost > 0.0
            {
                lock(&self.0).abandoned.add(Spend { dollars: Some(cost), ..Spend::default() });
            }
            return;
        }
        let (mut totals, tokens) = (lock(&self.0), Tokens::of(call));
        let models = if call.purpose == Purpose::Judgement {
            &mut totals.judgements
        } else {
            &mut totals.answers
        };
        let model = models.entry(model.into()).or_default();
        model.tokens.add(tokens);
        model.spend.add(Spend::of(call, tokens));
        model.largest_prompt =
            model.largest_prompt.max(call.usage.and_then(|it| it.input_tokens).unwrap_or(0));
        if call.error.is_some() {
            model.errors += 1;
        } else {
            model.calls += 1;
            model.call_latency.add(call.duration);
            model.total_latency.add(since_request);
        }
    }

    pub(crate) fn fell_back(&self, error: &LlmError) {
        let mut totals = lock(&self.0);
        match error.kind() {
            ErrorKind::ContextOverflow => totals.overflow_fallbacks += 1,
            _ => totals.other_fallbacks += 1,
        }
    }

    pub(crate) fn recovered(&self, failed_calls: u32) {
        if failed_calls > 0 {
            lock(&self.0).recovered_calls += u64::from(failed_calls);
        }
    }

    pub(crate) fn recovered_calls(&self) -> u64 {
        lock(&self.0).recovered_calls
    }

    pub(crate) fn decided(&self, decision: &Decision, model: &str, overhead: Duration) {
        let (mut totals, evidence) = (lock(&self.0), &decision.evidence);
        totals.overhead.add(overhead);
        if let ("stage_router", Some(source)) = (&*decision.algorithm, evidence.text("source")) {
            count(&mut totals.stage.decisions, source, model);
            for ((count, sum), name) in totals.stage.signals.iter_mut().zip(STAGE_SIGNALS) {
                if let Some(value) = evidence.number(name) {
                    (*count, *sum) = (*count + 1, *sum + value);
                }
            }
        }
        if let (Some(verdict), Some(trigger)) = (evidence.text("verdict"), evidence.text("trigger"))
        {
            let advisor = &mut totals.advisor;
            count(&mut advisor.reviews, verdict, trigger);
            if let Some(reason) = evidence.text("reason_code") {
                *advisor.failures.entry(reason.to_owned()).or_default() += 1;
            }
            advisor.discarded_turns += u64::from(verdict == "redo");
            for (kind, tokens) in discarded_tokens(evidence) {
                let total = advisor.discarded_tokens.entry(kind).or_default();
                *total = total.saturating_add(tokens);
            }
        }
    }

    pub(crate) fn report(&self) -> Value {
        // Sorting for percentiles is too slow to do under the lock.
        let totals = lock(&self.0).clone();
        let mut report = group(&totals.answers);
        // Unlike the tokens beside it, the top total is of judges too.
        let mut total = Spend::sum(totals.answers.values().chain(totals.judgements.values()));
        total.add(totals.abandoned);
        total.write("total_cost_usd", &mut report);
        report["classifier"] = group(&totals.judgements);
        Spend::sum(totals.judgements.values()).write("total_cost_usd", &mut report["classifier"]);
        report["routing_overhead"] = totals.overhead.report();
        report["routing_fallbacks"] = json!({"context_window": totals.overflow_fallbacks, "unavailable": totals.other_fallbacks});
        report["algorithm_stats"] = json!({});
        if !totals.stage.decisions.is_empty() {
            report["algorithm_stats"]["stage_router"] = totals.stage.report();
        }
        if !totals.advisor.reviews.is_empty() {
            report["algorithm_stats"]["advisor_gate"] = json!({
                "reviews": breakdown(&totals.advisor.reviews, "by_trigger"),
                "consult_failures": totals.advisor.failures,
                "discarded": {"turns": totals.advisor.discarded_turns, "tokens": totals.advisor.discarded_tokens},
            });
        }
        report
    }
}

impl Spend {
    fn of(call: &CallRecord, tokens: Tokens) -> Self {
        let cost = call.cost();
        // A model may have run, and failed before any content.
        let is_billed = call.first_content.is_some() || tokens.total() > 0 || cost > Some(0.0);
        Self {
            dollars: if is_billed { cost } else { None },
            unpriced_calls: (is_billed && cost.is_none()).into(),
            estimated_calls: call.is_estimated().into(),
        }
    }

    fn sum<'a>(models: impl Iterator<Item = &'a Model>) -> Self {
        let mut sum = Self::default();
        for model in models {
            sum.add(model.spend);
        }
        sum
    }

    fn add(&mut self, more: Self) {
        self.dollars = self.dollars.into_iter().chain(more.dollars).reduce(|a, b| a + b);
        self.unpriced_calls += more.unpriced_calls;
        self.estimated_calls += more.estimated_calls;
    }

    fn write(&self, key: &str, report: &mut Value) {
        let dollars = self.dollars.or((self.unpriced_calls == 0).then_some(0.0));
        report[key] = dollars.map(|dollars| rounded(dollars, 10)).into();
        report["unpriced_calls"] = self.unpriced_calls.into();
        report["estimated_calls"] = self.estimated_calls.into();
    }
}

impl Latency {
    fn add(&mut self, duration: Duration) {
        let sample = milliseconds(duration);
        let (least, most) = self.range.unwrap_or((sample, sample));
        (self.count, self.total) = (self.count + 1, self.total + sample);
        self.range = Some((least.min(sample), most.max(sample)));
        if self.recent.len() == SAMPLES {
            self.recent.pop_front();
        }
        self.recent.push_back(sample as f32);
    }

    fn report(&self) -> Value {
        let mut sorted = Vec::from(self.recent.clone());
        sorted.sort_by(f32::total_cmp);
        let percentile = |percent: usize| {
            sorted.get(sorted.len() * percent / 100).map_or(0.0, |sample| f64::from(*sample))
        };
        let (least, most) = self.range.unwrap_or_default();
        json!({
            "count": self.count,
            "total_ms": rounded(self.total, 2),
            "min_ms": rounded(least, 2),
            "max_ms": rounded(most, 2),
            "avg_ms": share(self.total, self.count, 2),
            "p50_ms": rounded(percentile(50), 2),
            "p99_ms": rounded(percentile(99), 2),
        })
    }
}

impl Stage {
    fn report(&self) -> Value {
        let mut scoring = json!({"dimensions": {}});
        for ((count, sum), name) in self.signals.iter().zip(STAGE_SIGNALS) {
            let parent = if matches!(name, "probability" | "confidence") {
                &mut scoring
            } else {
                &mut scoring["dimensions"]
            };
            parent[name] = json!({"count": count, "mean": share(*sum, *count, 4)});
        }
        json!({"routing_decisions": breakdown(&self.decisions, "targets"), "scoring": scoring})
    }
}

fn group(models: &BTreeMap<ModelId, Model>) -> Value {
    let (mut calls, mut errors, mut all) = (0, 0, Tokens::default());
    for model in models.values() {
        (calls, errors) = (calls + model.calls, errors + model.errors);
        all.add(model.tokens);
    }
    let describe = |(id, model): (&ModelId, &Model)| {
        let tokens = model.tokens;
        let mut entry = json!(tokens);
        model.spend.write("cost_usd", &mut entry);
        entry["calls"] = model.calls.into();
        entry["errors"] = model.errors.into();
        entry["total_tokens"] = tokens.total().into();
        entry["max_observed_context_tokens"] = model.largest_prompt.into();
        entry["request_pct"] = share(100.0 * model.calls as f64, calls, 2).into();
        entry["token_pct"] = share(100.0 * tokens.total() as f64, all.total(), 2).into();
        entry["avg_prompt_tokens"] = share(tokens.prompt_tokens as f64, model.calls, 2).into();
        entry["avg_completion_tokens"] =
            share(tokens.completion_tokens as f64, model.calls, 2).into();
        entry["cache_hit_rate"] =
            share(tokens.cached_tokens as f64, tokens.prompt_tokens, 4).into();
        entry["model_call_latency"] = model.call_latency.report();
        entry["total_latency"] = model.total_latency.report();
        (id.to_string(), entry)
    };
    json!({
        "total_requests": calls + errors,
        "total_errors": errors,
        "total_tokens": {
            "prompt": all.prompt_tokens,
            "completion": all.completion_tokens,
            "cached": all.cached_tokens,
            "cache_creation": all.cache_creation_tokens,
            "reasoning": all.reasoning_tokens,
            "total": all.total(),
        },
        "models": models.iter().map(describe).collect::<Map<_, _>>(),
    })
}

fn count(counts: &mut Breakdown, outer: &str, inner: &str) {
    *counts.entry(outer.to_owned()).or_default().entry(inner.to_owned()).or_default() += 1;
}

fn breakdown(counts: &Breakdown, parts_key: &str) -> Map<String, Value> {
    let entry = |parts: &BTreeMap<String, u64>| json!({"total": parts.values().sum::<u64>(), parts_key: parts});
    counts.iter().map(|(name, parts)| (name.clone(), entry(parts))).collect()
}

fn share(part: f64, whole: u64, decimals: i32) -> f64 {
    if whole == 0 { 0.0 } else { rounded(part / whole as f64, decimals) }
}

fn rounded(value: f64, decimals: i32) -> f64 {
    (value * 10_f64.powi(decimals)).round() / 10_f64.powi(decimals)
}
