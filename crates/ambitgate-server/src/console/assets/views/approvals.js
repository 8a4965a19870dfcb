// The calls that wait for a person.
//
// No card moves while the queue is being looked at: new ones join at the end, and one that is over
// keeps its place. Otherwise a click that was meant for one call could land on the next.

import { call } from "../api.js";
import { clip, keepDigits, render, spell } from "../arguments.js";
import { append, fill, h } from "../dom.js";
import { relative } from "../format.js";
import { action, badge, empty, heading, leaseLink, problem, prose, words } from "../parts.js";
import { may } from "../session.js";

const POLL_MILLISECONDS = 1500;
/** Arguments longer than this must be unfolded before they can be approved. */
const FOLDED_CHARACTERS = 2000;

export async function approvals({ signal }) {
  const cards = new Map();
  const [queue, report] = [h("div.queue"), h("div.toast")];
  const tally = h("span", { role: "status" });
  const nothing = empty(
    "Nothing is waiting",
    prose("A call appears here at once when its lease lists the tool or command in `approvals`."),
  );
  const clear = h("button", { onclick: () => clearFinished() }, "Clear finished");

  function clearFinished() {
    for (const card of cards.values()) if (card.isOver) card.element.remove();
    summarise();
  }

  function summarise() {
    const waiting = [...cards.values()].filter((card) => !card.isOver).length;
    const text = waiting > 0 ? `${waiting} waiting, oldest first` : "None waiting";
    if (tally.textContent !== text) fill(tally, text);
    nothing.hidden = queue.childElementCount > 0;
    clear.disabled = queue.childElementCount === waiting;
    document.title = `${waiting > 0 ? `(${waiting}) ` : ""}Approvals · ambitgate`;
  }

  async function refresh() {
    const listed = await call("approvals/list", {}, keepDigits);
    if (signal.aborted) return;
    const ids = new Set(listed.map(({ id }) => id));
    for (const approval of listed.filter(({ id }) => !cards.has(id))) {
      const card = new Card(approval, summarise);
      cards.set(approval.id, card);
      append(queue, card.element);
    }
    for (const [id, card] of cards) {
      if (ids.has(id)) card.tick();
      else if (card.element.isConnected) card.lapse();
      else cards.delete(id);
    }
    if (document.hidden) clearFinished();
    summarise();
  }

  async function poll() {
    if (signal.aborted) return;
    await refresh().then(
      () => fill(report),
      (error) => fill(report, problem(error)),
    );
    setTimeout(poll, POLL_MILLISECONDS);
  }

  await refresh();
  setTimeout(poll, POLL_MILLISECONDS);
  return [heading("Approvals", tally, clear), queue, nothing, report];
}

class Card {
  isOver = false;

  constructor(approval, onChange) {
    const { kind, action: name, agent, purpose, lease_id } = approval;
    Object.assign(this, { approval, onChange });
    this.state = h("span.quiet.state");
    this.arguments = h("div");
    this.report = h("div.toast");
    this.result = h("p.result", { role: "status", tabindex: -1 });
    this.form = may("approvals/approve") && this.#form();
    this.element = h(
      "article.card.approval",
      { "aria-label": `${kind} ${name}` },
      h("header", h("h2", h("span.quiet", kind), " ", h("code", words(name))), this.state),
      h(
        "p",
        leaseLink(lease_id, h("span.strong", words(agent))),
        h("span.quiet", " asks, for this purpose:"),
      ),
      h("blockquote", words(purpose)),
      this.arguments,
      h("footer", this.form, this.result),
      this.report,
    );
    this.#showArguments();
  }

  tick() {
    if (!this.isOver) fill(this.state, "expires ", relative(this.approval.expires_at));
  }

  lapse() {
    if (!this.isOver) this.#finish(badge("closed"), " It lapsed, or was answered elsewhere.");
  }

  #form() {
    const reason = h("input", {
      maxlength: 500,
      placeholder: "Reason for rejecting (optional)",
      "aria-label": "Reason for rejecting",
    });
    const button = (name, label, operation, more) =>
      action(name, label, this.report, async () => {
        const { status } = await call(operation, { id: this.approval.id, ...more?.() });
        this.#finish(
          badge(status),
          status === "approved" ? " It may run once." : " The agent is told.",
        );
        this.result.focus({ preventScroll: true });
      });
    this.approve = button("button.primary", "Approve", "approvals/approve");
    const reject = button("button.danger", "Reject", "approvals/reject", () => ({
      reason: reason.value,
    }));
    return h("div.answer", reason, reject, this.approve);
  }

  #showArguments() {
    if (!this.form) {
      const digest = h("code", this.approval.arguments_sha256);
      fill(
        this.arguments,
        h("p.quiet", "Only approvers see the arguments. Their digest is ", digest),
      );
      return;
    }
    const isListed = "arguments" in this.approval;
    const { kept, isWhole } = isListed
      ? clip(spell(this.approval.arguments), FOLDED_CHARACTERS)
      : {};
    const text = h(
      "pre.arguments",
      { "aria-label": "Arguments" },
      render(kept ?? []),
      !isWhole && "…",
    );
    const unfold = action("button", "Show all arguments, to approve", this.report, async () => {
      const whole = await call("approvals/show", { id: this.approval.id }, keepDigits);
      fill(this.arguments, fill(text, render(spell(whole.arguments))));
      this.approve.disabled = false;
    });
    fill(this.arguments, text, !isWhole && unfold);
    this.approve.disabled = !isWhole;
  }

  #finish(...outcome) {
    this.isOver = true;
    this.element.classList.add("over");
    fill(this.result, outcome);
    this.onChange();
  }
}
