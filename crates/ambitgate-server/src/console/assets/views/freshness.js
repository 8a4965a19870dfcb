// The active release: what expires when and whose it is, what its build left out, and the sources
// that fail requests.

import { call } from "../api.js";
import { fill, go, h, route, update } from "../dom.js";
import { DAY, count, day, number, relative } from "../format.js";
import {
  badge,
  capitalised,
  choices,
  empty,
  facts,
  heading,
  longTable,
  notice,
  problem,
  prose,
  recordLink,
  section,
  sentence,
  sourceLink,
  table,
  words,
} from "../parts.js";
import { chart, sum } from "./chart.js";
import { ownerLinks } from "./evidence.js";

/** How many periods the chart has, and the days in each. */
const RANGES = {
  "12 days": [12, 1],
  "30 days": [10, 3],
  "12 weeks": [12, 7],
  "12 months": [12, 30],
};
const LISTED = 1000;
const FIRST_ROWS = 10;

export async function freshness({ params, follow }) {
  const [corpus, owner, search] = ["corpus", "owner", "search"].map(
    (name) => params.get(name) || undefined,
  );
  const range = Object.keys(RANGES).find((it) => it === params.get("range")) ?? "12 weeks";
  const asked = { corpus, owner, search, range };
  asked.link = (change) => route("freshness", { corpus, owner, search, range, ...change });

  const [switcher, body, failing] = [h("div"), h("div.freshness"), h("div")];
  let shown;
  const loadFailures = async () => {
    const failures = await call("journal/failures", { corpus: shown.corpus, owner, search });
    const text = JSON.stringify(failures);
    if (text !== shown.failures) fill(failing, failureTable(failures, asked));
    shown.failures = text;
  };
  const load = async () => {
    try {
      const until = periods(range);
      const release = await call("release/freshness", { corpus, owner, search, until });
      const expiring = await call("release/expiring", {
        corpus: release.corpus,
        owner,
        search,
        limit: LISTED,
        // Whoever names an owner or a source is shown all that match, however far off they expire.
        until: owner || search ? undefined : until.at(-1),
      });
      shown = { corpus: release.corpus, state: state(release) };
      asked.corpus = release.corpus;
      await loadFailures();
      fill(body, report(release, expiring, failing, until, asked));
    } catch (error) {
      // A server that gave no answer is the frame's to report.
      if (!error.code) throw error;
      shown = undefined;
      fill(body, cause(error, asked));
    }
  };
  const loadCorpora = async () =>
    update(switcher, corpusChoices(await call("release/corpora"), shown?.corpus ?? corpus, asked));
  await load();
  await loadCorpora();
  // Counting a large release is slow, so it is done again only when the release has changed.
  follow(async () => {
    const status = shown && (await call("release/show", { corpus: shown.corpus }).catch(() => {}));
    await (status && state(status) === shown.state ? loadFailures() : load());
    await loadCorpora();
  });
  const lede = "What the gate will stop admitting, and who can renew it.";
  return [heading("Freshness", lede, searchForm(asked)), switcher, body];
}

/** The end of each period. Each is the end of a day in UTC, as its label says. */
function periods(range) {
  const [length, days] = RANGES[range];
  const tonight = new Date().setUTCHours(23, 59, 59, 999);
  return Array.from({ length }, (_, index) => new Date(tonight + (index + 1) * days * DAY));
}

function state({ manifest_sha256, expired_count }) {
  return `${manifest_sha256} ${expired_count}`;
}

function corpusChoices(corpora, chosen, { link }) {
  const choice = (name) => [words(name), link({ corpus: name, owner: null }), name === chosen];
  return corpora.some((name) => name !== chosen) && choices("corpus", corpora.map(choice));
}

