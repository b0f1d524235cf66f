//! The results as one HTML page, which needs no script and loads nothing.

use switchyard_protocol::ModelId;

use super::conclusion::{conclusion, ranking};
use super::report::{ConversationReport, Report};
use super::summary::{COLUMNS, Summary, dollars};
use super::tally::Tally;
use crate::show::{counted, exact_dollars, percent};

const STYLE: &str = include_str!("page.css");
/// The number of `modelN` classes in the style sheet.
const COLOURS: usize = 8;
const SHOWN_CONVERSATIONS: usize = 12;
/// A share of the baseline's cost that shows as 0.0%.
const LEAST_DIFFERENCE: f64 = 0.0005;
const COST_LEGEND: [(&str, &str); 4] = [
    ("saving", "Costs less than its capable model alone"),
    ("loss", "Costs more than that"),
    ("neither", "The same, or not certain"),
    ("baseline", "No routing"),
];
const TERMS: [(&str, &str); 4] = [
    ("Saving", "Against giving every turn to the route's capable model. Below zero it is a loss."),
    ("Switches", "Turns that another model answered than the turn before."),
    (
        "Lost cache",
        "The part of the cost that is due to switching. A model that did not answer the last turn \
         has less of the prompt in its cache, and charges the full price for the rest.",
    ),
    (
        "Moves down",
        "Returns to a cheaper model, on a route with cache_aware. One is withheld while the lost \
         cache would cost more than the cheaper model saves.",
    ),
];

/// A part of a bar.
struct Segment {
    class: String,
    /// Of the bar's whole width.
    share: f64,
    title: String,
}

/// A row of the summary, with what its bar needs.
struct Line<'a> {
    cells: &'a [String; COLUMNS.len()],
    costs: Option<[f64; 2]>,
    /// One of the classes of [`COST_LEGEND`].
    class: &'static str,
}

pub(super) fn render(report: &Report, summary: &Summary) -> String {
    let lines = lines(report, summary);
    let notes: String = summary.notes.iter().map(|note| paragraph(note)).collect();
    let terms = TERMS.map(|(term, meaning)| element("dt", term) + &element("dd", meaning)).concat();
    let (conclusion, heading) = (paragraph(&conclusion(report)), paragraph(&summary.heading));
    let routes = table(&COLUMNS, lines.iter().map(|line| (line.class, &line.cells[..])));
    let (costs, shares) = (costs(&lines), shares(report));
    let (turns, prices) = (turn_by_turn(report), prices(report));
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>Switchyard: what if</title>\n<style>\n{STYLE}</style>\n\
         <main>\n<h1>What each route would have cost</h1>\n{heading}\
         <div class=\"conclusion\">{conclusion}</div>\n<div class=\"notes\">{notes}</div>\n{costs}\
         <h2>In figures</h2>\n{routes}<dl>{terms}</dl>\n{shares}{turns}{prices}</main>\n</html>\n"
    )
}

/// The routes from the cheapest on, then the baselines, and then the recorded models.
fn lines<'a>(report: &Report, summary: &'a Summary) -> Vec<Line<'a>> {
    let routes = ranking(report).into_iter().map(|at| {
        let route = &report.routes[at];
        let baseline = report.baseline_of(route).and_then(|baseline| baseline.cost);
        // Sums in another order differ in their last digits, which is no saving and no loss.
        let class = match route.costs().zip(baseline) {
            Some(([_, high], whole)) if high < whole * (1.0 - LEAST_DIFFERENCE) => "saving",
            Some(([low, _], whole)) if low > whole * (1.0 + LEAST_DIFFERENCE) => "loss",
            _ => "neither",
        };
        Line { cells: &summary.rows[at], costs: route.costs(), class }
    });
    let baselines = report.baselines.iter().map(|baseline| baseline.cost);
    let others = baselines.chain(report.recorded.iter().map(|recorded| recorded.cost));
    let others = others.zip(&summary.rows[report.routes.len()..]).map(|(cost, cells)| Line {
        cells,
        costs: cost.map(|cost| [cost; 2]),
        class: "baseline",
    });
    routes.chain(others).collect()
}

