//! The stretches of the calendar that budgets cover.

use std::ops::Range;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use schemars::JsonSchema;
use serde::Deserialize;

const DAY_SECONDS: u64 = 24 * 3600;
/// 1970 began on a Thursday.
const FIRST_WEEKDAY: u64 = 3;

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Period {
    Day,
    Week,
    Month,
}

impl Period {
    /// The most whole days that it can reach back.
    pub(crate) fn past_days(self) -> u32 {
        match self {
            Self::Day => 0,
            Self::Week => 6,
            Self::Month => 30,
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Day => "day",
            Self::Week => "week",
            Self::Month => "month",
        }
    }

    /// The one that holds `time`, in UTC. A week starts on Monday.
    pub(super) fn around(self, time: SystemTime) -> Range<SystemTime> {
        let today = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() / DAY_SECONDS;
        let (first, next) = match self {
            Self::Day => (today, today + 1),
            Self::Week => {
                let monday = today.saturating_sub((today + FIRST_WEEKDAY) % 7);
                (monday, monday + 7)
            }
            Self::Month => {
                let first = first_of_month(today);
                (first, first_of_month(first + 31))
            }
        };
        midnight(first)..midnight(next)
    }
}

/// The day of `time`, as in `2026-03-01`.
pub(super) fn date(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()[..10].to_owned()
}

fn first_of_month(day: u64) -> u64 {
    day + 1 - date(midnight(day))[8..].parse().unwrap_or(1)
}

fn midnight(day: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(day * DAY_SECONDS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_follow_the_calendar() {
        for (period, time, first, next) in [
            (Period::Day, "2026-12-31T23:59:59Z", "2026-12-31", "2027-01-01"),
            (Period::Week, "2026-03-01T12:00:00Z", "2026-02-23", "2026-03-02"),
            (Period::Week, "2026-03-02T00:00:00Z", "2026-03-02", "2026-03-09"),
            (Period::Month, "2028-02-29T08:00:00Z", "2028-02-01", "2028-03-01"),
            (Period::Month, "2026-12-01T00:00:00Z", "2026-12-01", "2027-01-01"),
            (Period::Month, "2027-01-31T23:59:59Z", "2027-01-01", "2027-02-01"),
        ] {
            let span = period.around(humantime::parse_rfc3339(time).unwrap());
            assert_eq!([date(span.start), date(span.end)], [first, next], "{time}");
        }
    }
}
