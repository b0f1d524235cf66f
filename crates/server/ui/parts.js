// What both views are made of. Strings only ever become text nodes, so none is read as markup.

export const HOUR = 3_600_000;
const PALETTE = ["#6470ee", "#1fb492", "#f0a03a", "#d566c4", "#3aa7e0", "#8fb339", "#a9795a", "#8590a6"];
const CAUSES = {
  model: "The model changed",
  tools: "The tools changed",
  instructions: "The instructions changed",
  settings: "The reasoning settings changed",
  message: "An earlier message changed",
  expired: "Too much time passed",
  unexplained: "Nothing in the request changed",
};
const colours = new Map();

export const byId = (id) => document.getElementById(id);

/** Children that are absent are left out. */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export const span = (className, ...children) => element("span", { className }, ...children);

/** A model keeps its colour for as long as the page is open. */
export function colour(model) {
  if (!colours.has(model)) colours.set(model, PALETTE[colours.size % PALETTE.length]);
  return colours.get(model);
}

export function dot(model) {
  const made = span("dot");
  made.style.color = colour(model);
  return made;
}

export function money(dollars) {
  if (dollars === null) return "unknown";
  const size = Math.abs(dollars);
  const digits = size === 0 || size >= 0.1 ? 2 : 4;
  const figure = size.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
  return `${dollars < 0 ? "−" : ""}$${figure}`;
}

/** One of the amounts of `totals`, which leave out the calls that have no price. */
export function amount(totals, name) {
  if (!totals.calls) return money(0);
  if (!totals.unpriced_calls) return money(totals[name]);
  return totals[name] ? `${money(totals[name])} + ?` : "unknown";
}

export const count = (number) => number.toLocaleString("en", { notation: "compact", maximumFractionDigits: 1 });
export const plural = (number, noun, nouns = `${noun}s`) => `${count(number)} ${number === 1 ? noun : nouns}`;
export const percent = (part, whole) => (whole ? `${Math.round((100 * part) / whole)}%` : "–");
export const duration = (ms) => (ms < 1000 ? `${Math.round(ms)} ms` : `${+(ms / 1000).toFixed(1)} s`);
export const cause = (name, message) => (message ? `Message ${message} changed` : (CAUSES[name] ?? name));

export function moment(ms) {
  const time = new Date(ms);
  const day = time.toDateString() === new Date().toDateString() ? {} : { month: "short", day: "numeric" };
  return time.toLocaleString([], { ...day, hour: "numeric", minute: "2-digit", second: "2-digit" });
}

export function showFigures(id, totals) {
  const saved = totals.estimated_savings_usd;
  const share = saved > 0 ? `${percent(saved, saved + totals.cost_usd)} less than` : "against";
  const unpriced = totals.unpriced_calls && `${plural(totals.unpriced_calls, "call")} without a price`;
  const lost = totals.cache_misses ? ` cost ${amount(totals, "cache_miss_cost_usd")}` : "";
  const figures = [
    ["Spend", amount(totals, "cost_usd"), unpriced || `${count(totals.input_tokens)} tokens in, ${count(totals.output_tokens)} out`],
    ["Saved (estimate)", amount(totals, "estimated_savings_usd"), `${share} the capable model alone`, saved > 0 ? "good" : ""],
    ["Cache hit rate", percent(totals.cached_tokens, totals.input_tokens), plural(totals.cache_misses, "miss", "misses") + lost],
    ["Calls", count(totals.calls), plural(totals.errors, "error")],
  ];
  const card = ([title, figure, note, className = ""]) =>
    element("div", { className: "card" }, element("h2", {}, title), element("strong", { className }, figure), span("hint", note));
  byId(id).replaceChildren(...figures.map(card));
}

/** A column is its title, what it shows of a row, and perhaps its class. */
export function showTable(id, rows, whenEmpty, columns) {
  if (!rows.length) return byId(id).replaceChildren(span("hint", whenEmpty));
  const cell = (row, [, show, className = ""]) => {
    const made = element("td", { className }, show(row));
    return Object.assign(made, { title: made.textContent });
  };
  const head = element("tr", {}, ...columns.map(([title, , className = ""]) => element("th", { className }, title)));
  const body = rows.map((row) => element("tr", {}, ...columns.map((column) => cell(row, column))));
  byId(id).replaceChildren(element("table", {}, head, ...body));
}
