// What a lease was told, what it did and what it was denied, in one list.

import { append, h, route } from "../dom.js";
import { instant } from "../format.js";
import { badge, choices, empty, pager, recordLink, words } from "../parts.js";
import { describe, originOf, search, statusOf } from "./evidence.js";

/** Each lane, and the searches that fill it. */
const LANES = {
  Told: [{ status: "PASS" }, { kind: "assembly" }, { kind: "model_call" }],
  Did: [{ status: "allow" }, { kind: "lease.usage" }],
  Asked: [{ status: "allow" }],
  Denied: ["deny", "FAIL", "refused", "rejected"].map((status) => ({ status })),
};
const LISTED_CHUNKS = 5;

export async function timeline(lease_id, params) {
  const chosen = Object.keys(LANES).find((lane) => lane === params.get("only"));
  const link = (only) => [only ?? "All", route(`leases/${lease_id}`, { only }), only === chosen];
  const list = h("ol.card.timeline");
  const queries = (LANES[chosen] ?? [{}]).map((query) => ({ ...query, lease_id }));
  const belongs = (record) => !chosen || statusOf(record) !== "allow" || allowed(record) === chosen;
  const more = search(queries, (records) => append(list, records.filter(belongs).map(event)));
  const hasMore = await more();
  return [
    h("div.key", choices("timeline", [undefined, ...Object.keys(LANES)].map(link))),
    list.childElementCount > 0
      ? list
      : empty("Nothing of this kind", "No such record names this lease."),
    hasMore && pager("Older records", more),
  ];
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
      h("p", recordLink(id, describe(record)), originOf(record)),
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
  if (status === "allow") return badge(status, allowed(record).toLowerCase());
  if (["deny", "FAIL", "refused"].includes(status)) return badge(status, "denied");
  if (status === "approval_required") return badge(status, "waited");
  return badge(status);
}
