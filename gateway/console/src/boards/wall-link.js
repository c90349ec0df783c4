// The link that a wall screen keeps as its bookmark.

import * as api from "../api.js";
import { h } from "../dom.js";
import { labelled, openDialog, textInput } from "../forms.js";
import { queryString } from "../route.js";
import { isAdmin } from "../session.js";
import { savedToken } from "../token.js";
import { copyButton } from "../widgets.js";

/** @param {string} name @param {string | null} token @returns {string} */
function wallLink(name, token) {
  return new URL(`#/wall/${encodeURIComponent(name)}${queryString({ token })}`, location.href).href;
}

/** @param {string} name @param {AbortSignal} signal @returns {HTMLElement} */
export function wallButton(name, signal) {
  const own = savedToken();
  if (!own) return h("a", { class: "button", href: wallLink(name, null) }, "Wall screen");
  const click = () => (isAdmin() ? askForToken(name, signal) : showLink(wallLink(name, own), signal));
  return h("button", { click }, "Wall screen");
}

/** @param {string} name @param {AbortSignal} signal */
function askForToken(name, signal) {
  const prefix = textInput("", { placeholder: "Any" });
  const fields = [
    h("p", {}, "The link gets a read token of its own, which “saltline token revoke” ends."),
    labelled("It may read ids that start with", prefix),
  ];
  const run = async () => {
    const { token } = await api.createToken({
      kind: "read",
      scope: prefix.value.trim(),
      name: `wall: ${name.slice(0, 60)}`,
    });
    showLink(wallLink(name, token), signal);
  };
  openDialog({ title: "Wall screen", fields, action: "Make the link", run }, signal);
}

/** @param {string} link @param {AbortSignal} signal */
function showLink(link, signal) {
  const copy = copyButton("link", "Copy link", () => link);
  copy.setAttribute("type", "button");
  const input = textInput(link, { readonly: true, focus: () => input.select() });
  const fields = [
    h("p", {}, "Bookmark this on the wall screen. Whoever has it can read all that its token can."),
    labelled("Link", input),
    copy,
  ];
  const run = async () => open(link, "_blank", "noreferrer");
  openDialog({ title: "The wall screen's link", fields, action: "Open", run }, signal);
}
