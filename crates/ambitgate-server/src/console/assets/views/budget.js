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
  const bar = ([name, label, write]) => {
    const [limit, used] = [limits[name], spent[name]];
    const rest = status === "live" ? left[name] : undefined;
    if (limit === undefined && rest === undefined && used === 0) return null;
    // Budgets are shared, so an ancestor may have less left than the lease's own limit suggests.
    const isShared = rest !== undefined && rest < (limit ?? Infinity) - used - 1e-9;
    const most = rest === undefined ? limit : used + rest;
    const share = most > 0 ? used / most : 1;
    const meter = { value: share, low: 0.75, high: 0.95, optimum: 0, "aria-label": label };
    return h(
      "div.budget",
      h("span.quiet", label),
      rest !== undefined && h(rest > 0 ? "span" : "span.overdue", `${write(rest)} left`),
      most !== undefined && h("meter", meter),
      h("p.quiet", write(used), limit !== undefined && ` of ${write(limit)}`, " spent"),
      isShared && h("p.quiet", "An ancestor has no more"),
    );
  };
  const bars = AMOUNTS.map(bar).filter(Boolean);
  return h("div.budgets", bars.length > 0 ? bars : h("span.quiet", "No limit, and nothing spent"));
}
