// A subscription's rules, and trying one against a message.
import { api, escapePath } from "./api.js";
import { badge, card, empty, fill, h, heading, table } from "./dom.js";
import { button, confirm, dialog, form, input, textarea } from "./forms.js";
import { messageFields, messageOf, objectOf, propertiesOf } from "./messages.js";

const ruleFields = (rule = {}) => [
  textarea("filter", "Filter", { value: rule.matchNone ? "1 = 0" : rule.filter, placeholder: "region = 'eu' AND total > 100", help: "in SQL; without one, every message matches" }),
  textarea("action", "Action", { value: rule.action, rows: 2, placeholder: "SET priority = 'high'", help: "in SQL; it changes the subscription's copy" }),
  h("details", { open: Boolean(rule.correlation) }, h("summary", "Correlation filter"),
    textarea("correlation", "Values that must be equal", { value: JSON.stringify(rule.correlation), placeholder: '{"properties": {"region": "eu"}}', help: "a JSON object, in place of the SQL filter" })),
];

function ruleOf(values, old = {}) {
  const filter = values.filter.trim() || undefined, action = values.action.trim() || undefined;
  return {
    name: old.name ?? values.name?.trim(), filter, action, correlation: objectOf(values.correlation, "a correlation filter"),
    parameters: filter && old.parameters, actionParameters: action && old.actionParameters,
  };
}

function describeFilter({ filter, correlation, matchNone }) {
  return filter || correlation ? h("code", filter ?? JSON.stringify(correlation)) : h("span.muted", matchNone ? "no message" : "every message");
}

export function rulesTab({ path }) {
  const url = `rules/${escapePath(path)}`, list = h("div");
  const add = () => dialog("Add a rule", [input("name", "Name", { required: true }), ruleFields()], "Add", (values) => api("POST", url, { body: ruleOf(values) }));
  const edit = (rule) => dialog(`Edit ${rule.name}`, ruleFields(rule), "Save", (values) => api("PUT", url, { body: ruleOf(values, rule) }));
  const remove = ({ name }) => confirm(`Delete ${name}?`, "Messages that only this rule matches will no longer arrive.", "Delete", () => api("DELETE", url, { query: { name } }));
  const attempt = (rule) => { location.hash = `#/filter?${new URLSearchParams({ path, rule: rule.name })}`; };
  return {
    content: card("Rules", button("Add rule", add), list),
    refresh: ({ rules = [] }) => fill(list, table({
      Name: (rule) => h("strong", rule.name),
      Filter: describeFilter,
      Action: (rule) => rule.action && h("code", rule.action),
      ">Actions": (rule) => h("div.row", Object.entries({ Try: attempt, Edit: edit, Delete: remove }).map(([label, act]) =>
        button(label, () => act(rule), { tone: act === remove ? "danger" : "", "aria-label": `${label} ${rule.name}` }))),
    }, rules, "Without a rule, the subscription gets no messages.")),
  };
}

export async function filterPage(query) {
  const rule = query.has("rule")
    ? await api("GET", `rules/${escapePath(query.get("path"))}`, { query: { name: query.get("rule") } })
    : { filter: "region = 'eu' AND total > 100" };
  const result = h("div", { id: "result", role: "status" }, empty("Try the filter to see what it makes of the message."));
  const columns = h("div.columns",
    card("Rule", [], h("div.padded.stack", ruleFields(rule))),
    card("Message", [], h("div.padded.stack", messageFields({ properties: '{"region": "eu", "total": 120}' }))));
  return {
    content: [
      heading("Try a filter", "See whether a rule matches a message. Nothing is sent."),
      form(columns, "Try it", async (values) => {
        fill(result, empty("No result."));
        const { matches, error, message } = await api("POST", "rule-trial", { body: { rule: ruleOf(values, rule), message: messageOf(values) } });
        fill(result, h("div.padded.stack", h("div", matches ? badge("Matches", "online") : badge("Does not match", "offline")),
          error && h("p.alert", error), message && propertiesOf(message)));
      }),
      card("Result", [], result),
    ],
  };
}
