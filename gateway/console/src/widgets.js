// Small parts that several screens share.

import { fill, h, icon, refill } from "./dom.js";
import { valueClass, valueText } from "./format.js";
import { ago, exactTime } from "./time.js";

/** @typedef {import("./dom.js").Child} Child */

const TYPING_PAUSE = 200;

/** @param {string} title @param {Child[]} children @returns {HTMLElement} */
export function emptyState(title, ...children) {
  return h("div", { class: "empty" }, h("h2", {}, title), ...children);
}

/** @returns {HTMLElement} */
export function loadingState() {
  const bars = Array.from({ length: 5 }, () => h("span"));
  return h("div", { class: "loading", role: "status", "aria-label": "Loading" }, ...bars);
}

/** A line for what went wrong, above whatever was shown before. */
export class ErrorBanner {
  element = h("div", { class: "banner error", role: "alert" });

  /** @param {Error} error */
  show = (error) => refill(this.element, error.message);

  clear() {
    fill(this.element);
  }
}

/** @param {import("./api.js").Value} value @returns {HTMLElement} */
export function valueView(value) {
  return h("bdi", { class: `value ${valueClass(value)}` }, valueText(value));
}

/** @param {string} ts @returns {HTMLElement} */
export function ageView(ts) {
  return h("time", { datetime: ts, title: exactTime(ts) }, ago(ts));
}

/** @param {string} name @param {string} value @param {string} href @returns {HTMLElement} */
export function tagLink(name, value, href) {
  return h("a", { class: "tag", href }, h("bdi", {}, name), " ", h("bdi", {}, value));
}

/** A filter that is in force. @param {string} text @param {string} href The screen without it. @returns {HTMLElement} */
export function filterChip(text, href) {
  return h(
    "a",
    { class: "button", href, "aria-label": `Remove the filter ${text}` },
    h("bdi", {}, text),
    icon("close"),
  );
}

/** @param {"copy" | "link"} symbol @param {string} label @param {() => string} text @returns {HTMLElement} */
export function copyButton(symbol, label, text) {
  const caption = h("span", { "aria-live": "polite" }, label);
  const copy = async () => {
    fill(
      caption,
      await navigator.clipboard.writeText(text()).then(
        () => "Copied",
        () => "Not allowed",
      ),
    );
    setTimeout(() => fill(caption, label), 1500);
  };
  // Browsers offer the clipboard on localhost and HTTPS only.
  return h("button", { click: copy, hidden: !isSecureContext }, icon(symbol), caption);
}

/** A search box that `/` jumps to. */
export class SearchBox {
  #timer = 0;

  /** @param {string} label @param {(text: string) => void} onSearch */
  constructor(label, onSearch) {
    const search = () => {
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => {
        this.#timer = 0;
        if (this.input.isConnected) onSearch(this.input.value.trim());
      }, TYPING_PAUSE);
    };
    this.input = h("input", {
      type: "search",
      placeholder: label,
      "aria-label": label,
      spellcheck: "false",
      autocapitalize: "off",
      input: search,
    });
    this.element = h(
      "label",
      { class: "field search" },
      icon("search"),
      this.input,
      h("kbd", { "aria-hidden": "true" }, "/"),
    );
  }

  /** @param {string} text Ignored while newer text is being typed. */
  show(text) {
    if (!this.#timer && this.input.value.trim() !== text) this.input.value = text;
  }
}

/**
 * Steps through the pages of a list. The gateway's cursors only lead forward, so the way back is kept here,
 * and in the browser's history for Back and a reload.
 */
export class Pager {
  /** @type {string[]} */
  #cursors = [];
  /** @type {string | null} */
  #next = null;

  /** @param {number} size @param {[string, string]} labels @param {() => void} onTurn */
  constructor(size, [back, forward], onTurn) {
    this.size = size;
    this.onTurn = onTurn;
    this.place = h("span");
    this.back = h("button", { click: () => this.#turnBack() }, icon("left"), back);
    const turnForward = () => this.#next && this.#turnTo([...this.#cursors, this.#next]);
    this.forward = h("button", { click: turnForward }, forward, icon("right"));
    this.element = h(
      "nav",
      { class: "pager", "aria-label": "Pages", hidden: true },
      this.place,
      this.back,
      this.forward,
    );
  }

  /** @returns {{ limit: string, cursor: string | null }} */
  get query() {
    return { limit: String(this.size), cursor: this.#cursors.at(-1) ?? null };
  }

  /** Goes to the page on which this entry of the history was left. A new entry has the first. */
  restore() {
    [this.#cursors, this.#next] = [history.state?.cursors ?? [], null];
  }

  reset() {
    this.#moveTo([]);
  }

  /** Turns back from a page whose items have all gone. @param {unknown[]} items @returns {boolean} Whether it did. */
  leaveIfEmpty(items) {
    return !items.length && this.#turnBack();
  }

  /** @returns {boolean} */
  #turnBack() {
    if (!this.#cursors.length) return false;
    this.#turnTo(this.#cursors.slice(0, -1));
    return true;
  }

  /** @param {string[]} cursors */
  #turnTo(cursors) {
    this.#moveTo(cursors);
    this.onTurn();
    scrollTo(0, 0);
  }

  /** @param {string[]} cursors */
  #moveTo(cursors) {
    [this.#cursors, this.#next] = [cursors, null];
    history.replaceState({ cursors }, "");
  }

  /** @param {string | null} next */
  show(next) {
    this.#next = next;
    this.element.hidden = !next && !this.#cursors.length;
    // Not `disabled`, which would drop the keyboard's focus on the last page.
    this.back.ariaDisabled = String(!this.#cursors.length);
    this.forward.ariaDisabled = String(!next);
    refill(this.place, `Page ${this.#cursors.length + 1}`);
  }
}
