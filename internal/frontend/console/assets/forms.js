// Buttons, forms and dialogs, which show their own failures.
import { h } from "./dom.js";

let toastTimer;

export function toast(text) {
  const element = document.getElementById("toast");
  element.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), 5000);
}

/** Runs work unless the control is busy with it already, then has the page refreshed. */
async function attempt(control, work, fail) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    fail(error.message);
  } finally {
    control.ariaBusy = null;
    dispatchEvent(new Event("changed"));
  }
}

export function button(label, work, { tone = "", ...attributes } = {}) {
  const element = h(`button.${tone}`, { type: "button", ...attributes, onclick: () => attempt(element, work, toast) }, label);
  return element;
}

export const primary = (label, work) => button(label, work, { tone: "primary" });

const labelled = (label, control, help) => h("label", h("span", label), control, help && h("small", help));
const verbatim = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };

export const input = (name, label, { help, ...attributes } = {}) => labelled(label, h("input", { name, ...verbatim, ...attributes }), help);

export const textarea = (name, label, { help, value, ...attributes } = {}) =>
  labelled(label, h("textarea", { name, rows: 3, ...verbatim, ...attributes }, value), help);

export const select = (name, label, options, { help, value, ...attributes } = {}) =>
  labelled(label, h("select", { name, ...attributes }, options.map((option) => h("option", { selected: option === value }, option))), help);

export const checkbox = (name, label, { help, ...attributes } = {}) =>
  h("label.check", h("input", { type: "checkbox", name, ...attributes }), h("span", label), help && h("small", help));

/** Makes a form whose submit gets the values by name. */
export function form(content, action, submit, { tone = "primary", before, error } = {}) {
  const alert = h("p.alert", { role: "alert" }, error);
  const go = h(`button.${tone}`, action);
  const element = h("form.stack", content, alert, h("div.row.buttons", before, go));
  element.onsubmit = (event) => {
    event.preventDefault();
    alert.replaceChildren();
    const controls = [...element.elements].filter((control) => control.name && !control.disabled);
    const values = Object.fromEntries(controls.map((c) => [c.name, c.type === "checkbox" ? c.checked : c.value]));
    attempt(go, () => submit(values), (message) => alert.append(message));
  };
  return element;
}

export function modal(title, content) {
  const element = h("dialog", { "aria-label": title, onclose: () => element.remove() });
  element.append(h("div.stack", h("h2", title), content(() => element.close())));
  document.body.append(element);
  element.showModal();
}

/** Shows a form in a dialog, which closes once submit has succeeded. */
export function dialog(title, content, action, submit, tone) {
  modal(title, (close) => form(content, action, async (values) => {
    await submit(values);
    close();
  }, { tone, before: button("Cancel", close) }));
}

export const confirm = (title, consequence, action, work) => dialog(title, h("p", consequence), action, work, "danger");
