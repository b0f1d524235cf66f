//! Where a command's config comes from: a file, or flags that name models.

use std::io::{IsTerminal, stderr};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, ensure};
use switchyard_server::{Config, Loader, Route};

use crate::pipe;
use crate::presets::{Discovery, Models};

/// What a report of mistakes calls a config that has no file.
pub(crate) const FLAGS: &str = "the config made from the flags";
/// How long a command that is about to use a model waits for its server to load it.
pub(crate) const LOADING_TIME: Duration = Duration::from_secs(60);
/// After this long, the user is told what the command is waiting for.
const SILENT_WAIT: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(crate) struct Source {
    #[command(flatten)]
    pub(crate) models: Models,
    /// A config file, in place of all these
    #[arg(long, value_name = "FILE", conflicts_with = "Models")]
    pub(crate) config: Option<PathBuf>,
}

/// For a command whose one argument may be the config file.
#[derive(clap::Args)]
pub(crate) struct FileOrSource {
    /// The config file
    #[arg(conflicts_with_all = ["config", "Models"])]
    file: Option<PathBuf>,
    #[command(flatten)]
    source: Source,
}

impl FileOrSource {
    pub(crate) fn into_source(self) -> Source {
        Source { config: self.file.or(self.source.config), ..self.source }
    }
}

impl Source {
    /// Asks only the servers that a file says to ask.
    pub(crate) fn load(&self) -> anyhow::Result<Config> {
        self.load_by(Loader::default())
    }

    pub(crate) fn load_without_asking(&self, loader: Loader) -> anyhow::Result<Config> {
        self.load_by(loader.with_discovery_time(None))
    }

    pub(crate) fn load_by(&self, loader: Loader) -> anyhow::Result<Config> {
        self.load_with(loader, Discovery::Off, Models::check_keys)
    }

    /// Also asks the servers that flags name, and gives them `loading_time` to load their models.
    pub(crate) fn load_online(
        &self,
        loader: Loader,
        loading_time: Duration,
    ) -> anyhow::Result<Config> {
        let loader = loader.with_discovery_time(Some(loading_time));
        explain_wait(|| self.load_with(loader, Discovery::AtLoad, Models::check_keys))
    }

    /// For a command that calls no model.
    pub(crate) fn load_without_keys(&self) -> anyhow::Result<Config> {
        self.load_with(Loader::default().offline(), Discovery::Off, |_| Ok(()))
    }

    fn load_with(
        &self,
        loader: Loader,
        discovery: Discovery<'_>,
        check: fn(&Models) -> anyhow::Result<()>,
    ) -> anyhow::Result<Config> {
        if let Some(path) = &self.config {
            return Ok(loader.load(path)?);
        }
        ensure!(
            !self.models.is_empty(),
            "name a model, as in `--model ollama/qwen3`, or a file, as in `--config switchyard.toml`"
        );
        let text = self.models.config_text(discovery)?;
        check(&self.models)?;
        // The commands that ask servers have their own warning of a small window.
        if matches!(discovery, Discovery::Off) {
            self.models.warn_of_small_windows();
        }
        Ok(loader.parse(&text, FLAGS.as_ref())?)
    }
}

/// Runs `asking`, and tells a user at a terminal why it takes long.
pub(crate) fn explain_wait<T>(asking: impl FnOnce() -> T) -> T {
    let (_until_done, done) = mpsc::channel::<()>();
    if stderr().is_terminal() {
        thread::spawn(move || {
            if done.recv_timeout(SILENT_WAIT) == Err(RecvTimeoutError::Timeout) {
                pipe::tell("Waiting for the server, which may be loading the model.");
            }
        });
    }
    asking()
}

/// The route that `--route` names. `Config::route` would send a misspelt id to the default route.
pub(crate) fn route(config: &Config, id: &str) -> anyhow::Result<Arc<Route>> {
    if let Some(wildcard) = config.route(id).ok().filter(|route| route.is_wildcard()) {
        let filled = wildcard.for_model(id)?;
        if filled.name() == id {
            return Ok(filled);
        }
    }
    let found = config.routes().iter().find(|route| route.id() == id).cloned();
    found.with_context(|| {
        format!("no route has the id `{id}`; the routes are: {}", route_ids(config).join(", "))
    })
}

pub(crate) fn route_ids(config: &Config) -> Vec<&str> {
    config.routes().iter().map(|route| route.id()).collect()
}
