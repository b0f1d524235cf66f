//! `switchyard models update`: replaces the user's copy of the list of models.

use std::collections::BTreeSet;
use std::fs::DirBuilder;
use std::io;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use jiff::Timestamp;
use switchyard_catalog::{Catalog, LiteLlmFile, ModelList};
use switchyard_llm_client::download;

use crate::files;
use crate::lines;
use crate::pipe::{print_line, tell};
use crate::process;
use crate::show::{counted, grouped};

const PUBLISHED: &str =
    "https://raw.githubusercontent.com/BerriAI/litellm/main/model_prices_and_context_window.json";
/// Ten times the published file.
const MOST_MEBIBYTES: usize = 64;

const SHOWN_MISTAKES: usize = 20;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A list in the format of LiteLLM's model_prices_and_context_window.json, or another user's copy
    #[arg(value_name = "URL_OR_FILE", default_value = PUBLISHED)]
    source: String,
    /// Give up on a download after this long
    #[arg(long, value_name = "DURATION", default_value = "60s")]
    timeout: humantime::Duration,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let path = switchyard_server::user_catalog_path().map_err(anyhow::Error::msg)?;
    let source = args.source.trim();
    let is_url = source.contains("://");
    ensure!(
        !has_login(source),
        "a URL must not hold a user or password; download the list, and name its file"
    );
    // A URL's query may be a secret, and the source is printed and stored.
    let shown = if is_url { source.split(['?', '#']).next().unwrap_or_default() } else { source };
    let read = || {
        let text = if is_url { fetch(source, *args.timeout)? } else { read_file(source.as_ref())? };
        convert(&text, shown)
    };
    let list = read().map_err(|cause| {
        anyhow!("cannot use {shown}: {cause:#}. Your list of models is as it was")
    })?;

    let before = switchyard_server::user_catalog().unwrap_or_default();
    make_folder_of(&path).with_context(|| files::cannot_write(&path))?;
    files::replace(&path, list.to_string())?;
    print_line(report(&before, list, &path))
}

/// What has changed, now that `list` has replaced any copy that was in the catalogue `before`.
fn report(before: &Catalog, list: ModelList, path: &Path) -> String {
    let saved = counted(list.names().len() as u64, "model");
    let date = list.date().escape_debug().to_string();
    let is_outdated = list.date() < built_in_date().as_str();
    let after = Catalog::with_user_copy(list);
    let names = before.names().into_iter().chain(after.names());
    let names: BTreeSet<_> = names.map(Catalog::key).collect();
    let (mut new, mut changed, mut gone) = (0, 0, 0);
    for (provider, model) in names.iter().filter_map(|name| name.split_once('/')) {
        match (before.find(provider, model), after.find(provider, model)) {
            (None, Some(_)) => new += 1,
            (Some(_), None) => gone += 1,
            (earlier, now) => changed += u64::from(earlier != now),
        }
    }
    let (path, new, changed) = (path.display(), grouped(new), grouped(changed));
    let mut said = vec![format!("Saved {saved} in {path}: {new} new, {changed} changed.")];
    if gone > 0 {
        said.push(format!(
            "The catalogue no longer has {} that only your earlier copy had. Update from the whole \
             list to get them back.",
            counted(gone, "model")
        ));
    }
    if is_outdated {
        said.push(format!(
            "This list of {date} is older than the built-in one, so it only fills that one's gaps."
        ));
    }
    said.push("A running gateway uses them once it reloads its config.".into());
    said.join("\n")
}

fn built_in_date() -> String {
    Catalog::built_in().lists().map(|(_, list)| list.date().to_owned()).max().unwrap_or_default()
}

fn convert(text: &str, source: &str) -> anyhow::Result<ModelList> {
    if ModelList::is_format_of(text) {
        return Ok(ModelList::parse(text)?);
    }
    let today = Timestamp::now().strftime("%F").to_string();
    // A clock that is behind must not make a fresh list look older than the built-in one.
    let date = built_in_date().max(today);
    let file = LiteLlmFile::parse(text)?;
    for mistake in file.price_mistakes().take(SHOWN_MISTAKES) {
        tell(format_args!("warning: a price is left out, since {mistake}"));
    }
    Ok(file.to_list(source, &date)?)
}

fn read_file(path: &Path) -> anyhow::Result<String> {
    lines::read_text(path, MOST_MEBIBYTES as u64).map_err(|error| anyhow!("{}", error.root_cause()))
}

fn fetch(url: &str, time: Duration) -> anyhow::Result<String> {
    let outcome = process::block_on(download(url, MOST_MEBIBYTES, time))?;
    String::from_utf8(outcome.map_err(anyhow::Error::msg)?.into()).context("it is not UTF-8 text")
}

/// People do not escape a `/`, `?` or `#` in a password, whose start then looks like a port that is
/// no number. A path may hold an `@` too.
fn has_login(url: &str) -> bool {
    let Some((_, rest)) = url.split_once("://") else { return false };
    let host = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let port = host.rsplit_once(':').map(|(_, port)| port).filter(|_| !host.ends_with(']'));
    host.contains('@') || (rest.contains('@') && port.is_some_and(|it| it.parse::<u16>().is_err()))
}

fn make_folder_of(path: &Path) -> io::Result<()> {
    let mut folders = DirBuilder::new();
    // The ledger is kept in the same folder.
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
    folders.recursive(true).create(path.parent().unwrap_or(path))
}
