// The token that this tab signed in with. It goes when the tab closes, and never into an address.

const KEY = "saltline-token";

/** @returns {string | null} */
export const savedToken = () => sessionStorage.getItem(KEY);

/** Starts the console over, so that nothing of the last token stays on the page. @param {string | null} token */
export function switchToken(token) {
  if (token) sessionStorage.setItem(KEY, token);
  else sessionStorage.removeItem(KEY);
  location.reload();
}
