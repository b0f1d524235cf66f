//! `/v1/usage`: a key's own spending and budget, and for an admin everyone's spending.

use std::ops::Range;
use std::time::{SystemTime, UNIX_EPOCH};

use axum::response::Response;
use http::Uri;
use serde::Serialize;
use serde_json::Value;
use switchyard_ledger::{Scope, UsageGroup, UsageTable};
use switchyard_protocol::LlmError;

use super::standings::{OwnStanding, period_of};
use super::turns::in_ledger;
use crate::access::{Key, for_admins};
use crate::config::Config;
use crate::errors::invalid_query;
use crate::services::Services;
use crate::{reply, report_period};

const QUARTER_HOUR_MS: i64 = 15 * 60 * 1000;

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    standing: OwnStanding<'a>,
    /// Absent if the gateway keeps no ledger.
    #[serde(flatten)]
    recorded: Option<Recorded>,
}

#[derive(Serialize)]
struct Recorded {
    #[serde(flatten)]
    table: UsageTable,
    refusals: Value,
}

struct Query {
    groups: Vec<UsageGroup>,
    period: Range<SystemTime>,
    /// Only this key's calls count.
    key: Option<String>,
}

pub(super) async fn report(
    services: &Services,
    config: &Config,
    caller: &Key,
    uri: Uri,
) -> Result<Response, LlmError> {
    let Query { groups, period, key } = Query::read(&uri, caller)?;
    let query = move |ledger: &switchyard_ledger::Ledger| {
        ledger.drain();
        let since_ms =
            period.start.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
        let table = ledger.reader().usage(&groups, key.as_deref(), period)?;
        let scope = Scope { since_ms: since_ms - since_ms % QUARTER_HOUR_MS, key };
        Ok(Recorded { table, refusals: ledger.reader().refusals(&scope)? })
    };
    let has_ledger = services.ledger.load().is_some();
    let recorded = if has_ledger { Some(in_ledger(services, query).await?) } else { None };
    reply::private(Report {
        standing: OwnStanding::read(services, config, Some(caller)).await,
        recorded,
    })
}

impl Query {
    fn read(uri: &Uri, caller: &Key) -> Result<Self, LlmError> {
        let own_period = period_of(&caller.limits).around(SystemTime::now());
        let (mut groups, mut period) = (Vec::new(), own_period.start..report_period::open_end());
        let mut key = (!caller.is_admin).then(|| caller.name.clone());
        for (name, value) in form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()) {
            let wrong = |problem: &str| invalid_query(format!("`{name:.100}` is wrong: {problem}"));
            match &*name {
                "by" => {
                    for group in value.split(',').map(UsageGroup::from_name) {
                        let known = || UsageGroup::ALL.map(UsageGroup::name).join(", ");
                        let group = group.ok_or_else(|| wrong(&format!("it takes {}", known())))?;
                        if !groups.contains(&group) {
                            groups.push(group);
                        }
                    }
                }
                "since" => period.start = report_period::start(&value).map_err(wrong)?,
                "until" => period.end = report_period::end(&value).map_err(wrong)?,
                "key" if caller.is_admin || value == caller.name => key = Some(value.into_owned()),
                "key" => return Err(for_admins("another key's usage", caller)),
                _ => return Err(wrong("the query takes `by`, `since`, `until` and `key`")),
            }
        }
        if period.is_empty() {
            let message =
                "`since` must come before `until`; without it, the running period is shown";
            return Err(invalid_query(message));
        }
        if groups.is_empty() {
            groups.push(UsageGroup::Day);
        }
        Ok(Self { groups, period, key })
    }
}
