//! `switchyard models`.

mod output;
mod search;
mod update;

use switchyard_catalog::Catalog;

use crate::pipe::{print_line, tell};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// A model, with or without its `provider/`, or a part of a name. Without it, all are listed
    name: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Refresh your copy of the list of models
    Update(update::Args),
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    if let Some(Command::Update(args)) = args.command {
        return update::run(&args);
    }
    let catalog = user_catalog();
    let found = search::search(&catalog, args.name.as_deref().unwrap_or_default())?;
    let text =
        if args.json { output::json(&catalog, &found) } else { output::text(&catalog, &found) };
    print_line(text)
}

/// The catalogue with the user's copy. If that is broken, it warns and gives the built-in one.
pub(crate) fn user_catalog() -> Catalog {
    switchyard_server::user_catalog().unwrap_or_else(|problem| {
        tell(format_args!("warning: {problem}"));
        Catalog::built_in()
    })
}