function searchForm({ search, link }) {
  const text = h("input", {
    id: "owner-or-source",
    type: "search",
    value: search,
    placeholder: "Owner or source",
    "aria-label": "Owner or source",
    spellcheck: "false",
    autocapitalize: "off",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    go(link({ search: text.value.trim() }));
  };
  return h("form.controls", { role: "search", onsubmit }, text, h("button", "Search"));
}

/** Why there is no report. Nothing else is shown, since it would be taken for one. */
function cause(error, { owner, link }) {
  if (error.code === "no_release") {
    const advice =
      "Activate one with `ambitgate release activate`, or start with `--manifest` and `--key`.";
    return empty("No release is active", prose(advice));
  }
  const everyone = h("a", { href: link({ owner: null }) }, "Show every owner's sources");
  return [problem(error), error.code?.startsWith("owner") && owner && h("p", everyone)];
}

function report(release, expiring, failing, until, asked) {
  const { owner, search, range, link } = asked;
  const isNarrowed = Boolean(owner || search);
  if (isNarrowed && expiring.count + expiring.left_out_count === 0) {
    const advice =
      "Give a part of a source's id or of an owner's name. Letter case does not count.";
    return [narrowing(asked), empty("No owner or source matches", advice), failures(failing)];
  }
  const [legend, columns] = chart(release, until);
  const ranges = Object.keys(RANGES).map((it) => [it, link({ range: it }), it === range]);
  return [
    isNarrowed && narrowing(asked),
    h("div.card", summary(release, expiring, isNarrowed)),
    section("What expires when", h("div.key", choices("range", ranges), legend), columns),
    !owner && section("By owner", ownerTable(release, asked)),
    expiring.left_out_count > 0 &&
      section("Left out of the release", leftOutTable(expiring, asked)),
    (expiring.count > 0 || !isNarrowed) && section("Next to renew", expiringTable(expiring, asked)),
    failures(failing),
  ];
}

function failures(table) {
  return section("Sources that fail the most requests", table);
}

function narrowing({ owner, search, link }) {
  const title = [
    "Only the sources",
    owner && [" of ", words(owner)],
    search && [" that match “", words(search), "”"],
    ". ",
    h("a", { id: "everyone", href: link({ owner: null, search: null }) }, "Show all"),
  ];
  return notice("told", title);
}

function summary(release, { sources, count: selected }, isNarrowed) {
  const { corpus, release_id, built_at, source_count } = release;
  const { expired, overdue, left_out } = release.all;
  const isAhead = (it) => Date.parse(it.expires_at) > Date.now();
  const next = isNarrowed ? sources.find(isAhead)?.expires_at : release.next_expiry;
  const ofThem = overdue > 0 && h("span.quiet", ` ${number(overdue)} of them left out`);
  return facts({
    "Active release": h("code", words(release_id)),
    Edition: h("code", release.manifest_sha256.slice(0, 12)),
    Corpus: words(corpus),
    Built: built_at && day(built_at),
    Sources: [isNarrowed && `${number(selected)} of `, number(source_count)],
    Expired: expired + overdue > 0 ? [badge("deny", number(expired + overdue)), ofThem] : "none",
    "Left out": overdue + left_out > 0 ? number(overdue + left_out) : null,
    "Next expiry": next && relative(next),
  });
}

function ownerTable({ owners, owner_count, knows_owners }, { range, link }) {
  if (!knows_owners) {
    return empty(
      "Owners are not known",
      prose("This release came without the `sources.json` that `release build` writes."),
    );
  }
  const figure = (value) => (value > 0 ? number(value) : h("span.quiet", "0"));
  const row = ({ owner, expired, overdue, due, later, left_out }) => [
    owner === null ? "No owner" : h("a", { href: link({ owner, search: null }) }, words(owner)),
    expired + overdue > 0 ? badge("deny", number(expired + overdue)) : figure(0),
    figure(sum(due)),
    figure(later),
    figure(left_out),
  ];
  const columns = ["Owner", "#Expired", `#In ${range}`, "#Later", "#Held back"];
  const named = owner_count - owners.filter((it) => it.owner === null).length;
  const shown = owner_count > owners.length ? `The ${number(owners.length)} most urgent of ` : "";
  return [
    h("div.owners", longTable(columns, owners, row, FIRST_ROWS)),
    h(
      "p.quiet.note",
      `${shown}${count(named, "owner")}. A shared source counts for each. `,
      "Held back: left out as a draft, or for any reason other than an overdue review.",
    ),
  ];
}

function expiringTable({ sources, count: all }, asked) {
  const row = ({ source_id, owners, expires_at }) => [
    sourceLink(source_id, asked.corpus),
    owned(owners, asked),
    Date.parse(expires_at) <= Date.now()
      ? h("span.overdue", "expired ", day(expires_at))
      : day(expires_at),
  ];
  if (all === 0)
    return empty("Nothing to renew", `No source in the release expires in ${asked.range}.`);
  const first = asked.owner ? 2 * FIRST_ROWS : FIRST_ROWS;
  return [longTable(["Source", "Owner", "Expires"], sources, row, first), rest(sources, all)];
}

function leftOutTable({ left_out, left_out_count }, asked) {
  const row = ({ source_id, owners, reasons, details = [], overdue, remedy }) => [
    sourceLink(source_id, asked.corpus),
    owned(owners, asked),
    reasons.map((reason) => badge(overdue ? "deny" : reason, reason.replaceAll("_", " "))),
    [details.map((detail) => h("p", sentence(detail))), prose(capitalised(remedy))],
  ];
  return [
    h("p.quiet.lead", "The gate denies their chunks. Once one is back in, ingest it again."),
    h("div.left-out", longTable(["Source", "Owner", "Why", "Remedy"], left_out, row, FIRST_ROWS)),
    rest(left_out, left_out_count),
  ];
}

function rest(listed, all) {
  const text = `The first ${number(listed.length)} of ${number(all)}. \`ambitgate release expiring\` lists any number.`;
  return all > listed.length && h("p.quiet.note", prose(text));
}

function owned(owners, { link }) {
  return ownerLinks(owners, (owner) => link({ owner, search: null }));
}

function failureTable(failures, asked) {
  if (failures.length === 0) {
    const title = asked.owner || asked.search ? "None of these" : "No source";
    return empty(`${title} has failed a request`, "Each that the gate denies is counted here.");
  }
  const row = ({ source_id, corpus, owners, left_out, failed_requests, latest }) => [
    sourceLink(source_id, corpus),
    owned(owners, asked),
    number(failed_requests),
    latest && recordLink(latest.id, relative(latest.at)),
    left_out.length > 0
      ? badge("deny", `left out: ${left_out.join(", ").replaceAll("_", " ")}`)
      : latest?.reasons.map((reason) => badge("deny", reason)),
  ];
  return [
    table(["Source", "Owner", "#Failures", "Latest", "Why"], failures.map(row)),
    h("p.quiet.note", "Counted in this corpus, over every record that the journal keeps."),
  ];
}
