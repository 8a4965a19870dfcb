// One record: expected against actual, a replay of it, and its receipt.

import { call } from "../api.js";
import { fill, h, route } from "../dom.js";
import { instant } from "../format.js";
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
import { describe, leaseOf, recordTable, statusOf } from "./evidence.js";

export async function record({ id }) {
  const { record, findings, followed_by } = await call("explain", { evidence_id: id });
  const report = h("div");
  return [
    heading(
      [badge(statusOf(record)), " ", describe(record)],
      null,
      action("button", "Replay", report, async () => fill(report, await replay(id))),
      action("button", "Download receipt", report, async () => fill(report, await download(id))),
    ),
    report,
    h("div.card", about(record)),
    findings.length > 0 &&
      section("What was wrong", h("div.findings", longTable(["Finding"], findings, finding))),
    record.candidates?.length > 0 && section("Candidates", candidates(record)),
    record.chunk_ids?.length > 0 &&
      section(
        "In the prompt",
        longTable(["Chunk"], record.chunk_ids, (chunk) => [words(chunk)]),
      ),
    followed_by.length > 0 && section("What followed", recordTable(followed_by)),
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
    Corpus: corpus && words(corpus),
    Release: release && h("code", release.release_id),
    Edition: release && h("code", release.manifest_sha256.slice(0, 12)),
    [context_sha256 ? "Prompt digest" : "Arguments digest"]: digest && h("code", digest),
  });
}

function finding({ subject, code, expected, actual, remedy }) {
  const value = (text) => text !== null && h("code", words(text));
  const rows = facts({
    Expected: value(expected),
    Actual: value(actual),
    Remedy: remedy && sentence(remedy),
  });
  return [[h("p.title", h("span.strong", sentence(subject)), badge("deny", code)), rows]];
}

function candidates({ candidates, comparisons }) {
  const reasons = new Map(comparisons.map((it) => [it.chunk_id, it.reasons]));
  const verdict = (all) => {
    if (!all) return h("span.quiet", "not compared");
    return all.length > 0
      ? all.map((reason) => badge("deny", reason))
      : badge("allow", "matches the release");
  };
  const row = ({ chunk_id, source_id }) => [
    words(chunk_id),
    sourceLink(source_id),
    verdict(reasons.get(chunk_id)),
  ];
  return longTable(["Chunk", "Source", "Comparison"], candidates, row);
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

async function download(evidence_id) {
  const [receipt, { key }] = await Promise.all([
    call("journal/prove", { evidence_id }),
    call("journal/key"),
  ]);
  const href = URL.createObjectURL(
    new Blob([JSON.stringify(receipt)], { type: "application/json" }),
  );
  const name = `receipt-${receipt.id}.json`;
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  const check = prose(`\`ambitgate journal check-proof ${name} --log-key '${key}'\``);
  return notice("neutral", "Anyone can check this receipt with the journal's public key", check);
}
