//! Sets aside what a request may use, and settles for what it did.

use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use switchyard_libsy::{Decision, Purpose, ScopedStore};
use switchyard_llm_client::{Allowance, CallRecord, PlannedCall};
use switchyard_protocol::{LlmError, LlmRequest, ModelId, Usage};
use tokio::sync::watch;

use super::account::Account;
use super::call_costs::{CallCosts, cost};
use super::funds::Funds;
use super::lease::Lease;
use super::rates::Counted;
use super::stored_prompt::StoredPrompt;
use super::{Limiter, Limits, USUAL_REPLY_TOKENS, nanos, run_to_completion};
use crate::errors::internal;
use crate::route::Route;
use crate::sync::lock;

/// Agents allow replies many times as long as they get. To ask for all that would shut a key out
/// with much of its budget left.
const MOST_REPLY_TOKENS: u64 = 8192;

/// Pays for each call of one request as it ends. What is still set aside when it is dropped goes
/// back, so that no way of ending ties up a budget.
pub(crate) struct Reservation {
    /// The tokens that the request is expected to use.
    prompt: u64,
    reply: u64,
    tokens: Mutex<Vec<Counted>>,
    /// Present if the key has a budget, or has had one.
    account: Option<Arc<Account>>,
    /// Likewise for its team.
    team_account: Option<Arc<Account>>,
    /// Present if either has one now.
    costs: Option<CallCosts>,
    stored_prompt: Option<Box<StoredPrompt>>,
}

impl Reservation {
    /// One that holds nothing yet. `store` is the tenant's.
    pub(crate) async fn new(
        store: Option<&ScopedStore>,
        route: &Route,
        request: &LlmRequest,
    ) -> Box<Self> {
        let stored_prompt = match store {
            Some(store) => StoredPrompt::look_up(store, route, request).await,
            None => None,
        };
        Box::new(Self {
            prompt: request.estimated_tokens(),
            reply: expected_reply(route, request),
            tokens: Mutex::default(),
            account: None,
            team_account: None,
            costs: None,
            stored_prompt,
        })
    }

    /// Holds the request to `limits`. `holder` is the target that has to answer, if there is no
    /// choice. Also returns a decision, if a low budget moves the request to a cheaper target.
    pub(crate) async fn hold(
        mut self: Box<Self>,
        limiter: &Arc<Limiter>,
        limits: &Arc<Limits>,
        route: &Route,
        request: &LlmRequest,
        holder: Option<&ModelId>,
    ) -> Result<(Box<Self>, Option<Decision>), LlmError> {
        if limits.with_team().any(|limits| limits.tokens_per_minute.is_some()) {
            let (limiter, limits) = (limiter.clone(), limits.clone());
            let (prompt, reply) = (self.prompt, self.reply);
            // If the caller hangs up midway, tokens that reached the store must still be given back.
            let holding =
                run_to_completion(async move { limiter.hold_tokens(&limits, prompt, reply).await });
            let held = holding.await;
            self.tokens = held.map_err(internal)??.into();
        }
        let mut accounts =
            join_all(limits.with_team().map(|it| limiter.account(it))).await.into_iter();
        (self.account, self.team_account) = (accounts.next().flatten(), accounts.next().flatten());
        let payers = [(&self.account, Some(limits)), (&self.team_account, limits.team.as_ref())];
        let leases = payers.into_iter().filter_map(|(account, limits)| {
            Some(Lease::new(account.clone()?, limits?.clone(), limits?.budget?))
        });
        let Some(funds) = Funds::of(leases) else { return Ok((self, None)) };
        if let Some(account) = &self.account {
            account.await_charges().await;
        }
        let (expected, is_shared) = (Usage::new(self.prompt, self.reply), funds.is_shared());
        let (costs, decision) = CallCosts::admit(funds, route, request, expected, holder).await?;
        if let Some(decision) = decision.as_ref().filter(|_| is_shared) {
            limiter.count_move();
            if self.account.as_ref().is_some_and(|account| account.is_first_move()) {
                tracing::warn!("{}, so requests go to `{}`", decision.reason, decision.model);
            }
        }
        self.costs = Some(costs);
        Ok((self, decision))
    }

    /// Sets the terms of `call`, or refuses it if the budget cannot pay for it.
    pub(crate) async fn allow(&self, call: PlannedCall<'_>) -> Result<Allowance, LlmError> {
        let stored =
            self.stored_prompt.as_ref().map_or(0, |stored| stored.tokens_for(call.request));
        let output_limit = match &self.costs {
            Some(costs) => costs.allow(call, stored).await?,
            None => None,
        };
        Ok(Allowance { output_limit, stored_prompt_tokens: stored })
    }

    pub(crate) fn identified(&self, reply_id: &str) {
        if let Some(stored) = &self.stored_prompt {
            stored.identified(reply_id);
        }
    }

    /// The key's next requests wait until the result is dropped. Those of its team do not.
    pub(crate) fn expect_charge(&self) -> Option<watch::Sender<()>> {
        self.account.as_ref().map(|account| account.expect_charge())
    }

    /// Charges for `call`. After an answer, it also gives back what was set aside.
    pub(crate) fn settle_call(&self, call: &CallRecord) {
        if tokio::runtime::Handle::try_current().is_err() {
            return;
        }
        let billed = call.billed_usage();
        let usage = billed.with_iterations();
        let most = self.costs.as_ref().and_then(|costs| costs.close(call));
        // A reply with neither text nor usage is still being written, in the background.
        let is_pending = call.is_complete
            && call.is_estimated()
            && usage.output_tokens == Some(0)
            && usage.charges.reported_nano_usd.is_none();
        let (tokens, money) = if is_pending {
            let expected = Usage::new(usage.input_tokens.unwrap_or(self.prompt), self.reply);
            (expected.total_tokens(), most.unwrap_or_else(|| cost(call.price(), &expected)))
        } else {
            (usage.total_tokens(), call.cost().map_or(0, nanos))
        };
        let is_over = call.first_content.is_some() && call.purpose == Purpose::Answer;
        for counted in lock(&self.tokens).iter_mut() {
            counted.settle(tokens, is_over);
        }
        for account in self.account.iter().chain(&self.team_account).filter(|_| money > 0) {
            account.charge(money);
        }
        if let Some(costs) = &self.costs {
            costs.release(money, is_over);
        }
        if let Some(stored) = &self.stored_prompt {
            stored.note(call, billed.total_tokens());
        }
    }
}

fn expected_reply(route: &Route, request: &LlmRequest) -> u64 {
    let each = request.output.max_tokens.unwrap_or(USUAL_REPLY_TOKENS).min(MOST_REPLY_TOKENS);
    each * route.engine.reply_count(request).clamp(1, u32::MAX.into())
}
