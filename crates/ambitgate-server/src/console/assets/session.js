// Signing in and out, and what the server says that the signed-in role may do.

import { SCOPE, call, credential, post } from "./api.js";
import { go } from "./dom.js";

// Only pages of this very origin hear it. It lets a link be opened in a new tab.
const tabs = new BroadcastChannel(SCOPE);
const SIGN_OUT_MILLISECONDS = 3000;

export let identity = null;

export function may(operation) {
  return identity?.operations.includes(operation) ?? false;
}

export async function signInWithToken(token) {
  await signIn({ authorization: `Bearer ${token}` });
}

export async function signInWithLink(link) {
  const { session } = JSON.parse(await post("console/sign-in", { "ambitgate-link": link }));
  await signIn({ "ambitgate-session": session });
}

/** Picks up this tab's session after a reload. Without one, another tab may offer its own. */
export async function resume() {
  if (!credential.get()) tabs.postMessage({ asking: true });
  identity = credential.get() && (await call("token/whoami"));
}

export async function signOut() {
  // If the server is gone, so is the session. If it is silent, the tab must still forget it.
  const told = post("console/sign-out", credential.get()).catch(() => {});
  await Promise.race([told, new Promise((done) => setTimeout(done, SIGN_OUT_MILLISECONDS))]);
  tabs.postMessage({ signedOut: true });
  forget();
}

async function signIn(headers) {
  identity = JSON.parse(await post("v1/token/whoami", headers));
  credential.set(headers);
}

function forget() {
  credential.clear();
  dispatchEvent(new CustomEvent("signedout"));
}

tabs.addEventListener("message", ({ data }) => {
  if (data.signedOut) forget();
  if (data.asking && identity) tabs.postMessage({ credential: credential.get() });
  if (data.credential && !credential.get()) {
    credential.set(data.credential);
    go();
  }
});

addEventListener("signedout", () => (identity = null));
