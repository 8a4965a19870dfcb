// Revoking a lease.

import { call } from "../api.js";
import { fill, h } from "../dom.js";
import { count, instant } from "../format.js";
import { action, notice, person, recordLink, words } from "../parts.js";

/** A button and its dialog. `outcome` is filled with what came of it, after `refresh`. */
export function revocation({ lease_id, name }, outcome, refresh) {
  const reason = h("input", { required: true, maxlength: 500 });
  const report = h("div");
  const confirm = action("button.danger", "Revoke", report, async () => {
    if (!reason.reportValidity()) return;
    const ended = await call("lease/revoke", { lease_id, reason: reason.value });
    // The answer stands without it, and the next beat tries again.
    await refresh().catch(() => {});
    dialog.close();
    fill(outcome, ended.evidence ? revoked(ended) : tooLate(ended));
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

function revoked({ descendants }) {
  const others = descendants > 0 ? `, and ${count(descendants, "lease")} under it` : "";
  return notice("good", `You revoked this lease${others}`);
}

function tooLate({ status, earlier }) {
  const { at, caller, reason, evidence } = earlier ?? {};
  const how = earlier && [
    status === "expired" ? "It expired" : [`It was ${status} by `, person(caller)],
    [" at ", recordLink(evidence.id, [instant(at), " UTC"]), "."],
    reason && [" Reason: ", words(reason)],
  ];
  return notice("waiting", "Nothing changed: this lease had already ended", how);
}
