//! Writes one body of an exchange, byte for byte.

use std::cell::RefCell;
use std::fs::File;
use std::io::{IsTerminal, Write, stdout};
use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{Context, ensure};
use switchyard_protocol::Metadata;
use switchyard_server::capture::{Body, Exchange};

use crate::pipe::{self, tell};
use crate::printable;
use crate::show::{counted, shell_word};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Part {
    /// What the caller sent
    Request,
    /// What a provider was sent
    Sent,
    /// What that provider answered
    Received,
    /// What the caller got
    Reply,
}

pub(super) fn write(
    exchange: &Exchange,
    part: Option<Part>,
    attempt: Option<NonZeroUsize>,
    path: Option<&Path>,
) -> anyhow::Result<()> {
    let part = part.unwrap_or(if attempt.is_some() { Part::Sent } else { Part::Request });
    let (body, format) = select(exchange, part, attempt)?;
    if body.bytes_left_out > 0 {
        let missing = counted(body.bytes_left_out as u64, "byte");
        tell(format_args!(
            "warning: this body was too large to keep, and lacks its last {missing}"
        ));
    }
    let Some(path) = path.filter(|path| path.as_os_str() != "-") else { return print(body) };
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let opened = options.write(true).create(true).truncate(true).open(path);
    opened
        .and_then(|mut file| file.write_all(&body.bytes))
        .with_context(|| format!("cannot write {}", path.display()))?;
    tell(next_steps(exchange, part, format, path));
    Ok(())
}

/// The body, and its format.
fn select(
    exchange: &Exchange,
    part: Part,
    number: Option<NonZeroUsize>,
) -> anyhow::Result<(&Body, &str)> {
    if matches!(part, Part::Request | Part::Reply) {
        ensure!(number.is_none(), "`--attempt` goes with `--part sent` or `--part received`");
        let message = match part {
            Part::Request => exchange.request.as_ref().context("the request's body was not read"),
            _ => exchange.reply.as_ref().context("the caller left before any reply"),
        };
        return Ok((&message?.body, &exchange.outline.format));
    }
    let count = exchange.attempts.len();
    ensure!(count > 0, "no provider was called for this request");
    let number = number.map_or(count, NonZeroUsize::get);
    let attempt = exchange.attempts.get(number - 1).with_context(|| {
        format!(
            "there is no attempt {number}; the exchange has {}",
            counted(count as u64, "attempt")
        )
    })?;
    let (message, lack) = match part {
        Part::Sent => (&attempt.request, "failed before anything was sent"),
        _ => (&attempt.reply, "got no reply"),
    };
    let message = message.as_ref().with_context(|| format!("attempt {number} {lack}"))?;
    Ok((&message.body, &attempt.outline.format))
}

fn print(body: &Body) -> anyhow::Result<()> {
    match stdout().is_terminal() {
        true => pipe::print_line(printable::lines(&String::from_utf8_lossy(&body.bytes))),
        false => pipe::print(&body.bytes),
    }
}

/// The commands that take the file.
fn next_steps(exchange: &Exchange, part: Part, format: &str, path: &Path) -> String {
    let other_format = match (part, exchange.attempts.last()) {
        (Part::Request | Part::Reply, Some(attempt)) => &attempt.outline.format,
        _ => &exchange.outline.format,
    };
    let (file, from, to) =
        (shell_word(&path.to_string_lossy()), shell_word(format), shell_word(other_format));
    let mut steps =
        format!("Wrote {file}. Try:\n  switchyard translate --from {from} --to {to} {file}");
    if let (Part::Request, Some(route)) = (part, &exchange.outline.route) {
        let route = shell_word(route);
        let headers = deciding_headers(exchange).into_iter();
        let headers: String = headers.map(|line| format!(" -H {}", shell_word(&line))).collect();
        steps += &format!(
            "\n  switchyard explain {file} --route {route}{headers}  # and the gateway's `--config`, or its models"
        );
    }
    steps
}

/// The file holds no headers, and `explain` would decide otherwise without these: the ones that mark
/// a sub-agent or an agent's upkeep, and those that the decision's reason names.
fn deciding_headers(exchange: &Exchange) -> Vec<String> {
    let sent = exchange.request.as_ref().map_or(&[][..], |request| &request.headers);
    let read = RefCell::new(Vec::new());
    let metadata = Metadata::from_headers(|name| {
        read.borrow_mut().push(name.to_owned());
        sent.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    });
    let is_marked = metadata.is_subagent || metadata.agent_kind.is_some();
    let reason = exchange.outline.decision.as_ref().map_or("", |decision| &decision.reason);
    let deciding = sent.iter().filter(|(name, _)| {
        (is_marked && read.borrow().contains(name)) || reason.contains(&format!("header {name} "))
    });
    deciding.map(|(name, value)| format!("{name}: {value}")).collect()
}
