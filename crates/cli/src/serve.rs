//! `switchyard serve`.

use std::io::{Write, stderr, stdout};
use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use futures_util::future::maybe_done;
use switchyard_catalog::PricingFile;
use switchyard_server::capture::Keep;
use switchyard_server::{Config, Gateway, Loader, RoutingLog, TraceExporter};
use tracing::Level;

use crate::budget::BudgetFlag;
use crate::capture::{self, Capture};
use crate::findings::{self, WindowNeed};
use crate::process::LogFormat;
use crate::reload::Watcher;
use crate::source::{FileOrSource, LOADING_TIME, Source};
use crate::{check, ledger, lines, process};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The address to listen on
    #[arg(long, value_name = "IP", default_value_t = Ipv4Addr::LOCALHOST.into())]
    host: IpAddr,
    /// The port to listen on. 0 takes a free one
    #[arg(short, long, default_value_t = process::DEFAULT_PORT)]
    port: u16,
    /// How many connections may wait to be accepted
    #[arg(long, value_name = "N", default_value_t = process::DEFAULT_BACKLOG)]
    backlog: u32,
    /// How long open requests may go on after SIGTERM or Ctrl-C
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = humantime::parse_duration)]
    shutdown_timeout: Duration,
    /// How long to go on serving after SIGTERM, with `/ready` failing, before the port closes
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = humantime::parse_duration)]
    drain_delay: Duration,
    /// Check the config and exit, as `check` does
    #[arg(long)]
    dry_run: bool,
    /// Ask the servers that flags name for their models' windows and abilities, before serving
    #[arg(long, conflicts_with_all = ["file", "config", "dry_run"])]
    online: bool,
    /// Append a JSON line to this file for each model call
    #[arg(long, value_name = "FILE")]
    routing_log_file: Option<PathBuf>,
    /// Price models by this JSON file, unless their targets state a `price`. It is read once
    #[arg(long, value_name = "FILE")]
    pricing_file: Option<PathBuf>,
    /// Keep the last exchanges, for `switchyard inspect` [default: off]
    #[arg(long, value_enum, value_name = "WHICH", ignore_case = true)]
    capture: Option<Capture>,
    /// How to write the log's lines
    #[arg(long, value_enum, value_name = "FORMAT", default_value_t, ignore_case = true)]
    log_format: LogFormat,
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    #[command(flatten)]
    budget: BudgetFlag,
    #[command(flatten)]
    source: FileOrSource,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let mut loader = args.budget.loader();
    if let Some(path) = &args.pricing_file {
        let file = PricingFile::parse(&lines::read_text(path, lines::MAX_FILE_MIB)?);
        let unusable = |cause| anyhow!("cannot use the pricing file {}: {cause}", path.display());
        loader = loader.with_pricing_file(file.map_err(unusable)?);
    }
    if args.dry_run {
        args.budget.warn_of_zero();
        check::confirm(&args.source.into_source().load_without_asking(loader)?)
    } else {
        process::run_with_log(args.log_format, stderr(), Level::INFO, serve(args, loader))
    }
}

async fn serve(args: Args, loader: Loader) -> anyhow::Result<()> {
    let source = args.source.into_source();
    let watcher = source.config.as_deref().map(Watcher::new);
    let gateway = ledger::lasting_gateway(load(&source, loader, args.online)?);
    if !args.host.is_loopback()
        && let Some(route) = gateway.config().route_with_barred_command()
    {
        bail!(
            "the route `{route}` runs a command, and {} can be reached from beyond loopback; listen on 127.0.0.1, or give a key that may use the route `allow_commands = true`",
            args.host
        );
    }
    if let Some(warning) = args.budget.warning() {
        tracing::warn!("{warning}");
    }
    let open = |path: &PathBuf| {
        RoutingLog::open(path)
            .with_context(|| format!("cannot open the routing log {}", path.display()))
    };
    let routing_log = args.routing_log_file.as_ref().map(open).transpose()?;
    if let Some(log) = &routing_log {
        gateway.log_routing_to(log.clone());
    }
    ledger::keep(&gateway);
    capture::keep(&gateway, args.capture, Keep::Off)?;
    // Trying the store now logs an outage before the first request meets it.
    let config = gateway.config();
    tokio::spawn(async move {
        if config.try_store().await.is_ok()
            && let Some(warning) = config.eviction_warning().await
        {
            tracing::warn!("{warning}");
        }
    });
    if let Some(exporter) = TraceExporter::start(|name| std::env::var(name).ok())? {
        gateway.trace_to(exporter);
    }
    // Signals are caught before the port opens, so that whoever sees it open may send one.
    let signal = process::stop_signal(args.drain_delay.saturating_add(args.shutdown_timeout))?;
    #[allow(clippy::async_yields_async, reason = "the listener awaits the two in turn")]
    let stop = async {
        let mut grace = Box::pin(maybe_done(signal.await));
        gateway.withdraw();
        let _ = tokio::time::timeout(args.drain_delay, &mut grace).await;
        grace
    };
    if let Some(watcher) = watcher {
        tokio::spawn(watcher.watch(gateway.clone(), process::reload_requests()?));
    }
    let mut listener = process::listen((args.host, args.port).into(), args.backlog)?;
    if let (Some(chain), Some(key)) = (&args.tls_cert, &args.tls_key) {
        listener = listener.with_tls(chain, key)?;
    }
    if !args.host.is_loopback() && !gateway.config().has_keys() {
        tracing::warn!(
            "anyone who can reach {} can spend through the gateway, since it asks for no key; `switchyard keys new NAME` makes one",
            args.host
        );
    }
    let url = listener.url()?;
    match args.log_format {
        // A closed stdout or a full disk is no reason not to serve.
        LogFormat::Text => _ = stdout().write_all(banner(&gateway, &url).as_bytes()),
        // A container's log includes stdout, where a plain banner would break the JSON lines.
        LogFormat::Json => tracing::info!(url, "listening"),
    }
    listener.serve(gateway.clone(), stop).await;
    if let Some(log) = &routing_log {
        log.drain();
    }
    Ok(())
}

/// A gateway may start before its servers do, so those that flags name are asked only on request.
fn load(source: &Source, loader: Loader, is_online: bool) -> anyhow::Result<Config> {
    if !is_online {
        for model in source.models.at_ollama_without_window() {
            tracing::warn!(
                "the window of `{model}` is not known, and Ollama cuts a longer prompt short without an error; add `--online` to ask for it, or give `--context-window`"
            );
        }
        return source.load_by(loader);
    }
    let config = source.load_online(loader, LOADING_TIME)?;
    for upstream in config
        .routes()
        .iter()
        .flat_map(|route| route.client().deployments())
        .filter(|it| !it.is_wildcard())
    {
        let found = config.discovered(upstream);
        if let Some(warning) = findings::window_warning(upstream, found, WindowNeed::ANY_AGENT) {
            tracing::warn!("{warning}");
        }
    }
    Ok(config)
}

fn banner(gateway: &Gateway, url: &str) -> String {
    let config = gateway.config();
    let routes: Vec<_> = config
        .routes()
        .iter()
        .map(|route| format!("{} ({})", route.id(), route.algorithm().name()))
        .collect();
    format!(
        "Switchyard is listening on {url}\n  routes:             {}\n  OpenAI base URL:    {url}/v1\n  Anthropic base URL: {url}\n  dashboard:          {url}/ui\n",
        routes.join(", ")
    )
}
