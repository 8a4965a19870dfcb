// Calls to the API, with the credential that this tab keeps.

/** With the path, since servers under different prefixes of one origin must not share tokens. */
export const SCOPE = `ambitgate${location.pathname}`;
const KEY = `${SCOPE}credential`;

/** How many calls wait for an answer, have had one, and have ended without one. */
export const calls = { pending: 0, answered: 0, lost: 0 };
let waiting = new AbortController();

/** An error as the server sends one. */
class Refusal extends Error {
  constructor({ kind, code, reason, help }) {
    super(reason);
    Object.assign(this, { kind, code, help });
  }
}

/** The headers that say who is calling. Unlike a cookie, nothing sends them but this page. */
export const credential = {
  get: () => JSON.parse(sessionStorage.getItem(KEY)),
  set: (headers) => sessionStorage.setItem(KEY, JSON.stringify(headers)),
  clear: () => sessionStorage.removeItem(KEY),
};

/** An operation's answer, whatever its outcome. `reviver` is as for `JSON.parse`. */
export async function call(operation, request = {}, reviver = undefined) {
  try {
    return JSON.parse(await post(`v1/${operation}`, credential.get(), request), reviver);
  } catch (error) {
    if (error.kind === "unauthenticated") {
      credential.clear();
      dispatchEvent(new CustomEvent("signedout", { detail: error }));
    }
    throw error;
  }
}

/** The text of an answer. Anything else is thrown as a `Refusal`. */
export async function post(path, headers, request = {}) {
  let response, text;
  const { signal } = waiting;
  calls.pending++;
  try {
    response = await fetch(path, {
      method: "POST",
      headers: { ...headers, "content-type": "application/json" },
      body: JSON.stringify(request),
      redirect: "error",
      signal,
    });
    text = await response.text();
    calls.answered++;
  } catch {
    throw lost(signal.aborted ? silence() : unavailable("the server cannot be reached"));
  } finally {
    calls.pending--;
  }
  if (response.ok || response.headers.has("ambitgate-outcome")) return text;
  if (response.headers.get("content-type") === "application/json") {
    throw new Refusal(JSON.parse(text));
  }
  throw lost(unavailable(`something in front of the server answered ${response.status}`));
}

/** Ends every call that waits, as lost. */
export function abandonCalls() {
  waiting.abort();
  waiting = new AbortController();
}

export function silence() {
  return unavailable("the server is not answering");
}

function lost(error) {
  calls.lost++;
  return error;
}

function unavailable(reason) {
  return new Refusal({ kind: "unavailable", reason, help: "check that it is still running" });
}
