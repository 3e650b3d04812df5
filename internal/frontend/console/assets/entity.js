// One entity: its figures, and a tab for each thing that its kind has.
import { api, escapePath } from "./api.js";
import { eventsChart, lengthChart, rateChart, sample } from "./chart.js";
import { alarming, bytes, capital, card, fill, h, heading, number, stats, table, when } from "./dom.js";
import { button, confirm, primary } from "./forms.js";
import { deadLettersTab, eventsTab, messagesTab, sendMessage } from "./messages.js";
import { entityList } from "./overview.js";
import { rulesTab } from "./rules.js";
import { createEntity, entityLink, settingsTab } from "./settings.js";

function activityTab({ kind }) {
  const charts = h("div.columns"), hub = h("div.columns");
  return {
    content: [charts, hub],
    refresh(entity, history) {
      fill(charts, (kind === "hub" ? eventsChart : lengthChart)(history), rateChart(history));
      fill(hub, entity.hub && [
        card("Partitions", [], table({
          Partition: (p) => p.id, ">Events": (p) => number(p.events), ">Size": (p) => bytes(p.bytes), ">Last event": (p) => when(p.lastAt, "none"),
        }, entity.hub.partitions)),
        card("Consumer groups", [], table({
          Group: (g) => g.name, ">Readers": (g) => g.readers, ">Lag": (g) => number(g.lag),
        }, entity.hub.groups ?? [], "No group has read it yet.")),
      ]);
    },
  };
}

const subscriptionsTab = ({ path }) =>
  entityList(path, "subscription", "Without a subscription, a topic drops what it is sent.", button("Add subscription", () => createEntity(path)));

const common = { activity: activityTab, settings: settingsTab };
const tabsByKind = {
  queue: { messages: messagesTab, "dead letters": deadLettersTab, ...common },
  subscription: { messages: messagesTab, "dead letters": deadLettersTab, rules: rulesTab, ...common },
  buffer: { messages: messagesTab, ...common },
  topic: { subscriptions: subscriptionsTab, ...common },
  hub: { events: eventsTab, ...common },
};

function figuresOf({ kind, counts, hub }, total) {
  const size = { Size: bytes(counts.bytes) };
  if (kind === "hub") return { Events: number(counts.active), Partitions: hub.partitions.length, Readers: number(total.receivers), ...size };
  const waiting = { Scheduled: number(counts.scheduled), "Dead letters": alarming(total.deadLetters) };
  if (kind === "topic") return { Subscriptions: number(counts.subscriptions ?? 0), Messages: number(total.active), ...waiting, ...size };
  return { Length: number(counts.active), Locked: number(counts.locked), ...waiting, Receivers: number(total.receivers), ...size };
}

export async function entityPage(query) {
  const url = `entities/${escapePath(query.get("path"))}`;
  const entity = await api("GET", url);
  const { path, kind } = entity;
  const topic = kind === "subscription" && path.split("/").slice(0, -2).join("/");
  const tabs = tabsByKind[kind];
  const chosen = Object.hasOwn(tabs, query.get("tab")) ? query.get("tab") : Object.keys(tabs)[0];
  const tab = await tabs[chosen](entity);
  const figures = h("div");
  const remove = () => confirm(`Delete ${path}?`, `The ${kind} and all that it holds will be gone. This cannot be undone.`, "Delete", async () => {
    await api("DELETE", url);
    location.hash = topic ? entityLink(topic) : "#/messaging";
  });
  return {
    content: [
      heading(path, [capital(kind), topic && [" to ", h("a", { href: entityLink(topic) }, topic)], ", created ", when(entity.created)],
        button("Delete", remove, { tone: "danger" }), primary(topic ? "Send to topic" : "Send message", () => sendMessage(topic || path, entity))),
      figures,
      h("nav.tabs", { "aria-label": capital(kind) },
        Object.keys(tabs).map((name) => h("a", { href: entityLink(path, name), "aria-current": name === chosen && "page" }, capital(name)))),
      tab.content,
    ],
    async refresh() {
      const [now, { total }] = await Promise.all([api("GET", url), api("GET", "summary", { query: { under: path, kind } })]);
      fill(figures, stats(figuresOf(now, total)));
      const history = sample(path, total);
      await tab.refresh?.(now, history);
    },
  };
}
