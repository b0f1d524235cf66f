//! `switchyard check`.

mod conversation;
mod online;

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use switchyard_server::{Config, ConfigReport};
use tracing::Level;

use crate::budget::BudgetFlag;
use crate::pipe::{allow_closed, print_line};
use crate::source::{FileOrSource, route_ids};
use crate::{pipe, process};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Also try each model as an agent would, and the store, and say what is wrong with them
    #[arg(long)]
    online: bool,
    /// How long a model may take to load, and then for each answer
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = humantime::parse_duration, requires = "online")]
    timeout: Duration,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    budget: BudgetFlag,
    #[command(flatten)]
    source: FileOrSource,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    process::run(Level::ERROR, check(args))
}

async fn check(args: Args) -> anyhow::Result<()> {
    let (source, loader) = (args.source.into_source(), args.budget.loader());
    let loaded = match args.online {
        true => source.load_online(loader, args.timeout),
        false => source.load_without_asking(loader),
    };
    let config = match loaded {
        Err(error) if args.json => {
            let mistakes = match error.downcast_ref::<ConfigReport>() {
                Some(report) => json!(report),
                None => json!([mistake(&error)]),
            };
            let report = json!({"ok": false, "mistakes": mistakes, "routes": [], "targets": []});
            print_line(report)?;
            return Err(error);
        }
        loaded => loaded?,
    };
    warn_of_unfilled_stars(&config);
    args.budget.warn_of_zero();
    if !args.json {
        confirm(&config)?;
    }
    let checks = if args.online { online::try_all(&config, args.timeout).await } else { vec![] };
    let store = if args.online { config.try_store().await } else { Ok(()) };
    let store =
        store.context("the `[store]` cannot be used; check its server, address and password");
    let warning = if args.online && store.is_ok() { config.eviction_warning().await } else { None };
    let failed = checks.iter().filter(|check| check.has_failed()).count();
    if args.json {
        let routes = route_ids(&config);
        let mistakes = Vec::from_iter(store.as_ref().err().map(mistake));
        let ok = failed == 0 && mistakes.is_empty();
        let mut report =
            json!({"ok": ok, "mistakes": mistakes, "routes": routes, "targets": checks});
        if let Some(warning) = warning {
            report["warnings"] = json!([warning]);
        }
        print_line(report)?;
    } else {
        for check in &checks {
            allow_closed(writeln!(anstream::stdout(), "{check}"))?;
        }
        if let Some(warning) = warning {
            print_line(format_args!("warning: {warning}"))?;
        }
    }
    ensure!(failed == 0, "{failed} of {} targets failed", checks.len());
    store
}

/// Only a server that answers to any name can serve such a target.
fn warn_of_unfilled_stars(config: &Config) {
    for route in config.routes().iter().filter(|route| !route.is_wildcard()) {
        for upstream in route.client().deployments() {
            let (model, id) = (upstream.config().id.as_str(), route.id());
            if model.contains('*') {
                pipe::tell(format!(
                    "warning: the route `{id}` asks its provider for the model `{model}`, star included; to send on a caller's model, put one star in the route's `id`, as in `openai/*`"
                ));
            }
        }
    }
}

fn mistake(error: &anyhow::Error) -> Value {
    json!({"message": format!("{error:#}")})
}

pub(crate) fn confirm(config: &Config) -> anyhow::Result<()> {
    print_line(format_args!("server OK: {}", route_ids(config).join(", ")))
}
