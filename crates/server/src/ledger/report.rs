//! Usage by day or by name, summed over one ledger or several.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::time::SystemTime;

use super::totals::Dimension;
use super::{HOUR_MS, LedgerError, UsageTotals, file, unix_ms};

/// What a [`UsageReport`] has a line for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum UsageGroup {
    /// A day in UTC, named as `2027-01-31`.
    Day,
    /// A model's id.
    Model,
    /// A route's id.
    Route,
    /// A conversation's id, which is empty for the calls that had none.
    Conversation,
    /// The name of a caller's key, which is empty for the calls that had none.
    Key,
}

/// The sums of a ledger's calls.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct UsageReport {
    /// By name. Days are in their order, and other groups have the dearest first.
    pub lines: Vec<(String, UsageTotals)>,
    /// All lines together.
    pub total: UsageTotals,
}

impl UsageReport {
    /// Sums the calls in all of `ledgers` that began in `period`, whose ends are rounded down to
    /// the hour. The files are only read.
    pub fn read(
        ledgers: &[impl AsRef<Path>],
        group: UsageGroup,
        period: Range<SystemTime>,
    ) -> Result<Self, LedgerError> {
        let hours = unix_ms(period.start) / HOUR_MS..unix_ms(period.end) / HOUR_MS;
        let mut sums = BTreeMap::<_, UsageTotals>::new();
        for path in ledgers {
            let lines = file::read(path.as_ref(), |connection| match group {
                UsageGroup::Day => {
                    let day = "date(hour * 3600, 'unixepoch')";
                    Dimension::Model.sums_by(day, None, connection, &hours)
                }
                UsageGroup::Model => Dimension::Model.sums(connection, &hours),
                UsageGroup::Route => Dimension::Route.sums(connection, &hours),
                UsageGroup::Conversation => Dimension::Conversation.sums(connection, &hours),
                UsageGroup::Key => Dimension::Key.sums(connection, &hours),
            })?;
            lines.into_iter().for_each(|(name, totals)| sums.entry(name).or_default().add(&totals));
        }
        let (mut lines, mut total) = (Vec::from_iter(sums), UsageTotals::default());
        lines.iter().for_each(|(_, totals)| total.add(totals));
        if group != UsageGroup::Day {
            let cost = |totals: &UsageTotals| totals.cost_usd.unwrap_or(0.0);
            lines.sort_by(|(_, a), (_, b)| cost(b).total_cmp(&cost(a)));
        }
        Ok(Self { lines, total })
    }
}
