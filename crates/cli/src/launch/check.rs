//! `--check`: the project's own tests, run when the efficient model says that it is done.

use std::fmt;
use std::time::Duration;

use anyhow::ensure;
use serde::Serialize;
use switchyard_libsy::Verdict;
use switchyard_server::{CheckCommand, CheckTally, Loader, Route};

use super::agents::Agent;
use crate::{pipe, process};

/// How much of a check's output a warning or the summary repeats.
const SHOWN_LINES: usize = 12;

#[derive(clap::Args)]
pub(super) struct CheckFlags {
    /// Run this when the efficient model says that it is done, such as "cargo test". If it fails, the capable model carries on. It runs outside the agent's sandbox
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// How long that command may take [default: 5m]
    #[arg(long, value_name = "DURATION", requires = "check", value_parser = humantime::parse_duration)]
    check_timeout: Option<Duration>,
}

impl CheckFlags {
    pub(super) fn add_to(&self, loader: Loader) -> anyhow::Result<Loader> {
        let Some(line) = &self.check else { return Ok(loader) };
        ensure!(!line.trim().is_empty(), "`--check` needs a command, such as \"cargo test\"");
        ensure!(self.check_timeout != Some(Duration::ZERO), "`--check-timeout` must be above 0");
        let command = CheckCommand::shell(line);
        Ok(loader.with_check(match self.check_timeout {
            Some(timeout) => command.with_timeout(timeout),
            None => command,
        }))
    }

    /// Runs the command of `route` once before `agent` starts. Returns a warning if it will not be of use.
    pub(super) fn try_out(
        &self,
        agent: Agent,
        route: &Route,
        is_quiet: bool,
    ) -> anyhow::Result<Option<String>> {
        let Some(check) = route.check() else {
            ensure!(
                self.check.is_none(),
                "`--check` needs a model that can take over; name two, with `--capable` and `--efficient`"
            );
            return Ok(None);
        };
        let name = check.name();
        if !check.is_command() {
            let is_unused = agent == Agent::Aider && check.escalates_to().is_some();
            return Ok(is_unused.then(|| {
                format!("Aider's work is not sent to {name}, since only a command can check it")
            }));
        }
        if !is_quiet {
            pipe::tell(format_args!("Running `{name}` once, to see whether it passes now."));
        }

        let (finding, feedback) = match process::block_on(check.run_at_start())? {
            Verdict::Fail { feedback } => ("already fails".into(), feedback),
            Verdict::Broken { cause, feedback } => (format!("is broken ({cause})"), feedback),
            _ => return Ok(None),
        };
        let output: Vec<_> = last_lines(&feedback).map(|line| format!("\n    {line}")).collect();
        Ok(Some(format!(
            "the check `{name}` {finding} before the agent has begun. Until it passes, every turn that changes a file will go on to the capable model.{}",
            output.concat()
        )))
    }
}

/// The end of `text`, without its first line, which only names the failure.
fn last_lines(text: &str) -> impl Iterator<Item = &str> {
    let lines: Vec<_> = text.lines().skip(1).filter(|line| !line.trim().is_empty()).collect();
    let skipped = lines.len().saturating_sub(SHOWN_LINES);
    lines.into_iter().skip(skipped).map(|line| &line[..line.floor_char_boundary(300)])
}

/// What the check found during a session. An agent that is not interactive shows only its last
/// message, so the reason for an escalation is repeated here.
#[derive(Serialize)]
pub(super) struct CheckSummary {
    name: String,
    #[serde(flatten)]
    tally: CheckTally,
}

impl CheckSummary {
    pub(super) fn of(route: &Route) -> Option<Self> {
        route.check().map(|check| Self { name: check.name(), tally: check.tally() })
    }
}

impl fmt::Display for CheckSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let CheckTally { runs, escalations, last_escalation, last_result, .. } = &self.tally;
        let Some(result) = last_result else { return Ok(()) };
        write!(f, "Runs of the check `{}`: {runs}. Last result: {result}.", self.name)?;
        let Some(notice) = last_escalation else { return writeln!(f) };
        writeln!(f, " Escalations: {escalations}. The last one:")?;
        let mut lines = notice.lines().take(1).chain(last_lines(notice));
        lines.try_for_each(|line| writeln!(f, "{line}"))
    }
}
