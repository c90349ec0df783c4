// Panels, kept up to date by asking again. Each answer replaces the last, so weeks take no more memory than a minute.

import * as api from "../api.js";
import { isConnected, onConnectionChange } from "../connection.js";
import { fill, h, refill } from "../dom.js";
import { counted } from "../format.js";
import { repeat, turns } from "../tasks.js";
import { SECOND, duration, millis, now } from "../time.js";
import { CompareChart } from "./chart.js";
import { PanelCard } from "./panel.js";
import { Tiles } from "./tiles.js";

const FIRING_MAX = 1000;
const NAMED_MAX = 3;

export class BoardView {
  /** @type {PanelCard[]} */
  #cards = [];
  #alerts = h("div", { class: "banner error firing-alerts", role: "status" });
  #tiles = h("div", { class: "panels" });
  #charts = h("div", { class: "panels chart-panels" });
  /** Whether an alert is firing on one of its devices. */
  #isFiring = false;
  #nextTurn;
  element = h("div", { class: "board" }, this.#alerts, this.#tiles, this.#charts);
  /** A few words on how things stand, for the screen's heading. */
  summary = h("span", { class: "summary" });

  /** @param {(span: import("../device/range.js").Span) => void} zoom After a drag. @param {AbortSignal} signal */
  constructor(zoom, signal) {
    this.zoom = zoom;
    this.#nextTurn = turns(signal);
    // On a timer of its own, which no request can hold up.
    const timer = setInterval(() => this.#check(), SECOND);
    signal.addEventListener("abort", () => clearInterval(timer));
    onConnectionChange(() => this.#check(), signal);
  }

  /**
   * @param {api.Panel[]} panels @param {import("../device/range.js").TimeRange} range
   * @param {(index: number) => import("../dom.js").Child} action What a panel's header offers.
   */
  show(panels, range, action = () => null) {
    const turn = this.#nextTurn();
    const cards = panels.map((panel, index) => {
      const isChart = panel.kind === "chart";
      const body = isChart ? new CompareChart(panel, range, this.zoom, turn) : new Tiles(panel);
      return new PanelCard(panel, body, action(index));
    });
    /** @param {api.Panel["kind"]} kind */
    const elements = (kind) => cards.filter(({ panel }) => panel.kind === kind).map(({ element }) => element);
    [this.#cards, this.#isFiring] = [cards, false];
    fill(this.#alerts);
    fill(this.#tiles, ...elements("tiles"));
    fill(this.#charts, ...elements("chart"));
    this.#check();

    const update = async () => {
      const { incidents, next } = await api.incidents({ state: "firing", limit: String(FIRING_MAX) }, turn);
      await Promise.all(cards.map((card) => card.update(incidents, turn).catch(card.updates.fail)));
      turn.throwIfAborted();
      const ids = new Set(cards.flatMap(({ members }) => members?.all.map(({ id }) => id) ?? []));
      const firing = incidents.filter(({ device }) => ids.has(device));
      this.#isFiring = firing.length > 0 || next !== null;
      refill(this.#alerts, ...firingText(firing, next !== null));
      this.#check();
    };
    if (cards.length) repeat(2 * SECOND, turn, update, (error) => cards.forEach((card) => card.updates.fail(error)));
  }

  #check() {
    const cards = this.#cards;
    const isOutdated = cards.filter((card) => card.check()).length > 0 || !isConnected();
    const members = cards.flatMap((card) => card.members?.all ?? []);
    const silent = new Set(members.filter(({ health }) => health === "silent").map(({ id }) => id)).size;
    /** @param {string} style @param {string} text */
    const say = (style, text) =>
      refill(this.summary, h("span", { class: style }, h("i", { class: `dot ${style}` }), text));
    if (!cards.length) refill(this.summary);
    else if (isOutdated) say("firing", "Out of date");
    else if (cards.some((card) => !card.members)) say("", "Loading…");
    else if (this.#isFiring) say("firing", "Alert firing");
    else if (silent) say("silent", `${counted(silent, "device")} silent`);
    else if (cards.some((card) => !card.members?.all.length)) say("silent", "A panel has no device");
    else if (cards.some((card) => card.members?.hasMore)) say("silent", "A panel has too many devices to watch");
    else if (members.some(({ health }) => health === "old")) say("silent", "Some values are old");
    else say("fresh", "Live");
  }
}

/** @param {api.Incident[]} firing @param {boolean} hasMore @returns {HTMLElement[]} */
function firingText(firing, hasMore) {
  const named = firing.slice(0, NAMED_MAX).map(({ alert, device, since, acknowledged }) => {
    const length = duration(Math.max(now() - millis(since), SECOND));
    const rest = ` for ${length}${acknowledged ? ", acknowledged" : ""}`;
    return h("span", {}, h("strong", {}, h("bdi", {}, alert)), " on ", h("bdi", {}, device), rest);
  });
  const others = firing.length - named.length;
  const more = hasMore
    ? `Over ${counted(FIRING_MAX, "incident")} are firing, and not all are marked`
    : others && `and ${others} more`;
  return more ? [...named, h("span", {}, more)] : named;
}
