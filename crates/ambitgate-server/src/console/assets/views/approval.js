// The card of one call that waits for a person.

import { call } from "../api.js";
import { keepDigits, renderStart, renderWhole } from "../arguments.js";
import { fill, h } from "../dom.js";
import { count, instant, relative } from "../format.js";
import { action, badge, facts, leaseLink, person, shortId, words } from "../parts.js";
import { may } from "../session.js";

/** Arguments longer than this must be unfolded before they can be approved. */
const FOLDED_CHARACTERS = 2000;
/** What each outcome means for the call. */
const CONSEQUENCES = {
  approved: "It may run once.",
  rejected: "The agent is told.",
  withdrawn: "The call is no longer wanted.",
  expired: "Nobody answered in time.",
  lease_ended: "The call cannot run.",
};

export class Card {
  isOver = false;

  constructor(approval, onChange) {
    const { kind, action: name, agent, purpose, lease_id, delegated_by, expires_at } = approval;
    Object.assign(this, { id: approval.id, onChange });
    this.report = h("div.report");
    this.result = h("p.result", { role: "status", tabindex: -1 });
    const form = may("approvals/approve") && this.#form();
    this.element = h(
      "article.card.approval",
      { "aria-label": `${kind} ${name}` },
      h(
        "header",
        h("h2", h("span.quiet", kind), " ", h("code", words(name))),
        h("span.quiet.state", "expires ", relative(expires_at)),
      ),
      h(
        "p",
        leaseLink(lease_id, h("span.strong", words(agent))),
        h("span.quiet", " asks, for this purpose:"),
      ),
      h("blockquote", words(purpose)),
      // An agent chooses its own name, so these tell two of one name apart.
      facts({
        Lease: shortId(lease_id),
        "Delegated by": delegated_by?.map((name, place) => [place > 0 && " › ", words(name)]),
        Workspace: h("code", words(approval.workspace)),
        Asked: [instant(approval.requested_at), " UTC"],
      }),
      form ? this.#arguments(approval) : digestOnly(approval),
      h("footer", form, this.result),
      this.report,
    );
  }

  /** Finds out what became of a call that is no longer listed. */
  async resolve() {
    const resolution = !this.isOver && (await call("approvals/resolution", { id: this.id }));
    if (resolution) this.#finish(resolution);
  }

  #form() {
    const reason = h("input", {
      maxlength: 500,
      placeholder: "Reason for rejecting (optional)",
      "aria-label": "Reason for rejecting",
      enterkeyhint: "send",
    });
    const button = (name, label, operation, more) =>
      action(name, label, this.report, async () => {
        const said = more?.();
        await this.#unlessOver(async () => {
          const { status, by } = await call(operation, { id: this.id, ...said });
          this.#finish({ outcome: status, by, ...said });
        });
        this.result.focus({ preventScroll: true });
      });
    this.approve = button("button.primary", "Approve", "approvals/approve");
    const reject = button("button.danger", "Reject", "approvals/reject", () => ({
      reason: reason.value.trim(),
    }));
    const onsubmit = (event) => {
      event.preventDefault();
      reject.click();
    };
    return h("form.answer", { onsubmit }, reason, reject, this.approve);
  }

  /** A failure may mean that the reply was lost, or that someone else was first. */
  async #unlessOver(work) {
    // A card that shrank would move the next one's buttons under the pointer.
    const keepHeight = () => (this.element.style.minHeight = `${this.element.offsetHeight}px`);
    try {
      await work();
    } catch (error) {
      await this.resolve().catch(() => {});
      if (this.isOver) return;
      requestAnimationFrame(keepHeight);
      throw error;
    }
  }

  #arguments(approval) {
    const isListed = "arguments" in approval;
    const { nodes, isWhole } = isListed ? renderStart(approval.arguments, FOLDED_CHARACTERS) : {};
    const text = h("pre.arguments", { "aria-label": "Arguments" }, nodes, !isWhole && "…");
    const showAll = async () => {
      const whole = isListed ? approval : await call("approvals/show", { id: this.id }, keepDigits);
      const { nodes, lines } = renderWhole(whole.arguments);
      // If the box shrank, a second click could land on a button from below it.
      if (lines) text.style.height = `max(70dvh, ${text.offsetHeight}px)`;
      fill(text, nodes);
      text.tabIndex = 0;
      text.focus({ preventScroll: true });
      const note = lines && `${count(lines, "line")} in all. Scroll the box to read them.`;
      unfold.replaceWith(h("p.quiet.extent", note));
      this.approve.disabled = false;
    };
    const unfold = action("button", "Show all arguments, to approve", this.report, () =>
      this.#unlessOver(showAll),
    );
    this.approve.disabled = !isWhole;
    return h("div", text, !isWhole && unfold);
  }

  #finish({ outcome, by, reason }) {
    if (this.isOver) return;
    this.isOver = true;
    this.element.classList.add("over");
    fill(this.report);
    fill(
      this.result,
      badge(outcome),
      by && [" by ", person(by), "."],
      ` ${CONSEQUENCES[outcome]}`,
      reason && [" Reason: ", words(reason)],
    );
    this.onChange();
  }
}

function digestOnly({ arguments_sha256 }) {
  const digest = h("code", arguments_sha256);
  return h("p.quiet", "Only approvers see the arguments. Their digest is ", digest);
}
