// Keeping a view current, and saying so when the server lets it fall behind.

import { abandonCalls, calls, silence } from "./api.js";
import { fill, h } from "./dom.js";
import { instant } from "./format.js";
import { notice, sentence } from "./parts.js";

// Time is counted in ticks, so that a busy or sleeping browser does not blame the server.
const TICK_MILLISECONDS = 500;
const BEAT_TICKS = 3;
const SILENT_TICKS = 6;
/** A connection that has died without a word would otherwise wait for ever. */
const ABANDON_TICKS = 40;

const banner = document.querySelector(".outage");
let knownAt = new Date();

/** Why what is shown may be out of date, or `null`. */
export let outage = null;

/** Calls `refresh` again and again, one call at a time, and `onChange` when `outage` changes. */
export function startPulse(refresh, onChange) {
  let [ticks, silentTicks, answered, isBeating] = [0, 0, 0, false];

  function report(error) {
    if (!error) knownAt = new Date();
    if (error?.message === outage?.message) return;
    outage = error;
    document.body.classList.toggle("stale", Boolean(error));
    fill(banner, error && warning(error));
    onChange();
  }

  async function beat() {
    if (isBeating) return;
    isBeating = true;
    try {
      await refresh();
      if (silentTicks < SILENT_TICKS) report(null);
    } catch (error) {
      report(error.kind === "unauthenticated" ? null : error);
    }
    isBeating = false;
  }

  setInterval(() => {
    silentTicks = calls.pending > 0 && calls.answered === answered ? silentTicks + 1 : 0;
    answered = calls.answered;
    if (silentTicks === SILENT_TICKS) report(silence());
    if (silentTicks >= ABANDON_TICKS) abandonCalls();
    if (++ticks % BEAT_TICKS === 0 || document.hidden) beat();
  }, TICK_MILLISECONDS);
  document.addEventListener("visibilitychange", beat);
}

function warning({ message }) {
  const since = h("span", instant(knownAt.toISOString()), " UTC");
  return notice("bad", sentence(message), ["Nothing is known since ", since, ". Still trying."]);
}
