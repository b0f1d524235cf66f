//! The command, run as a process.

mod check;
mod commands;
mod presets;
mod provider;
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

struct Ran {
    code: Option<i32>,
    out: String,
    err: String,
}

fn run(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ran { code: output.status.code(), out, err }
}
