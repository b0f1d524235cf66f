//! The route of the config file that stands for models named by flags.

use std::collections::HashSet;
use std::num::NonZeroU64;

use super::role::Role;
use super::target::{Target, window_line};
use crate::toml_text::quoted;

const AUTO: &str =
    r#"type = "auto" # the efficient model, until tool results show failures or a stall"#;

/// A turn with no signal is at the position 0.5. On an even ladder that is the middle model, which
/// would then do most of the work. Here it is unclear, so the picker has it.
const LADDER: &str = r#"type = "stage_router"
picker = "efficient_first" # a turn with no signal stays on the efficient model
confidence_threshold = 0.5
# The middle model gets a failure or a stall, and the capable one the same failure twice.
pool = { targets = ["efficient", "middle", "capable"], positions = [0, 0.9, 1] }"#;

const TIERS: &str = r#"capable_target = "capable"
efficient_target = "efficient"
cache_aware = true # goes back down only if that saves more than the lost cache costs
escalate_on_request = true # "still wrong", "ultrathink" or the highest effort gets the capable model
message_hash_fallback = true # tells conversations without an id apart by their first message"#;

/// A route with one model has that model's name.
pub(super) fn id(targets: &[Target<'_>]) -> String {
    match targets {
        [only] => only.name.to_string(),
        _ => "auto".to_owned(),
    }
}

/// `long_prompt` is the number of tokens above which `--long-context` applies.
pub(super) fn write(targets: &[Target<'_>], long_prompt: NonZeroU64) -> String {
    let table = if targets.len() == 1 { "routes.main" } else { "routes.auto" };
    let id = quoted(&id(targets));
    let choice = match targets[0].role {
        Role::Model => "type = \"passthrough\"\ntarget = \"model\"".to_owned(),
        _ if targets[1].role == Role::Middle => format!("{LADDER}\n{TIERS}"),
        _ => format!("{AUTO}\n{TIERS}"),
    };
    // What outgrows the other models goes to this one, so its window counts.
    let largest = targets.iter().find(|it| it.has_role(Role::LongContext)).unwrap_or(&targets[0]);
    let window = window_line(largest.context_window);
    let (conditions, direct) = (conditions(table, targets, long_prompt), direct(table, targets));
    format!(
        r#"[{table}]
id = {id}
{choice}
{window}
reply_model = "requested" # Claude Code drops its reasoning if a reply names another model
codex_catalog = true # tells Codex the window and the tools
{direct}{conditions}"#
    )
}

/// What only some models can do comes first, and what merely saves money last.
fn conditions(table: &str, targets: &[Target<'_>], long_prompt: NonZeroU64) -> String {
    let conditions = [
        (Role::Vision, "images = true".to_owned()),
        (Role::Search, "web_search = true".to_owned()),
        (Role::LongContext, format!("prompt_tokens_above = {long_prompt}")),
        (Role::Background, "background = true".to_owned()),
    ];
    let tables = conditions.into_iter().filter_map(|(role, condition)| {
        let target = targets.iter().find(|it| it.has_role(role))?;
        let (name, fallbacks) = (target.role.name(), after_quota(target, role, targets));
        Some(format!("\n[[{table}.when]]\n{condition}\ntarget = \"{name}\"\n{fallbacks}"))
    });
    tables.collect()
}

/// The line that lets the work go on when a subscription pays for `target`, and its quota is spent.
fn after_quota(target: &Target<'_>, role: Role, targets: &[Target<'_>]) -> String {
    let others = targets.iter().rev().filter(|it| !it.role.has_condition() && !it.takes_login);
    // A title is not worth the capable model.
    let others = others.filter(|it| role != Role::Background || it.role != Role::Capable);
    let names: Vec<_> = others.map(|it| quoted(it.role.name())).collect();
    if !target.takes_login || names.is_empty() {
        return String::new();
    }
    format!("fallbacks = [{}] # for when the subscription's quota is spent\n", names.join(", "))
}

fn direct(table: &str, targets: &[Target<'_>]) -> String {
    if targets.len() == 1 {
        return String::new();
    }
    // One model may be named twice, at two addresses. Its name then goes to the first.
    let mut taken = HashSet::new();
    let lines = targets.iter().map(|target| {
        let role = target.role.name();
        let mut names = Vec::from(target.name.spellings());
        names.retain(|name| taken.insert(name.clone()));
        if names.is_empty() || matches!(target.role, Role::Capable | Role::Middle | Role::Efficient)
        {
            names.push(role.to_owned());
        }
        let names: Vec<_> = names.iter().map(|name| quoted(name)).collect();
        format!("{role} = [{}]\n", names.join(", "))
    });
    format!(
        "\n# Names that skip the routing, and reach one model.\n[{table}.direct]\n{}",
        lines.collect::<String>()
    )
}
