// The form of a search of the journal, and the request that its address stands for.

import { fill, go, h, route } from "../dom.js";
import { notice } from "../parts.js";

const ENDS = { since: ["From", "00"], until: ["To", "59.999999"] };

/** Those of `names`, and the two ends of time, as the address gives them. */
export function fromAddress(params, ...names) {
  const all = [...names, ...Object.keys(ENDS)];
  return Object.fromEntries(all.map((name) => [name, params.get(name) || undefined]));
}

/** A date alone is the server's to read, as a whole day. A minute counts in full too. */
export function toRequest(given) {
  const end = ([name, [, seconds]]) => {
    const value = given[name];
    return [name, /T\d\d:\d\d$/.test(value) ? `${value}:${seconds}Z` : value];
  };
  return { ...given, ...Object.fromEntries(Object.entries(ENDS).map(end)) };
}

/** A form of `fields`, and then the two ends of time, that leads to `path`. */
export function searchForm(path, given, ...fields) {
  const onsubmit = (event) => {
    event.preventDefault();
    // Pasting brings stray spaces, but an id that came from a link is exact.
    const tidy = ([name, value]) => [name, value === given[name] ? value : value.trim()];
    const { since_time, until_time, ...asked } = Object.fromEntries(
      [...new FormData(event.target)].map(tidy),
    );
    const join = (date, time) => (time ? `${date}T${time}` : date);
    const [since, until] = [join(asked.since, since_time), join(asked.until, until_time)];
    go(route(path, { ...asked, since, until }));
  };
  return h(
    "form.card.search",
    { role: "search", onsubmit },
    fields,
    Object.entries(ENDS).map(([name, [label]]) => moment(name, label, given[name])),
    h(
      "div.controls",
      Object.values(given).some(Boolean) && h("a", { href: route(path) }, "Clear"),
      h("button.primary", { id: "search" }, "Search"),
    ),
  );
}

export function textField(name, label, value, more = {}) {
  const plain = { spellcheck: "false", autocapitalize: "off" };
  return h("label", label, h("input", { id: name, name, value, ...plain, ...more }));
}

/** `options` is a list of choices, or an object of named lists. A value from a link is one too. */
export function choiceField(name, label, value, options) {
  const option = (it) => h("option", { value: it, selected: it === value }, it);
  const group = ([label, all]) => h("optgroup", { label }, all.map(option));
  return h(
    "label",
    label,
    h(
      "select",
      { id: name, name },
      h("option", { value: "" }, "Any"),
      value && !Object.values(options).flat().includes(value) && option(value),
      Array.isArray(options) ? options.map(option) : Object.entries(options).map(group),
    ),
  );
}

/** Says when a search has a newer first answer than `shown`. Rows do not move under the reader. */
export function newer(follow, shown, latest) {
  const box = h("div");
  follow(async () => {
    if (box.firstChild || (await latest()) === shown) return;
    const again = h("button.plain", { onclick: () => go() }, "Show them");
    fill(box, notice("told", ["Newer records match. ", again]));
  });
  return box;
}

/** The time of day is a field of its own, since a browser fills in the present one otherwise. */
function moment(name, label, value = "") {
  const [, day, minute] = /^(\d{4}-\d\d-\d\d)(?:T(\d\d:\d\d))?/.exec(value) ?? [];
  const date = h("input", { id: name, name, type: "date", value: day, required: Boolean(minute) });
  const time = h("input", {
    name: `${name}_time`,
    type: "time",
    value: minute,
    "aria-label": `${label}, time of day`,
    title: "Leave it empty for the whole day",
    oninput: () => (date.required = Boolean(time.value)),
  });
  return h("div.moment", h("label", `${label} (UTC)`, date), time);
}
