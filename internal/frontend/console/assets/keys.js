import { api, home } from "./api.js";
import { badge, fill, h, heading, searchBox, shortened, table, when } from "./dom.js";
import { button, checkbox, confirm, dialog, input, modal, primary, select, toast } from "./forms.js";

const maxRows = 200;
const lifetimes = { never: 0, "in a day": 1, "in a week": 7, "in 30 days": 30, "in a year": 365 };
const rights = {
  listen: "serve endpoints and receive messages",
  send: "connect to endpoints and send messages",
  manage: "both of those, and change entities and keys",
  publish: "open endpoints to callers without a key",
};

function copyable(name, label, help, value) {
  const field = input(name, label, { value, help, readonly: true, onfocus: (event) => event.target.select() });
  const copy = button(`Copy ${label.toLowerCase()}`, async () => {
    field.control.focus();
    if (!isSecureContext) return toast("Selected. Copy it with your keyboard.");
    await navigator.clipboard.writeText(value);
    copy.textContent = "Copied";
    copy.focus();
  });
  return [field, h("div", copy)];
}

/** Shows a key's secret in both of the forms that clients take. */
export function showKey(title, key) {
  modal(title, (close) => [
    copyable("invite", "Invite", "for halfway login, on another machine", key.invite),
    copyable("connectionString", "Connection string", "for Azure's SDKs and HALFWAY_CONNECTION_STRING", key.connectionString),
    h("div.row.buttons", primary("Done", close)),
  ]);
}

const unchanged = "as it is";
const never = "0001-01-01T00:00:00Z";

/** The fields for what a key may do. */
const termFields = (key, expiries) => [
  input("path", "Path", { required: true, value: `/${key.path}`, help: "the key covers this name and all beneath it" }),
  h("div.columns", Object.entries(rights).map(([right, help]) => checkbox(right, right, { help, checked: key.rights.split(",").includes(right) }))),
  h("div.columns", select("expires", "Expires", expiries),
    input("domains", "Domains", { value: key.domains?.join(" "), placeholder: "*.example.com", help: "host names that it may serve, if any" })),
];

function termsOf(values) {
  const days = lifetimes[values.expires];
  return {
    path: values.path.trim(), rights: Object.keys(rights).filter((right) => values[right]).join(), domains: values.domains.split(/[\s,]+/).filter(Boolean),
    expires: values.expires === unchanged ? undefined : days ? new Date(Date.now() + days * 86_400_000) : never,
  };
}

function createKey() {
  dialog("Create a key", [
    input("name", "Name", { required: true, placeholder: "site-12" }),
    termFields({ path: home(), rights: "listen,send" }, Object.keys(lifetimes)),
  ], "Create key", async (values) => {
    const key = await api("POST", "keys", { body: { name: values.name.trim(), ...termsOf(values) } });
    showKey(`Key ${key.name}`, key);
  });
}

function editKey(key, url) {
  dialog(`Edit ${key.name}`, [
    h("p", "Its secret stays. Its connections are cut, and its clients come back on the new terms."),
    termFields(key, [unchanged, ...Object.keys(lifetimes)]),
  ], "Save", (values) => api("PATCH", url, { body: termsOf(values) }));
}

function actions(key) {
  const url = `keys/${encodeURIComponent(key.name)}`;
  const action = (label, work, tone) => button(label, work, { tone, "aria-label": `${label} ${key.name}` });
  return h("div.row",
    action("Show", async () => showKey(`Key ${key.name}`, await api("GET", url))),
    !key.operator && action("Edit", () => editKey(key, url)),
    key.rotating
      ? action("Finish rotation", () => confirm(`Finish rotating ${key.name}?`, "Whoever still uses the old secret is cut off.", "Finish", () => api("POST", `${url}/finish`)))
      : action("Rotate", () => dialog(`Rotate ${key.name}?`, h("p", "It gets a new secret. The old one works until you finish the rotation."), "Rotate",
        async () => showKey(`New secret of ${key.name}`, await api("POST", `${url}/rotate`)))),
    !key.operator && action("Revoke", () => confirm(`Revoke ${key.name}?`, "Its connections end at once. This cannot be undone.", "Revoke", () => api("DELETE", url)), "danger"));
}

export function keysPage() {
  let keys = [];
  const list = h("div.card");
  const search = searchBox("Search by name or path", draw);
  function draw() {
    const matches = keys.filter((key) => `${key.name} /${key.path}`.toLowerCase().includes(search.value.trim().toLowerCase()));
    fill(list, table({
      Name: (key) => h("strong", key.name),
      Rights: (key) => (key.operator ? badge("operator") : key.rights.split(",").map((right) => [badge(right), " "])),
      Path: (key) => `/${key.path}`,
      "Last seen": (key) => when(key.lastSeen, "never"),
      Expires: (key) => when(key.expires, "never"),
      ">Actions": actions,
    }, matches.slice(0, maxRows), "Nothing matches."), shortened(maxRows, matches.length));
  }
  return {
    content: [heading("Keys", "Each key has rights on one branch of the tree.", primary("Create key", createKey)), h("div.row", search), list],
    async refresh() {
      keys = await api("GET", "keys");
      draw();
    },
  };
}
