// What expires when, as a chart.

import { h } from "../dom.js";
import { count, monthDay, number } from "../format.js";
import { empty, words } from "../parts.js";

/** The owners with the most in the chart get a colour each. */
const COLOURS = 5;

/** The legend and the chart. `until` has the end of each period. */
export function chart({ all, owners, knows_owners }, until) {
  // A shared source is in no owner's colour, or it would be drawn twice.
  const drawn = (it) => (owners.length === 1 ? it : it.alone);
  const coloured = owners
    .map((it) => ({ owner: it.owner, sizes: columns(drawn(it)) }))
    .filter((it) => it.owner !== null && sum(it.sizes) > 0)
    .toSorted((a, b) => sum(b.sizes) - sum(a.sizes))
    .slice(0, COLOURS);
  const totals = columns(all);
  const rest = totals.map((total, index) => total - sum(coloured.map((it) => it.sizes[index])));
  const series = [
    ...coloured.map((it, colour) => ({ ...it, colour })),
    { owner: "others, or shared", sizes: rest, colour: "rest" },
  ].filter((it) => sum(it.sizes) > 0);

  const most = Math.max(...totals);
  if (most === 0) {
    return [null, empty("Nothing expires in this time", "A longer range may show more.")];
  }
  const column = (total, index) => {
    const label = index === 0 ? "Expired" : monthDay(until[index - 1]);
    const part = ({ owner, sizes: { [index]: size }, colour }) =>
      size > 0 &&
      h(`div.series-${colour}`, { title: `${owner}: ${size}`, style: { flexGrow: size } });
    return h(
      "li",
      { "aria-label": `${index === 0 ? "" : "Due by "}${label}: ${count(total, "source")}` },
      h("span.total", total > 0 && number(total)),
      h("div.stack", { style: { height: `${(total / most) * 9}rem` } }, series.map(part)),
      h("span.label", label),
    );
  };
  const item = ({ owner, colour }) => h("span", h(`i.swatch.series-${colour}`), words(owner));
  return [knows_owners && h("p.legend", series.map(item)), h("ol.card.chart", totals.map(column))];
}

export function sum(counts) {
  return counts.reduce((total, each) => total + each, 0);
}

/** What has expired, in the release or left out of it, and then each period. */
function columns({ expired, overdue, due }) {
  return [expired + overdue, ...due];
}
