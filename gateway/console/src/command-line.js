// Commands for the user to run, with this gateway's addresses in them.

import { apiUrl } from "./api.js";

/** One word for a POSIX shell. @param {string | URL} text @returns {string} */
export function word(text) {
  return /^[\w@%+=:,./-]+$/.test(String(text)) ? String(text) : `'${String(text).replaceAll("'", `'\\''`)}'`;
}

/** @param {string} host @returns {boolean} */
export function isLoopback(host) {
  return /^(localhost|127(\.\d+){3}|\[::1\])$/.test(host);
}

/** The flags with which `saltline` sends a token to `url`. @param {URL} url @returns {string} */
export function urlFlags(url = apiUrl("../..")) {
  const isExposed = url.protocol === "http:" && !isLoopback(url.hostname);
  return `--url ${word(url.href.replace(/\/$/, ""))}${isExposed ? " --allow-plaintext" : ""}`;
}
