// The frame around the views: which one the address names, and which the role may open.

import { call, calls } from "./api.js";
import { fill, go, h, route } from "./dom.js";
import { refreshTimes } from "./format.js";
import { empty, heading, problem } from "./parts.js";
import { outage, startPulse } from "./pulse.js";
import { identity, may, resume, signInWithLink, signOut } from "./session.js";
import { approvals } from "./views/approvals.js";
import { evidence } from "./views/evidence.js";
import { freshness } from "./views/freshness.js";
import { lease } from "./views/lease.js";
import { leases } from "./views/leases.js";
import { record } from "./views/record.js";
import { signIn } from "./views/sign-in.js";
import { uses } from "./views/uses.js";
import { Visit } from "./visit.js";

// A view takes `{ id, params, follow, retitle }` and resolves to its content. `one` shows `PATH/ID`.
const VIEWS = [
  { path: "approvals", title: "Approvals", needs: "approvals/list", all: approvals },
  { path: "leases", title: "Leases", needs: "lease/list", all: leases, one: lease },
  { path: "freshness", title: "Freshness", needs: "release/freshness", all: freshness },
  { path: "evidence", title: "Evidence", needs: "journal/log", all: evidence, one: record },
  { path: "uses", title: "Uses", needs: "journal/uses", all: uses },
];
/** For this long, the last view stays while the next loads. Then it would pass for the answer. */
const LINGER_MILLISECONDS = 1000;

const [nav, account, main] = ["nav", ".account", "main"].map((it) => document.querySelector(it));
let loading = new AbortController();
/** What is on the screen. `null` while a view loads. */
let shown = null;
/** Whether a call was lost while it loaded. */
let isPartial = false;

// Only the browser's own event can be a step through the history. `go` asks for a view afresh.
addEventListener("hashchange", ({ isTrusted }) => show(isTrusted && Visit.earlier()));
addEventListener("signedout", ({ detail }) => {
  loading.abort();
  Visit.forgetAll();
  showSignIn(detail);
});
startPulse(beat, () => (!outage && isPartial && shown ? show() : showTitle()));
show();

async function show(earlier) {
  loading.abort();
  const { signal } = (loading = new AbortController());
  const [visit, lost] = [earlier || new Visit(), calls.lost];
  const place = { id: document.activeElement.id, top: scrollY };
  shown?.leave();
  [shown, main.ariaBusy] = [null, "true"];
  const wait = () => signal.aborted || fill(main, h("p.quiet", { role: "status" }, "Loading…"));
  const lingering = setTimeout(wait, LINGER_MILLISECONDS);
  try {
    const refused = await followLink();
    if (!identity) await resume();
    if (signal.aborted) return;
    if (!identity) return showSignIn(refused);
    const content = await openView(visit);
    if (signal.aborted) return;
    present(visit, content, place);
    isPartial = calls.lost > lost;
    if (earlier) visit.resume(main);
    if (!isPartial) visit.keep();
  } catch (error) {
    // One with no kind is a fault of the console's own.
    if (!error.kind) reportError(error);
    if (signal.aborted) return;
    const again = h("button", { onclick: () => go() }, "Try again");
    present(new Visit(), [heading("This cannot be shown"), problem(error), again]);
    isPartial = true;
  } finally {
    clearTimeout(lingering);
  }
}

/** Asks something of the server whatever the view, so that every view notices its silence. */
async function beat() {
  if (!identity) return;
  refreshTimes();
  const hasMark = may("journal/checkpoint");
  const answer = await call(hasMark ? "journal/checkpoint" : "token/whoami");
  await shown?.refresh(hasMark && JSON.stringify(answer));
}

/** Resolves to the error, if the address is a sign-in link that does not work. */
async function followLink() {
  const link = /^#sign-in=(\w+)/.exec(location.hash)?.[1];
  if (!link) return;
  history.replaceState(null, "", location.pathname);
  Visit.forgetAll();
  return signInWithLink(link).catch((error) => error);
}

function openView(visit) {
  const [, path, id, query] = /^#\/([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  const open = VIEWS.filter((view) => may(view.needs));
  const view = path ? open.find((view) => view.path === path) : open[0];
  const tab = (it) =>
    h(
      "a",
      { href: route(it.path), "aria-current": it === view && "page", onclick: reload },
      it.title,
    );
  fill(nav, open.map(tab));
  fill(
    account,
    h("span.quiet", { title: identity.caller }, identity.role),
    h("button.plain", { onclick: signOut }, "Sign out"),
  );
  if (visit.nodes) return visit.refresh().then(() => visit.nodes);
  if (!view) {
    const why = `The ${identity.role} role has no such view.`;
    return empty("Nothing to show here", why, " Approvers, auditors and admins each have theirs.");
  }
  const retitle = (title) => {
    visit.title = title;
    showTitle();
  };
  retitle(view.title);
  const params = new URLSearchParams(query);
  return ((id && view.one) || view.all)({ id, params, follow: visit.follow, retitle });
}

/** A click on the current tab loads it again. */
function reload({ currentTarget }) {
  if (currentTarget.hash === location.hash) go();
}

function showSignIn(error) {
  fill(nav);
  fill(account);
  present(Object.assign(new Visit(), { title: "Sign in" }), signIn(error));
  isPartial = false;
}

/** A tab in the background shows only its title, which must not count what is not known. */
function showTitle() {
  const title = outage ? "No answer" : shown?.title;
  document.title = title ? `${title} · ambitgate` : "ambitgate";
}

/** The focus stays on a control that is still there, and otherwise goes to the top of the view. */
function present(visit, content, { id, top } = {}) {
  fill(main, content).ariaBusy = null;
  shown = Object.assign(visit, { nodes: [...main.childNodes] });
  showTitle();
  refreshTimes();
  const kept = id && document.getElementById(id);
  scrollTo(0, kept ? top : 0);
  (kept || main.querySelector("[autofocus]") || main.querySelector("h1"))?.focus();
}
