// Sending, peeking and receiving, by the routes that any HTTP client uses.
import { escapePath, parseJSON, request } from "./api.js";
import { badge, bytes, card, empty, fill, h, plural, when } from "./dom.js";
import { button, confirm, dialog, input, textarea, toast } from "./forms.js";

const pageSize = 20;
const longestBody = 16 << 10;
const batchType = "application/vnd.microsoft.servicebus.json";
const systemFields = { MessageId: "Message id", Label: "Label", CorrelationId: "Correlation id", ContentType: "Content type", SessionId: "Session id", PartitionKey: "Partition key" };

/** Reads a field that holds a JSON object, or nothing. */
export function objectOf(text, label) {
  try {
    return text.trim() ? parseJSON(text) : undefined;
  } catch (error) {
    throw new Error(`${label} must be JSON, such as {"region": "eu"}: ${error.message}`);
  }
}

export function messageFields({ sessions, properties } = {}) {
  return [
    textarea("properties", "Properties", { value: properties, rows: 2, placeholder: '{"region": "eu", "total": 120}', help: "a JSON object" }),
    h("details", { open: sessions }, h("summary", "System properties"),
      h("div.columns", Object.entries(systemFields).map(([name, label]) => input(name, label, { required: name === "SessionId" && sessions })))),
  ];
}

export const messageOf = (values) => ({
  Body: values.body ?? "",
  UserProperties: objectOf(values.properties, "properties"),
  BrokerProperties: Object.fromEntries(Object.keys(systemFields).filter((name) => values[name]).map((name) => [name, values[name]])),
});

export function sendMessage(path, { sessions }) {
  dialog(`Send to ${path}`, [textarea("body", "Body", { rows: 5 }), messageFields({ sessions })], "Send", async (values) => {
    await request("POST", `/${escapePath(path)}/messages`, { body: [messageOf(values)], type: batchType, query: { timeout: 1 } });
    toast("Sent.");
  });
}

export function propertiesOf({ BrokerProperties: system, UserProperties: user = {} }) {
  const pairs = [
    ...Object.entries(systemFields).filter(([name]) => name in system).map(([name, label]) => [label, system[name]]),
    ...Object.entries(user).map(([name, value]) => [name, h("code", JSON.stringify(value))]),
  ];
  return h("dl.properties", pairs.map(([name, value]) => h("div", h("dt", name), h("dd", value))));
}

function show(message) {
  const { Body, BodyBase64, BrokerProperties: system } = message;
  const body = Body ?? BodyBase64 ?? "";
  return h("article.message",
    h("div.row", h("strong", `#${system.SequenceNumber ?? 0}`), h("span.muted", when(system.EnqueuedTimeUtc)),
      system.State && system.State !== "Active" && badge(system.State.toLowerCase()),
      system.DeliveryCount > 1 && badge(`delivery ${system.DeliveryCount}`),
      BodyBase64 && badge("base64"), body.length > longestBody && badge(`first ${bytes(longestBody)}`)),
    body ? h("pre", { tabindex: body.length > 500 && 0 }, body.slice(0, longestBody)) : h("p.muted", "The body is empty."),
    propertiesOf(message));
}

/** Pages through messages. It reads again only when asked to, or when its version changes, since bodies can be large. */
function browser(read, ifNone) {
  const list = h("div");
  let trail = [], seen;
  async function load() {
    const { messages, next } = await read(trail.at(-1));
    const turn = (label, to) => button(label, () => { trail = to; return load(); });
    fill(list, messages.length ? messages.map(show) : empty(ifNone), (next || trail.length > 0) && h("div.note.row",
      trail.length > 0 && turn("Previous", trail.slice(0, -1)), next && turn("Next", [...trail, next])));
  }
  return {
    list,
    restart() { trail = []; return load(); },
    async refresh(version) {
      if (version !== seen) await load();
      seen = version;
    },
  };
}

