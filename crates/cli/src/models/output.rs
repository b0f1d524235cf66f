//! How `switchyard models` shows what it found.

use std::num::NonZeroU64;

use serde_json::json;
use switchyard_catalog::{Catalog, Origin, Price, Sourced};
use switchyard_protocol::Effort;

use super::search::Found;
use crate::printable;
use crate::show::{Align, counted, exact_dollars, grouped, table, trimmed};

const UNKNOWN: &str = "unknown";

pub(super) fn json(catalog: &Catalog, found: &Found) -> String {
    let lists = catalog.lists().map(|(origin, list)| {
        let models = list.names().len();
        json!({"origin": origin, "source": list.source(), "date": list.date(), "models": models})
    });
    let models = found.models.iter().map(|(name, Sourced { entry, facts, origins, .. })| {
        json!({"name": name, "entry": entry, "facts": facts, "origins": origins})
    });
    format!("{:#}", json!({"models": Vec::from_iter(models), "lists": Vec::from_iter(lists)}))
}

pub(super) fn text(catalog: &Catalog, found: &Found) -> String {
    let mut lines = Vec::new();
    if found.is_whole_name {
        for (name, sourced) in &found.models {
            let is_entry = *name == sourced.entry;
            lines.push(if is_entry {
                name.clone()
            } else {
                format!("{name}, as {}", sourced.entry)
            });
            lines
                .extend(table(&facts(sourced), Align::Left).iter().map(|line| format!("  {line}")));
            lines.push(String::new());
        }
    } else {
        lines = overview(&found.models);
        lines.push(String::new());
    }
    lines.push("Prices are in dollars for a million tokens.".into());
    for (origin, list) in catalog.lists() {
        let whose = if origin == Origin::UserCopy { "Your copy" } else { "The public list" };
        let (models, date) = (counted(list.names().len() as u64, "model"), list.date());
        let line = format!("{whose} has {models}, as of {date}, from {}.", list.source());
        lines.push(printable::line(&line));
    }
    lines.join("\n")
}

fn overview(models: &[(String, Sourced)]) -> Vec<String> {
    let mut rows = vec![["MODEL", "WINDOW", "REPLY", "INPUT", "OUTPUT"].map(String::from)];
    for (name, Sourced { facts, .. }) in models {
        let [window, reply] =
            [facts.context_window, facts.max_output_tokens].map(|it| it.map(tokens));
        let (input, output) =
            facts.price.map(|it| (exact_dollars(it.input), exact_dollars(it.output))).unzip();
        let cells = [Some(name.clone()), window, reply, input, output];
        rows.push(cells.map(|cell| cell.unwrap_or_else(|| UNKNOWN.into())));
    }
    table(&rows, Align::Right)
}

/// A row for each fact: what it is of, its value and its origin.
fn facts(sourced: &Sourced) -> Vec<[String; 3]> {
    let Sourced { facts, origins, .. } = sourced;
    let row = |label: &str, field: &str, value: Option<String>| {
        let origin = origins.get(field).or_else(|| origins.get(field.split_once('.')?.0));
        let origin = match origin {
            _ if value.is_none() => "",
            Some(Origin::UserCopy) => "your copy",
            Some(Origin::Correction) => "our correction",
            Some(_) => "public list",
            None => "",
        };
        [label.to_owned(), value.unwrap_or_else(|| UNKNOWN.into()), origin.to_owned()]
    };
    let flag = |it: Option<bool>| it.map(|it| if it { "yes" } else { "no" }.to_owned());
    let lifetime = facts.cache_lifetime().map(|it| humantime::format_duration(it).to_string());
    let mut rows = vec![
        row("Context window", "context_window", facts.context_window.map(tokens)),
        row("Output limit", "max_output_tokens", facts.max_output_tokens.map(tokens)),
        row("Reasoning", "reasoning", flag(facts.reasoning)),
    ];
    let some_efforts = [
        ("Efforts", "efforts", &facts.efforts),
        ("Efforts include", "accepted_efforts", &facts.accepted_efforts),
        ("Efforts refused", "refused_efforts", &facts.refused_efforts),
    ];
    for (label, field, efforts) in some_efforts {
        if let Some(efforts) = efforts.as_ref().filter(|efforts| !efforts.is_empty()) {
            let names: Vec<_> = efforts.iter().map(Effort::as_str).collect();
            rows.push(row(label, field, Some(names.join(", "))));
        }
    }
    // Few models have these listed, so they are shown only where they are known.
    for (label, field, value) in [
        ("Adaptive thinking", "adaptive_thinking", facts.adaptive_thinking),
        ("Sampling settings", "sampling", facts.sampling),
        ("Forced tool calls", "forced_tools", facts.forced_tools),
    ] {
        rows.extend(value.map(|_| row(label, field, flag(value))));
    }
    rows.extend([
        row("Tools", "tools", flag(facts.tools)),
        row("Images", "images", flag(facts.images)),
        row("PDFs", "pdf", flag(facts.pdf)),
        row("Audio", "audio", flag(facts.audio)),
        row("Cache lifetime", "cache_lifetime_seconds", lifetime),
    ]);
    let Some(price) = facts.price else {
        rows.push(row("Price", "price", None));
        return rows;
    };
    for (label, part, value) in price_parts(&price) {
        rows.extend(value.is_some().then(|| row(label, &format!("price.{part}"), value)));
    }
    rows
}

fn price_parts(price: &Price) -> Vec<(&'static str, &'static str, Option<String>)> {
    let times = |factor: f64| format!("{} times the price", trimmed(factor));
    let mut parts = vec![
        ("Input", "input", Some(exact_dollars(price.input))),
        ("Output", "output", Some(exact_dollars(price.output))),
        ("Cached input", "cached_input", price.cached_input.map(exact_dollars)),
        ("Cache write", "cache_write", price.cache_write.map(exact_dollars)),
        ("Long cache write", "long_cache_write", price.long_cache_write.map(exact_dollars)),
        ("Fast or priority", "fast_factor", price.fast_factor.map(times)),
        ("Fast, cached input", "fast_cached_factor", price.fast_cached_factor.map(times)),
        ("Ultrafast", "ultrafast_factor", price.ultrafast_factor.map(times)),
        ("Flex", "flex_factor", price.flex_factor.map(times)),
        ("Flex, cached input", "flex_cached_factor", price.flex_cached_factor.map(times)),
        ("Within a region", "regional_factor", price.regional_factor.map(times)),
        ("1,000 web searches", "web_search", price.web_search.map(exact_dollars)),
    ];
    for (part, step) in [
        ("long_prompt", price.long_prompt),
        ("longer_prompt", price.longer_prompt),
        ("longest_prompt", price.longest_prompt),
    ] {
        let Some(step) = step else { continue };
        let input = exact_dollars(price.input * step.input_factor);
        let output = exact_dollars(price.output * step.output_factor);
        let value = format!("{input} in, {output} out, above {}", grouped(step.above));
        parts.push(("Long prompt", part, Some(value)));
    }
    if let Some(off_peak) = price.off_peak {
        let hours = |hours: String| (!hours.is_empty()).then(|| format!("{hours} UTC"));
        parts.extend([
            ("Off-peak", "off_peak", Some(times(off_peak.factor))),
            ("Off-peak, weekdays", "off_peak", hours(off_peak.weekdays.to_string())),
            ("Off-peak, weekends", "off_peak", hours(off_peak.weekends.to_string())),
        ]);
    }
    parts
}

fn tokens(count: NonZeroU64) -> String {
    grouped(count.get())
}
