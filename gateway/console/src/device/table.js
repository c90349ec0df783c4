// A page of a device's points, exactly as they are stored.

import { h } from "../dom.js";
import { ZONE, exactTime, fraction } from "../time.js";
import { valueView } from "../widgets.js";

/** @param {string[]} names @param {import("../api.js").Point[]} points @returns {HTMLElement} */
export function pointsTable(names, points) {
  const rows = points.map(({ ts, metrics }) => ({ ts, values: new Map(Object.entries(metrics)) }));
  const decimals = Math.max(...points.map(({ ts }) => fraction(ts).length));
  const headings = names.map((name) => h("th", { scope: "col" }, h("bdi", {}, name)));
  const lines = rows.map(({ ts, values }) => {
    const cells = names.map((name) => {
      const value = values.get(name);
      return h("td", {}, value !== undefined && valueView(value));
    });
    return h("tr", {}, h("th", { scope: "row" }, h("time", { title: ts }, exactTime(ts, decimals))), ...cells);
  });
  return h(
    "div",
    { class: "card points", tabindex: 0, role: "region", "aria-label": "Points" },
    h(
      "table",
      {},
      h("thead", {}, h("tr", {}, h("th", { scope: "col" }, `Time in ${ZONE}`), ...headings)),
      h("tbody", {}, ...lines),
    ),
  );
}
