// The active release: what expires when and whose it is, and the sources that fail requests.

import { call } from "../api.js";
import { h, route } from "../dom.js";
import { DAY, count, day, monthDay, number, relative } from "../format.js";
import {
  badge,
  choices,
  empty,
  facts,
  heading,
  longTable,
  problem,
  prose,
  recordLink,
  section,
  sourceLink,
  table,
  words,
} from "../parts.js";

const PERIODS = 12;
/** The days in each of the chart's periods. */
const RANGES = { "12 days": 1, "12 weeks": 7, "12 months": 30 };
/** The owners with the most in the chart get a colour each. */
const COLOURS = 5;
const LISTED = 500;

export async function freshness({ params }) {
  const [corpus, owner] = ["corpus", "owner"].map((name) => params.get(name) ?? undefined);
  const range = Object.keys(RANGES).find((it) => it === params.get("range")) ?? "12 weeks";
  const step = RANGES[range] * DAY;
  const until = Array.from(
    { length: PERIODS },
    (_, index) => new Date(Date.now() + (index + 1) * step),
  );
  const link = (change) => route("freshness", { corpus, owner, range, ...change });

  const [corpora, failures] = await Promise.all([
    call("release/corpora"),
    call("journal/failures"),
  ]);
  const load = async (corpus) => ({
    release: await call("release/freshness", { corpus, until }),
    expiring: await call("release/expiring", { corpus, owner, until: until.at(-1), limit: LISTED }),
  });
  // A server that only has named corpora has no default one to show.
  const tryFirstCorpus = (error) =>
    !corpus && error.kind === "insufficient" && corpora.length > 0
      ? load(corpora[0])
      : Promise.reject(error);
  const { release, expiring, error } = await load(corpus)
    .catch(tryFirstCorpus)
    .catch((error) => ({ error }));

  const other = (name) => [
    words(name),
    link({ corpus: name, owner: null }),
    name === (release?.corpus ?? corpus),
  ];
  const switcher =
    corpora.some((name) => name !== release?.corpus) && choices("corpus", corpora.map(other));
  const top = heading(
    "Freshness",
    "What the gate will stop admitting, and who can renew it.",
    switcher,
  );
  const failing = section("Sources that fail the most requests", failureTable(failures));
  if (error) return [top, noRelease(error), failing];

  const coloured = release.owners
    .filter((it) => it.owner !== null && inChart(it) > 0)
    .toSorted((a, b) => inChart(b) - inChart(a))
    .slice(0, COLOURS);
  const ranges = choices(
    "range",
    Object.keys(RANGES).map((it) => [it, link({ range: it }), it === range]),
  );
  return [
    top,
    h("div.card", summary(release)),
    section(
      "What expires when",
      h("div.key", ranges, legend(release, coloured)),
      chart(release.all, coloured, until),
    ),
    failing,
    h(
      "div.columns",
      section("By owner", ownerTable(release, range, link)),
      section("Next to renew", expiringTable(expiring, owner, range, link)),
    ),
  ];
}

function inChart({ expired, due }) {
  return expired + sum(due);
}

function sum(counts) {
  return counts.reduce((total, each) => total + each, 0);
}

function noRelease(error) {
  if (error.kind !== "insufficient") return problem(error);
  const advice =
    "Activate one with `ambitgate release activate`, or start with `--manifest` and `--key`.";
  return empty("No release is active", prose(advice));
}

function summary(status) {
  const { corpus, release_id, built_at, source_count, expired_count, next_expiry } = status;
  return facts({
    "Active release": h("code", words(release_id)),
    Edition: h("code", status.manifest_sha256.slice(0, 12)),
    Corpus: words(corpus),
    Built: built_at && day(built_at),
    Sources: number(source_count),
    Expired: expired_count > 0 ? badge("deny", number(expired_count)) : "none",
    "Next expiry": next_expiry && relative(next_expiry),
  });
}

function legend({ all, knows_owners }, coloured) {
  const item = (colour, label) => h("span", h(`i.swatch.series-${colour}`), label);
  const hasOthers = knows_owners && inChart(all) > sum(coloured.map(inChart));
  return h(
    "p.legend",
    coloured.map((it, colour) => item(colour, words(it.owner))),
    hasOthers && item("rest", "others"),
  );
}

/** A column for what has expired, then one for each period, each stacked by owner. */
function chart(all, coloured, until) {
  const counts = ({ expired, due }) => [expired, ...due];
  const totals = counts(all);
  const most = Math.max(...totals);
  if (most === 0) return empty("Nothing expires in this time", "A longer range may show more.");
  const column = (total, index) => {
    const label = index === 0 ? "Expired" : monthDay(until[index - 1]);
    const parts = coloured.map((it, colour) => [colour, it.owner, counts(it)[index]]);
    parts.push(["rest", "others", total - sum(parts.map(([, , size]) => size))]);
    const part = ([colour, owner, size]) =>
      size > 0 &&
      h(`div.series-${colour}`, { title: `${owner}: ${size}`, style: { flexGrow: size } });
    return h(
      "li",
      { "aria-label": `${index === 0 ? "" : "Due by "}${label}: ${count(total, "source")}` },
      h("span.total", total > 0 && number(total)),
      h("div.stack", { style: { height: `${(total / most) * 9}rem` } }, parts.map(part)),
      h("span.label", label),
    );
  };
  return h("ol.card.chart", totals.map(column));
}

function ownerTable({ owners, owner_count, knows_owners }, range, link) {
  if (!knows_owners) {
    return empty(
      "Owners are not known",
      prose("This release came without the `sources.json` that `release build` writes."),
    );
  }
  const row = ({ owner, expired, due, later }) => [
    owner === null
      ? "No owner"
      : h("a", { id: `owner-${owner}`, href: link({ owner }) }, words(owner)),
    expired > 0 ? badge("deny", number(expired)) : h("span.quiet", "0"),
    number(sum(due)),
    number(later),
  ];
  return [
    longTable(["Owner", "#Expired", `#In ${range}`, "#Later"], owners, row, 10),
    owner_count > owners.length &&
      h("p.quiet.note", `The most urgent of ${count(owner_count, "owner")}.`),
  ];
}

function expiringTable({ sources, count: all }, owner, range, link) {
  const row = ({ source_id, owner, expires_at }) => [
    sourceLink(source_id),
    owner && words(owner),
    Date.parse(expires_at) <= Date.now()
      ? h("span.overdue", "expired ", day(expires_at))
      : day(expires_at),
  ];
  const everyone = h("a", { id: "everyone", href: link({ owner: null }) }, "Show every owner's");
  const rest = `The first ${LISTED} of ${number(all)}. \`ambitgate release expiring\` lists any number.`;
  return [
    owner && h("p.key", h("span", "Only those of ", words(owner), ". ", everyone)),
    all > 0
      ? longTable(["Source", "Owner", "Expires"], sources, row, 10)
      : empty("Nothing to renew", `No source expires in ${range}.`),
    all > sources.length && h("p.quiet.note", prose(rest)),
  ];
}

function failureTable(failures) {
  if (failures.length === 0)
    return empty("No source has failed a request", "Each that the gate denies is counted here.");
  const row = ({ source_id, failed_requests, latest }) => [
    sourceLink(source_id),
    number(failed_requests),
    latest && recordLink(latest.id, relative(latest.at)),
    latest?.reasons.map((reason) => badge("deny", reason)),
  ];
  return [
    table(["Source", "#Failed requests", "Latest", "Why"], failures.map(row)),
    h("p.quiet.note", "Counted over the whole journal, in every corpus."),
  ];
}
