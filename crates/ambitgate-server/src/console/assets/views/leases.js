// Every lease: the tree of delegation, or those that a search finds.

import { go, h, route } from "../dom.js";
import { choices, empty, heading, problem, prose } from "../parts.js";
import { may } from "../session.js";
import { Level } from "./tree.js";

export async function leases({ params, follow }) {
  const [live, search] = [params.has("live"), params.get("search") || undefined];
  const filter = choices("leases", [
    ["All", route("leases", { search }), !live],
    ["Live", route("leases", { live: "yes", search }), live],
  ]);
  const top = heading(
    "Leases",
    "Who may reach what, and who delegated it. Newest first.",
    may("journal/log") && form(live, search),
    filter,
  );
  const roots = new Level({ live, search }, nothing(live, search));
  try {
    await roots.load();
  } catch (error) {
    if (error.kind !== "invalid") throw error;
    return [top, problem(error)];
  }
  follow(() => roots.load());
  return [top, h("div.tree", roots.element)];
}

function nothing(live, search) {
  if (search) {
    const advice = "Give the start of an id, or the starts of words in an agent's name or purpose.";
    return empty(`No ${live ? "live " : ""}lease matches`, advice);
  }
  const advice = prose("`ambitgate lease issue` and `ambitgate run` issue one.");
  return empty(live ? "No lease is live" : "No leases yet", advice);
}

function form(live, search) {
  const text = h("input", {
    id: "lease-search",
    type: "search",
    value: search,
    placeholder: "Agent, purpose or id",
    "aria-label": "Agent, purpose or id",
    spellcheck: "false",
    autocapitalize: "off",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    go(route("leases", { live: live && "yes", search: text.value.trim() }));
  };
  return h("form.controls", { role: "search", onsubmit }, text, h("button", "Search"));
}
