import { api } from "./api.js";
import { badge, fill, h, heading, number, searchBox, shortened, table, when } from "./dom.js";

export function listenersPage(query) {
  const search = searchBox("Search by name, key or address", () => dispatchEvent(new Event("changed")), query.get("search"));
  const counts = h("span.muted"), list = h("div.card");
  return {
    content: [heading("Listeners", "Who serves each endpoint, and when those that have gone were last seen."), h("div.row.spread", search, counts), list],
    async refresh() {
      const { online, offline, matches, rows } = await api("GET", "listeners", { query: { search: search.value } });
      fill(counts, `${number(online)} online, ${number(offline)} offline`);
      fill(list, table({
        Name: (row) => h("strong", row.path),
        State: (row) => badge(row.state, row.state),
        Kind: (row) => badge(row.kind),
        Key: (row) => row.key,
        Address: (row) => row.address,
        Connected: (row) => when(row.since, "–"),
        "Last seen": (row) => when(row.lastSeen, "now"),
      }, rows, search.value ? "Nothing matches." : ["Nobody has listened yet. Beside a service, run ", h("code", "halfway expose office/db 5432"), "."]),
      shortened(rows.length, matches));
    },
  };
}
