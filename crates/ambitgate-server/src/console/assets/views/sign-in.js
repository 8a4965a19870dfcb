// Signing in with a token. A link from `ambitgate console` needs no form.

import { fill, go, h } from "../dom.js";
import { heading, problem, prose } from "../parts.js";
import { signInWithToken } from "../session.js";

export function signIn(error) {
  const report = h("div", error && problem(error));
  const token = h("input", {
    id: "token",
    type: "password",
    required: true,
    autofocus: true,
    autocomplete: "off",
    pattern: "\\s*[!-~]+\\s*",
    title: "A token is one word, which starts with ambit_",
  });
  const onsubmit = async (event) => {
    event.preventDefault();
    try {
      await signInWithToken(token.value.trim());
      go();
    } catch (error) {
      fill(report, problem(error));
      token.select();
    }
  };
  return h(
    "form.card.sign-in",
    { onsubmit },
    heading("Sign in"),
    report,
    h("label", "Token", token),
    h("button.primary", "Sign in"),
    h(
      "p.quiet",
      prose("An admin makes one with `ambitgate token create --role approver`, or `auditor`."),
    ),
    h("p.quiet", prose("On your own machine, `ambitgate console` prints a link instead.")),
  );
}
