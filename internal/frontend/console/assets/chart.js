// Charts of figures that are sampled while the console is open.
import { h, svg, number, bytes } from "./dom.js";

const longest = 10 * 60_000;
const maxHistories = 50;
const histories = new Map();

export const forgetSamples = () => histories.clear();

/** Adds a sample to a named history, and returns the history. */
export function sample(name, figures) {
  const at = Date.now();
  const history = (histories.get(name) ?? []).filter((old) => at - old.at < longest);
  // Samples that are close together would make a rate jump about.
  if (history.length > 1 && at - history.at(-1).at < 1500) history.pop();
  history.push({ ...figures, at });
  histories.delete(name);
  histories.set(name, history);
  if (histories.size > maxHistories) histories.delete(histories.keys().next().value);
  return history;
}

const level = (history, field) => history.map((s) => [s.at, s[field]]);

/** A counter that has started again, or lost an entity, counts as no traffic. */
const rate = (history, field) =>
  history.slice(1).map((s, i) => [s.at, Math.max(0, s[field] - history[i][field]) * 1000 / Math.max(1, s.at - history[i].at)]);

function roundUp(peak, base) {
  const unit = base ** Math.floor(Math.log(peak) / Math.log(base));
  const decade = unit * 10 ** Math.floor(Math.log10(peak / unit));
  return [1, 2, 5, 10].map((step) => step * decade).find((top) => top >= peak);
}

function chart(title, series, format, base = 10) {
  const all = series.flatMap((s) => s.points);
  const end = Math.max(0, ...all.map(([at]) => at));
  const age = end - Math.min(end, ...all.map(([at]) => at));
  const span = [30_000, 60_000, 120_000, 300_000].find((length) => length >= age) ?? longest;
  const top = roundUp(Math.max(1, ...all.map(([, value]) => value)), base);
  const lines = series.filter((s) => s.points.length).reverse().map(({ points, tone }) => {
    const xy = points.map(([at, value]) => [(100 - (end - at) / span * 100).toFixed(2), (100 - value / top * 100).toFixed(2)]);
    const d = `M${xy.join("L")}`;
    return svg(`g.tone-${tone}`, svg("path.area", { d: `${d}V100H${xy[0][0]}z` }), svg("path.line", { d }));
  });
  return h("figure.card.chart",
    h("figcaption", h("h2", title)),
    h("div.row.legend", series.map(({ label, tone, points }) =>
      h("span", h(`i.tone-${tone}`), `${label} `, h("b", points.length ? format(points.at(-1)[1]) : "–")))),
    h("div.row", format(top)),
    svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" }, svg("path.grid", { d: "M0 0H100M0 50H100M0 100H100" }), lines),
    h("div.row.spread", h("span", span < 60_000 ? "30 s ago" : `${span / 60_000} min ago`), h("span", "now")));
}

export const lengthChart = (history) => chart("Queue length", [
  { label: "Active", tone: "accent", points: level(history, "active") },
  { label: "Dead letters", tone: "bad", points: level(history, "deadLetters") },
], number);

export const eventsChart = (history) => chart("Events retained", [{ label: "Events", tone: "accent", points: level(history, "events") }], number);

export const rateChart = (history) => chart("Message rates", [
  { label: "Sent", tone: "accent", points: rate(history, "sent") },
  { label: "Completed", tone: "good", points: rate(history, "completed") },
], (n) => `${number(n)}/s`);

export const trafficChart = (history) => chart("Relay traffic", [
  { label: "Between agents", tone: "accent", points: rate(history, "bytes") },
  { label: "Public", tone: "good", points: rate(history, "publicBytes") },
], (n) => `${bytes(n)}/s`, 1024);
