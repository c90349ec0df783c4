// The token that this tab signed in with, which goes when the tab closes. Only a wall screen has one in its address.

import { currentRoute } from "./route.js";

const KEY = "saltline-token";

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
export const savedToken = () => wallToken ?? sessionStorage.getItem(KEY);

/** Starts the console over, so that nothing of the last token stays on the page. @param {string | null} token */
export function switchToken(token) {
  if (token) sessionStorage.setItem(KEY, token);
  else sessionStorage.removeItem(KEY);
  location.reload();
}
