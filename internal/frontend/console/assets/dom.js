// Building blocks. Every string becomes a text node, so none can become markup.

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function build(element, classes, children) {
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (name.startsWith("on")) element[name] = value;
      else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
    }
  }
  element.append(...present(children));
  return element;
}

/** Makes an element from "tag.class.class", optional attributes, and children. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes.filter(Boolean), children);
}

export function svg(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, children);
}

/** Replaces what an element holds, if that has changed, and keeps the keyboard's place. */
export function fill(element, ...children) {
  const next = h("div", children);
  if (next.innerHTML === element.innerHTML) return;
  const label = (control) => control.getAttribute("href") ?? control.dataset.id ?? control.ariaLabel ?? control.textContent;
  const focused = element.contains(document.activeElement) && label(document.activeElement);
  const scrolled = element.querySelector(".scroll")?.scrollLeft;
  element.replaceChildren(...next.childNodes);
  if (scrolled) element.querySelector(".scroll")?.scrollTo(scrolled, 0);
  if (focused) [...element.querySelectorAll("a, button")].find((control) => label(control) === focused)?.focus({ preventScroll: true });
}

const icons = {
  overview: "M3 12h4l3-8 4 16 3-8h4",
  names: "M4 4h7v5H4zM13 15h7v5h-7zM7 9v8.5h6",
  queue: "M4 6h16M4 12h16M4 18h10",
  topic: "M3 12h7m0 0 5-7h6m-11 7h11m-11 0 5 7h6",
  hub: "M5 5v14M12 9v10M19 3v16",
  buffer: "M3 13h5l2 3h4l2-3h5M5 5h14l2 8v6H3v-6z",
  endpoint: "M12 11v2M8 8a6 6 0 0 0 0 8m8-8a6 6 0 0 1 0 8M5 5a10 10 0 0 0 0 14M19 5a10 10 0 0 1 0 14",
  key: "M11 13a4.5 4.5 0 1 0 .01.01M11 13l9-9m-4 4 3 3",
  filter: "M3 5h18l-7 8v6l-4 2v-8z",
  namespaces: "m12 3 9 5-9 5-9-5zM3 13l9 5 9-5",
  branch: "m9 6 6 6-6 6",
};

export const icon = (name) => svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: icons[name] ?? icons.endpoint }));
export const badge = (text, tone = "") => h(`span.badge.${tone}`, text);
export const empty = (...text) => h("p.empty", text);
export const card = (title, actions, ...content) =>
  h("section.card", h("header.row.spread", h("h2", title), h("div.row", actions)), content);

export const heading = (title, about, ...actions) =>
  h("header.row.spread", h("div", h("h1", { tabindex: -1 }, title), h("p.muted", about)), h("div.row", actions));

/** Each column is a title and a function from a row to its cell. A title that starts with > is set right. */
export function table(columns, rows, ifNone) {
  if (!rows.length) return empty(ifNone);
  const entries = Object.entries(columns);
  const side = (title) => (title.startsWith(">") ? ".right" : "");
  return h("div.scroll", h("table",
    h("thead", h("tr", entries.map(([title]) => h(`th${side(title)}`, { scope: "col" }, title.replace(">", ""))))),
    h("tbody", rows.map((row) => h("tr", entries.map(([title, cell]) => h(`td${side(title)}`, { "data-label": title.replace(">", "") }, cell(row))))))));
}

export const shortened = (shown, all) =>
  all > shown && h("p.note", `Showing ${number(shown)} of ${number(all)}. Search to find the others.`);

export const stats = (figures) =>
  h("dl.stats", Object.entries(figures).map(([label, value]) => h("div.card", h("dt", label), h("dd", { "data-stat": label }, value))));

export const searchBox = (label, oninput, value) =>
  h("input", { type: "search", placeholder: label, "aria-label": label, oninput, value });

export const number = (n) => n.toLocaleString(undefined, { maximumFractionDigits: n < 10 ? 1 : 0 });
export const plural = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const alarming = (n) => h(n ? "span.bad" : "span", number(n));
export const capital = (text) => text[0].toUpperCase() + text.slice(1);

export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${number(n / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** Shows a time by its distance from now. */
export function when(time, ifNone = "") {
  if (!time) return h("span.muted", ifNone);
  const date = new Date(time);
  const seconds = (date - Date.now()) / 1000;
  const [unit, length] = [["day", 86400], ["hour", 3600], ["minute", 60]].find(([, n]) => Math.abs(seconds) >= n) ?? [];
  const soon = seconds > 5 ? "within a minute" : "just now";
  return h("time", { title: date.toLocaleString() }, unit ? new Intl.RelativeTimeFormat("en").format(Math.round(seconds / length), unit) : soon);
}
