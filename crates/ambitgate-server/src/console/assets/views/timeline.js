// What a lease was told, what it did and what it was denied, in one list.

import { arrange, h, route } from "../dom.js";
import { instant } from "../format.js";
import { badge, choices, empty, pager, recordLink, words } from "../parts.js";
import { describe, remarks, statusOf } from "./describe.js";
import { search } from "./evidence.js";

/** Each lane, and the searches that fill it. */
const LANES = {
  Told: [{ status: "PASS" }, { kind: "assembly" }, { kind: "model_call" }],
  Did: [{ status: "allow" }, { kind: "lease.usage" }],
  Asked: [{ status: "allow" }],
  Denied: ["deny", "FAIL", "refused", "rejected"].map((status) => ({ status })),
  Spent: [{ kind: "lease.usage" }, { kind: "lease.spend" }],
};
const LISTED_CHUNKS = 5;

/** Its element, and a function that adds to it what is new. */
export function timeline(lease_id, params) {
  const chosen = Object.keys(LANES).find((lane) => lane === params.get("only"));
  const link = (only) => [only ?? "All", route(`leases/${lease_id}`, { only }), only === chosen];
  const queries = (LANES[chosen] ?? [{}]).map((query) => ({ ...query, lease_id }));
  const belongs = (record) =>
    !["Did", "Asked"].includes(chosen) ||
    statusOf(record) !== "allow" ||
    allowed(record) === chosen;
  const list = h("ol.card.timeline");
  const nothing = empty("Nothing of this kind", "No such record names this lease.");
  const older = pager("Older records", () => run.more().then(show));
  let run;

  function show() {
    const newestFirst = [...run.items].sort(([a], [b]) => b - a);
    arrange(list, newestFirst.map(([, item]) => item).filter(Boolean));
    list.hidden = list.childElementCount === 0;
    nothing.hidden = !list.hidden || run.hasOlder;
    older.hidden = !run.hasOlder;
    return run.hasOlder;
  }

  async function refresh() {
    const newest = unbrokenRun(queries, (record) => belongs(record) && event(record));
    await newest.more();
    // If the newest page does not reach what is shown, records would be missing between them.
    const places = [...newest.items.keys()];
    const added = places.filter((place) => !run?.items.has(place));
    if (added.length === places.length) run = newest;
    else for (const place of added) run.items.set(place, newest.items.get(place));
    show();
  }

  const lanes = choices("timeline", [undefined, ...Object.keys(LANES)].map(link));
  return { element: [h("div.key", lanes), list, nothing, older], refresh };
}

/** What `toItem` makes of each record, by its place in the journal. `more` adds an older page. */
function unbrokenRun(queries, toItem) {
  const items = new Map();
  const next = search(queries, (page) =>
    page.forEach((it) => items.set(parseInt(it.id), toItem(it))),
  );
  const run = { items, more: async () => (run.hasOlder = await next()) };
  return run;
}

function event(record) {
  const { id, at, chunk_ids = [] } = record;
  const chunks = chunk_ids.slice(0, LISTED_CHUNKS).map((chunk) => h("span.entry", words(chunk)));
  const rest = chunk_ids.length > LISTED_CHUNKS && `and ${chunk_ids.length - LISTED_CHUNKS} more`;
  return h(
    "li",
    h("div", lane(record)),
    h(
      "div",
      h("p", recordLink(id, describe(record)), remarks(record)),
      h("p.quiet", instant(at), " UTC"),
      chunks.length > 0 && h("p.quiet.chunks", chunks, rest),
    ),
  );
}

/** An allow that no point of enforcement saw does not show that anything was done. */
function allowed({ origin }) {
  return origin === "asked" ? "Asked" : "Did";
}

function lane(record) {
  const status = statusOf(record);
  if (["PASS", "accepted"].includes(status)) return h("span.badge.told", "told");
  if (record.kind === "lease.usage") return h("span.badge.neutral", "model call");
  if (status === "allow") return badge(status, allowed(record).toLowerCase());
  if (["deny", "FAIL", "refused"].includes(status)) return badge(status, "denied");
  if (status === "approval_required") return badge(status, "waited");
  return badge(status);
}
