// One showing of a view. It is kept for the Back button, with the reader's place in it.

/** How many entries of the history keep their content. */
const KEPT = 20;
/** A view is refreshed this often even if nothing is recorded, since time alone ends things. */
const IDLE_MILLISECONDS = 10_000;

const kept = new Map();
let entries = 0;

history.scrollRestoration = "manual";

export class Visit {
  title = "";
  /** Absent until it is shown. */
  nodes;
  #followers = [];
  #place;
  #refreshed = { at: performance.now() };

  /** What the current entry of the history showed before, if that is still kept. */
  static earlier() {
    return kept.get(history.state);
  }

  static forgetAll() {
    kept.clear();
  }

  /** Has `refresh` called when the journal grows, or if it is `eager`, at every beat. */
  follow = (refresh, { eager = false } = {}) => this.#followers.push({ refresh, eager });

  /** `mark` changes with the journal. Without one, everything is refreshed. */
  async refresh(mark) {
    const at = performance.now();
    const isDue =
      !mark || mark !== this.#refreshed.mark || at > this.#refreshed.at + IDLE_MILLISECONDS;
    await Promise.all(this.#followers.map(({ refresh, eager }) => (isDue || eager) && refresh()));
    if (isDue) this.#refreshed = { at, mark };
  }

  /** Makes this what the current entry of the history shows. */
  keep() {
    if (!history.state) history.replaceState(`${performance.timeOrigin}/${++entries}`, "");
    kept.delete(history.state);
    kept.set(history.state, this);
    if (kept.size > KEPT) kept.delete(kept.keys().next().value);
  }

  leave() {
    const focused = document.activeElement;
    this.#place = { top: scrollY, focused, offset: focused.getBoundingClientRect().top };
  }

  /** Goes back to the place. The link that was followed marks it, since rows may have been added. */
  resume(main) {
    const { top, focused, offset } = this.#place;
    // A form was last used to ask for something else than what is shown under it.
    for (const form of main.querySelectorAll("form[role=search]")) form.reset();
    scrollTo(0, top);
    if (!main.contains(focused)) return;
    focused.focus({ preventScroll: true });
    scrollBy(0, focused.getBoundingClientRect().top - offset);
  }
}
