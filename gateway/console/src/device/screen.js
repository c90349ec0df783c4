// The screen of one device.

import { isConnected } from "../connection.js";
import { fill, h, refill } from "../dom.js";
import { counted } from "../format.js";
import { amend, go, linkWith, queryString, tagFilter } from "../route.js";
import { isAdmin } from "../session.js";
import { repeat, turns } from "../tasks.js";
import { HOUR, MINUTE, SECOND, exactTime, millis } from "../time.js";
import { ErrorBanner, Pager, SearchBox, ageView, copyButton, emptyState, loadingState, tagLink } from "../widgets.js";
import { Charts } from "./charts.js";
import { commandsView } from "./commands.js";
import { downloadButton } from "./download.js";
import { Feed } from "./feed.js";
import { Follower } from "./follower.js";
import { Incidents } from "./incidents.js";
import { messagesView } from "./messages.js";
import { RangePicker } from "./range-picker.js";
import { TimeRange, between } from "./range.js";
import { pointsTable } from "./table.js";
import { isBlank } from "./traces.js";

const ROWS_PER_PAGE = 100;
/** With more metrics than this, they can be filtered. */
const FEW_METRICS = 8;
const NAMED_MAX = 1000;

/** @param {string} id @param {AbortSignal} signal @returns {import("../route.js").Screen} */
export function deviceScreen(id, signal) {
  let params = new URLSearchParams();
  let range = new TimeRange(params);
  const nextTurn = turns(signal);
  const follower = new Follower(id, signal);
  const [banner, downloadBanner] = [new ErrorBanner(), new ErrorBanner()];
  const [picker, charts] = [new RangePicker(), new Charts(signal)];
  const incidents = new Incidents(id, charts, signal);
  const pager = new Pager(ROWS_PER_PAGE, ["Newer", "Older"], watch);
  const filter = new SearchBox("Filter metrics", (text) => amend({ filter: text }));
  const about = h("div", { class: "about" });
  const remark = h("div", { class: "banner warning", role: "status" });
  const others = h("nav", { class: "other-metrics", "aria-label": "Other metrics" });
  const following = h("span");
  const pause = h("button", { class: "quiet", click: () => go(range.fixed ? range.following : between(range.span)) });
  const views = [h("a", {}, "Charts"), h("a", {}, "Table")];
  const content = h("div", {}, h("div", { class: "card" }, loadingState()));
  const actions = h(
    "div",
    { class: "actions" },
    copyButton("link", "Copy link", () => location.href),
    downloadButton(id, () => range, downloadBanner, signal),
  );
  const toolbar = h(
    "div",
    { class: "toolbar" },
    picker.element,
    h("div", { class: "following" }, following, pause),
    filter.element,
    h("nav", { class: "segments", "aria-label": "View" }, ...views),
  );
  filter.element.hidden = charts.element.hidden = true;

  function watch() {
    const turn = nextTurn();
    const page = params.get("view") === "table" ? pager.query : null;
    const feed = new Feed(id, { range, filter: params.get("filter") ?? "", page }, follower, turn);
    content.ariaBusy = charts.element.ariaBusy = "true";
    content.firstElementChild?.scrollTo({ top: 0 });
    const tick = async () => {
      await feed.update();
      turn.throwIfAborted();
      banner.clear();
      if (!page?.cursor || feed.page.points.length) return draw(feed);
      // A delete has emptied this page.
      pager.reset();
      watch();
    };
    repeat(SECOND, turn, tick, (error) => {
      banner.show(error);
      refill(following, h("i", { class: "dot" }), "Reconnecting…");
    });
  }

  /** @param {Feed} feed */
  function draw(feed) {
    const { device, view, names, matches } = feed;
    const isLive = follower.isConnected && isConnected() && !range.fixed;
    toolbar.hidden = actions.hidden = !device;
    filter.element.hidden = feed.latest.size <= FEW_METRICS && !view.filter;
    refill(about, ...(device ? aboutDevice(device) : []));
    refill(
      following,
      h("i", { class: isLive ? "dot fresh" : "dot" }),
      range.fixed ? "Fixed range" : isLive ? "Live" : "Connecting…",
    );
    refill(remark, range.problem || null);
    refill(others, ...otherMetrics(matches, names.length));
    pager.show(feed.page.next);
    content.ariaBusy = charts.element.ariaBusy = null;

    const hasFocus = () => [content, charts.element].some((part) => part.contains(document.activeElement));
    const [hadFocus, { traces }] = [hasFocus(), feed];
    const empty = emptiness(feed, view.page ? !feed.page.points.length : [...traces.values()].every(isBlank));
    charts.element.hidden = Boolean(view.page) || !names.length;
    content.hidden = !charts.element.hidden;
    if (content.hidden) {
      fill(content);
      charts.show(range, traces, feed.latest, empty);
    } else
      refill(content, empty ? h("div", { class: "card", tabindex: -1 }, empty) : pointsTable(names, feed.page.points));
    const shown = /** @type {HTMLElement} */ (content.firstElementChild ?? charts.element);
    if (hadFocus && !hasFocus()) shown.focus({ preventScroll: true });
  }

  const heading = h("div", { class: "heading" }, h("h1", { tabindex: -1 }, h("bdi", {}, id)), about, actions);
  const banners = [banner.element, downloadBanner.element, remark];
  const parts = [others, content, charts.element, pager.element, incidents.element];
  parts.push(commandsView(id, signal), messagesView(id, signal));
  return {
    title: id,
    element: h("div", { class: "screen device" }, heading, toolbar, ...banners, ...parts),
    show(newParams) {
      [params, range] = [newParams, new TimeRange(newParams, { allowsAll: true })];
      picker.show(range);
      incidents.show(range);
      filter.show(params.get("filter") ?? "");
      fill(pause, range.fixed ? "Go live" : "Pause");
      [null, "table"].forEach((view, index) => {
        views[index].href = linkWith({ view });
        views[index].ariaCurrent = params.get("view") === view ? "true" : null;
      });
      pager.reset();
      watch();
    },
  };
}

