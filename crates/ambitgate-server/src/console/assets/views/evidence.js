// Searching the journal.

import { call } from "../api.js";
import { go, h, route } from "../dom.js";
import { count, instant } from "../format.js";
import {
  badge,
  empty,
  heading,
  leaseLink,
  notice,
  pager,
  problem,
  recordLink,
  sentence,
  table,
  words,
} from "../parts.js";

const PAGE = 50;
const TEXTS = { request_id: "Request", source_id: "Source", lease_id: "Lease" };
const TIMES = { since: "From (UTC)", until: "To (UTC)" };
const STATUSES = {
  Gate: ["PASS", "FAIL", "INSUFFICIENT_DATA", "ERROR"],
  Actions: ["allow", "deny", "approval_required", "approved", "rejected"],
  Leases: ["granted", "refused", "completed", "stopped", "revoked", "expired"],
};
const FILTERS = [...Object.keys(TEXTS), "status", ...Object.keys(TIMES)];

export async function evidence({ params }) {
  const given = Object.fromEntries(FILTERS.map((name) => [name, params.get(name) || undefined]));
  return [
    heading("Evidence", "Every decision and change, newest first.", lookUp()),
    form(given),
    await results(given).catch(problem),
  ];
}

/**
 * Pages backwards through the records that match any of `queries`. Each call of the result gives
 * `show` one page, and resolves to whether there is another.
 */
export function search(queries, show) {
  let before;
  return async () => {
    const ask = (query) =>
      call("journal/log", { ...query, before, newest_first: true, limit: PAGE + 1 });
    const found = (await Promise.all(queries.map(ask))).flat();
    // An id starts with its record's place in the journal.
    const page = found.toSorted((a, b) => parseInt(b.id) - parseInt(a.id)).slice(0, PAGE);
    before = page.at(-1)?.id;
    show(page);
    return found.length > PAGE;
  };
}

/** The one word for what a record says. */
export function statusOf({ kind, status, decision, approved, refusal }) {
  if (["assembly", "model_call"].includes(kind)) return refusal ? "refused" : "accepted";
  if (kind === "approval.decided") return approved ? "approved" : "rejected";
  return status ?? (kind.startsWith("lease.") ? decision : undefined) ?? kind.split(".").at(-1);
}

/** A record's summary, less the status that a badge shows, and the ids and times that clutter it. */
export function describe(record) {
  const [status, { origin, chunk_ids, lease_id }] = [statusOf(record), record];
  const summary = origin ? record.summary.slice(record.summary.indexOf(": ") + 2) : record.summary;
  if (status === "accepted") return `${count(chunk_ids.length, "chunk")} went into a prompt`;
  const rest = summary.startsWith(`${status} `) ? summary.slice(status.length + 1) : summary;
  const plain = rest.replace(/^for /, "").replace(`lease ${lease_id}`, "lease");
  return sentence(plain.replace(/ until [\d-]+T[\d:]+Z$/, ""));
}

/** Whether a point of enforcement saw the act. It is an element, so no agent's text can mimic it. */
export function originOf({ origin }) {
  if (!origin) return null;
  return [" ", h("span.badge", origin === "asked" ? "only asked" : `seen by the ${origin}`)];
}

export function recordTable(records = []) {
  const shown = table(["Time (UTC)", "Status", "Record", "Lease"], records.map(recordRow));
  shown.classList.add("records");
  return shown;
}

/** The lease that a record is about. A refusal has an id too, which no lease has. */
export function leaseOf({ kind, lease_id, parent_lease_id }) {
  return kind === "lease.refused" ? parent_lease_id : lease_id;
}

function recordRow(record) {
  const lease = leaseOf(record);
  return [
    instant(record.at),
    badge(statusOf(record)),
    [recordLink(record.id, describe(record)), originOf(record)],
    lease && leaseLink(lease, h("code", lease.slice(0, 8))),
  ];
}

async function results(given) {
  const { source_id, status, since, until } = given;
  // A field holds whole minutes, and the last of them counts in full.
  const query = { ...given, since: since && `${since}:00Z`, until: until && `${until}:59.999999Z` };
  const found = recordTable();
  const more = search([query], (records) => found.add(records.map(recordRow)));
  const hasMore = await more();
  if (found.rows.length === 1) {
    return Object.values(given).some(Boolean)
      ? empty("No record matches", "Ids are compared whole, and letter case counts.")
      : empty("The journal is empty", "Each decision of the gate or of a lease appears here.");
  }
  const passed = h(
    "a",
    { href: route("evidence", { ...given, status: "PASS" }) },
    "those that passed",
  );
  const title = ["Requests that retrieved ", words(source_id)];
  return [
    source_id &&
      notice("neutral", title, !status && ["Only ", passed, " could put it in a prompt."]),
    found,
    hasMore && pager("Older records", more),
  ];
}

function form(given) {
  const input =
    (type) =>
    ([name, label]) =>
      h(
        "label",
        label,
        h("input", {
          id: name,
          name,
          type,
          value: given[name],
          spellcheck: "false",
          autocapitalize: "off",
        }),
      );
  const option = (status) => h("option", { selected: status === given.status }, status);
  const groups = Object.entries(STATUSES).map(([label, all]) =>
    h("optgroup", { label }, all.map(option)),
  );
  const onsubmit = (event) => {
    event.preventDefault();
    // Pasting brings stray spaces, but an id that came from a link is exact.
    const tidy = ([name, value]) => [name, value === given[name] ? value : value.trim()];
    go(route("evidence", Object.fromEntries([...new FormData(event.target)].map(tidy))));
  };
  return h(
    "form.card.search",
    { role: "search", onsubmit },
    Object.entries(TEXTS).map(input("text")),
    h(
      "label",
      "Status",
      h("select", { id: "status", name: "status" }, h("option", { value: "" }, "Any"), groups),
    ),
    Object.entries(TIMES).map(input("datetime-local")),
    h(
      "div.controls",
      Object.values(given).some(Boolean) && h("a", { href: route("evidence") }, "Clear"),
      h("button.primary", { id: "search" }, "Search"),
    ),
  );
}

function lookUp() {
  const id = h("input", {
    required: true,
    placeholder: "Evidence id",
    "aria-label": "Evidence id",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    go(route(`evidence/${encodeURIComponent(id.value.trim())}`));
  };
  return h("form.controls", { onsubmit }, id, h("button", "Open"));
}
