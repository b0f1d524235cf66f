//! An agent's picker saves its choice as the default for later, when no gateway knows that name.

use std::fs;
use std::path::PathBuf;

use super::agents::Agent;
use super::choices::{self, Choices};
use super::{claude, claude_settings, codex, gemini};
use crate::environment;

/// An agent's settings file, as it was before the agent started.
pub(super) struct SettingsBefore {
    program: &'static str,
    path: PathBuf,
    text: String,
}

impl SettingsBefore {
    /// For an agent that saves the choice there.
    pub(super) fn read(agent: Agent) -> Option<Self> {
        let path = match agent {
            Agent::Claude => claude_settings::user_file()?,
            Agent::Codex => environment::folder("CODEX_HOME", ".codex")?.join("config.toml"),
            Agent::Gemini => gemini::user_file()?,
            Agent::Qwen => environment::folder("QWEN_HOME", ".qwen")?.join("settings.json"),
            Agent::Opencode | Agent::Aider | Agent::Exec => return None,
        };
        let text = fs::read_to_string(&path).unwrap_or_default();
        Some(Self { program: agent.program()?, path, text })
    }

    /// Says so if the name of one of the `choices` has been written to the file since.
    pub(super) fn warning(&self, choices: &Choices) -> Option<String> {
        let Self { program, path, text: before } = self;
        let now = fs::read_to_string(path).ok()?;
        let aliases =
            claude::aliases(choices).chain(codex::catalog(choices)).chain(gemini::aliases(choices));
        let aliases: Vec<_> = aliases.map(|(name, _)| name).collect();
        let names = choices.all().flat_map(|route| choices::names(route));
        let mut names = names.chain(aliases.iter().map(String::as_str));
        let name = names.find(|name| is_default(&now, name) && !is_default(before, name))?;
        Some(format!(
            "`{program}` saved `{name}` as its default model, in {}. Choose another with `/model` when you next run it without `launch`.",
            path.display()
        ))
    }
}

/// Whether a line of `settings`, in JSON or TOML, has `name` as the model. The agents write one key
/// to a line, and that of Gemini CLI and Qwen Code is `name`.
fn is_default(settings: &str, name: &str) -> bool {
    settings.lines().filter_map(|line| line.split_once([':', '='])).any(|(key, value)| {
        let value = value.split('"').nth(1).map(|it| it.trim_end_matches(claude::LONG_WINDOW_MARK));
        matches!(key.trim_matches(['{', ' ', '\t', '"']), "model" | "name") && value == Some(name)
    })
}
