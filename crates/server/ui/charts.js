// Chart.js, in the page's colours.

import { byId, count, money } from "./parts.js";

export const themed = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

function draw(id, type, data, { tooltip, hasLegend = true, ...own }) {
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  const labels = { usePointStyle: true, boxHeight: 8, color: themed("muted") };
  const legend = { display: hasLegend, position: "bottom", labels };
  const options = { animation: false, maintainAspectRatio: false, plugins: { legend, tooltip }, ...own };
  const chart = Chart.getChart(id);
  if (!chart) return new Chart(byId(id), { type, data, options });
  // A series that the user has hidden stays so.
  const hidden = chart.data.datasets.filter((_, at) => !chart.isDatasetVisible(at)).map((set) => set.label);
  for (const set of data.datasets) set.hidden = hidden.includes(set.label);
  Object.assign(chart, { data, options }).update();
}

/** Stacked bars, of dollars or of counts. */
export function bars(id, labels, datasets, { isMoney = false, hasLegend } = {}) {
  const format = isMoney ? money : count;
  const axis = { stacked: true, border: { display: false } };
  const ticks = { color: themed("muted"), maxRotation: 0, autoSkipPadding: 14 };
  const values = { ...ticks, maxTicksLimit: 5, precision: isMoney ? 4 : 0, callback: format };
  draw(id, "bar", { labels, datasets }, {
    hasLegend,
    datasets: { bar: { borderRadius: 2, maxBarThickness: 44 } },
    interaction: { mode: "index", intersect: false },
    scales: {
      x: { ...axis, ticks, grid: { display: false } },
      y: { ...axis, ticks: values, grid: { color: themed("line") }, beginAtZero: true },
    },
    tooltip: {
      filter: (item) => item.raw,
      callbacks: { label: (item) => ` ${item.dataset.label}: ${format(item.raw)}` },
    },
  });
}

/** A ring for each of `datasets`, whose `format` writes a value. */
export function rings(id, labels, datasets) {
  draw(id, "doughnut", { labels, datasets }, {
    cutout: "48%",
    borderColor: themed("card"),
    tooltip: { callbacks: { label: (item) => ` ${item.dataset.label}: ${item.dataset.format(item.raw)}` } },
  });
}
