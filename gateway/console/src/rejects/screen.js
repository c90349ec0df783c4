// The reject log, by cause. It holds still while it is read: counting a full log is real work.

import * as api from "../api.js";
import { fill, h, icon } from "../dom.js";
import { counted } from "../format.js";
import { turns } from "../tasks.js";
import { ErrorBanner, Pager, emptyState, loadingState } from "../widgets.js";
import { causeLinks, describe, ignoredByRule } from "./causes.js";
import { rejectItem } from "./item.js";

const REJECTS_PER_PAGE = 25;

/** @param {AbortSignal} signal @returns {import("../route.js").Screen} */
export function rejectsScreen(signal) {
  /** @type {string | null} */
  let code = null;
  /** @type {api.Cause[] | null} */
  let causes = null;
  const nextTurn = turns(signal);
  const banner = new ErrorBanner();
  const pager = new Pager(REJECTS_PER_PAGE, ["Newer", "Older"], load);
  const outcome = h("div", { class: "banner", role: "status" });
  const evictions = h("div", { class: "banner warning" });
  const sidebar = h("nav", { class: "causes", "aria-label": "Causes" });
  const list = h("div", { class: "card" }, loadingState());
  const ignored = h("section", { class: "card ignored" });
  const replayButton = h(
    "button",
    {
      class: "primary",
      hidden: true,
      title: "Run every kept message through today's rules and settings",
      click: replay,
    },
    icon("replay"),
    "Replay all",
  );

  async function load() {
    const turn = nextTurn();
    list.ariaBusy = "true";
    try {
      const [page, counts, status] = await Promise.all([
        api.rejects({ code, ...pager.query }, turn),
        causes ? { causes } : api.causes(turn),
        api.status(turn),
      ]);
      causes = counts.causes;
      draw(page, causes);
      fill(ignored, ...ignoredByRule(status.ignored ?? {}));
      banner.clear();
      list.ariaBusy = null;
    } catch (error) {
      if (!turn.aborted) banner.show(/** @type {Error} */ (error));
    }
  }

  /** @param {Awaited<ReturnType<typeof api.rejects>>} page @param {api.Cause[]} causes */
  function draw({ rejects, next, evicted }, causes) {
    const hadFocus = sidebar.contains(document.activeElement);
    fill(sidebar, ...(causes.length ? causeLinks(causes, code) : []));
    if (hadFocus) /** @type {HTMLElement | null} */ (sidebar.querySelector("[aria-current]"))?.focus();
    replayButton.hidden = !causes.length;
    fill(evictions, evicted > 0 && `${counted(evicted, "older reject")} had to go, to keep the log within its size.`);
    pager.show(next);
    if (rejects.length) {
      const { title, advice } = describe(code ?? "");
      fill(list, code && h("header", {}, h("h2", {}, title), h("p", {}, advice)), ...rejects.map(rejectItem));
    } else {
      const promise = "A message that cannot be stored is kept here, with its cause and its payload.";
      fill(list, emptyState(causes.length ? "No rejects with this cause" : "No rejects", h("p", {}, promise)));
    }
  }

  function refresh() {
    causes = null;
    pager.reset();
    return load();
  }

  async function replay() {
    if (replayButton.ariaDisabled) return;
    replayButton.ariaDisabled = "true";
    fill(outcome, "Replaying…");
    try {
      const replayed = await api.replay();
      await refresh();
      fill(outcome, replaySummary(replayed));
    } catch (error) {
      fill(outcome);
      banner.show(/** @type {Error} */ (error));
    }
    replayButton.ariaDisabled = null;
  }

  const heading = h(
    "div",
    { class: "heading" },
    h("h1", { tabindex: -1 }, "Rejects"),
    h("div", { class: "actions" }, h("button", { click: refresh }, "Refresh"), replayButton),
  );
  const columns = h(
    "div",
    { class: "reject-log" },
    sidebar,
    h("div", { class: "screen" }, list, pager.element, ignored),
  );
  return {
    title: "Rejects",
    element: h("div", { class: "screen" }, heading, banner.element, outcome, evictions, columns),
    show(params) {
      code = params.get("code") || null;
      pager.reset();
      load();
    },
  };
}

/** @param {api.Replayed} replayed @returns {string} */
function replaySummary({ examined, resolved, still_rejected, values_stored, values_skipped }) {
  const skipped = values_skipped ? `, and skipped ${counted(values_skipped, "value")} whose time already had one` : "";
  const verdicts = `${resolved.toLocaleString("en")} resolved, ${still_rejected.toLocaleString("en")} still rejected`;
  return `Replayed ${counted(examined, "message")}: ${verdicts}. Stored ${counted(values_stored, "value")}${skipped}.`;
}
