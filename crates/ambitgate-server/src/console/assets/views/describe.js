// A record in one line.

import { h } from "../dom.js";
import { count } from "../format.js";
import { badge, sentence } from "../parts.js";

/** How the summary of a decision ends. Its own page has those facts. */
const RELEASE = /, under release `[^`]*` \(edition \w+\)( of corpus `[^`]*`)?$/;
const UNTIL = / until [\d-]+T[\d:]+Z$/;
/** The ending of a summary that clutters a line, for the kinds that have one. */
const CLUTTER = { gate: RELEASE, "lease.granted": UNTIL, "approval.requested": UNTIL };

/** The one word for what a record says. */
export function statusOf({ kind, status, decision, approved, refusal }) {
  if (["assembly", "model_call"].includes(kind)) return refusal ? "refused" : "accepted";
  if (kind === "approval.decided") return approved ? "approved" : "rejected";
  return status ?? (kind.startsWith("lease.") ? decision : undefined) ?? kind.split(".").at(-1);
}

/** A record's summary, less the status that a badge shows, and the ids and times that clutter it. */
export function describe(record) {
  const [status, { kind, origin, chunk_ids = [] }] = [statusOf(record), record];
  const summary = origin ? record.summary.slice(record.summary.indexOf(": ") + 2) : record.summary;
  if (status === "accepted") return `${count(chunk_ids.length, "chunk")} went into a prompt`;
  const rest = summary.startsWith(`${status} `) ? summary.slice(status.length + 1) : summary;
  const plain = rest
    .replace(/^for /, "")
    .replace(/^lease [\da-f-]{36}/, "lease")
    .replace(CLUTTER[kind] ?? "", "");
  const { request_id, corpus, release, reason, platform } = record;
  const agent = record.agent ?? record.lease?.manifest.agent.name;
  return sentence(plain, [request_id, corpus, release?.release_id, reason, platform, agent]);
}

/** Who saw the act, and what a model was not sent. Being elements, no agent's text can mimic them. */
export function remarks({ origin, withheld_messages: withheld, ungated }) {
  const all = [
    origin && badge(origin, origin === "asked" ? "only asked" : `seen by the ${origin}`),
    withheld && badge("withheld", `${count(withheld, "message")} withheld`),
    ungated && badge("ungated"),
  ];
  return all.filter(Boolean).map((remark) => [" ", remark]);
}
