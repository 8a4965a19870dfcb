// One lease: its budget, what it declared beside what it was granted, and its timeline.

import { call } from "../api.js";
import { h, update } from "../dom.js";
import { duration, instant, number } from "../format.js";
import {
  badge,
  facts,
  heading,
  leaseLink,
  person,
  recordLink,
  section,
  table,
  words,
} from "../parts.js";
import { may } from "../session.js";
import { AMOUNTS, budget } from "./budget.js";
import { prunedNote } from "./evidence.js";
import { revocation } from "./revocation.js";
import { timeline } from "./timeline.js";
import { Level } from "./tree.js";
import { rules, usage } from "./usage.js";

const LISTS = {
  Tools: (manifest) => manifest.allow.tools,
  Commands: (manifest) => manifest.allow.commands,
  Hosts: (manifest) => manifest.allow.hosts,
  Read: (manifest) => manifest.allow.read_paths,
  Write: (manifest) => manifest.allow.write_paths,
  "Needs approval": (manifest) => manifest.approvals,
  "Denied commands": (manifest) => manifest.deny.commands,
  "Denied hosts": (manifest) => manifest.deny.hosts,
  "Denied paths": (manifest) => manifest.deny.paths,
};
const LIMITS = [
  ...AMOUNTS,
  ["wall_clock_ms", "Time", duration],
  ["depth", "Depth", number],
  ["fan_out", "Children at once", number],
];

export async function lease({ id, params, follow }) {
  const first = await call("lease/show", { lease_id: id });
  const { lease_id, name, purpose } = first;
  const [status, outcome, pruned] = [h("span"), h("div"), h("div")];
  const [overview, used] = [h("div.card.overview"), h("div.sections")];
  const children = new Level({ parent: lease_id }, h("div"));
  const delegated = section("Delegated leases", h("div.tree", children.element));
  const history = may("journal/log") && timeline(lease_id, params);
  const [revoke, dialog] = may("lease/revoke") ? revocation(first, outcome, refresh) : [];

  async function show(shown) {
    const ended = { lease_id, kind: "lease.ended", limit: 1 };
    const [ends, totals] = await Promise.all([
      shown.ending && history && call("journal/log", ended),
      may("lease/usage") && call("lease/usage", { lease_id }),
      shown.children > 0 && children.load(),
      history && history.refresh(),
    ]);
    update(status, badge(shown.status));
    update(overview, about(shown, ends?.[0]), budget(shown));
    update(used, totals && usage(totals));
    update(pruned, prunedNote(totals?.elsewhere));
    delegated.hidden = shown.children === 0;
    if (revoke) revoke.hidden = shown.status !== "live";
  }

  async function refresh() {
    await show(await call("lease/show", { lease_id }));
  }

  await show(first);
  follow(refresh);
  const ruled = rules(first);
  return [
    heading([words(name), " ", status], words(purpose), revoke),
    dialog,
    outcome,
    overview,
    pruned,
    h(
      "div.columns",
      history && section("Timeline", history.element),
      h(
        "div.sections",
        used,
        section("Declared and granted", comparison(first.declared, first.lease.manifest)),
        ruled && section("Rules", ruled),
      ),
    ),
    delegated,
  ];
}

/** `end` is the record of its end, which names who ended it. */
function about(shown, end) {
  const { ending, parent_lease_id: parent } = shown;
  const time = (at) => at && [instant(at), " UTC"];
  return facts({
    Lease: h("code", shown.lease_id),
    "Delegated by": parent && leaseLink(parent),
    Workspace: h("code", words(shown.workspace)),
    Issued: recordLink(shown.evidence.id, time(shown.issued_at)),
    Expires: !ending && time(shown.expires_at),
    Ended: end ? recordLink(end.id, time(end.at)) : time(ending?.at),
    "Ended by": end && end.status !== "expired" && person(end.caller),
    Reason: ending?.reason && words(ending.reason),
    Containment: shown.containment,
    "Last heartbeat": time(shown.heartbeat_at),
  });
}

function comparison(declared, granted) {
  const lists = Object.entries(LISTS).map(([label, list]) => [
    label,
    list(declared),
    list(granted),
    "none",
  ]);
  const limits = LIMITS.map(([name, label, write]) => {
    const limit = ({ budget }) => (name in budget ? [write(budget[name])] : []);
    return [label, limit(declared), limit(granted), "no limit"];
  });
  const rows = [...lists, ...limits]
    .filter(([, asked, got]) => asked.length + got.length > 0)
    .map(([label, asked, got, absent]) => [
      label,
      entries(asked, got, "del") ?? h("span.quiet", absent),
      entries(got, asked, "ins") ?? h("span.quiet", absent),
    ]);
  const key = [h("del.entry", "Not granted as declared"), h("ins.entry", "Narrowed or inherited")];
  return [h("p.key", key), h("div.comparison", table(["", "Declared", "Granted"], rows))];
}

/** Marks with `tag` those that `others` lacks. */
function entries(own, others, tag) {
  const shared = new Set(others);
  const entry = (text) => h(`${shared.has(text) ? "span" : tag}.entry`, words(text));
  return own.length > 0 ? own.map(entry) : null;
}
