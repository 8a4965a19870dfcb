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
  table,
  words,
} from "../parts.js";
import { describe, remarks, statusOf } from "./describe.js";
import { choiceField, fromAddress, newer, searchForm, textField, toRequest } from "./filters.js";

const PAGE = 50;
const TEXTS = { request_id: "Request", source_id: "Source", lease_id: "Lease" };
const STATUSES = {
  Gate: ["PASS", "FAIL", "INSUFFICIENT_DATA", "ERROR"],
  Actions: ["allow", "deny", "approval_required", "approved", "rejected"],
  "Model calls": ["accepted"],
  Leases: ["granted", "completed", "stopped", "revoked", "expired"],
  "Model calls, leases and releases": ["refused"],
};

export async function evidence({ params, follow }) {
  const given = fromAddress(params, ...Object.keys(TEXTS), "corpus", "status");
  const corpora = await call("release/corpora");
  return [
    heading("Evidence", "Every decision and change, newest first.", lookUp()),
    searchForm(
      "evidence",
      given,
      Object.entries(TEXTS).map(([name, label]) => textField(name, label, given[name])),
      choiceField("corpus", "Corpus", given.corpus, corpora),
      choiceField("status", "Status", given.status, STATUSES),
    ),
    await results(given, corpora, follow).catch(problem),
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

export function recordTable(records = []) {
  const shown = table(
    ["Time (UTC)", "Status", "Record", "Lease"],
    records.map((it) => recordRow(it)),
  );
  shown.classList.add("records");
  return shown;
}

/** The lease that a record is about. A refusal has an id too, which no lease has. */
export function leaseOf({ kind, lease_id, parent_lease_id }) {
  return kind === "lease.refused" ? parent_lease_id : lease_id;
}

/** A gate on files has the path of its manifest for a name, of which the folder says most. */
export function corpusName(corpus) {
  return h("span.entry", { title: corpus }, words(corpus.split("/").at(-2) || corpus));
}

/** Each owner, as a link to `address(owner)`. */
export function ownerLinks(owners, address) {
  const link = (owner) => h("a", { href: address(owner) }, words(owner));
  return owners.length > 0 ? h("span.names", owners.map(link)) : h("span.quiet", "No owner");
}

/** Says that an answer leaves out the records that are pruned, if there are any. */
export function prunedNote(elsewhere) {
  if (!elsewhere) return null;
  const { records, until, archive } = elsewhere;
  return notice(
    "waiting",
    [`The first ${count(records, "record")}, up to `, instant(until), " UTC, are pruned"],
    ["This answer leaves them out. They are in the archive ", h("code", words(archive)), "."],
  );
}

/** `plain` is the corpus that needs no label, if there is only one. */
function recordRow(record, plain) {
  const lease = leaseOf(record);
  const label = record.kind === "gate" && record.corpus !== plain && record.corpus;
  return [
    instant(record.at),
    badge(statusOf(record)),
    [recordLink(record.id, describe(record)), remarks(record), label && [" ", corpusName(label)]],
    lease && leaseLink(lease, h("code", lease.slice(0, 8))),
  ];
}

async function results(given, corpora, follow) {
  const { source_id, corpus, since, until } = given;
  const [query, found] = [toRequest(given), recordTable()];
  let first;
  const more = search([query], (records) => {
    first ??= records[0]?.id;
    found.add(records.map((it) => recordRow(it, corpora.length === 1 && corpora[0])));
  });
  const hasMore = await more();
  const latest = async () =>
    (await call("journal/log", { ...query, newest_first: true, limit: 1 }))[0]?.id;
  // A search from a time that is pruned is refused, and says so itself.
  const top = [!since && prunedNote(await call("journal/pruned")), newer(follow, first, latest)];
  if (!first) {
    return [
      top,
      Object.values(given).some(Boolean)
        ? empty("No record matches", "Ids are compared whole, and letter case counts.")
        : empty("The journal is empty", "Each decision of the gate or of a lease appears here."),
    ];
  }
  const held = route("uses", { source_id, corpus, since, until });
  return [
    top,
    source_id &&
      notice(
        "neutral",
        ["Requests that retrieved ", words(source_id)],
        [
          "Not all put it in a prompt. See the ",
          h("a", { href: held }, "model calls that held it"),
          ".",
        ],
      ),
    found,
    hasMore && pager("Older records", more),
  ];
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
