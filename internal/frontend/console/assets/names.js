// The tree of names. Only open branches are fetched, a page at a time.
import { api, escapePath, home } from "./api.js";
import { alarming, badge, fill, h, heading, icon, plural, table } from "./dom.js";
import { button, primary } from "./forms.js";
import { createEntity, entityLink, kinds } from "./settings.js";

const pageSize = 200;
const fewBranches = 6; // so few start open

function describe({ counts = {} }) {
  const nouns = { listeners: "listener", messages: "message", subscriptions: "subscription", events: "event" };
  return [
    Object.entries(nouns).filter(([name]) => name in counts).map(([name, noun]) => plural(counts[name], noun)).join(", "),
    counts.deadLetters > 0 && [", ", alarming(counts.deadLetters), " dead"],
  ];
}

export function namesPage() {
  const open = new Map(); // by path: whether a branch is open
  const cursors = new Map(); // by path: where each page up to the one shown starts
  const tree = h("div.card");

  async function rowsOf(path, depth) {
    const trail = cursors.get(path) ?? [];
    const page = await api("GET", `names/${escapePath(path)}`, { query: { limit: pageSize, after: trail.at(-1) ?? "" } }).catch((error) => {
      if (error.code !== "not-found") throw error;
      return { kind: "branch", entries: [] };
    });
    if (page.kind !== "branch") return [{ ...page, depth }];
    const rows = await Promise.all(page.entries.map(async (entry) => {
      if (!open.has(entry.path)) open.set(entry.path, depth === 0 && page.entries.length <= fewBranches);
      return [{ ...entry, depth }, entry.kind === "branch" && open.get(entry.path) ? await rowsOf(entry.path, depth + 1) : []];
    }));
    const turn = (label, to) => ({ depth, control: button(label, () => cursors.set(path, to), { "data-id": label + path }) });
    return [
      trail.length ? turn("Previous names…", trail.slice(0, -1)) : [], rows,
      page.next ? turn("More names…", [...trail, new URL(page.next).searchParams.get("after")]) : [],
    ].flat(Infinity);
  }

  function name({ kind, name, path, depth, control }) {
    const href = kinds.includes(kind) ? entityLink(path) : `#/listeners?${new URLSearchParams({ search: path })}`;
    const cell = h("div.tree", control ?? (kind === "branch"
      ? button([icon(kind), name], () => open.set(path, !open.get(path)), { "aria-expanded": String(open.get(path)), "data-id": path })
      : [icon(kind), h("a", { href }, name)]));
    cell.style.setProperty("--depth", depth);
    return cell;
  }

  return {
    content: [heading("Names", "Endpoints and entities share one tree.", primary("Create", () => createEntity())), tree],
    async refresh() {
      fill(tree, table({
        Name: name,
        Kind: (row) => row.kind && row.kind !== "branch" && [badge(row.kind), " ", row.listed && badge("listed")],
        ">Now": describe,
      }, await rowsOf(home(), 0), ["There are no names yet. Create a queue, or run ", h("code", "halfway expose office/db 5432"), "."]));
    },
  };
}
