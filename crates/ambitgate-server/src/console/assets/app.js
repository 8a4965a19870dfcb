// The frame around the views: which one the address names, and which the role may open.

import { fill, go, h, route } from "./dom.js";
import { empty, heading, problem } from "./parts.js";
import { identity, may, resume, signInWithLink, signOut } from "./session.js";
import { approvals } from "./views/approvals.js";
import { evidence } from "./views/evidence.js";
import { freshness } from "./views/freshness.js";
import { lease } from "./views/lease.js";
import { leases } from "./views/leases.js";
import { record } from "./views/record.js";
import { signIn } from "./views/sign-in.js";

// A view takes `{ id, params, signal }` and resolves to its content. `one` shows `PATH/ID`.
const VIEWS = [
  { path: "approvals", title: "Approvals", needs: "approvals/list", all: approvals },
  { path: "leases", title: "Leases", needs: "lease/list", all: leases, one: lease },
  { path: "freshness", title: "Freshness", needs: "release/freshness", all: freshness },
  { path: "evidence", title: "Evidence", needs: "journal/log", all: evidence, one: record },
];

const [nav, account, main] = ["nav", ".account", "main"].map((it) => document.querySelector(it));
let showing = new AbortController();

addEventListener("hashchange", show);
addEventListener("signedout", ({ detail }) => {
  showing.abort();
  showSignIn(detail);
});
show();

async function show() {
  showing.abort();
  const { signal } = (showing = new AbortController());
  main.ariaBusy = "true";
  try {
    const refused = await followLink();
    if (!identity) await resume();
    if (signal.aborted) return;
    if (!identity) return showSignIn(refused);
    const content = await openView(signal);
    if (!signal.aborted) present(content);
  } catch (error) {
    const again = h("button", { onclick: () => go() }, "Try again");
    if (!signal.aborted) present([heading("This cannot be shown"), problem(error), again]);
  }
}

/** Resolves to the error, if the address is a sign-in link that does not work. */
async function followLink() {
  const link = /^#sign-in=(\w+)/.exec(location.hash)?.[1];
  if (!link) return;
  history.replaceState(null, "", location.pathname);
  return signInWithLink(link).catch((error) => error);
}

function openView(signal) {
  const [, path, id, query] = /^#\/([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  const open = VIEWS.filter((view) => may(view.needs));
  const view = path ? open.find((view) => view.path === path) : open[0];
  const tab = (it) =>
    h(
      "a",
      { href: route(it.path), "aria-current": it === view && "page", onclick: follow },
      it.title,
    );
  fill(nav, open.map(tab));
  fill(
    account,
    h("span.quiet", { title: identity.caller }, identity.role),
    h("button.plain", { onclick: signOut }, "Sign out"),
  );
  document.title = view ? `${view.title} · ambitgate` : "ambitgate";
  if (!view) {
    const why = `The ${identity.role} role has no such view.`;
    return empty("Nothing to show here", why, " Approvers, auditors and admins each have theirs.");
  }
  return ((id && view.one) || view.all)({ id, params: new URLSearchParams(query), signal });
}

/** A click on the current tab loads it again. */
function follow({ currentTarget }) {
  if (currentTarget.hash === location.hash) go();
}

function showSignIn(error) {
  document.title = "Sign in · ambitgate";
  fill(nav);
  fill(account);
  present(signIn(error));
}

/** The focus stays on a control that is still there, and otherwise goes to the top of the view. */
function present(content) {
  const focused = document.activeElement.id;
  fill(main, content).ariaBusy = null;
  const kept = focused && document.getElementById(focused);
  if (!kept) scrollTo(0, 0);
  (kept || main.querySelector("[autofocus]") || main.querySelector("h1"))?.focus();
}
