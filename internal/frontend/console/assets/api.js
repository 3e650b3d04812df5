// The node's API. The tab keeps only a token that expires, never a key.

export const session = {
  get token() { return sessionStorage.getItem("token"); },
  /** What the node makes of the token. */
  identity: null,
};

/** Reads JSON, keeping the digits of integers that a Number would round. */
export function parseJSON(text) {
  return JSON.parse(text, (_, value, context) =>
    context && Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(context.source) : value);
}

export const escapePath = (path) => path.split("/").map(encodeURIComponent).join("/");

/** Makes a request, and throws the node's message if it is refused. */
export async function request(method, path, { query, body, type = "application/json" } = {}) {
  const headers = { Accept: "application/json", "Content-Type": type };
  if (session.token) headers.Authorization = session.token;
  const namespace = sessionStorage.getItem("namespace");
  if (namespace) headers["Halfway-Namespace"] = namespace;
  const url = query ? `${path}?${new URLSearchParams(query)}` : path;
  const response = await fetch(url, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("the node does not answer; check that it is running");
  });
  const text = await response.text();
  const value = text && response.headers.get("Content-Type")?.includes("json") ? parseJSON(text) : null;
  if (response.ok) return { value, headers: response.headers };
  const message = value?.message ?? `the node answered ${response.status} ${response.statusText}`;
  if (session.token && ["unauthorized", "expired"].includes(value?.code)) {
    // The operator may only have lost the namespace that they were looking at.
    if (namespace) switchNamespace("");
    else signOut(value.code === "expired" ? "your session has ended; sign in again" : message);
  }
  throw Object.assign(new Error(message), { code: value?.code });
}

/** Calls the JSON API. */
export const api = async (method, path, options) => (await request(method, `/$api/${path}`, options)).value;

/** Signs in with a pasted secret or a link's code. */
export async function signIn(body) {
  sessionStorage.clear();
  const { token } = await api("POST", "console/session", { body, query: body.code && { node: body.code.split(".")[0] } });
  sessionStorage.setItem("token", token);
}

export function signOut(reason = "") {
  sessionStorage.clear();
  dispatchEvent(new CustomEvent("session", { detail: reason }));
}

export function switchNamespace(name) {
  sessionStorage.setItem("namespace", name);
  history.pushState(null, "", "#/");
  dispatchEvent(new CustomEvent("session", { detail: "" }));
}

/** The path that the key covers, without slashes around it. */
export const home = () => session.identity.path.replace(/^\/+/, "");
