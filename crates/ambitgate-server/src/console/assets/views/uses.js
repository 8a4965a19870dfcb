// The model calls that really held a source, each with its version.

import { call } from "../api.js";
import { fill, h, route } from "../dom.js";
import { download } from "../download.js";
import { DAY, count, instant, number } from "../format.js";
import {
  action,
  choices,
  empty,
  heading,
  leaseLink,
  notice,
  pager,
  problem,
  recordLink,
  shortId,
  table,
  words,
} from "../parts.js";
import { corpusName, prunedNote } from "./evidence.js";
import { choiceField, fromAddress, newer, searchForm, textField, toRequest } from "./filters.js";

const PAGE = 50;
const RANGES = { "Last 7 days": 7, "Last 30 days": 30, "All time": null };
const COLUMNS = ["Time (UTC)", "Request", "Version", "Chunks", "Edition", "Corpus", "Lease"];

export async function uses({ params, follow }) {
  const given = fromAddress(params, "source_id", "corpus");
  const form = searchForm(
    "uses",
    given,
    textField("source_id", "Source", given.source_id, { required: true }),
    choiceField("corpus", "Corpus", given.corpus, await call("release/corpora")),
  );
  form.classList.add("of-uses");
  return [
    heading("Uses", "The model calls that really held a source, and at which version."),
    form,
    given.source_id
      ? await results(given, follow).catch(problem)
      : empty("Name a source", "Its id is its path in the corpus, such as hr/leave.md."),
  ];
}

async function results(given, follow) {
  const query = toRequest(given);
  const [found, total, report, pruned] = [table(COLUMNS), h("span"), h("div"), h("div")];
  const [shown, versions] = [[], new Set()];
  let page;
  const more = async () => {
    page = await call("journal/uses", { ...query, before: page?.next, limit: PAGE });
    found.add(page.uses.map(row));
    if (page.elsewhere) fill(pruned, prunedNote(page.elsewhere));
    shown.push(...page.uses);
    for (const it of page.uses) versions.add(`${it.source_content_sha256} ${it.corpus}`);
    const calls = page.next
      ? `The latest ${number(shown.length)} model calls that held `
      : `${count(shown.length, "model call")} held `;
    const at = page.next ? "" : `, at ${count(versions.size, "version")}`;
    fill(total, calls, words(given.source_id), at);
    return Boolean(page.next);
  };
  const hasMore = await more();
  const latest = async () => (await call("journal/uses", { ...query, limit: 1 })).uses[0]?.id;
  const retrieved = h("a", { href: route("evidence", given) }, "requests that retrieved it");
  const top = [h("div.key", ranges(given)), pruned, newer(follow, shown[0]?.id, latest)];
  if (shown.length === 0) {
    const which = page.elsewhere ? "that is kept here " : "";
    return [top, empty(`No model call ${which}held this source`, "See the ", retrieved, ".")];
  }
  const save = (label, work) =>
    action("button", label, report, async () => fill(report, await work(query)));
  found.classList.add("uses");
  return [
    top,
    h(
      "header.heading",
      h("h2", total),
      h("div.controls", save("Download CSV", saveCsv), save("Download bundle", saveBundle)),
    ),
    report,
    found,
    hasMore && pager("Earlier calls", more),
    h("p.quiet.note", "A refused call sent nothing. See also all ", retrieved, "."),
  ];
}

function ranges(given) {
  const choice = ([label, days]) => {
    const since = days ? new Date(Date.now() - days * DAY).toISOString().slice(0, 10) : undefined;
    const address = route("uses", { ...given, since, until: undefined });
    return [label, address, since === given.since && !given.until];
  };
  return choices("range", Object.entries(RANGES).map(choice));
}

function row({ id, at, request_id, source_content_sha256, corpus, release, chunk_ids, lease_id }) {
  const digest = (text) => h("code", { title: text }, text.slice(0, 12));
  return [
    recordLink(id, instant(at)),
    h("a", { href: route("evidence", { request_id }) }, words(request_id)),
    digest(source_content_sha256),
    number(chunk_ids.length),
    digest(release.manifest_sha256),
    corpusName(corpus),
    lease_id && leaseLink(lease_id, shortId(lease_id)),
  ];
}

/** Every page of an answer, and not only those that are shown. */
async function allPages(operation, request) {
  const pages = [await call(operation, request)];
  while (pages.at(-1).next) {
    pages.push(await call(operation, { ...request, before: pages.at(-1).next }));
  }
  return pages;
}

function fileName({ source_id }, extension) {
  return `uses-${source_id.replace(/[^\w.-]+/g, "-").slice(-80)}.${extension}`;
}

async function saveCsv(query) {
  const pages = await allPages("journal/uses", { ...query, csv: true });
  // Without the mark, a spreadsheet guesses at the encoding.
  download(fileName(query, "csv"), "text/csv", ["\ufeff", ...pages.map((it) => it.csv)]);
}

async function saveBundle(query) {
  const [pages, { key }] = await Promise.all([
    allPages("journal/bundle", query),
    call("journal/key"),
  ]);
  const bundle = {
    ...pages[0],
    calls: pages.flatMap((it) => it.calls),
    next: null,
    elsewhere: pages.find((it) => it.elsewhere)?.elsewhere,
    receipts: pages.flatMap((it) => it.receipts),
    releases: Object.assign({}, ...pages.map((it) => it.releases)),
  };
  const name = fileName(query, "json");
  download(name, "application/json", [JSON.stringify(bundle)]);
  return notice(
    "neutral",
    `Anyone can check these ${count(bundle.calls.length, "call")} with the public keys`,
    h("code", `ambitgate journal check-bundle ${name} --log-key '${key}' --key RELEASE.pub`),
    "It also shows the ids of all that these requests retrieved, and of every source in their releases.",
  );
}