/** Locks a message, shows it, and only then completes it. */
async function receive(source, bySession, display) {
  const now = { timeout: 0 };
  const location = bySession && (await request("POST", `${source}/sessions`, { query: now })).headers.get("Location");
  const from = location ? new URL(location).pathname : source;
  try {
    const messages = (location || !bySession) && (await request("POST", `${from}/messages/head`, { query: { ...now, count: 1 } })).value;
    if (!messages) return toast("No message is ready to be received.");
    display(messages[0]);
    await request("POST", `${from}/messages/settle`, { body: { action: "complete", lockTokens: [messages[0].BrokerProperties.LockToken] } });
  } finally {
    if (location) await request("DELETE", from);
  }
}

/** Purges or resubmits what is there now, in steps that show progress. */
async function sweep(url, verb) {
  const query = { count: 10_000 };
  for (let total = 0, more = true; more;) {
    const { value } = await request("POST", url, { query });
    toast(`${verb} ${plural(total += value.messages, "message")}.`);
    query.before = value.before;
    more = value.messages === query.count;
  }
}

function sourceTab(entity, { title, noun, suffix = "", ifNone, actions }) {
  const source = `/${escapePath(entity.path)}${suffix}`;
  const read = async (from, count) => (await request("GET", `${source}/messages`, { query: { from, count } })).value;
  const peek = browser(async (from = 0) => {
    // Large messages make a page short, so its length does not say whether it is the last.
    const messages = await read(from, pageSize);
    const [following] = messages.length ? await read(messages.at(-1).BrokerProperties.SequenceNumber + 1, 1) : [];
    return { messages, next: following?.BrokerProperties.SequenceNumber };
  }, ifNone);
  const log = h("div", { id: "received" });
  const received = card("Received here", h("span.muted", "Kept until you leave this tab"), log);
  received.hidden = true;
  const display = (message) => {
    received.hidden = false;
    log.append(show(message));
    log.scrollTop = log.scrollHeight;
  };
  return {
    content: h("div.columns.halves", card(title, [
      actions?.(source), button("Peek", peek.restart), button("Receive", () => receive(source, entity.sessions && !suffix, display)),
      button("Purge", () => confirm(`Purge the ${noun} of ${entity.path}?`, "They are deleted. This cannot be undone.", "Purge",
        () => sweep(`${source}/messages/purge`, "Purged")), { tone: "danger" }),
    ], peek.list), received),
    refresh: ({ counts }) => peek.refresh(JSON.stringify(counts)),
  };
}

export const messagesTab = (entity) => sourceTab(entity, { title: "Waiting", noun: "messages", ifNone: "No message is waiting." });

export const deadLettersTab = (entity) => sourceTab(entity, {
  title: "Dead letters", noun: "dead letters", suffix: "/$DeadLetterQueue", ifNone: "There are no dead letters.",
  actions: (source) => [
    button("Resubmit first", async () => {
      const { value } = await request("POST", `${source}/messages/resubmit`, { query: { count: 1 } });
      toast(`Resubmitted ${plural(value.messages, "message")}.`);
    }),
    button("Resubmit all", () => dialog("Resubmit all dead letters?", h("p", `They go back into ${entity.path}, to be delivered again.`), "Resubmit",
      () => sweep(`${source}/messages/resubmit`, "Resubmitted"))),
  ],
});

export function eventsTab({ path, hub }) {
  let { partitions } = hub;
  const fullest = partitions.reduce((a, b) => (b.events > a.events ? b : a));
  const picker = h("select", { "aria-label": "Partition", onchange: () => dispatchEvent(new Event("changed")) },
    partitions.map(({ id }) => h("option", { value: id, selected: id === fullest.id }, `Partition ${id}`)));
  const latest = browser(async () => {
    const { first, last } = partitions[picker.value];
    const query = { from: Math.max(first, last - pageSize + 1), count: pageSize, timeout: 0 };
    const { value } = await request("GET", `/${escapePath(path)}/partitions/${picker.value}/messages`, { query });
    return { messages: value?.reverse() ?? [] };
  }, "This partition has no events.");
  return {
    content: card("Latest events", picker, latest.list),
    refresh(now) {
      ({ partitions } = now.hub);
      return latest.refresh(`${picker.value} ${partitions[picker.value].last}`);
    },
  };
}
