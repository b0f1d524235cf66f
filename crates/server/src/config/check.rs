//! Reads a route's `check`.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use switchyard_libsy::Algorithm;
use switchyard_libsy::algorithms::HoldAfterCheck;
use switchyard_libsy::labels::check_labels;
use switchyard_llm_client::Upstream;

use super::Loader;
use super::entries::Entries;
use super::report::Mistakes;
use super::table::Table;
use crate::check::{CheckCommand, CheckKeys, CheckUrl, Checker, RouteCheck, Tiers};

/// The check of the route `table`: the host's, or else the one that `keys` describe. On any route
/// but a `checked` one, `algorithm` gains the hold that follows a failure.
pub(super) fn resolve(
    loader: &Loader,
    table: &Table<'_>,
    keys: Option<CheckKeys>,
    algorithm: &mut Arc<dyn Algorithm>,
    base: &Path,
    targets: &Entries<Upstream>,
    mistakes: &mut Mistakes,
) -> Option<RouteCheck> {
    // A host's check is not the one that the file has labelled.
    let labels = keys.as_ref().filter(|_| loader.check.is_none()).map(|keys| keys.labels.clone());
    let labels = labels.unwrap_or_default();
    if let Err(problem) = check_labels(&labels) {
        mistakes.add(
            table.span_of(&["check", "labels"]),
            format!("`check.labels` {problem}"),
            None,
        );
    }
    let own = keys.and_then(|keys| read(table, keys, base, mistakes));
    let has_own = own.is_some();
    let checker = loader.check.clone().map(Checker::Command).or(own)?;
    let tiers = match (algorithm.capable_target(), algorithm.efficient_target()) {
        _ if table.text("type") == Some("checked") => None,
        (Some(capable), Some(efficient)) if capable != efficient => {
            Some(Tiers { capable: capable.clone(), efficient: efficient.clone() })
        }
        _ => {
            if has_own {
                let message = "a `check` needs a route with a capable and an efficient target";
                let hint = "use `type = \"checked\"` or `type = \"auto\"`".to_owned();
                mistakes.add(table.span_of(&["check"]), message, Some(hint));
            }
            return None;
        }
    };
    if let Some(Tiers { capable, .. }) = &tiers {
        *algorithm = Arc::new(HoldAfterCheck::new(algorithm.clone(), capable.clone()));
    }
    let mut check = RouteCheck::new(checker, targets.values().flatten(), tiers, !loader.is_offline);
    check.labels = labels;
    Some(check)
}

/// A relative `folder` starts from `base`.
fn read(
    table: &Table<'_>,
    keys: CheckKeys,
    base: &Path,
    mistakes: &mut Mistakes,
) -> Option<Checker> {
    let mut refuse = |key: &str, message: &str, hint: Option<&str>| {
        mistakes.add(table.span_of(&["check", key]), message, hint.map(str::to_owned));
        None
    };
    let timeout = keys.timeout_ms.map(|ms| Duration::from_millis(ms.get()));
    match (keys.url, keys.command) {
        (Some(_), None) if keys.folder.is_some() => {
            refuse("folder", "`check.folder` is only for a `command`", Some("remove it"))
        }
        (Some(url), None) => match CheckUrl::new(&url, timeout) {
            Ok(url) => Some(Checker::Url(url)),
            Err(problem) => refuse("url", &format!("`check.url` {problem}"), None),
        },
        (None, Some(words)) if words.first().is_none_or(|program| program.trim().is_empty()) => {
            refuse("command", "`check.command` must start with a program", Some(EXAMPLE))
        }
        (None, Some(words)) if is_whole_line(&words) => {
            let message = "`check.command` needs each word as an item of its own";
            refuse("command", message, Some(EXAMPLE))
        }
        (None, Some(words)) => {
            let mut command = CheckCommand::new(words);
            if let Some(timeout) = timeout {
                command = command.with_timeout(timeout);
            }
            match keys.folder.map(|folder| base.join(folder)) {
                Some(folder) if folder.is_dir() => {
                    Some(Checker::Command(command.in_folder(folder)))
                }
                Some(folder) => {
                    refuse("folder", &format!("{} is not a folder", folder.display()), None)
                }
                None => Some(Checker::Command(command)),
            }
        }
        _ => refuse("", "`check` needs either a `url` or a `command`", None),
    }
}

const EXAMPLE: &str = r#"write `["cargo", "test"]`, or `["sh", "-c", "..."]` for a shell's line"#;

/// A path to a program may have a space in it, but a bare name has none.
fn is_whole_line(words: &[String]) -> bool {
    let first_word = words[0].split_once(' ').map(|(first, _)| first);
    words.len() == 1 && first_word.is_some_and(|first| !first.contains(std::path::is_separator))
}
