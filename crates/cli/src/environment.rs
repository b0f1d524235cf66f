//! Environment variables. One that is blank counts as not set.

use std::env;
use std::path::PathBuf;

/// The value of `name`, without the spaces around it.
pub(crate) fn text(name: &str) -> Option<String> {
    Some(env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

pub(crate) fn path(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// The folder that `name` gives, or else `usual` in the home folder.
pub(crate) fn folder(name: &str, usual: &str) -> Option<PathBuf> {
    path(name).or_else(|| Some(env::home_dir()?.join(usual)))
}
