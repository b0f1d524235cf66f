//! The queries, each of which serves both SQLite and Postgres.

pub(crate) mod answers;
pub(crate) mod arms;
mod call_row;
pub(crate) mod calls;
pub(crate) mod conversations;
pub(crate) mod entries;
pub(crate) mod keys;
pub(crate) mod listing;
pub(crate) mod pruning;
pub(crate) mod refusals;
pub(crate) mod scores;
mod source;
pub(crate) mod status;
mod summing;
pub(crate) mod sums;
pub(crate) mod trials;
pub(crate) mod usage;

/// The version that added sums by project and by target.
const PROJECTS_VERSION: u32 = 2;
/// The version that added scores and trials.
const OUTCOMES_VERSION: u32 = 3;
/// The version that added teams, keys, refusals and the sums of conversations.
const TEAMS_VERSION: u32 = 4;

/// The tables of sums have an empty name where `calls` has null.
fn unless_empty(name: String) -> Option<String> {
    (!name.is_empty()).then_some(name)
}
