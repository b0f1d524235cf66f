//! `switchyard import`.

mod claude_code_router;
mod draft;
mod litellm;
mod parse;
mod secrets;
mod tree;

use std::path::PathBuf;

use anyhow::ensure;
use switchyard_server::Loader;

use self::draft::Draft;
use self::parse::Mistake;
use self::tree::{Node, Note, Outcome, Reasons};
use crate::printable;
use crate::{lines, pipe};

const MOST_MIB: u64 = 8;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The gateway that the file was written for
    from: Product,
    /// Its config file. `-` is standard input
    file: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Product {
    /// The `config.yaml` of LiteLLM's proxy
    Litellm,
    /// Usually `~/.claude-code-router/config.json`
    ClaudeCodeRouter,
}

struct Importer {
    product: &'static str,
    parse: fn(&str) -> Result<Node, Mistake>,
    convert: fn(&Node) -> Result<Draft, Mistake>,
    reasons: Reasons,
}

impl Product {
    fn importer(self) -> Importer {
        match self {
            Self::Litellm => Importer {
                product: "LiteLLM",
                parse: parse::yaml,
                convert: litellm::convert,
                reasons: litellm::reason,
            },
            Self::ClaudeCodeRouter => Importer {
                product: "claude-code-router",
                parse: parse::json5,
                convert: claude_code_router::convert,
                reasons: claude_code_router::reason,
            },
        }
    }
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let (importer, path) = (args.from.importer(), args.file.as_path());
    let at_line = |it: Mistake| lines::mistake(path, it.line as u64, it.problem);
    let file = (importer.parse)(&lines::read_text(path, MOST_MIB)?).map_err(at_line)?;
    secrets::mark_secrets(&file);
    let draft = (importer.convert)(&file).map_err(at_line)?;

    let notes = file.notes(importer.reasons);
    for Note { line, path: setting, outcome, reason } in &notes {
        let verdict = if *outcome == Outcome::LeftOut { " is not carried over" } else { "" };
        pipe::tell(printable::line(&format!(
            "{}:{line}: `{setting}`{verdict}: {reason}",
            path.display()
        )));
    }
    ensure!(draft.has_routes(), "no model of {} can be carried over", path.display());
    let (text, sources) = draft.text(importer.product);
    check(&text, &sources).map_err(at_line)?;
    pipe::print(text)?;

    let variables = Vec::from_iter(draft.variables()).join(", ");
    let first = if variables.is_empty() { variables } else { format!(" set {variables},") };
    pipe::tell(printable::line(&format!(
        "Next, save the config,{first} and run `switchyard check --online` on it."
    )));
    Ok(())
}

/// Finds what the loader would refuse, such as an address that is no URL, and names the line of the
/// imported file that it comes from.
fn check(text: &str, sources: &[usize]) -> Result<(), Mistake> {
    let Err(report) = Loader::default().offline().parse(text, "".as_ref()) else { return Ok(()) };
    let first = &serde_json::json!(report)[0];
    let line = first["line"].as_u64().and_then(|line| sources.get(line as usize - 1));
    let message = first["message"].as_str().unwrap_or_default();
    let problem = format!("the config made from this would be refused: {message}");
    Err(Mistake::new(line.copied().unwrap_or(1), problem))
}
