// What a lease has spent, and what it has left.

import { h } from "../dom.js";
import { dollars, number } from "../format.js";

/** What can be spent: its member, its label, and how an amount of it is written. */
export const AMOUNTS = [
  ["steps", "Steps", number],
  ["tokens", "Tokens", number],
  ["cost_usd", "Cost", dollars],
];

/** A bar for each of steps, tokens and cost that has a limit or has been spent. */
export function budget({ status, limits, spent, left }) {
  const rests = status === "live" ? left : {};
  // Budgets are shared, so an ancestor may have less left than the lease's own limit suggests.
  const isCapped = (name) => rests[name] < (limits[name] ?? Infinity) - spent[name] - 1e-9;
  const bar = ([name, label, write]) => {
    const [used, rest] = [spent[name], rests[name]];
    const most = rest === undefined ? limits[name] : used + rest;
    if (most === undefined && used === 0) return null;
    const ofLimit = most !== undefined && !isCapped(name) && ` of ${write(limits[name])}`;
    const share = most > 0 ? used / most : 1;
    const meter = { value: share, low: 0.75, high: 0.95, optimum: 0, "aria-label": label };
    return h(
      "div.budget",
      h("span.quiet", label),
      rest !== undefined && h(rest > 0 ? "span.left" : "span.left.overdue", `${write(rest)} left`),
      most !== undefined && h("meter", meter),
      h("p.quiet", write(used), ofLimit, " spent"),
    );
  };
  const bars = AMOUNTS.map(bar).filter(Boolean);
  const note = AMOUNTS.some(([name]) => isCapped(name))
    ? "Capped by what a lease above it has left"
    : bars.length === 0 && "No limit, and nothing spent";
  return h("div.budgets", bars, note && h("span.quiet", note));
}
