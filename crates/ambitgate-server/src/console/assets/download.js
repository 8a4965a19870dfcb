// Saving an answer as a file.

import { h } from "./dom.js";

/** Has the browser save `parts`, a list of texts, as one file. */
export function download(name, type, parts) {
  const href = URL.createObjectURL(new Blob(parts, { type }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
