// Creating entities and changing their settings, which the node describes.
import { api, escapePath, home, request } from "./api.js";
import { capital, h } from "./dom.js";
import { checkbox, dialog, form, input, select, toast } from "./forms.js";

export const kinds = ["queue", "topic", "hub", "buffer"];
export const entityLink = (path, tab) => `#/entity?${new URLSearchParams(tab ? { path, tab } : { path })}`;

const statuses = ["active", "disabled", "send-disabled", "receive-disabled"];
const examples = { duration: "default, or like 30s, 5m, 7d", size: "default, or like 256KiB, 1GiB", int: "default" };
const describeSettings = async () => (await request("GET", "/$console/settings.json")).value;

function fields(settings, entity) {
  const field = ({ name, flag, type, help, fixed }) => {
    const label = flag === "ttl" ? "Time to live" : capital(flag.replaceAll("-", " "));
    const common = { help: fixed ? `${help}; fixed at creation` : help, disabled: fixed && Boolean(entity) };
    const value = entity?.[name];
    if (type === "bool") return checkbox(name, label, { ...common, checked: value });
    if (type === "status") return select(name, label, statuses, { value, disabled: common.disabled });
    return input(name, label, { ...common, value, placeholder: examples[type], type: type === "int" ? "number" : "text" });
  };
  const isSwitch = (setting) => setting.type === "bool";
  return h("div.stack", [settings.filter((s) => !isSwitch(s)), settings.filter(isSwitch)].map((group) => h("div.columns", group.map(field))));
}

/** Returns the settings whose values in a form differ from an entity's. */
function changes(settings, values, entity = { status: "active" }) {
  return Object.fromEntries(settings.filter(({ name }) => name in values).flatMap(({ name, type }) => {
    const value = values[name];
    const same = type === "bool" ? value === Boolean(entity[name]) : value === String(entity[name] ?? "");
    return same || value === "" && type !== "string" ? [] : [[name, type === "int" ? Number(value) : value]];
  }));
}

/** Asks for a new entity or, given a topic, for a subscription to it. */
export async function createEntity(topic) {
  const described = await describeSettings();
  let kind = topic ? "subscription" : kinds[0];
  const more = h("div", fields(described[kind]));
  const onchange = (event) => more.replaceChildren(fields(described[kind = event.target.value]));
  dialog(topic ? `Subscribe to ${topic}` : "Create an entity", [
    input("path", "Name", { required: true, value: !topic && home() && `${home()}/`, placeholder: topic ? "billing" : "shop/orders" }),
    topic ? input("filter", "Filter", { placeholder: "region = 'eu'", help: "in SQL; without one it gets every message" }) : select("kind", "Kind", kinds, { onchange }),
    h("details", h("summary", "Settings"), more),
  ], "Create", async (values) => {
    const path = (topic ? `${topic}/subscriptions/` : "") + values.path.trim();
    const rules = values.filter?.trim() ? [{ name: "$Default", filter: values.filter }] : undefined;
    const entity = await api("POST", "entities", { body: { kind, path, rules, ...changes(described[kind], values) } });
    location.hash = entityLink(entity.path);
  });
}

export async function settingsTab(entity) {
  const settings = (await describeSettings())[entity.kind];
  return {
    content: h("div.card.padded", form(fields(settings, entity), "Save", async (values) => {
      const body = changes(settings, values, entity);
      await api("PATCH", `entities/${escapePath(entity.path)}`, { body });
      Object.assign(entity, body);
      toast("Saved.");
    })),
  };
}
