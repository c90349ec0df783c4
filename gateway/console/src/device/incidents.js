// A device's incidents: shaded on its charts, and listed below them.

import { concerns, incidentsTable, spanOf } from "../alerts/incidents.js";
import * as api from "../api.js";
import { h, refill } from "../dom.js";
import { counted } from "../format.js";
import { queryString } from "../route.js";
import { repeat, turns } from "../tasks.js";
import { SECOND } from "../time.js";
import { ErrorBanner } from "../widgets.js";

const SHADED_MAX = 1000;
const LISTED_MAX = 10;

export class Incidents {
  #banner = new ErrorBanner();
  #list = h("div", { class: "card" });
  element = h(
    "section",
    { class: "device-incidents", "aria-label": "Incidents", hidden: true },
    this.#banner.element,
    this.#list,
  );

  /** @param {string} id @param {import("./charts.js").Charts} charts @param {AbortSignal} signal */
  constructor(id, charts, signal) {
    this.id = id;
    this.charts = charts;
    this.nextTurn = turns(signal);
  }

  /** @param {import("./range.js").TimeRange} range */
  show(range) {
    const turn = this.nextTurn();
    const query = { ...range.query, device: this.id, limit: String(SHADED_MAX) };
    const update = async () => this.#draw(await api.incidents(query, turn));
    repeat(2 * SECOND, turn, update, (error) => {
      this.element.hidden = false;
      this.#banner.show(new Error(`Incidents may be missing. ${error.message}`));
    });
  }

  /** @param {Awaited<ReturnType<typeof api.incidents>>} page */
  #draw({ incidents, next }) {
    this.charts.mark((metric) => ({ spans: incidents.filter((one) => concerns(one, metric)).map(spanOf) }));
    this.#banner.clear();
    this.element.hidden = !incidents.length;
    const count = counted(incidents.length, "incident");
    const heading = h(
      "header",
      {},
      h("h2", {}, next ? `The newest ${count} in this range are shaded` : `${count} in this range`),
      h("a", { href: `#/alerts${queryString({ device: this.id })}` }, "Show all"),
    );
    const table = incidentsTable(incidents.slice(0, LISTED_MAX), ["alert", "state", "since", "length", "value"]);
    refill(this.#list, ...(incidents.length ? [heading, table] : []));
  }
}
