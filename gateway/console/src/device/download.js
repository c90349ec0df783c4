// Saving a range as CSV. The gateway writes the file, so it is the same as that of the command line.

import * as api from "../api.js";
import { fill, h, icon } from "../dom.js";
import { MINUTE, localTime } from "../time.js";

/**
 * @param {string} id @param {() => import("./range.js").TimeRange} range
 * @param {import("../widgets.js").ErrorBanner} banner @param {AbortSignal} signal @returns {HTMLElement}
 */
export function downloadButton(id, range, banner, signal) {
  const caption = h("span", {}, "CSV");
  const button = h(
    "button",
    { title: "Download every point of this range", click: download },
    icon("download"),
    caption,
  );

  async function download() {
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    fill(caption, "Downloading…");
    banner.clear();
    const { query, span } = range();
    try {
      const href = URL.createObjectURL(await api.csv(id, { ...query, order: "asc", with_device: "true" }, signal));
      const name = `${id.slice(0, 60)}_${localTime(span.from)}`.replaceAll(/[^\p{L}\p{N}_-]+/gu, "-");
      h("a", { href, download: `${name}.csv` }).click();
      setTimeout(() => URL.revokeObjectURL(href), MINUTE);
    } catch (error) {
      banner.show(new Error(`Nothing was downloaded. ${/** @type {Error} */ (error).message}`));
    }
    button.ariaDisabled = null;
    fill(caption, "CSV");
  }
  return button;
}
