//! Prints decisions, and their totals.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde_json::json;
use switchyard_libsy::{Decision, EvidenceValue};
use switchyard_protocol::ModelId;
use switchyard_server::{Route, RouteCheck};

use super::Outcome;
use crate::printable;
use crate::show::{padding, percent};

pub(super) struct Report<W> {
    out: W,
    as_json: bool,
    by_turn: bool,
    conversations: usize,
    /// Within the current conversation.
    turn: usize,
    last_model: Option<ModelId>,
    switches: usize,
    turns_by_model: BTreeMap<ModelId, usize>,
}

impl<W: Write> Report<W> {
    pub(super) fn new(out: W, as_json: bool, by_turn: bool) -> Self {
        Self {
            out,
            as_json,
            by_turn,
            conversations: 0,
            turn: 0,
            last_model: None,
            switches: 0,
            turns_by_model: BTreeMap::new(),
        }
    }

    pub(super) fn begin_conversation(&mut self) {
        (self.conversations, self.turn, self.last_model) = (self.conversations + 1, 0, None);
    }

    pub(super) fn add(&mut self, route: &Route, outcome: &Outcome) -> io::Result<()> {
        self.turn += 1;
        if let Some(Decision { model, .. }) = &outcome.decision {
            *self.turns_by_model.entry(model.clone()).or_default() += 1;
            let last = self.last_model.replace(model.clone());
            self.switches += usize::from(last.is_some_and(|last| last != *model));
        }
        if self.as_json {
            let mut line = json!({
                "request": self.conversations,
                "turn": self.by_turn.then_some(self.turn),
                "route": route.id(),
                "decision": outcome.decision,
                "not_called": outcome.not_called,
            });
            if let Some((share, target)) = route.holdout() {
                line["holdout"] = json!({"share": share, "target": target});
            }
            if !outcome.deployments.is_empty() {
                line["deployments"] = json!(outcome.deployments);
            }
            return writeln!(self.out, "{}", printable::json_text(&line.to_string()));
        }
        let turn = if self.by_turn { format!(", turn {}", self.turn) } else { String::new() };
        let (request, algorithm) = (self.conversations, route.algorithm().name());
        let id = printable::line(route.id());
        writeln!(self.out, "Request {request}{turn}, route {id} ({algorithm})")?;
        for (label, text) in rows(route, outcome).iter().filter(|(_, text)| !text.is_empty()) {
            writeln!(self.out, "  {label:<10} {}", printable::line(text))?;
        }
        writeln!(self.out)
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        if self.as_json || !self.by_turn {
            return Ok(());
        }
        let total: usize = self.turns_by_model.values().sum();
        writeln!(self.out, "Turns decided: {total}")?;
        for (model, turns) in &self.turns_by_model {
            let share = percent(*turns as f64 / total as f64);
            let model = printable::line(model.as_str());
            writeln!(self.out, "  {model}{} {turns} ({share})", padding(&model, 10))?;
        }
        let each = self.switches as f64 / self.conversations as f64;
        writeln!(self.out, "Switches: {} ({each:.2} for each conversation)", self.switches)
    }
}

fn rows(route: &Route, outcome: &Outcome) -> Vec<(&'static str, String)> {
    let named = |targets: &[ModelId]| {
        let names = targets.iter().map(|target| match route.client().upstream(target) {
            Some(upstream) => format!("{target} ({})", upstream.config().id),
            None => target.to_string(),
        });
        names.collect::<Vec<_>>().join(", ")
    };
    let mut rows = match &outcome.decision {
        Some(decision) => vec![
            ("model", named(std::slice::from_ref(&decision.model))),
            ("deployment", outcome.deployments.join(", then ")),
            ("fallbacks", named(&decision.fallbacks)),
            match outcome.not_called.is_empty() {
                true => ("reason", decision.reason.to_string()),
                false => ("reason", "this is what the route does without a verdict".into()),
            },
            ("rule", decision.evidence.text("source").unwrap_or_default().to_owned()),
            ("evidence", evidence(decision)),
        ],
        None if outcome.not_called.is_empty() => vec![("model", "none: the route answers".into())],
        None if route.algorithm().name() == "checked" => {
            let tried = named(&outcome.not_called);
            vec![("model", format!("{tried} if its reply passes, and otherwise the next target"))]
        }
        None => vec![("model", "undecided: the route reads a draft first".into())],
    };
    rows.extend(route.check().map(|check| ("check", describe_check(check, outcome))));
    if let Some((share, target)) = route.holdout() {
        let share = percent(share);
        let note = format!(
            "not applied here; it gives {share} of conversations to {target}, and all of them if routing is stopped"
        );
        rows.push(("holdout", note));
    }
    if !outcome.not_called.is_empty() {
        rows.push(("not called", named(&outcome.not_called) + "; `--call-judges` allows it"));
    }
    rows
}

fn describe_check(check: &RouteCheck, outcome: &Outcome) -> String {
    let name = check.name();
    let found = outcome.decision.as_ref().and_then(|decision| decision.evidence.text("check"));
    match (check.escalates_to(), found) {
        (Some(capable), _) => format!(
            "`{name}` is not run here; if the efficient target ends a turn with changes that fail it, {capable} takes over"
        ),
        (None, Some("passed" | "failed" | "broken")) => format!("`{name}`"),
        (None, _) => format!(
            "`{name}` was not run; if a reply that ends the turn fails it, the next target takes over"
        ),
    }
}

fn evidence(decision: &Decision) -> String {
    let pieces = decision.evidence.iter().filter(|(name, _)| *name != "source");
    let pieces = pieces.map(|(name, value)| match value {
        EvidenceValue::Text(text) => format!("{name}={text}"),
        EvidenceValue::Number(number) => format!("{name}={}", (number * 1000.0).round() / 1000.0),
        _ => format!("{name}={}", json!(value)),
    });
    pieces.collect::<Vec<_>>().join(" ")
}
