//! Joins each route's algorithm to its targets.

use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, Once};

use switchyard_ledger::Prices;
use switchyard_libsy::Algorithm;
use switchyard_libsy::algorithms::{self, ConfigError, Configured, Eligibility};
use switchyard_llm_client::{LlmClient, Upstream};
use switchyard_protocol::ModelId;

use super::entries::{Entries, find};
use super::own_algorithms::{OwnTargets, OwnType, report};
use super::report::Mistakes;
use super::table::{Table, keys_of};
use super::{Loader, check, decisions, holdout};
use crate::route::{LowBudget, Route, RouteKeys, fill_stars};

/// An algorithm, and the names of the targets that it may call.
struct RouteParts {
    algorithm: Arc<dyn Algorithm>,
    answering: Vec<ModelId>,
    judges: Vec<ModelId>,
    routes_subagents: bool,
    /// The request headers that its conditions read.
    headers: Vec<String>,
    special_targets: Vec<ModelId>,
    eligibility: Option<Eligibility>,
}

/// The routes of `tables`, ordered by id.
pub(super) fn resolve(
    loader: &Loader,
    tables: &[Table<'_>],
    folder: &Path,
    targets: &Entries<Upstream>,
    prices: &Arc<Prices>,
    mistakes: &mut Mistakes,
) -> Vec<Arc<Route>> {
    let (mut routes, mut taken) = (Vec::new(), HashSet::new());
    for table in tables {
        if loader.is_before_training && table.text("type") == Some("learned") {
            continue;
        }
        let keys = table.read::<RouteKeys>(mistakes);
        if let Some(keys) = &keys {
            claim_names(table, keys, &mut taken, mistakes);
        }
        let parts = match table.text("type").and_then(|name| loader.algorithms.get(name)) {
            Some(own_type) => registered(table, own_type, targets, mistakes),
            None => built_in(table, folder, targets, mistakes),
        };
        let (Some(mut keys), Some(mut parts)) = (keys, parts) else { continue };
        check_direct(table, &keys, &parts, mistakes);
        if let Some(low) = &mut keys.low_budget {
            resolve_low_budget(table, low, &parts, mistakes);
        }
        if let Some(holdout) = &mut keys.holdout {
            let own = parts.answering.len();
            holdout::resolve(
                table,
                holdout,
                &*parts.algorithm,
                &mut parts.answering,
                targets,
                mistakes,
            );
            parts.special_targets.extend_from_slice(&parts.answering[own..]);
        }
        let (own, algorithm) = (keys.check.take(), &mut parts.algorithm);
        let check = check::resolve(loader, table, own, algorithm, folder, targets, mistakes);
        let mut client = client_of(loader, &parts, targets, keys.refuse_lossy);
        // No caller's text reaches this route's targets, and some servers answer to any name.
        if keys.id.matches('*').count() != 1 {
            match fill_stars(&client, "*", prices) {
                Ok(as_written) => client = as_written,
                Err(error) => mistakes.add(table.span.clone(), error.message(), None),
            }
        }
        check_forwarding(table, &client, &parts, mistakes);
        keys.eligibility = parts.eligibility;
        keys.special_targets = parts.special_targets;
        let mut route = Route::new(keys, parts.algorithm, client, loader.engine.clone());
        route.old_client_warning = parts.routes_subagents.then(|| Arc::new(Once::new()));
        route.headers = parts.headers;
        route.check = check.map(Arc::new);
        let route = route.with_wildcard(prices);
        check_stars(table, &route, mistakes);
        routes.push(Arc::new(route));
    }
    routes.sort_by(|a, b| a.id().cmp(b.id()));
    routes
}

fn client_of(
    loader: &Loader,
    parts: &RouteParts,
    targets: &Entries<Upstream>,
    refuse_lossy: bool,
) -> LlmClient {
    let upstreams = |names: &[ModelId]| {
        let found = names.iter().filter_map(|name| targets.get(name.as_str())?.clone());
        Vec::from_iter(found.map(|it| it.with_refuse_lossy(refuse_lossy)))
    };
    LlmClient::new(loader.engine.clone(), upstreams(&parts.answering))
        .with_judges(upstreams(&parts.judges))
}

fn check_forwarding(
    table: &Table<'_>,
    client: &LlmClient,
    parts: &RouteParts,
    mistakes: &mut Mistakes,
) {
    let families: HashSet<_> =
        client.deployments().filter_map(|it| it.provider().forwarded_family()).collect();
    if families.len() > 1 {
        let message =
            "this route would forward one caller's key to providers of different families";
        let hint = "give one of its clients an `api_key_env`".to_owned();
        mistakes.add(table.span.clone(), message, Some(hint));
    }
    if parts.eligibility.is_some() && !families.is_empty() {
        let message = "a route with `eligibility` cannot forward callers' keys, since labels say nothing of their accounts";
        let hint = "give its clients an `api_key_env`, in place of `forward_auth`".to_owned();
        mistakes.add(table.span_of(&["eligibility"]), message, Some(hint));
    }
}

fn claim_names(
    table: &Table<'_>,
    keys: &RouteKeys,
    taken: &mut HashSet<String>,
    mistakes: &mut Mistakes,
) {
    let aliases = keys.aliases.iter().map(|alias| ("aliases", alias));
    let direct = keys.direct.values().flatten().map(|name| ("direct", name));
    for (key, name) in [("id", &keys.id)].into_iter().chain(aliases).chain(direct) {
        if name.is_empty() || name.trim() != name {
            mistakes.add(
                table.span_of(&[key]),
                format!("`{key}` must not be empty, or start or end with a space"),
                None,
            );
        } else if !taken.insert(name.clone()) {
            let hint = "give each route an `id` and `aliases` of its own".to_owned();
            mistakes.add(
                table.span_of(&[key]),
                format!("the name `{name}` is used twice"),
                Some(hint),
            );
        }
    }
}

fn check_direct(table: &Table<'_>, keys: &RouteKeys, parts: &RouteParts, mistakes: &mut Mistakes) {
    for (target, names) in &keys.direct {
        let (span, known) = (table.span_of(&["direct", target]), parts.answering.iter());
        if !parts.answering.iter().any(|it| it.as_str() == target) {
            mistakes.unknown(
                span,
                "target in this route named",
                target,
                known.map(ModelId::as_str),
            );
        } else if names.first().is_none_or(|first| first.contains('*')) {
            let hint = format!("write `{target} = [\"{target}\"]`; a pattern may follow it");
            mistakes.add(span, "this list must start with a name, without `*`", Some(hint));
        }
    }
}

fn check_stars(table: &Table<'_>, route: &Route, mistakes: &mut Mistakes) {
    for target in route.client().upstreams() {
        let name = target.name().as_str();
        let has_several = |it: &Upstream| it.config().id.as_str().matches('*').count() > 1;
        if route.id().matches('*').count() == 1 && target.deployments().any(has_several) {
            let message = format!("the `id` of the target `{name}` may hold only one star");
            mistakes.add(table.span_of(&["id"]), message, None);
        } else if target.is_wildcard() && route.keys.direct.contains_key(name) {
            let message =
                format!("`{name}` has a star in its `id`, so no one name can stand for it");
            let hint = "give it a route of its own, with a star in the `id`".to_owned();
            mistakes.add(table.span_of(&["direct", name]), message, Some(hint));
        }
    }
}

fn resolve_low_budget(
    table: &Table<'_>,
    low: &mut LowBudget,
    RouteParts { algorithm, answering, .. }: &RouteParts,
    mistakes: &mut Mistakes,
) {
    let span = |key| table.span_of(&["low_budget", key]);
    if !(0.0..=1.0).contains(&low.below) {
        let hint = "0.2 moves a key once a fifth of its budget is left".to_owned();
        mistakes.add(span("below"), "`below` must be from 0 to 1", Some(hint));
    }
    if low.target.is_none() {
        low.target = algorithm.efficient_target().map(ModelId::to_string);
    }
    match &low.target {
        Some(name) if answering.iter().any(|target| target.as_str() == name) => {}
        Some(name) => {
            let known = answering.iter().map(ModelId::as_str);
            mistakes.unknown(span("target"), "target in this route named", name, known);
        }
        None => {
            let hint = "name one of its targets in `low_budget.target`".to_owned();
            mistakes.add(span("target"), "this route has no efficient target", Some(hint));
        }
    }
}

fn built_in(
    table: &Table<'_>,
    folder: &Path,
    targets: &Entries<Upstream>,
    mistakes: &mut Mistakes,
) -> Option<RouteParts> {
    let host_keys = keys_of::<RouteKeys>();
    let host_keys: Vec<_> = host_keys.iter().map(String::as_str).collect();
    let configured = algorithms::from_table_in(folder, table.deserializer(), &host_keys);
    parts_of(configured, table, targets, mistakes)
}

fn parts_of(
    configured: Result<Configured, ConfigError>,
    table: &Table<'_>,
    targets: &Entries<Upstream>,
    mistakes: &mut Mistakes,
) -> Option<RouteParts> {
    let configured = configured.map_err(|errors| report(&errors, table, mistakes)).ok()?;
    for mention in configured.mentions() {
        let span = table.span_of(&mention.path);
        if let Some(target) = find(targets, "target", mention.target.as_str(), span, mistakes) {
            decisions::check_kind(table, mention, &target, mistakes);
        }
    }
    Some(RouteParts {
        algorithm: configured.algorithm().clone(),
        answering: configured.answer_targets(),
        judges: configured.judges(),
        routes_subagents: configured.routes_subagents(),
        headers: configured.headers().to_vec(),
        special_targets: configured.special_targets().to_vec(),
        eligibility: configured.eligibility().cloned(),
    })
}

fn registered(
    table: &Table<'_>,
    own_type: &OwnType,
    targets: &Entries<Upstream>,
    mistakes: &mut Mistakes,
) -> Option<RouteParts> {
    let OwnTargets { targets: names, judges } = table.read(mistakes)?;
    for (key, list) in [("targets", &names), ("judges", &judges)] {
        for name in list {
            let found = find(targets, "target", name, table.span_of(&[key]), mistakes);
            if key == "targets" && found.is_some_and(|target| target.is_decision_model()) {
                let message = format!("`{name}` is a decision model, which writes no answers");
                mistakes.add(
                    table.span_of(&[key]),
                    message,
                    Some("list it in `judges`".to_owned()),
                );
            }
        }
    }
    let configured =
        algorithms::with_conditions(own_type.build(table, mistakes)?, table.deserializer());
    let mut parts = parts_of(configured, table, targets, mistakes)?;
    let own: Vec<_> = names.into_iter().map(ModelId::from).collect();
    parts.answering.retain(|target| !own.contains(target));
    parts.special_targets.retain(|target| !own.contains(target));
    parts.answering.splice(..0, own);
    parts.judges = judges.into_iter().map(ModelId::from).collect();
    parts.judges.retain(|judge| !parts.answering.contains(judge));
    Some(parts)
}
