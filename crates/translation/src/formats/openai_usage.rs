//! The token counts of OpenAI's two formats, and what else a reply in them is billed by.

use std::borrow::Cow;

use switchyard_protocol::json::{Node, Writer};
use switchyard_protocol::{BilledTier, Charges, Usage};

/// A stated cost above this is a mistake, or is not in dollars.
const MOST_DOLLARS: f64 = 10_000.0;
/// xAI states a cost in these.
const TICKS_IN_A_DOLLAR: f64 = 1e10;

/// The names under which a format counts the prompt and the reply.
pub(super) struct UsageNames {
    pub input: &'static str,
    pub input_details: &'static str,
    pub output: &'static str,
    pub output_details: &'static str,
}

impl UsageNames {
    /// The usage of a reply or event, if it has any.
    pub(super) fn read(&self, reply: Node<'_>) -> Option<Usage> {
        let counts = reply.get("usage")?;
        let (of_input, of_output) =
            (counts.get(self.input_details), counts.get(self.output_details));
        let detail = |details: Option<Node<'_>>, name| details?.find::<u64>(name);
        let total = counts.find::<u64>("total_tokens");
        let mut usage = Usage::default();
        usage.input_tokens = counts.find(self.input);
        usage.output_tokens = counts.find(self.output);
        usage.reasoning_tokens = detail(of_output, "reasoning_tokens");
        let own_names = ["prompt_cache_hit_tokens", "cached_tokens", "num_cached_tokens"]
            .map(|name| counts.find(name));
        // Proxies in front of Claude pass its counts on under Anthropic's names.
        let [read, written] = ["cache_read_input_tokens", "cache_creation_input_tokens"]
            .map(|name| counts.find::<u64>(name));
        usage.cached_input_tokens =
            own_names.into_iter().fold(detail(of_input, "cached_tokens").max(read), Option::max);
        usage.cache_write_tokens =
            ["cache_write_tokens", "cache_creation_tokens", "cache_creation_input_tokens"]
                .map(|name| detail(of_input, name))
                .into_iter()
                .fold(written, Option::max);
        // Some of them also leave those counts out of the prompt, as Anthropic does.
        let cache = read.unwrap_or(0).saturating_add(written.unwrap_or(0));
        let is_in_total = total == usage.total_tokens().checked_add(cache);
        if let Some(input) = usage.input_tokens.filter(|input| *input < cache || is_in_total) {
            usage.input_tokens = Some(input.saturating_add(cache));
        }
        usage.charges = self.charges(reply, counts);
        // Some servers count reasoning in the total alone.
        let excess = total.unwrap_or(0).saturating_sub(usage.total_tokens());
        if let (1.., Some(_), Some(output)) = (excess, usage.input_tokens, &mut usage.output_tokens)
        {
            *output += excess;
            usage.reasoning_tokens = usage.reasoning_tokens.max(Some(excess));
        }
        usage.input_tokens.or(usage.output_tokens).map(|_| usage)
    }

    fn charges(&self, reply: Node<'_>, counts: Node<'_>) -> Charges {
        let mut charges = Charges::default();
        let tier = reply.peek("service_tier").or_else(|| counts.get("service_tier"));
        charges.service_tier = match tier.and_then(Node::to::<Cow<'_, str>>).as_deref() {
            Some("flex" | "batch") => Some(BilledTier::Flex),
            Some("priority" | "fast") => Some(BilledTier::Fast),
            Some("ultrafast") => Some(BilledTier::Ultrafast),
            _ => None,
        };
        let lifetimes = [self.input_details, "cache_write_tokens_details", "ttl_12h_tokens"];
        note_long_writes(&mut charges, count_at(counts, &lifetimes), 12 * 3600);
        let searches = count_at(reply, &["tool_usage", "web_search", "num_requests"])
            .or_else(|| count_at(counts, &["server_side_tool_usage_details", "web_search_calls"]))
            .unwrap_or_else(|| searches_in_output(reply));
        charges.web_searches = searches.try_into().unwrap_or(u16::MAX);
        read_anthropic_charges(counts, &mut charges);
        charges.reported_nano_usd = reported_nano_usd(counts);
        charges
    }

    /// Every count is a number, because Codex fails on a null there.
    pub(super) fn write(&self, usage: &Usage, out: &mut Writer<'_>) {
        out.object_member("usage", |out| {
            out.member(self.input, usage.input_tokens.unwrap_or(0));
            out.member(self.output, usage.output_tokens.unwrap_or(0));
            out.member("total_tokens", usage.total_tokens());
            out.object_member(self.input_details, |out| {
                out.member("cached_tokens", usage.cached_input_tokens.unwrap_or(0));
                out.member("cache_write_tokens", usage.cache_write_tokens.unwrap_or(0));
            });
            out.object_member(self.output_details, |out| {
                out.member("reasoning_tokens", usage.reasoning_tokens.unwrap_or(0))
            });
        });
    }
}

/// Reads the members of Anthropic's usage that proxies pass on in any format.
pub(super) fn read_anthropic_charges(counts: Node<'_>, charges: &mut Charges) {
    let written = count_at(counts, &["cache_creation", "ephemeral_1h_input_tokens"]);
    note_long_writes(charges, written, 3600);
    if let Some(searches @ 1..) = count_at(counts, &["server_tool_use", "web_search_requests"]) {
        charges.web_searches = searches.try_into().unwrap_or(u16::MAX);
    }
}

/// The cost that OpenRouter, Perplexity or xAI states among the `counts` of any format.
pub(super) fn reported_nano_usd(counts: Node<'_>) -> Option<u64> {
    let Some(cost) = counts.get("cost") else {
        return nano_usd(counts.find::<f64>("cost_in_usd_ticks")? / TICKS_IN_A_DOLLAR);
    };
    let charged = nano_usd(cost.to().or_else(|| cost.find("total_cost"))?)?;
    let upstream = counts.get("cost_details").and_then(|it| it.find("upstream_inference_cost"));
    let upstream = upstream.and_then(nano_usd);
    // With the user's own key at the provider, OpenRouter's cost is only its fee.
    if counts.find("is_byok").unwrap_or(upstream > Some(charged)) {
        return Some(charged + upstream?);
    }
    Some(charged)
}

fn nano_usd(dollars: f64) -> Option<u64> {
    (0.0..=MOST_DOLLARS).contains(&dollars).then(|| (dollars * 1e9).round() as u64)
}

fn note_long_writes(charges: &mut Charges, tokens: Option<u64>, seconds: u32) {
    if let Some(tokens @ 1..) = tokens {
        charges.long_cache_write_tokens = tokens.try_into().unwrap_or(u32::MAX);
        charges.long_cache_seconds = seconds;
    }
}

/// Opening a page, or looking within one, is not billed.
fn searches_in_output(reply: Node<'_>) -> u64 {
    let is_search = |item: &Node<'_>| {
        let action = item.peek("action").and_then(|action| action.peek("type"));
        item.peek("type").is_some_and(|kind| kind.is("web_search_call"))
            && action.is_none_or(|kind| kind.is("search"))
            && item.peek("status").is_none_or(|status| !status.is("failed"))
    };
    reply.peek("output").map_or(0, |output| output.items().filter(is_search).count() as u64)
}

fn count_at(node: Node<'_>, path: &[&str]) -> Option<u64> {
    path.iter().try_fold(node, |node, name| node.peek(name))?.to()
}
