// The frame: signing in, navigation, and keeping the page in view up to date.
import { api, home, session, signIn, signOut, switchNamespace } from "./api.js";
import { forgetSamples } from "./chart.js";
import { fill, h, icon } from "./dom.js";
import { entityPage } from "./entity.js";
import { button, form, select, textarea } from "./forms.js";
import { keysPage } from "./keys.js";
import { listenersPage } from "./listeners.js";
import { namesPage } from "./names.js";
import { namespacesPage } from "./namespaces.js";
import { messagingPage, overviewPage } from "./overview.js";
import { filterPage } from "./rules.js";

const refreshInterval = 2000;

// A page is a function of the address's query that returns its content and, if it is live, refresh.
const pages = {
  "": { title: "Overview", icon: "overview", make: overviewPage },
  names: { title: "Names", icon: "names", make: namesPage },
  listeners: { title: "Listeners", icon: "endpoint", make: listenersPage },
  messaging: { title: "Messaging", icon: "queue", make: messagingPage },
  filter: { title: "Try a filter", icon: "filter", make: filterPage },
  keys: { title: "Keys", icon: "key", make: keysPage },
  namespaces: { title: "Namespaces", icon: "namespaces", make: namespacesPage, forOperator: true },
  entity: { within: "messaging", make: entityPage },
};

const app = document.getElementById("app");
const brand = () => h("div.brand", h("img", { src: "/$console/logo.svg", alt: "" }), "Halfway");
let leavePage = new AbortController();

function showSignIn(error) {
  document.title = "Sign in · Halfway";
  app.replaceChildren(h("main.sign-in.stack", brand(), h("div.card.padded.stack",
    h("div", h("h1", "Sign in"), h("p.muted", "Run ", h("code", "halfway console"), " for a link, or paste a key that has the manage right.")),
    !isSecureContext && h("p.alert", "This connection is not encrypted. Reach the console through SSH or an HTTPS proxy."),
    form(textarea("secret", "Connection string or invite", { required: true, rows: 4, placeholder: "Endpoint=sb://… or hw1_…" }), "Sign in", async (values) => {
      await signIn(values);
      await start();
    }, { error }))));
  const field = app.querySelector("textarea");
  field.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    field.form.requestSubmit();
  };
  field.focus();
}

function switchTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", root.dataset.theme = dark ? "light" : "dark");
}

async function showFrame() {
  const { operator, namespace, key, node } = session.identity;
  const choices = operator ? (await api("GET", "namespaces")).map((n) => n.name) : [namespace];
  app.replaceChildren(h("div.shell",
    h("aside", brand(),
      select("namespace", "Namespace", choices, { value: namespace, disabled: !operator, "aria-label": "Namespace", onchange: (e) => switchNamespace(e.target.value) }),
      h("nav", { "aria-label": "Pages" }, Object.entries(pages).filter(([, page]) => page.title && (operator || !page.forOperator))
        .map(([name, page]) => h("a", { href: `#/${name}` }, icon(page.icon), page.title))),
      h("footer", h("div", h("div", key), h("div.muted", `${node}/${home()}`)),
        h("div.row", button("Theme", switchTheme), button("Sign out", () => signOut())))),
    h("main.stack")));
}

/** Calls refresh now, after each change and at intervals, never twice at once. */
function keepFresh(refresh, alert, signal) {
  let running = false, again = false, timer;
  const run = async () => {
    clearTimeout(timer);
    again = running;
    if (running || signal.aborted) return;
    running = true;
    await refresh().then(() => fill(alert), (error) => fill(alert, error.message));
    running = false;
    if (again) run();
    else if (!document.hidden) timer = setTimeout(run, refreshInterval);
  };
  addEventListener("changed", run, { signal });
  document.addEventListener("visibilitychange", run, { signal });
  run();
}

function leave() {
  leavePage.abort();
  leavePage = new AbortController();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  return leavePage.signal;
}

async function showPage() {
  const signal = leave();
  const [name, query] = location.hash.replace(/^#\/?/, "").split("?");
  const focused = document.activeElement;
  const page = Object.hasOwn(pages, name) ? pages[name] : pages[""];
  const main = app.querySelector("main");
  const alert = h("p.alert", { role: "alert" });
  const { content, refresh } = await Promise.resolve(new URLSearchParams(query)).then(page.make)
    .catch((error) => ({ content: [h("h1", { tabindex: -1 }, "This page cannot be shown"), h("p.alert", error.message)] }));
  if (signal.aborted) return;
  for (const link of app.querySelectorAll("aside nav a")) link.ariaCurrent = link.hash === `#/${page.within ?? name}` ? "page" : null;
  const onTab = document.activeElement.closest(".tabs");
  main.replaceChildren(...h("div", alert, content).childNodes);
  document.title = `${main.querySelector("h1").textContent} · Halfway`;
  // The keyboard follows to the new page, unless the user has moved on meanwhile.
  if ([focused, document.body].includes(document.activeElement)) (onTab && main.querySelector(".tabs [aria-current]") || main.querySelector("h1")).focus();
  if (refresh) keepFresh(refresh, alert, signal);
}

async function start(reason) {
  leave();
  forgetSamples();
  session.identity = null;
  try {
    const code = location.hash.match(/^#code=(.+)/)?.[1];
    if (code) {
      history.replaceState(null, "", "/");
      await signIn({ code });
    }
    if (!session.token) return showSignIn(reason);
    session.identity = await api("GET", "whoami");
    await showFrame();
    await showPage();
  } catch (error) {
    showSignIn(error.message);
  }
}

if (localStorage.getItem("theme")) document.documentElement.dataset.theme = localStorage.getItem("theme");
addEventListener("session", (event) => start(event.detail));
addEventListener("hashchange", () => (session.identity && !location.hash.startsWith("#code=") ? showPage() : start()));
addEventListener("keydown", (event) => {
  const search = app.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.closest("input, textarea, select, dialog")) {
    event.preventDefault();
    search.focus();
  }
});
start();
