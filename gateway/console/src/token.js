// The token that this tab signed in with, which goes when the tab closes. Only a wall screen has one in its address.

import { currentRoute } from "./route.js";

const KEY = "saltline-token";
/** A tab's storage has copies: in a duplicated tab, and in Firefox in each page that Back can bring up. This one has none. */
const SIGN_OUTS = "saltline-sign-outs";
const signOuts = () => Number(localStorage.getItem(SIGN_OUTS));

/** It follows the `#`, so no proxy logs it. @returns {string | null} */
function tokenInAddress() {
  const { path, params } = currentRoute();
  const token = path.startsWith("/wall/") && params.get("token");
  // A damaged one must still fit in a header, to be refused.
  return token ? token.replaceAll(/\W/g, "_") : null;
}

export const wallToken = tokenInAddress();
addEventListener("hashchange", (event) => {
  if (tokenInAddress() === wallToken) return;
  event.stopImmediatePropagation();
  location.reload();
});

/** @returns {string | null} */
export function savedToken() {
  if (wallToken) return wallToken;
  const [before, token = null] = sessionStorage.getItem(KEY)?.split(" ") ?? [];
  if (Number(before) === signOuts()) return token;
  sessionStorage.removeItem(KEY);
  return null;
}

/** Starts the console over, so that nothing of the last token stays on the page. @param {string | null} token */
export function switchToken(token) {
  if (token) sessionStorage.setItem(KEY, `${signOuts()} ${token}`);
  else sessionStorage.removeItem(KEY);
  location.reload();
}

/** In every tab but a wall screen's. */
export function signOut() {
  localStorage.setItem(SIGN_OUTS, String(signOuts() + 1));
  switchToken(null);
}
