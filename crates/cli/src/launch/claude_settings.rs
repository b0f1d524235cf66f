//! The settings of Claude Code's user, which are only read.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::Value;

use super::claude_flags;
use crate::environment;

/// Its value is a file, or the JSON itself.
pub(super) const FLAG: &str = "--settings";

/// Those that Claude Code loads when it gets these `arguments`, with the one that outranks the
/// others first.
pub(super) fn read(arguments: &[OsString]) -> Vec<Value> {
    let files = [
        ("local", repository_file()),
        ("local", Some(".claude/settings.local.json".into())),
        ("project", Some(".claude/settings.json".into())),
        ("user", user_file()),
    ];
    let sources =
        claude_flags::value(arguments, "--setting-sources").map(|it| it.to_string_lossy());
    let is_loaded =
        |source| sources.as_ref().is_none_or(|all| all.split(',').any(|it| it.trim() == source));
    let files = files.into_iter().filter_map(|(source, path)| path.filter(|_| is_loaded(source)));
    let of_files = files.flat_map(fs::read_to_string).filter_map(|text| parse(&text));
    of_flag(arguments).into_iter().chain(of_files).collect()
}

/// Those of the user's own [`FLAG`], if they would mean the same in a file of ours.
pub(super) fn of_flag(arguments: &[OsString]) -> Option<Value> {
    let value = claude_flags::value(arguments, FLAG)?;
    let of_file = || parse(&fs::read_to_string(value).ok()?).filter(|it| !has_relative_paths(it));
    value.to_str().and_then(parse).or_else(of_file)
}

/// Claude Code itself reports what it cannot read.
fn parse(text: &str) -> Option<Value> {
    serde_json::from_str(text.trim_start_matches('\u{feff}')).ok().filter(Value::is_object)
}

/// The sandbox's paths, and a rule such as `Read(/secrets/**)`, start at the folder of their file.
fn has_relative_paths(settings: &Value) -> bool {
    let lists = ["allow", "ask", "deny"].map(|list| settings["permissions"][list].as_array());
    let mut rules = lists.into_iter().flatten().flatten().filter_map(Value::as_str);
    !settings["sandbox"].is_null() || rules.any(|rule| rule.contains("(/") && !rule.contains("(//"))
}

/// Adds to `settings` all that only `others` have, at any depth.
pub(super) fn fill_in(settings: &mut Value, others: Value) {
    match (settings, others) {
        (Value::Object(settings), Value::Object(others)) => {
            for (key, other) in others {
                fill_in(settings.entry(key).or_insert(Value::Null), other);
            }
        }
        (missing @ Value::Null, other) => *missing = other,
        _ => {}
    }
}

/// The user's own for the whole Git repository. It is in the main checkout, also for a worktree,
/// unless that is the home folder.
fn repository_file() -> Option<PathBuf> {
    let mut git = Command::new(which::which("git").ok()?);
    let asked = git.args(["rev-parse", "--path-format=absolute", "--git-common-dir"]).output();
    let answer = String::from_utf8(asked.ok()?.stdout).ok()?;
    let git_folder = Path::new(answer.trim_end_matches(['\r', '\n']));
    // A submodule's is within that of the repository around it.
    let root = match git_folder.parent()? {
        root if git_folder.ends_with(".git") => root.to_owned(),
        _ => env::current_dir().ok()?.ancestors().find(|it| it.join(".git").exists())?.to_owned(),
    };
    (Some(&root) != env::home_dir().as_ref()).then(|| root.join(".claude/settings.local.json"))
}

/// The one that holds in every project.
pub(super) fn user_file() -> Option<PathBuf> {
    Some(environment::folder("CLAUDE_CONFIG_DIR", ".claude")?.join("settings.json"))
}

/// The value that the user gave a variable, in the `env` of the `settings` or in the environment.
pub(super) fn variable(settings: &[Value], name: &str) -> Option<String> {
    let in_file = settings.iter().find_map(|file| file["env"][name].as_str()).map(str::to_owned);
    in_file.or_else(|| env::var(name).ok()).filter(|value| !value.trim().is_empty())
}
