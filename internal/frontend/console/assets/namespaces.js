import { api, session, switchNamespace } from "./api.js";
import { badge, bytes, card, fill, h, heading, number, table, when } from "./dom.js";
import { button, dialog, input, primary } from "./forms.js";
import { showKey } from "./keys.js";

const GiB = 2 ** 30;
// The node writes "unlimited" as the greatest 64-bit integer, which no Number holds.
const unlimited = () => JSON.rawJSON("9223372036854775807");
const isLimited = (storage) => Number.isSafeInteger(storage);

function createNamespace() {
  dialog("Create a namespace", [
    input("name", "Name", { required: true, placeholder: "acme" }),
    input("store", "Database", { type: "password", placeholder: "postgres://…", help: "in a cluster, a further database for its messages, if it needs one" }),
  ], "Create namespace", async ({ name, store }) => {
    const key = await api("POST", "namespaces", { body: { name: name.trim(), store: store.trim() } });
    showKey(`The first key of ${key.namespace}`, key);
  });
}

function editBudget({ name, budget }) {
  dialog(`The budget of ${name}`, [
    input("storage", "Storage, in GiB", { type: "number", min: 0, step: "any", value: isLimited(budget.storage) ? budget.storage / GiB : "", help: "for all its messages; empty for unlimited. What is stored stays" }),
    input("entities", "Entities", { type: "number", min: 1, required: true, value: budget.entities, help: "subscriptions included" }),
  ], "Save", async (typed) => {
    const storage = typed.storage === "" ? unlimited() : Math.round(typed.storage * GiB);
    if (storage === 0) throw new Error("give a size above zero, or none for unlimited");
    await api("PATCH", `namespaces/${name}`, { body: { storage, entities: Number(typed.entities) } });
  });
}

function deleteNamespace(name) {
  dialog(`Delete ${name}?`, [h("p", "Its keys, entities and messages go with it. This cannot be undone."), input("name", "Type its name to go ahead", { required: true })],
    "Delete", async (typed) => {
      if (typed.name.trim() !== name) throw new Error(`that is not ${name}; nothing was deleted`);
      await api("DELETE", `namespaces/${name}`);
    }, "danger");
}

export function namespacesPage() {
  const list = h("div.card"), cluster = h("div");
  return {
    content: [heading("Namespaces", "Tenants share nothing but the node.", primary("Create namespace", createNamespace)), list, card("Nodes", [], cluster)],
    async refresh() {
      const [namespaces, nodes] = await Promise.all([api("GET", "namespaces"), api("GET", "nodes")]);
      fill(document.querySelector("aside select"), namespaces.map(({ name }) => h("option", { selected: name === session.identity.namespace }, name)));
      fill(list, table({
        Name: (n) => h("strong", n.name),
        Created: (n) => when(n.created),
        Database: (n) => n.store || h("span.muted", "the node's"),
        ">Storage": ({ budget }) => (isLimited(budget.storage) ? bytes(budget.storage) : "unlimited"),
        ">Entities": ({ budget }) => number(budget.entities),
        ">Actions": ({ name, budget }) => h("div.row",
          button("Open", () => switchNamespace(name), { "aria-label": `Open ${name}` }),
          button("Edit", () => editBudget({ name, budget }), { "aria-label": `Edit ${name}` }),
          name !== "default" && button("Delete", () => deleteNamespace(name), { tone: "danger", "aria-label": `Delete ${name}` })),
      }, namespaces));
      fill(cluster, table({
        Host: (n) => h("strong", n.host),
        State: (n) => (n.leaving ? badge("leaving", "draining") : n.unreachable ? badge("unreachable", "offline") : badge("online", "online")),
        Address: (n) => n.address,
        Version: (n) => n.version,
        Started: (n) => when(n.started),
        ">Namespaces": (n) => number(n.namespaces?.length ?? 0),
      }, nodes));
    },
  };
}