/** @param {import("../api.js").Device} device @returns {HTMLElement[]} */
function aboutDevice({ tags, last_seen }) {
  const links = Object.entries(tags).map(([name, value]) =>
    tagLink(name, value, `#/${queryString({ tag: tagFilter(name, value) })}`),
  );
  const seen = last_seen ? ["Last seen ", ageView(last_seen)] : ["Never seen"];
  return [h("span", { class: "tags" }, ...links), h("span", {}, ...seen)];
}

/** Links to the metrics for which there is no room. @param {string[]} matches @param {number} shown @returns {HTMLElement[]} */
function otherMetrics(matches, shown) {
  if (matches.length === shown) return [];
  const named = matches.slice(shown, shown + NAMED_MAX);
  const links = named.map((filter) => h("a", { class: "tag", href: linkWith({ filter }) }, h("bdi", {}, filter)));
  const unnamed = matches.length - shown - named.length;
  return [
    h("p", {}, `Showing ${shown} of ${counted(matches.length, "metric")}. Choose or filter for the others:`),
    h("div", { class: "tags" }, ...links, unnamed > 0 && h("span", {}, `and ${unnamed.toLocaleString("en")} more`)),
  ];
}

/** Why there is nothing to show, if that is so. @param {Feed} feed @param {boolean} isEmpty @returns {HTMLElement | null} */
function emptiness({ names, latest }, isEmpty) {
  if (!latest.size) {
    const advice =
      "Its first point will appear here. If it has sent one, check the id, or whether the point was rejected.";
    return emptyState(
      "This device has no points",
      h("p", {}, advice),
      isAdmin() && h("a", { class: "button", href: "#/rejects" }, "Show the rejects"),
    );
  }
  if (!names.length) return emptyState("No metric matches the filter");
  if (!isEmpty) return null;
  const newest = names
    .map((name) => latest.get(name)?.ts ?? "")
    .reduce((left, right) => (millis(right) > millis(left) ? right : left));
  const end = millis(newest) + MINUTE;
  return emptyState(
    "No points in this range",
    h("p", {}, `The newest is from ${exactTime(newest)}.`),
    h("a", { class: "button", href: linkWith(between({ from: end - HOUR, to: end })) }, "Show its last hour"),
  );
}
