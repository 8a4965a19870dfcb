// The calls that wait for a person.
//
// No card moves while the queue is being looked at: new ones join at the end, and one that is over
// keeps its place. Otherwise a click that was meant for one call could land on the next.

import { call } from "../api.js";
import { keepDigits } from "../arguments.js";
import { append, h, update } from "../dom.js";
import { empty, heading, prose } from "../parts.js";
import { Card } from "./approval.js";

export async function approvals({ follow, retitle }) {
  const cards = new Map();
  const queue = h("div.queue");
  const tally = h("span.current", { role: "status" });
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
    update(tally, waiting > 0 ? `${waiting} waiting, oldest first` : "None waiting");
    nothing.hidden = queue.childElementCount > 0;
    clear.disabled = queue.childElementCount === waiting;
    retitle(`${waiting > 0 ? `(${waiting}) ` : ""}Approvals`);
  }

  async function refresh() {
    const isNew = ({ id }) => !cards.has(id);
    // Arguments may be megabytes, so they are fetched only when there is a card to make.
    let listed = await call("approvals/list", { brief: true });
    if (listed.some(isNew)) listed = await call("approvals/list", {}, keepDigits);
    for (const approval of listed.filter(isNew)) {
      const card = new Card(approval, summarise);
      cards.set(approval.id, card);
      append(queue, card.element);
    }
    const ids = new Set(listed.map(({ id }) => id));
    const gone = [...cards].filter(([id]) => !ids.has(id));
    await Promise.all(gone.map(([, card]) => card.resolve()));
    for (const [id, card] of gone) if (!card.element.parentNode) cards.delete(id);
    if (document.hidden) clearFinished();
    summarise();
  }

  await refresh();
  follow(refresh, { eager: true });
  return [heading("Approvals", tally, clear), queue, nothing];
}
