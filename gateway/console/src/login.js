// Signing in to a gateway that asks for tokens, and out again.

import * as api from "./api.js";
import { urlFlags } from "./command-line.js";
import { h } from "./dom.js";
import { signOut, switchToken } from "./token.js";
import { ErrorBanner } from "./widgets.js";

const REFUSALS = new Map([
  [401, "This token is unknown, or has been revoked."],
  [403, "This token only writes. The console needs a read token or an admin token."],
]);

/** @returns {HTMLElement} */
export function loginForm() {
  const banner = new ErrorBanner();
  const input = h("input", { type: "password", "aria-label": "Token", placeholder: "slt_…", required: true });

  /** @param {Event} event */
  async function submit(event) {
    event.preventDefault();
    banner.clear();
    const token = input.value.trim();
    try {
      // Other characters cannot go into a header.
      if (!/^\w+$/.test(token)) throw new api.ApiError("", 401);
      await api.statusFor(token);
      switchToken(token);
    } catch (error) {
      const { status, message } = /** @type {api.ApiError} */ (error);
      banner.show(new Error(REFUSALS.get(status) ?? message));
      input.select();
    }
  }

  return h(
    "form",
    { class: "login", submit },
    h("h1", {}, "Sign in"),
    h(
      "p",
      {},
      "This gateway asks for a token. On a first start, take the one in the file ",
      h("code", {}, "admin-token"),
      " in its data folder.",
    ),
    h("label", { class: "field" }, input),
    h("button", { class: "primary" }, "Sign in"),
    banner.element,
    h("p", {}, "On the gateway's machine, this makes one that only reads:"),
    h("pre", {}, `saltline token create --read ${urlFlags()}`),
    location.protocol === "https:" &&
      h("p", {}, "If an authority of your own signed its certificate, add ", h("code", {}, "--ca FILE"), "."),
  );
}

/** @returns {HTMLElement} */
export function signOutButton() {
  return h("button", { class: "quiet", click: signOut }, "Sign out");
}
