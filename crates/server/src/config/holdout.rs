//! Checks a route's `holdout`, and fills in its target.

use switchyard_libsy::Algorithm;
use switchyard_llm_client::Upstream;
use switchyard_protocol::ModelId;

use super::entries::{Entries, find};
use super::report::Mistakes;
use super::table::Table;
use crate::route::Holdout;

/// Adds the holdout's target to those that are `answering`, unless it is one of them.
pub(super) fn resolve(
    table: &Table<'_>,
    holdout: &mut Holdout,
    algorithm: &dyn Algorithm,
    answering: &mut Vec<ModelId>,
    targets: &Entries<Upstream>,
    mistakes: &mut Mistakes,
) {
    let span = |key| table.span_of(&["holdout", key]);
    if !(0.0..=1.0).contains(&holdout.share) {
        let hint = "0.2 holds out a fifth of the conversations".to_owned();
        mistakes.add(span("share"), "`share` must be from 0 to 1", Some(hint));
    }
    if holdout.max_loss.is_some_and(|loss| !(0.0..=1.0).contains(&loss)) {
        let hint = "0.02 allows routing to fail in 2 more conversations of 100".to_owned();
        mistakes.add(span("max_loss"), "`max_loss` must be from 0 to 1", Some(hint));
    }
    if holdout.target.is_none() {
        holdout.target = algorithm.capable_target().map(ModelId::to_string);
    }
    match &holdout.target {
        Some(name) if answering.iter().any(|target| target.as_str() == name) => {}
        Some(name) => {
            let found = find(targets, "target", name, span("target"), mistakes);
            if found.is_some_and(|target| target.is_decision_model()) {
                mistakes.add(span("target"), "a decision model writes no answers", None);
            }
            answering.push(name.as_str().into());
        }
        None => {
            let hint = "name the target to compare with in `holdout.target`".to_owned();
            mistakes.add(span("target"), "this route has no capable target", Some(hint));
        }
    }
}
