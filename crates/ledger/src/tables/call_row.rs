//! The columns of the table `calls`.

use crate::sql::Value;

/// The values of [`COLUMNS`].
pub(crate) type CallRow<'a> = Vec<Value<'a>>;

/// The first columns hold names, which are in indexes.
pub(super) const NAMES: usize = 9;

macro_rules! columns {
    ($($name:ident),*) => {
        /// All but `id`.
        pub(super) const COLUMNS: &[&str] = &[$(stringify!($name)),*];

        /// A [`CallRow`] whose values can be read by name.
        #[expect(dead_code, reason = "not every column is summed")]
        pub(super) struct Columns<'a> {
            $(pub(super) $name: &'a Value<'a>,)*
        }

        impl<'a> Columns<'a> {
            pub(super) fn of(row: &'a [Value<'a>]) -> Option<Self> {
                let [$($name),*] = row else { return None };
                Some(Self { $($name),* })
            }
        }
    };
}

columns! {
    key, team, end_user, conversation, project, route, target, model, deployment,
    time_ms, request, number, agent, purpose, reason, status, error,
    first_content_ms, duration_ms, input_tokens, cached_tokens, cache_write_tokens,
    output_tokens, reasoning_tokens, estimated, cost_usd, estimated_savings_usd,
    miss_cause, miss_message, miss_tokens, miss_cost_usd, prompt, background, trial,
    arm, user_spoke_again, failed_tools, tests_passed, later_reply
}
