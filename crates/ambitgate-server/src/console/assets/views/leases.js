// The delegation tree, loaded a level and a page at a time.

import { call } from "../api.js";
import { append, h, route } from "../dom.js";
import { count, dollars, number, relative } from "../format.js";
import {
  action,
  badge,
  choices,
  empty,
  heading,
  leaseLink,
  pager,
  prose,
  words,
} from "../parts.js";

const PAGE = 50;
/** How many live leases of a page show their children without a click. */
const UNFOLDED = 6;

/** What can be spent: its member, its label, and how an amount of it is written. */
export const AMOUNTS = [
  ["steps", "Steps", number],
  ["tokens", "Tokens", number],
  ["cost_usd", "Cost", dollars],
];

export async function leases({ params }) {
  const live = params.has("live");
  const filter = choices("leases", [
    ["All", route("leases"), !live],
    ["Live", route("leases", { live: "yes" }), live],
  ]);
  const advice = prose("`ambitgate lease issue` and `ambitgate run` issue one.");
  return [
    heading("Leases", "Who may reach what, and who delegated it. Newest first.", filter),
    (await tree({ live })) ?? empty(live ? "No lease is live" : "No leases yet", advice),
  ];
}

/** The leases under `query.parent`, or the roots. `null` if there are none. */
export async function tree(query) {
  const branch = await level(query, { unfolds: UNFOLDED });
  return branch && h("div.card.tree", branch);
}

/** A bar for each of steps, tokens and cost that has a limit or has been spent. */
export function budget({ limits, spent }) {
  const bar = ([name, label, write]) => {
    const [limit, used] = [limits[name], spent[name]];
    if (limit === undefined && used === 0) return null;
    const figures = limit === undefined ? write(used) : `${write(used)} of ${write(limit)}`;
    const share = limit > 0 ? used / limit : 1;
    const meter = { value: share, low: 0.75, high: 0.95, optimum: 0, "aria-label": label };
    return h(
      "div.budget",
      h("span.quiet", label),
      h("span", figures),
      limit !== undefined && h("meter", meter),
    );
  };
  const bars = AMOUNTS.map(bar).filter(Boolean);
  return h("div.budgets", bars.length > 0 ? bars : h("span.quiet", "No limit, and nothing spent"));
}

async function level(query, room) {
  const list = h("ul");
  let after;
  const more = async () => {
    const page = await call("lease/list", { ...query, after, limit: PAGE });
    append(list, await Promise.all(page.leases.map((lease) => node(lease, query.live, room))));
    return (after = page.next);
  };
  await more();
  if (!after && list.childElementCount === 0) return null;
  return h("div.level", list, after && pager("Older leases", more));
}

async function node(lease, live, room) {
  const { lease_id, name, purpose, status, children, expires_at, ending } = lease;
  const report = h("div");
  let below;
  const fold = async () => {
    const opens = toggle.ariaExpanded !== "true";
    below ??=
      (await level({ parent: lease_id, live }, room)) ?? h("p.level.quiet", "None is live.");
    if (opens) item.append(below);
    else below.remove();
    toggle.ariaExpanded = String(opens);
  };
  const toggle = action("button.plain.toggle", count(children, "delegated lease"), report, fold);
  toggle.ariaExpanded = "false";
  const when = [status === "live" ? "expires " : "ended ", relative(ending?.at ?? expires_at)];
  const about = h(
    "div",
    h(
      "p.title",
      leaseLink(lease_id, h("span.strong", words(name))),
      badge(status),
      h("span.quiet", when),
    ),
    h("p.quiet", words(purpose)),
    children > 0 && toggle,
  );
  const item = h("li", h("div.lease", about, budget(lease)), report);
  if (children > 0 && status === "live" && room.unfolds-- > 0) await fold();
  return item;
}
