//! The user's ledger and state file, for the subcommands that write or read them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, ensure};
use switchyard_server::capture::Folder;
use switchyard_server::{Config, Gateway, Ledger, Loader, is_postgres_url};

use crate::show::shell_word;

/// A gateway whose keys' counters and ownership outlast it.
pub(crate) fn lasting_gateway(config: Config) -> Gateway {
    match config.state_path() {
        Ok(path) => Gateway::with_state_file(config, path),
        Err(error) => {
            if config.has_guards() && !config.has_store() {
                tracing::warn!(
                    "a restart forgets counters and the owners of conversations: {error}"
                );
            }
            Gateway::new(config)
        }
    }
}

/// Has `gateway` keep the ledger that its config asks for. If that cannot be opened, it warns and
/// the gateway serves without one.
pub(crate) fn keep(gateway: &Gateway) {
    if let Some(ledger) = open(&gateway.config()) {
        gateway.record_to(ledger);
    }
}

/// As [`keep`], with the current folder as the project. `is_one_conversation` is for an agent
/// that sends no session id.
pub(crate) fn keep_in_folder(gateway: &Gateway, is_one_conversation: bool) {
    let Some(mut ledger) = open(&gateway.config()) else { return };
    if let Ok(folder) = std::env::current_dir() {
        ledger = ledger.with_project(&folder.to_string_lossy());
    }
    gateway.record_to(if is_one_conversation { ledger.with_one_conversation() } else { ledger });
}

fn open(config: &Config) -> Option<Ledger> {
    let open = || config.ledger_path()?.map(|path| Ledger::open(&path, config)).transpose();
    open().inspect_err(|error| tracing::warn!("no calls are recorded: {error}")).ok()?
}

/// The one ledger that a subcommand uses.
#[derive(clap::Args)]
pub(crate) struct LedgerChoice {
    /// The ledger: a file, or a `postgres://` URL [default: the user's own]
    ledger: Option<PathBuf>,
    /// Read the ledger that this config file names
    #[arg(long, value_name = "FILE", conflicts_with = "ledger")]
    config: Option<PathBuf>,
}

impl LedgerChoice {
    /// The folder of captures that goes with it. A user without a data folder has none.
    pub(crate) fn captures(&self) -> anyhow::Result<Option<Folder>> {
        Ok(match &self.config {
            Some(path) => Folder::of(&Loader::default().offline().load(path)?).ok(),
            None => Folder::of_user().ok(),
        })
    }

    pub(crate) fn path(&self) -> anyhow::Result<PathBuf> {
        match &self.ledger {
            Some(path) => refuse_config(path).map(|()| path.clone()),
            None => path_under(self.config.as_deref()),
        }
    }

    pub(crate) fn names_a_file(&self) -> bool {
        self.ledger.is_some()
    }
}

/// The ledgers that a report adds up.
#[derive(clap::Args)]
pub(crate) struct Ledgers {
    /// The ledgers to add up, each a file or a `postgres://` URL [default: the user's own]
    #[arg(value_name = "LEDGER")]
    ledgers: Vec<PathBuf>,
    /// Read the ledger that this config file names
    #[arg(long, value_name = "FILE", conflicts_with = "ledgers")]
    config: Option<PathBuf>,
}

impl Ledgers {
    pub(crate) fn paths(&self) -> anyhow::Result<Vec<PathBuf>> {
        if self.ledgers.is_empty() {
            return Ok(vec![path_under(self.config.as_deref())?]);
        }
        distinct(&self.ledgers)
    }

    /// The words that name these ledgers in another command, each after a space.
    pub(crate) fn arguments(&self) -> String {
        let word = |path: &PathBuf| match is_postgres_url(path) {
            // It may hold a password.
            true => " URL".to_owned(),
            false => format!(" {}", shell_word(&path.to_string_lossy())),
        };
        let config = self.config.iter().map(|path| format!(" --config{}", word(path)));
        config.chain(self.ledgers.iter().map(word)).collect()
    }
}

/// `*` also matches a ledger's companion files, and a file that is named twice counts once.
pub(crate) fn distinct(ledgers: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    ledgers.iter().try_for_each(|path| refuse_config(path))?;
    let is_companion = |path: &PathBuf| {
        let name = path.to_string_lossy();
        let suffixes = ["-wal", "-shm", "-state", "-state-wal", "-state-shm"];
        let mut owners = suffixes.iter().filter_map(|suffix| name.strip_suffix(suffix));
        owners.any(|owner| ledgers.contains(&owner.into()))
    };
    let files = ledgers.iter().filter(|path| !is_companion(path));
    let distinct = files.map(|path| path.canonicalize().unwrap_or_else(|_| path.clone()));
    Ok(distinct.collect::<BTreeSet<_>>().into_iter().collect())
}

/// The ledger that the file `config` names, or else the user's own.
pub(crate) fn path_under(config: Option<&Path>) -> anyhow::Result<PathBuf> {
    let Some(config) = config else { return Ok(Ledger::default_path()?) };
    let ledger = Loader::default().offline().load(config)?.ledger_to_read().map_err(Error::msg)?;
    ledger.context("that config turns the ledger off")
}

/// Fails if what was given as a ledger is named like a config file.
pub(crate) fn refuse_config(ledger: &Path) -> anyhow::Result<()> {
    let is_config = ledger.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml"));
    ensure!(!is_config, "name a config file with `--config`");
    Ok(())
}
