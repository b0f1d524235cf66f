//! Where a command's config comes from: a file, or flags that name models.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, ensure};
use switchyard_server::{Config, Loader, Route};

use crate::presets::Models;

/// Stands where a report would name the file.
pub(crate) const FLAGS: &str = "the config made from the flags";

#[derive(clap::Args)]
pub(crate) struct Source {
    #[command(flatten)]
    models: Models,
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
    pub(crate) fn load(&self) -> anyhow::Result<Config> {
        self.load_with(Loader::default(), Models::check_keys)
    }

    /// For a command that calls no model.
    pub(crate) fn load_without_keys(&self) -> anyhow::Result<Config> {
        self.load_with(Loader::default().offline(), |_| Ok(()))
    }

    fn load_with(
        &self,
        loader: Loader,
        check: fn(&Models) -> anyhow::Result<()>,
    ) -> anyhow::Result<Config> {
        if let Some(path) = &self.config {
            return Ok(loader.load(path)?);
        }
        ensure!(
            !self.models.is_empty(),
            "name a model, as in `--model ollama/qwen3`, or a file, as in `--config switchyard.toml`"
        );
        let text = self.models.config_text()?;
        check(&self.models)?;
        Ok(loader.parse(&text, FLAGS.as_ref())?)
    }
}

/// The route that `--route` names. `Config::route` would send a misspelt id to the default route.
pub(crate) fn route<'a>(config: &'a Config, id: &str) -> anyhow::Result<&'a Arc<Route>> {
    let found = config.routes().iter().find(|route| route.id() == id);
    found.with_context(|| {
        format!("no route has the id `{id}`; the routes are: {}", route_ids(config).join(", "))
    })
}

pub(crate) fn route_ids(config: &Config) -> Vec<&str> {
    config.routes().iter().map(|route| route.id()).collect()
}
