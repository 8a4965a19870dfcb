// What several views are made of.

import { append, fill, h, route } from "./dom.js";
import { identity, may } from "./session.js";

const TONES = {
  good: ["PASS", "allow", "accepted", "approved", "granted", "live"],
  bad: ["FAIL", "ERROR", "deny", "rejected", "refused", "revoked"],
  waiting: ["INSUFFICIENT_DATA", "approval_required", "withheld", "ungated"],
};

export function heading(title, lede, ...controls) {
  const words = h("div", h("h1", { tabindex: -1 }, title), lede && h("p.quiet", lede));
  return h("header.heading", words, h("div.controls", controls));
}

export function section(title, ...content) {
  return h("section", { "aria-label": title }, h("h2", title), content);
}

export function empty(title, ...advice) {
  return h("div.empty", h("p.strong", title), h("p.quiet", advice));
}

/** An error from the API, with its remedy. */
export function problem({ message, help }) {
  // The place is in a request that the reader never saw.
  const reason = message.replace(/ \(line \d+, column \d+\)$/, "");
  return notice("bad", sentence(reason), help && sentence(help));
}

export function notice(tone, title, ...more) {
  const role = tone === "bad" ? "alert" : "status";
  const lines = more.filter(Boolean).map((line) => h("p", line));
  return h(`div.notice.${tone}`, { role }, h("p.strong", title), lines);
}

/** `label`, in the colour that goes with `status`. */
export function badge(status, label = status.replaceAll("_", " ")) {
  const tone = Object.keys(TONES).find((tone) => TONES[tone].includes(status));
  return h(`span.badge.${tone ?? "neutral"}`, label);
}

/** Fixed words, with nobody else's in them, in which backticks mark names. */
export function prose(text) {
  return text.split(/`([^`]*)`/).map((part, index) => (index % 2 ? h("code", part) : part));
}

/**
 * A line of the server's, exactly. A backtick in it may be an agent's, so only those around one of
 * `names`, which the line is known to quote, become formatting.
 */
export function sentence(text, names = []) {
  const mark = (parts, name) =>
    parts.flatMap((part) => {
      if (part instanceof Node) return part;
      const around = part.split(`\`${name}\``);
      return around.flatMap((text, place) => (place > 0 ? [h("code", words(name)), text] : text));
    });
  // The longest first, since one name may hold another.
  const longestFirst = names.filter(Boolean).sort((a, b) => b.length - a.length);
  return h("span.exact", longestFirst.reduce(mark, [capitalised(text)]));
}

export function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** Someone else's words, whose direction must not spread to their neighbours. */
export function words(text) {
  return h("bdi", text);
}

/** A caller as records name it, or the reader. */
export function person(caller) {
  return caller === identity?.caller ? h("span", { title: caller }, "you") : words(caller);
}

/** Enough of a lease's id to tell it from others, and to search for. */
export function shortId(id) {
  return h("code", { title: id }, id.slice(0, 8));
}

/** Labels and values. A pair without a value is left out. */
export function facts(pairs) {
  const pair = ([label, value]) => value && h("div", h("dt", label), h("dd", value));
  return h("dl.facts", Object.entries(pairs).map(pair));
}

/** A table, which a narrow screen shows as a list. A column named `#Title` holds numbers. */
export function table(columns, rows = []) {
  const titles = columns.map((column) => column.replace("#", ""));
  const kind = (index) => (columns[index].startsWith("#") ? ".number" : "");
  const cell = (content, index) => {
    const box = h("div", content);
    // Text may break anywhere, so a long neighbour would squeeze a column below its words' width.
    const longest = box.textContent.split(/\s/).reduce((most, it) => Math.max(most, it.length), 0);
    box.style.minWidth = `min(${longest}ch, ${70 / columns.length}vw)`;
    return h(`td${kind(index)}`, { "data-label": titles[index] }, box);
  };
  const head = titles.map((title, index) => h(`th${kind(index)}`, { scope: "col" }, title));
  const body = h("tbody");
  const add = (rows) =>
    append(
      body,
      rows.map((cells) => h("tr", cells.map(cell))),
    );
  add(rows);
  return Object.assign(h("table", h("thead", h("tr", head)), body), { add });
}

/** A table that shows the `first` of `items`, and a hundred more at each click. */
export function longTable(columns, items, toRow, first = 100) {
  const PAGE = 100;
  const shown = table(columns, items.slice(0, first).map(toRow));
  let next = first;
  const more = () => {
    shown.add(items.slice(next, (next += PAGE)).map(toRow));
    return next < items.length;
  };
  return [shown, next < items.length && pager("Show more", more)];
}

/** A button that shows for as long as `more` resolves to true. */
export function pager(label, more) {
  const report = h("div");
  const load = async () => (box.hidden = !(await more()));
  const box = h("div.pager", report, action("button", label, report, load));
  return box;
}

/** A button that does `work` once at a time, and shows in `report` what comes of a failure. */
export function action(name, label, report, work) {
  const onclick = async () => {
    if (button.ariaDisabled) return;
    // Unlike `disabled`, this leaves the keyboard's focus where it is.
    button.ariaDisabled = "true";
    fill(report);
    try {
      await work();
    } catch (error) {
      fill(report, problem(error));
    }
    button.ariaDisabled = null;
  };
  const button = h(name, { type: "button", onclick }, label);
  return button;
}

/** Links of which one is chosen, each of them `[label, address, isChosen]`. */
export function choices(label, links) {
  const link = ([text, href, isChosen], index) =>
    h("a", { href, id: `${label}-${index}`, "aria-current": isChosen && "true" }, text);
  return h("div.choices", { role: "group", "aria-label": label }, links.map(link));
}

export function leaseLink(id, label = h("code", id)) {
  return linkIfAllowed("lease/show", route(`leases/${encodeURIComponent(id)}`), label);
}

export function recordLink(id, label = h("code", id)) {
  return linkIfAllowed("journal/log", route(`evidence/${encodeURIComponent(id)}`), label);
}

/** Leads to the requests that used a source. */
export function sourceLink(source_id, corpus) {
  return linkIfAllowed("journal/log", route("evidence", { source_id, corpus }), words(source_id));
}

function linkIfAllowed(operation, href, label) {
  return may(operation) ? h("a", { href }, label) : label;
}
