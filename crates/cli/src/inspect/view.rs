//! How exchanges are shown to a person.

use std::fmt::{self, Formatter};

use switchyard_libsy::Purpose;
use switchyard_server::capture::{Attempt, Exchange, Message, Outline};

use crate::printable;
use crate::show::{Align, counted, grouped, table};

/// Of a longer body, so many bytes are shown at each end.
const BYTES_AT_EACH_END: usize = 600;
const LISTED_ERROR_CHARS: usize = 80;
const CALLER_LEFT: u16 = 499;

/// A line for each exchange.
pub(super) fn list(exchanges: &[Exchange<()>]) -> String {
    let titles = ["id", "time (UTC)", "status", "route", "model", "attempts", "error"];
    let mut rows = vec![titles.map(String::from)];
    for Exchange { outline, attempts, .. } in exchanges {
        let last = attempts.iter().rfind(|attempt| attempt.outline.purpose != Purpose::Judgement);
        let of_a_call = || attempts.iter().rev().find_map(|it| it.outline.error.as_deref());
        let error = outline.error.as_deref().or_else(|| of_a_call().filter(|_| outline.has_failed));
        let row = [
            outline.id.to_string(),
            time(outline),
            outline.status.to_string(),
            outline.route.clone().unwrap_or("-".into()),
            last.map_or("-".into(), |attempt| attempt.outline.model.clone()),
            attempts.len().to_string(),
            error.unwrap_or_default().chars().take(LISTED_ERROR_CHARS).collect(),
        ];
        rows.push(row);
    }
    table(&rows, Align::Left).join("\n") + "\n"
}

/// One exchange, in the order in which it happened.
pub(super) struct Whole<'a> {
    pub(super) exchange: &'a Exchange,
    pub(super) is_full: bool,
}

impl fmt::Display for Whole<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Exchange { outline, request, attempts, reply, .. } = self.exchange;
        let duration = grouped(outline.duration_ms);
        writeln!(f, "Exchange {} at {} UTC, {duration} ms", outline.id, time(outline))?;
        let status = match outline.status {
            CALLER_LEFT => format!("{CALLER_LEFT}, the caller left"),
            status => status.to_string(),
        };
        let decision = outline.decision.as_ref().map(|it| format!("{}: {}", it.target, it.reason));
        field(f, "status", [status])?;
        field(f, "error", &outline.error)?;
        field(f, "key", &outline.key)?;
        field(f, "conversation", &outline.conversation)?;
        field(f, "route", &outline.route)?;
        field(f, "decision", decision)?;

        heading(f, &format!("Request to {}, as {}", outline.path, outline.format))?;
        self.message(f, "received", request.as_ref())?;
        for index in 0..attempts.len() {
            self.attempt(f, index)?;
        }
        if outline.attempts_left_out > 0 {
            let count = counted(outline.attempts_left_out.into(), "more attempt");
            heading(f, &format!("Not kept: {count}"))?;
        }
        if reply.is_some() {
            heading(f, "Reply to the caller")?;
        }
        let is_shown = |it: &&String| attempts.iter().any(|at| at.outline.diagnostics.contains(it));
        field(f, "diagnostic", outline.diagnostics.iter().filter(|it| !is_shown(it)))?;
        self.message(f, "sent", reply.as_ref())?;
        if !self.is_full {
            writeln!(
                f,
                "\n`--full` shows headers and whole bodies. `--out FILE` saves the request."
            )?;
        }
        Ok(())
    }
}

impl Whole<'_> {
    fn attempt(&self, f: &mut Formatter<'_>, index: usize) -> fmt::Result {
        let attempts = &self.exchange.attempts;
        let Attempt { outline, request, reply, .. } = &attempts[index];
        let purpose = match outline.purpose {
            Purpose::Judgement => ", for a judgement",
            Purpose::Draft => ", for a draft",
            _ => "",
        };
        let (model, provider, format) = (&outline.model, &outline.provider, &outline.format);
        let number = index + 1;
        heading(f, &format!("Attempt {number}: `{model}` at `{provider}`, as {format}{purpose}"))?;
        field(f, "began", [format!("after {} ms", grouped(outline.start_ms))])?;
        field(f, "url", &outline.url)?;
        field(f, "diagnostic", &outline.diagnostics)?;
        let body = request.as_ref().map(|request| &request.body);
        let has_same_body = |it: &Attempt| it.request.as_ref().map(|it| &it.body) == body;
        match attempts[..index].iter().position(has_same_body) {
            Some(earlier) if body.is_some() && !self.is_full => {
                field(f, "sent", [format!("the same body as in attempt {}", earlier + 1)])?
            }
            _ => self.message(f, "sent", request.as_ref())?,
        }
        field(f, "status", outline.status.map(|status| status.to_string()))?;
        field(f, "error", &outline.error)?;
        self.message(f, "received", reply.as_ref())
    }

    fn message(&self, f: &mut Formatter<'_>, label: &str, it: Option<&Message>) -> fmt::Result {
        let Some(Message { headers, body, .. }) = it else { return Ok(()) };
        let mut size = counted(body.bytes.len() as u64, "byte");
        if body.bytes_left_out > 0 {
            size +=
                &format!(", and {} more that were not kept", grouped(body.bytes_left_out as u64));
        }
        field(f, label, [size])?;
        let text = String::from_utf8_lossy(&body.bytes);
        if self.is_full {
            for (name, value) in headers {
                writeln!(f, "    {}", printable::line(&format!("{name}: {value}")))?;
            }
        }
        if self.is_full || text.len() <= 3 * BYTES_AT_EACH_END {
            return quote(f, &text);
        }
        let start = text.floor_char_boundary(BYTES_AT_EACH_END);
        let end = text.ceil_char_boundary(text.len() - BYTES_AT_EACH_END);
        quote(f, &text[..start])?;
        writeln!(f, "    ... {} ...", counted((end - start) as u64, "byte"))?;
        quote(f, &text[end..])
    }
}

fn heading(f: &mut Formatter<'_>, text: &str) -> fmt::Result {
    writeln!(f, "\n{}", printable::line(text))
}

/// A line for each of `values`.
fn field(
    f: &mut Formatter<'_>,
    label: &str,
    values: impl IntoIterator<Item = impl AsRef<str>>,
) -> fmt::Result {
    let mut lines = values.into_iter().map(|value| printable::line(value.as_ref()));
    lines.try_for_each(|line| writeln!(f, "  {label:14}{line}"))
}

/// The mark before each line keeps a body from passing for the report's own words.
fn quote(f: &mut Formatter<'_>, text: &str) -> fmt::Result {
    printable::lines(text).lines().try_for_each(|line| match line {
        "" => writeln!(f, "    |"),
        line => writeln!(f, "    | {line}"),
    })
}

fn time(outline: &Outline) -> String {
    let time = jiff::Timestamp::from_millisecond(outline.time_ms).unwrap_or_default();
    time.strftime("%F %T").to_string()
}
