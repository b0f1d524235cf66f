//! When the strong model gives an escalated conversation back.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use switchyard_protocol::Request;

use crate::Driver;
use crate::algorithms::config::{ConfigError, ensure_at_least};
use crate::algorithms::memory::{HOUR, Memory, Owner};

/// When the strong model gives an escalated conversation back to the weak one.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct DeescalationConfig {
    /// The fewest turns that the strong model has, with the one in which it took over. Its replies
    /// are judged from this turn on.
    pub strong_min_calls: u64,
    /// The verdicts in a row that have to find the strong model no longer needed.
    pub confirmations: u64,
    /// After this many turns the weak model takes over, whatever the judge says.
    pub strong_max_calls: Option<u64>,
    /// The requests after `strong_max_calls` that are not judged, and so cannot escalate again.
    #[serde(default)]
    pub weak_cooldown_calls: u64,
}

impl DeescalationConfig {
    /// The rules with no upper limit on the strong model's turns.
    pub fn new(strong_min_calls: u64, confirmations: u64) -> Self {
        Self { strong_min_calls, confirmations, strong_max_calls: None, weak_cooldown_calls: 0 }
    }

    pub(super) fn check(&self) -> Result<(), ConfigError> {
        ensure_at_least("strong_min_calls", self.strong_min_calls, 1)?;
        ensure_at_least("confirmations", self.confirmations, 1)?;
        let most = self.strong_max_calls.unwrap_or(u64::MAX);
        ensure_at_least("strong_max_calls", most, self.strong_min_calls)
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Counts {
    strong_turns: u64,
    /// The latest verdicts in a row that found the strong model no longer needed.
    releasing_verdicts: u64,
    cooldown_left: u64,
}

/// What becomes of a request in an escalated conversation.
pub(super) enum StrongTurn {
    Unjudged,
    Judged,
    /// It goes to the weak model.
    PastTheLimit,
}

/// The counts of one conversation's time with the strong model.
pub(super) struct StrongPhase<'a> {
    rules: &'a DeescalationConfig,
    counts: Memory<'a, Counts>,
}

impl<'a> StrongPhase<'a> {
    pub(super) fn of(driver: &'a Driver, request: &Request, rules: &'a DeescalationConfig) -> Self {
        let counts = Memory::new(driver, "strong", Owner::session(request), HOUR, request);
        Self { rules, counts }
    }

    /// Counts the turn in which the strong model takes over.
    pub(super) async fn start(&self) {
        self.counts
            .update(|counts| *counts = Counts { strong_turns: 1, ..Counts::default() })
            .await;
    }

    /// Counts a turn ahead of its call, since a host may stop at that.
    pub(super) async fn begin_turn(&self) -> StrongTurn {
        let turn = self.counts.update(|counts| {
            if self.rules.strong_max_calls.is_some_and(|most| counts.strong_turns >= most) {
                let cooldown_left = self.rules.weak_cooldown_calls;
                *counts = Counts { cooldown_left, ..Counts::default() };
                return StrongTurn::PastTheLimit;
            }
            counts.strong_turns += 1;
            match counts.strong_turns >= self.rules.strong_min_calls {
                true => StrongTurn::Judged,
                false => StrongTurn::Unjudged,
            }
        });
        turn.await
    }

    /// Counts a verdict, and says whether the weak model has the next request.
    pub(super) async fn releases(&self, finds_strong_unneeded: bool) -> bool {
        let is_released = self.counts.update(|counts| {
            counts.releasing_verdicts =
                if finds_strong_unneeded { counts.releasing_verdicts + 1 } else { 0 };
            counts.releasing_verdicts >= self.rules.confirmations
        });
        is_released.await
    }

    /// Whether this request is one of the cooldown's, of which it then uses one up.
    pub(super) async fn cools_down(&self) -> bool {
        if self.rules.weak_cooldown_calls == 0 {
            return false;
        }
        let is_cooling = self.counts.update(|counts| {
            let left = counts.cooldown_left;
            counts.cooldown_left = left.saturating_sub(1);
            left > 0
        });
        is_cooling.await
    }

    pub(super) async fn end_with(&self, request: &Request) {
        self.counts.end_with(request).await;
    }
}
