// One record: expected against actual, a replay of it, and its receipt.

import { call } from "../api.js";
import { fill, h, route, update } from "../dom.js";
import { download } from "../download.js";
import { dollars, instant, number } from "../format.js";
import {
  action,
  badge,
  facts,
  heading,
  leaseLink,
  longTable,
  notice,
  prose,
  recordLink,
  section,
  sentence,
  sourceLink,
  words,
} from "../parts.js";
import { describe, remarks, statusOf } from "./describe.js";
import { leaseOf, ownerLinks, recordTable } from "./evidence.js";
import { rules } from "./usage.js";

export async function record({ id, follow }) {
  const { record, findings, followed_by, owners, chunks } = await call("explain", {
    evidence_id: id,
  });
  const [report, followers] = [h("div"), h("div")];
  const showFollowers = (records) =>
    update(followers, records.length > 0 && section("What followed", recordTable(records)));
  showFollowers(followed_by);
  if (record.kind === "gate") {
    follow(async () => showFollowers((await call("explain", { evidence_id: id })).followed_by));
  }
  return [
    heading(
      [badge(statusOf(record)), " ", describe(record), remarks(record)],
      null,
      action("button", "Replay", report, async () => fill(report, await replay(id))),
      action("button", "Download receipt", report, async () => fill(report, await saveReceipt(id))),
    ),
    report,
    h("div.card", about(record)),
    findings.length > 0 &&
      section(
        "What was wrong",
        h(
          "div.findings",
          longTable(["Finding"], findings, (it) => finding(it, record, owners)),
        ),
      ),
    await decidingRules(record),
    record.candidates?.length > 0 && section("Candidates", candidates(record, owners)),
    chunks && section(record.refusal ? "Asked for, and not sent" : "In the prompt", prompt(chunks)),
    followers,
    raw(record),
  ];
}

function about(record) {
  const { id, at, kind, request_id, decision, corpus, release, context_sha256 } = record;
  const digest = context_sha256 ?? record.arguments_sha256;
  return facts({
    Evidence: h("code", id),
    Recorded: [instant(at), " UTC"],
    Kind: kind,
    Caller: record.caller ?? record.by,
    Request: request_id && h("a", { href: route("evidence", { request_id }) }, words(request_id)),
    Lease: leaseOf(record) && leaseLink(leaseOf(record)),
    Decision: ["assembly", "abandoned"].includes(kind) && recordLink(decision),
    "Allowed by": record.allowed_by && recordLink(record.allowed_by),
    Credentials: record.credentials?.map((name) => h("span.entry", name)),
    Model: record.model && h("code", words(record.model)),
    Charged:
      kind === "lease.usage" && `${number(record.tokens)} tokens, ${dollars(record.cost_usd)}`,
    Corpus: corpus && words(corpus),
    Release: release && h("code", release.release_id),
    Edition: release && h("code", release.manifest_sha256.slice(0, 12)),
    [context_sha256 ? "Prompt digest" : "Arguments digest"]: digest && h("code", digest),
  });
}

/** A record has only their numbers. The lease keeps the policy that they count in, until a prune. */
async function decidingRules({ rules: numbers, lease_id }) {
  if (!numbers?.length) return null;
  const unlessGone = (error) => (error.kind === "not_found" ? null : Promise.reject(error));
  const lease = await call("lease/show", { lease_id }).catch(unlessGone);
  return lease && section("Decided by", rules(lease, numbers));
}

function finding({ subject, code, expected, actual, remedy, source_id }, record, owners) {
  const chunks = [...(record.candidates ?? []), ...(record.screened ?? [])];
  const chunk_ids = chunks.filter((it) => it.source_id === source_id).map((it) => it.chunk_id);
  const names = [
    source_id,
    ...chunk_ids,
    ...(new Map(Object.entries(owners ?? {})).get(source_id) ?? []),
  ];
  const entries = [record.denied_by?.value, record.would_allow?.value];
  const value = (text) => text !== null && h("code", words(text));
  const rows = facts({
    Expected: value(expected),
    Actual: value(actual),
    Remedy: remedy && sentence(remedy, [...names, ...entries]),
  });
  return [[h("p.title", h("span.strong", sentence(subject, names)), badge("deny", code)), rows]];
}

function candidates({ candidates, comparisons, corpus }, owners) {
  const reasons = new Map(comparisons.map((it) => [it.chunk_id, it.reasons]));
  const verdict = (all) => {
    if (!all) return h("span.quiet", "not compared");
    return all.length > 0
      ? all.map((reason) => badge("deny", reason))
      : badge("allow", "matches the release");
  };
  const byOwner = (owner) => route("freshness", { owner, corpus });
  const owned = new Map(Object.entries(owners ?? {}));
  const row = ({ chunk_id, source_id }) => [
    words(chunk_id),
    sourceLink(source_id, corpus),
    ...(owners ? [ownerLinks(owned.get(source_id) ?? [], byOwner)] : []),
    verdict(reasons.get(chunk_id)),
  ];
  return longTable(
    ["Chunk", "Source", ...(owners ? ["Owner"] : []), "Comparison"],
    candidates,
    row,
  );
}

function prompt(chunks) {
  const row = ({ chunk_id, source_id, source_content_sha256: version, corpus }) => [
    words(chunk_id),
    source_id === null ? h("span.quiet", "not known") : sourceLink(source_id, corpus),
    version && h("code", { title: version }, words(version.slice(0, 12))),
  ];
  return longTable(["Chunk", "Source", "Version"], chunks, row);
}

/** Filled when it is opened, since a record can hold thousands of candidates. */
function raw(record) {
  const text = h("pre");
  const lines = () => JSON.stringify(record, null, 2).split("\n");
  const ontoggle = () =>
    fill(
      text,
      lines().map((line) => [line, h("br")]),
    );
  return h("details", { ontoggle }, h("summary", "The whole record"), text);
}

async function replay(evidence_id) {
  const {
    replayed,
    mismatched,
    incomplete,
    problems = [],
  } = await call("journal/replay", { evidence_id });
  const reasons = problems.map(({ reason }) => sentence(reason));
  if (mismatched > 0) return notice("bad", "The replay does not match the record", ...reasons);
  if (incomplete > 0) return notice("waiting", "The evidence is incomplete", ...reasons);
  if (replayed === 0)
    return notice("neutral", "This record is not a decision, so there is nothing to replay");
  return notice(
    "good",
    "The replay matches the record",
    "Decided again, at the recorded time, the rules give the same answer.",
  );
}

async function saveReceipt(evidence_id) {
  const [receipt, { key }] = await Promise.all([
    call("journal/prove", { evidence_id }),
    call("journal/key"),
  ]);
  const name = `receipt-${receipt.id}.json`;
  download(name, "application/json", [JSON.stringify(receipt)]);
  const check = prose(`\`ambitgate journal check-proof ${name} --log-key '${key}'\``);
  return notice("neutral", "Anyone can check this receipt with the journal's public key", check);
}
