// The tree of delegation, loaded a level and a page at a time. It is refreshed in place.

import { call } from "../api.js";
import { arrange, h, route, update } from "../dom.js";
import { count, relative } from "../format.js";
import { action, badge, leaseLink, pager, shortId, words } from "../parts.js";
import { may } from "../session.js";
import { budget } from "./budget.js";

const PAGE = 50;
/** How many live leases show their children without a click. */
const UNFOLDED = 6;

/** The leases that `query` lists, or else `nothing`. */
export class Level {
  #rows = new Map();
  #list = h("ul");
  #wanted = PAGE;
  #turn = Promise.resolve();

  constructor(query, nothing, room = { unfolds: query.search ? 0 : UNFOLDED }) {
    Object.assign(this, { query, nothing, room });
    this.older = pager("Older leases", () => this.load(PAGE));
    this.element = h("div.level", this.#list, nothing, this.older);
  }

  /** Fetches all that is shown, and `more`. Resolves to whether there are older ones. */
  load(more = 0) {
    // One at a time, so that an earlier answer cannot replace a later one.
    return (this.#turn = this.#turn.catch(() => {}).then(() => this.#load(more)));
  }

  async #load(more) {
    const [wanted, leases, denials] = [this.#wanted + more, [], may("journal/log")];
    let after;
    do {
      const limit = wanted - leases.length;
      const page = await call("lease/list", { ...this.query, denials, after, limit });
      leases.push(...page.leases);
      after = page.next;
    } while (after && leases.length < wanted);
    const rows = leases.map(({ lease_id }) => this.#rows.get(lease_id) ?? new Row(lease_id, this));
    await Promise.all(rows.map((row, place) => row.show(leases[place])));
    this.#rows = new Map(rows.map((row) => [row.id, row]));
    this.#wanted = wanted;
    arrange(
      this.#list,
      rows.map((row) => row.element),
    );
    this.nothing.hidden = rows.length > 0;
    this.older.hidden = !after;
    return Boolean(after);
  }
}

class Row {
  #isNew = true;

  constructor(id, { query, room }) {
    const [report, none] = [h("div"), h("p.quiet", "None is live.")];
    Object.assign(this, { id, room, isFound: Boolean(query.search) });
    [this.about, this.budget] = [h("div"), h("div")];
    this.children = new Level({ parent: id, live: query.live }, none, room);
    this.toggle = action("button.plain.toggle", "", report, () => this.#unfold(!this.#isOpen));
    this.toggle.ariaExpanded = "false";
    this.element = h("li", h("div.lease", h("div", this.about, this.toggle), this.budget), report);
  }

  async show(lease) {
    const { status, children } = lease;
    update(this.about, about(lease, this.isFound));
    update(this.budget, budget(lease));
    update(this.toggle, count(children, "delegated lease"));
    this.toggle.hidden = children === 0;
    const opens = this.#isNew && children > 0 && status === "live" && this.room.unfolds-- > 0;
    this.#isNew = false;
    if (opens) await this.#unfold(true);
    else if (this.#isOpen) await this.children.load();
  }

  get #isOpen() {
    return this.toggle.ariaExpanded === "true";
  }

  async #unfold(opens) {
    if (opens) await this.children.load().then(() => this.element.append(this.children.element));
    else this.children.element.remove();
    this.toggle.ariaExpanded = String(opens);
  }
}

function about(lease, namesParent) {
  const { lease_id, parent_lease_id: parent, name, purpose, status, denials, ending } = lease;
  const denied = route(`leases/${lease_id}`, { only: "Denied" });
  return [
    h(
      "p.title",
      leaseLink(lease_id, h("span.strong", words(name))),
      badge(status),
      h("span", denials > 0 && h("a", { href: denied }, badge("deny", count(denials, "denial")))),
    ),
    h("p.quiet.purpose", { title: purpose }, words(purpose)),
    h(
      "p.quiet.when",
      shortId(lease_id),
      namesParent && parent && [" under ", leaseLink(parent, shortId(parent))],
      status === "live" ? " · expires " : " · ended ",
      relative(ending?.at ?? lease.expires_at),
    ),
  ];
}
