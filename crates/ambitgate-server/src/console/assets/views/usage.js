// What the root policy adds to a lease: models and their cost, credentials, and rules.

import { h } from "../dom.js";
import { dollars, number } from "../format.js";
import { badge, facts, longTable, section, table, words } from "../parts.js";

/** The answer of `lease/usage`. */
export function usage({ models, credentials }) {
  const model = ({ model, calls, tokens, cost_usd }) => [
    h("code", words(model)),
    number(calls),
    number(tokens),
    cost_usd === null ? h("span.quiet", "no price") : dollars(cost_usd),
  ];
  const credential = ({ name, hosts, requests }) => [
    h("code", name),
    hosts.map((host) => h("span.entry", host)),
    requests > 0 ? number(requests) : h("span.quiet", "not used"),
  ];
  return [
    models.length > 0 &&
      section(
        "Model calls",
        table(["Model", "#Calls", "#Tokens", "#Cost"], models.map(model)),
        h("p.quiet.note", "Its own calls that have ended, as the proxy metered them."),
      ),
    credentials.length > 0 &&
      section(
        "Credentials",
        table(["Credential", "Sent only to", "#Requests"], credentials.map(credential)),
      ),
  ];
}

/** The rules of a lease's tree, from the answer of `lease/show`. `only` picks some by number. */
export function rules({ policy, lease: { manifest } }, only) {
  const numbered = (policy.rule ?? []).map((rule, place) => ({ ...rule, number: place + 1 }));
  const listed = numbered.filter(({ number }) => !only || only.includes(number));
  const holding = (tool) => {
    if (!manifest.allow.tools.includes(tool)) return badge("deny", "not held");
    return manifest.approvals.includes(tool)
      ? badge("approval_required", "waits for a person")
      : badge("allow", "held");
  };
  const row = ({ number, needs, ...conditions }) => [
    `Rule ${number}`,
    matches(conditions),
    needs ? [h("span.entry", needs), holding(needs)] : h("span.quiet", "nothing more"),
  ];
  return listed.length > 0 && h("div.rules", longTable(["", "Matches", "Needs"], listed, row, 10));
}

/** Under the names that `policy.toml` gives them. */
function matches(conditions) {
  const spelled = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  const pair = ([name, value]) => [name, h("code", words(spelled(value)))];
  return facts(Object.fromEntries(Object.entries(conditions).map(pair)));
}
