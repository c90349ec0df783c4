// The reject log, by cause. It holds still while it is read: counting a full log is real work.

import * as api from "../api.js";
import { isConnected, onConnectionChange } from "../connection.js";
import { fill, h, icon } from "../dom.js";
import { counted } from "../format.js";
import { openDialog } from "../forms.js";
import { turns } from "../tasks.js";
import { ErrorBanner, Pager, emptyState, loadingState } from "../widgets.js";
import { causeLinks, describe, ignoredByRule } from "./causes.js";
import { rejectItem } from "./item.js";

const REJECTS_PER_PAGE = 25;

/** @param {AbortSignal} signal @returns {import("../route.js").Screen} */
export function rejectsScreen(signal) {
  /** @type {string | null} */
  let code = null;
  /** @type {Awaited<ReturnType<typeof api.causes>> | null} */
  let counts = null;
  let isChanging = false;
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
      click: () => change("Replaying…", async () => replaySummary(await api.replay())),
    },
    icon("replay"),
    "Replay all",
  );

  async function load() {
    const turn = nextTurn();
    list.ariaBusy = "true";
    try {
      // The list ends where the count did, so that the two agree while more arrive.
      const { causes, cursor } = (counts ??= await api.causes(turn));
      const [page, status] = await Promise.all([
        api.rejects({ code, ...pager.query, cursor: pager.query.cursor ?? cursor }, turn),
        api.status(turn),
      ]);
      if (pager.leaveIfEmpty(page.rejects)) return;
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
      const cause = causes.find((cause) => cause.code === code);
      fill(list, cause ? causeHeader(cause) : null, ...rejects.map((reject) => rejectItem(reject, dismissOne)));
    } else {
      const promise = "A message that cannot be stored is kept here, with its cause and its payload.";
      fill(list, emptyState(causes.length ? "No rejects with this cause" : "No rejects", h("p", {}, promise)));
    }
  }

  /** @param {api.Cause} cause @returns {HTMLElement} */
  function causeHeader({ code, count }) {
    const [{ title, advice }, before] = [describe(code), counts?.cursor ?? "0"];
    const dismissAll = async () => {
      const { dismissed } = await api.dismissRejects({ code, before });
      return `Dismissed ${counted(dismissed, "reject")}.`;
    };
    const ask = () => {
      const fields = [h("p", {}, "They leave the log for good, and no replay can store them then.")];
      // The screen shows the progress, so the dialog closes at once.
      const run = async () => void change("Dismissing…", dismissAll);
      openDialog({ title: `Dismiss ${counted(count, "reject")}?`, fields, action: "Dismiss", run }, signal);
    };
    const button = h("button", { click: ask }, `Dismiss all ${count.toLocaleString("en")}`);
    return h("header", { class: "advice" }, h("h2", {}, title), button, h("p", {}, advice));
  }

  /** @param {string} id */
  function dismissOne(id) {
    return change("Dismissing…", async () => {
      const isGone = (/** @type {api.ApiError} */ error) => (error.status === 404 ? true : Promise.reject(error));
      return (await api.dismissReject(id).catch(isGone)) ? "That reject had already gone." : "Dismissed 1 reject.";
    });
  }

  function recount() {
    counts = null;
    return load();
  }

  function refresh() {
    pager.reset();
    return recount();
  }

  /** @param {string} progress @param {() => Promise<string>} work Changes the log, and says what came of it. */
  async function change(progress, work) {
    if (isChanging) return;
    [isChanging, replayButton.ariaDisabled] = [true, "true"];
    fill(outcome, progress);
    try {
      const summary = await work();
      await recount();
      fill(outcome, summary);
    } catch (error) {
      fill(outcome);
      banner.show(/** @type {Error} */ (error));
    }
    [isChanging, replayButton.ariaDisabled] = [false, null];
    // The button that had the focus may have gone with its rejects.
    if (document.activeElement === document.body) title.focus({ preventScroll: true });
  }

  onConnectionChange(() => isConnected() && list.ariaBusy && recount(), signal);
  const title = h("h1", { tabindex: -1 }, "Rejects");
  const heading = h(
    "div",
    { class: "heading" },
    title,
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
      pager.restore();
      recount();
    },
  };
}

/** @param {api.Replayed} replayed @returns {string} */
function replaySummary({ examined, resolved, still_rejected, values_stored, values_skipped }) {
  const skipped = values_skipped ? `, and skipped ${counted(values_skipped, "value")} whose time already had one` : "";
  const verdicts = `${resolved.toLocaleString("en")} resolved, ${still_rejected.toLocaleString("en")} still rejected`;
  return `Replayed ${counted(examined, "message")}: ${verdicts}. Stored ${counted(values_stored, "value")}${skipped}.`;
}