/// Each row has a class. On a phone a cell shows its column's title, from `data-title`.
fn table(
    columns: &[&'static str],
    rows: impl Iterator<Item = (&'static str, impl AsRef<[String]>)>,
) -> String {
    let header: String = columns.iter().map(|name| element("th", name)).collect();
    let rows = rows.map(|(class, cells)| {
        let cells = columns.iter().zip(cells.as_ref());
        let cells =
            cells.map(|(title, it)| format!("<td data-title=\"{title}\">{}</td>", escape(it)));
        format!("<tr class=\"{class}\">{}</tr>\n", cells.collect::<String>())
    });
    let rows: String = rows.collect();
    format!("<table>\n<thead><tr>{header}</tr></thead>\n<tbody>\n{rows}</tbody></table>\n")
}

fn costs(lines: &[Line<'_>]) -> String {
    let highs = lines.iter().filter_map(|line| Some(line.costs?[1]));
    let dearest = highs.fold(f64::MIN_POSITIVE, f64::max);
    let bars = lines.iter().map(|Line { cells: [name, cost, ..], costs, class }| {
        let [low, high] = costs.unwrap_or_default();
        let parts = [(class.to_string(), low), (format!("{class} range"), high - low)];
        let segments = parts.map(|(class, width)| Segment {
            class,
            share: width / dearest,
            title: cost.clone(),
        });
        bar(name, segments, cost)
    });
    let used = COST_LEGEND.iter().filter(|(class, _)| lines.iter().any(|it| it.class == *class));
    chart("Cost", &legend(used.map(|(class, text)| (class.to_string(), text.to_string()))), bars)
}

fn prices(report: &Report) -> String {
    let rows = report.baselines.iter().map(|baseline| {
        let price = baseline.pricing.price;
        let rates = [
            price.map(|it| it.input),
            price.map(|it| it.cached_input.unwrap_or(it.input)),
            price.map(|it| it.cache_write.unwrap_or(it.input)),
            price.map(|it| it.output),
        ];
        let names = [baseline.target.to_string(), baseline.model.clone()];
        (
            "",
            Vec::from_iter(
                names
                    .into_iter()
                    .chain(rates.map(|it| it.map_or_else(|| dollars(None), exact_dollars))),
            ),
        )
    });
    let table = table(&["Target", "Model", "Input", "Cached input", "Cache write", "Output"], rows);
    format!("<h2>Models, and their prices for a million tokens</h2>\n{table}")
}

fn shares(report: &Report) -> String {
    let share = |name: &str, tally: &Tally| {
        let stays = report.baselines.iter().map(|it| (&it.target, tally.turns_of(&it.target)));
        let switches = format!("switches: {}", tally.switches);
        bar(name, turns(report, stays, report.turns), &switches)
    };
    let routes = ranking(report).into_iter().map(|at| &report.routes[at]);
    let bars = routes.map(|route| match route.low.judgements {
        0 => share(&route.route, &route.low),
        _ => [("cheapest", &route.low), ("dearest", &route.high)]
            .map(|(end, tally)| share(&format!("{}, {end}", route.route), tally))
            .concat(),
    });
    chart("Turns by model", &models(report, |_| true), bars)
}

/// Turn by turn, for the longest conversations on each route that switches without a judge.
fn turn_by_turn(report: &Report) -> String {
    let mut longest: Vec<&ConversationReport> = report.by_conversation.iter().collect();
    longest.sort_by_key(|conversation| std::cmp::Reverse(conversation.turns));
    longest.truncate(SHOWN_CONVERSATIONS);
    let most = longest.first().map_or(1, |conversation| conversation.turns);
    let routes = ranking(report).into_iter().map(|at| (at, &report.routes[at]));
    let switching = routes.filter(|(_, it)| it.low.switches > 0 && it.low.judgements == 0);
    let charts = switching.map(|(at, route)| {
        let bars = longest.iter().map(|conversation| {
            let result = &conversation.routes[at];
            let stays = result.stays.iter().map(|stay| (&stay.target, stay.turns));
            bar(&conversation.name, turns(report, stays, most), &dollars(result.low_cost))
        });
        let title = format!("The longest conversations on {}, turn by turn", route.route);
        chart(&title, &models(report, |target| route.offers(target)), bars)
    });
    charts.collect()
}

fn turns<'a>(
    report: &Report,
    stays: impl Iterator<Item = (&'a ModelId, u64)>,
    whole: u64,
) -> impl Iterator<Item = Segment> {
    stays.map(move |(target, turns)| Segment {
        class: colour(report, target),
        share: turns as f64 / whole as f64,
        title: format!("{target}: {}", counted(turns, "turn")),
    })
}

fn models(report: &Report, is_shown: impl Fn(&ModelId) -> bool) -> String {
    let shown = report.baselines.iter().filter(|it| is_shown(&it.target));
    legend(shown.map(|it| (colour(report, &it.target), format!("{} ({})", it.target, it.model))))
}

/// Each of `keys` is a class and its meaning.
fn legend(keys: impl Iterator<Item = (String, String)>) -> String {
    let keys = keys.map(|(class, text)| format!("<li class=\"{class}\">{}</li>", escape(&text)));
    format!("<ul class=\"legend\">{}</ul>\n", keys.collect::<String>())
}

fn colour(report: &Report, target: &ModelId) -> String {
    let at = report.baselines.iter().position(|baseline| baseline.target == *target);
    format!("model{}", at.unwrap_or_default() % COLOURS)
}

fn chart(title: &str, legend: &str, bars: impl Iterator<Item = String>) -> String {
    let (title, bars) = (element("h2", title), bars.collect::<String>());
    format!("<section>\n{title}{legend}<div class=\"chart\">\n{bars}</div>\n</section>\n")
}

fn bar(name: &str, segments: impl IntoIterator<Item = Segment>, value: &str) -> String {
    let (mut start, mut shapes) = (0.0, String::new());
    for Segment { class, share, title } in segments.into_iter().filter(|it| it.share > 0.0) {
        let (x, width, title) = (percent(start), percent(share), element("title", &title));
        shapes += &format!(
            "<rect class=\"{class}\" x=\"{x}\" width=\"{width}\" height=\"100%\">{title}</rect>"
        );
        start += share;
    }
    format!("{}<svg>{shapes}</svg>{}\n", element("span", name), element("span", value))
}

/// What stands between backticks is a name.
fn paragraph(text: &str) -> String {
    let parts = text.split('`').enumerate();
    let parts =
        parts.map(|(at, part)| if at % 2 == 1 { element("code", part) } else { escape(part) });
    format!("<p>{}</p>\n", parts.collect::<String>())
}

fn element(tag: &str, text: &str) -> String {
    format!("<{tag}>{}</{tag}>", escape(text))
}

/// For an element's content. No text of the user's goes into an attribute.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
