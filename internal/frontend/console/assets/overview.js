// The overview, and the list of entities.
import { api, home } from "./api.js";
import { lengthChart, rateChart, sample, trafficChart } from "./chart.js";
import { alarming, badge, bytes, card, fill, h, heading, number, searchBox, shortened, stats, table } from "./dom.js";
import { primary } from "./forms.js";
import { createEntity, entityLink, kinds } from "./settings.js";

const changed = () => dispatchEvent(new Event("changed"));

const entityTable = (rows, ifNone) => table({
  Name: (row) => h("a", { href: entityLink(row.path) }, row.path),
  Kind: (row) => badge(row.kind),
  ">Messages": (row) => (row.kind === "topic" ? "–" : number(row.active + row.events)),
  ">Dead letters": (row) => (["topic", "hub"].includes(row.kind) ? "–" : alarming(row.deadLetters)),
  ">Receivers": (row) => (row.kind === "topic" ? "–" : number(row.receivers)),
  ">Size": (row) => bytes(row.bytes),
}, rows, ifNone);

/** A searchable list of the entities beneath a name, of one kind or of a kind that the user picks. */
export function entityList(under, kind, ifNone, ...actions) {
  const search = searchBox("Search by name", changed);
  const picker = !kind && h("select", { "aria-label": "Kind", onchange: changed },
    h("option", { value: "" }, "All kinds"), [...kinds, "subscription"].map((name) => h("option", name)));
  const list = h("div.card");
  return {
    content: [h("div.row", search, picker, actions), list],
    async refresh() {
      const { rows, matches } = await api("GET", "summary", { query: { under, kind: kind || picker.value, search: search.value } });
      fill(list, entityTable(rows, search.value || picker.value ? "Nothing matches." : ifNone), shortened(rows.length, matches));
    },
  };
}

export function messagingPage() {
  const { content, refresh } = entityList(home(), "", "There is no queue, topic, hub or buffer yet.");
  return { refresh, content: [heading("Messaging", "Queues, topics, hubs and buffers, the fullest first.", primary("Create", () => createEntity())), content] };
}

/** Returns a function that gives the bytes relayed by all nodes since it was first called. */
function trafficMeter() {
  const last = new Map();
  const total = { bytes: 0, publicBytes: 0 };
  return async () => {
    const own = await api("GET", "traffic");
    const others = await Promise.allSettled(own.nodes.filter((node) => node !== own.node).map((node) => api("GET", "traffic", { query: { node } })));
    for (const now of [own, ...others.flatMap((result) => result.value ?? [])]) {
      const before = last.get(now.node) ?? now;
      // A node of an earlier release gives no publicBytes.
      for (const field in total) total[field] += Math.max(0, now[field] - before[field]) || 0;
      last.set(now.node, now);
    }
    return total;
  };
}

export function overviewPage() {
  const figures = h("div"), charts = h("div.columns"), fullest = h("div");
  const relayed = !home() && trafficMeter();
  return {
    content: [
      heading("Overview", "What is connected, and what is waiting.", primary("Create", () => createEntity())), figures, charts,
      card("Fullest entities", h("a", { href: "#/messaging" }, "See all"), fullest),
    ],
    async refresh() {
      const [{ total, rows }, listeners, traffic] = await Promise.all([
        api("GET", "summary", { query: { under: home() } }), api("GET", "listeners"), relayed && relayed()]);
      fill(figures, stats({
        "Listeners online": number(listeners.online), "Listeners offline": alarming(listeners.offline), Entities: number(total.entities),
        Messages: number(total.active), "Dead letters": alarming(total.deadLetters), Stored: bytes(total.bytes),
      }));
      const history = sample("", total);
      fill(charts, lengthChart(history), rateChart(history), relayed && trafficChart(sample("$traffic", traffic)));
      fill(fullest, entityTable(rows.slice(0, 8), "Create a queue, topic, hub or buffer to see it here."));
    },
  };
}
