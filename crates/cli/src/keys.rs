//! `switchyard keys`.

use std::io::{Write, stdout};

use switchyard_server::NewKey;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Print a new key, once, and the table to paste into the config
    New {
        /// Whose key it is. State, limits and usage are kept under this name
        #[arg(value_parser = name)]
        name: String,
        /// Let it read stats, metrics and the dashboard's data
        #[arg(long)]
        admin: bool,
    },
}

pub(crate) fn run(command: Command) -> anyhow::Result<()> {
    let Command::New { name, admin } = command;
    let NewKey { secret, sha256, .. } = NewKey::generate();
    // Only the table goes to stdout, so that `>> switchyard.toml` keeps the key out of the file.
    writeln!(
        std::io::stderr(),
        "The key of {name}, which is shown only now:\n\n  {secret}\n\nIts table, for the config:"
    )?;
    let is_bare = name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'));
    let name = if is_bare { name } else { serde_json::to_string(&name)? };
    let admin = if admin { "admin = true\n" } else { "" };
    Ok(write!(stdout(), "\n[keys.{name}]\nkey_sha256 = \"{sha256}\"\n{admin}")?)
}

fn name(given: &str) -> Result<String, &'static str> {
    let name = given.trim();
    if name.is_empty() || name.contains(char::is_control) {
        return Err("a name must not be blank or hold a control character");
    }
    Ok(name.to_owned())
}
