//! The command, run as a process.

mod commands;
#[cfg(unix)]
mod serving;

use std::process::Command;

fn switchyard(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_switchyard"));
    command.args(args).env_clear();
    command
}

fn noop(id: &str) -> String {
    format!("schema_version = 1\nroutes.main = {{ id = '{id}', type = 'noop' }}\n")
}
