//! `switchyard keys`.

mod fields;
mod gateway;
mod output;

use std::io::{IsTerminal, Write, stderr, stdout};

use http::Method;
use serde_json::Value;
use switchyard_server::NewKey;

use self::fields::Fields;
pub(crate) use self::fields::listed_name;
use self::gateway::{Gateway, key_path};
use crate::pipe::print_line;
use crate::toml_text;

/// Holds the user's own key for a gateway.
pub(crate) const KEY_VARIABLE: &str = "SWITCHYARD_API_KEY";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Print a new key, once, and the table to paste into the config
    New {
        /// Whose key it is. State, limits and usage are kept under this name
        #[arg(value_parser = name)]
        name: String,
        /// Let it read stats, metrics and everyone's usage, and manage keys
        #[arg(long)]
        admin: bool,
    },
    /// Have a running gateway make a key, and print it, once
    Create {
        #[command(flatten)]
        key: Named,
        #[command(flatten)]
        fields: Fields,
    },
    /// List a running gateway's keys and teams, with their spending and what is left
    List(Gateway),
    /// Show one key, with the record of its changes
    Show(Named),
    /// Change a key that `create` made. What is not named stays as it is
    Update {
        #[command(flatten)]
        key: Named,
        #[command(flatten)]
        fields: Fields,
        /// Fields to remove, such as expires_at or budget_usd,budget_period
        #[arg(long, value_name = "FIELDS", value_delimiter = ',')]
        unset: Vec<String>,
    },
    /// Replace a key with a new one under the same name, and print that, once
    Rotate(Named),
    /// End a key that `create` made
    #[command(visible_alias = "delete")]
    Revoke(Named),
    /// Show the spending and budget of the key in SWITCHYARD_API_KEY, which may be any key
    Usage(Gateway),
}

#[derive(clap::Args)]
pub(crate) struct Named {
    /// The key's name
    #[arg(value_parser = name)]
    name: String,
    #[command(flatten)]
    gateway: Gateway,
}

pub(crate) fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::New { name, admin } => print_table(name, admin),
        Command::Create { key, fields } => {
            let mut body = fields.given();
            body.insert("name".into(), key.name.into());
            let reply = key.gateway.call(Method::POST, "/v1/keys", Some(body.into()))?;
            print(&key.gateway, &reply, output::secret)
        }
        Command::List(gateway) => {
            print(&gateway, &gateway.call(Method::GET, "/v1/keys", None)?, output::listing)
        }
        Command::Show(key) => key.send(Method::GET, "", None, output::one_key),
        Command::Update { key, fields, unset } => {
            let mut body = fields.given();
            body.extend(unset.iter().map(|field| (field.trim().replace('-', "_"), Value::Null)));
            anyhow::ensure!(!body.is_empty(), "name a field to change; `--help` lists them");
            key.send(Method::PATCH, "", Some(body.into()), output::one_key)
        }
        Command::Rotate(key) => key.send(Method::POST, "/rotate", None, output::secret),
        Command::Revoke(key) => key.send(Method::DELETE, "", None, output::one_key),
        Command::Usage(gateway) => {
            print(&gateway, &gateway.call(Method::GET, "/v1/usage", None)?, output::own_usage)
        }
    }
}

type InWords = fn(&Value) -> Vec<String>;

impl Named {
    fn send(
        &self,
        method: Method,
        below: &str,
        body: Option<Value>,
        in_words: InWords,
    ) -> anyhow::Result<()> {
        let reply = self.gateway.call(method, &(key_path(&self.name) + below), body)?;
        print(&self.gateway, &reply, in_words)
    }
}

fn print(gateway: &Gateway, reply: &Value, in_words: InWords) -> anyhow::Result<()> {
    let text = if gateway.json { format!("{reply:#}") } else { in_words(reply).join("\n") };
    print_line(text)
}

fn print_table(name: String, admin: bool) -> anyhow::Result<()> {
    let NewKey { secret, sha256, .. } = NewKey::generate();
    // Only the table goes to stdout, so that `>> switchyard.toml` keeps the key out of the file.
    let mut err = stderr();
    writeln!(err, "The key of {name}, which is shown only now:\n\n  {secret}")?;
    if stdout().is_terminal() {
        writeln!(err, "\nIts table, for the config:")?;
    }
    let name = toml_text::key(&name);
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
