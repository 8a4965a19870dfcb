// One lease: its budget, what it declared beside what it was granted, and its timeline.

import { call } from "../api.js";
import { go, h } from "../dom.js";
import { duration, instant, number } from "../format.js";
import {
  action,
  badge,
  facts,
  heading,
  leaseLink,
  recordLink,
  section,
  table,
  words,
} from "../parts.js";
import { may } from "../session.js";
import { AMOUNTS, budget, tree } from "./leases.js";
import { timeline } from "./timeline.js";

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

export async function lease({ id, params }) {
  const shown = await call("lease/show", { lease_id: id });
  const { name, purpose, status, ending, parent_lease_id: parent } = shown;
  const [children, history] = await Promise.all([
    shown.children > 0 && tree({ parent: id }),
    may("journal/log") && timeline(id, params),
  ]);
  const revoke = status === "live" && may("lease/revoke") && revocation(shown);
  const about = facts({
    Lease: h("code", id),
    "Delegated by": parent && leaseLink(parent),
    Issued: recordLink(shown.evidence.id, [instant(shown.issued_at), " UTC"]),
    Expires: !ending && [instant(shown.expires_at), " UTC"],
    Ended: ending && [instant(ending.at), " UTC"],
    Reason: ending?.reason && words(ending.reason),
    Containment: shown.containment,
    "Last heartbeat": shown.heartbeat_at && [instant(shown.heartbeat_at), " UTC"],
  });
  return [
    heading([words(name), " ", badge(status)], words(purpose), revoke),
    h("div.card.overview", about, budget(shown)),
    h(
      "div.columns",
      history && section("Timeline", history),
      section("Declared and granted", comparison(shown.declared, shown.lease.manifest)),
    ),
    children && section("Delegated leases", children),
  ];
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

function revocation({ lease_id, name }) {
  const reason = h("input", { required: true, maxlength: 500 });
  const report = h("div");
  const confirm = action("button.danger", "Revoke", report, async () => {
    if (!reason.reportValidity()) return;
    await call("lease/revoke", { lease_id, reason: reason.value });
    go();
  });
  const onsubmit = (event) => {
    event.preventDefault();
    confirm.click();
  };
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const dialog = h(
    "dialog.card",
    { "aria-labelledby": "revoke-title" },
    h(
      "form",
      { onsubmit },
      h("h2", { id: "revoke-title" }, "Revoke ", words(name), "?"),
      h(
        "p.quiet",
        "It ends at once, with every lease that it has delegated. This cannot be undone.",
      ),
      h("label", "Reason, for the record", reason),
      report,
      h("div.controls", cancel, confirm),
    ),
  );
  return [h("button.danger", { onclick: () => dialog.showModal() }, "Revoke…"), dialog];
}
