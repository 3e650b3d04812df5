import { api, session, switchNamespace } from "./api.js";
import { badge, card, fill, h, heading, number, table, when } from "./dom.js";
import { button, dialog, input, primary } from "./forms.js";
import { showKey } from "./keys.js";

function createNamespace() {
  dialog("Create a namespace", [
    input("name", "Name", { required: true, placeholder: "acme" }),
    input("store", "Database", { type: "password", placeholder: "postgres://…", help: "in a cluster, a further database for its messages, if it needs one" }),
  ], "Create namespace", async ({ name, store }) => {
    const key = await api("POST", "namespaces", { body: { name: name.trim(), store: store.trim() } });
    showKey(`The first key of ${key.namespace}`, key);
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
        ">Actions": ({ name }) => h("div.row",
          button("Open", () => switchNamespace(name), { "aria-label": `Open ${name}` }),
          name !== "default" && button("Delete", () => deleteNamespace(name), { tone: "danger", "aria-label": `Delete ${name}` })),
      }, namespaces));
      fill(cluster, table({
        Host: (n) => h("strong", n.host),
        State: (n) => (n.leaving ? badge("leaving", "draining") : badge("online", "online")),
        Address: (n) => n.address,
        Started: (n) => when(n.started),
        ">Namespaces": (n) => number(n.namespaces?.length ?? 0),
      }, nodes));
    },
  };
}
