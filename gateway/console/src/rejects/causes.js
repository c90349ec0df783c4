// The causes of rejects in plain words, and the list that picks one.

import { h } from "../dom.js";
import { linkWith } from "../route.js";

/** @type {Map<string, [title: string, advice: string]>} */
const CAUSES = new Map([
  ["no_rule", ["No rule for the topic", "Add a rule that reads these topics, then replay."]],
  [
    "not_authorized",
    [
      "Not authorized",
      "The sender's token does not cover these devices, and no replay stores them. Give it one that does.",
    ],
  ],
  ["invalid_json", ["Invalid JSON", "Fix the sender, or add a rule for its format and replay."]],
  [
    "invalid_batch",
    ["Unreadable batch", "Something other than the SDK publishes on its topics, or a batch was damaged."],
  ],
  ["invalid_sparkplug", ["Invalid Sparkplug", "Something other than Sparkplug B is published on its topics."]],
  [
    "no_birth",
    ["No Sparkplug birth", "The node is asked for its births. Replay once they have come, to store what they confirm."],
  ],
  ["unknown_version", ["Newer SDK", "Upgrade the gateway. The devices keep these points and send them again."]],
  ["invalid_device", ["Invalid device id", "An id has 1 to 255 bytes and no control characters."]],
  ["invalid_metric", ["Invalid metric name", "A name has 1 to 255 bytes and no control characters."]],
  ["invalid_tag", ["Invalid tag", "A key and a value each have 1 to 255 bytes and no control characters."]],
  ["invalid_line", ["Invalid line protocol", "The reason says what the sender must change."]],
  [
    "second_database",
    ["Second database", "Give this database a device prefix in the gateway's configuration, then replay."],
  ],
  ["too_many_devices", ["Too many devices", "Delete devices or raise max_devices, and replay."]],
  ["too_many_metrics", ["Too many metrics", "A name may hold a changing value. If not, raise max_metrics and replay."]],
  ["invalid_value", ["Invalid value", "A value is a number of up to 64 bits, a boolean or text."]],
  ["invalid_time", ["Invalid time", "For times without an offset, give the gateway a timezone and replay."]],
  [
    "ambiguous_time",
    ["Repeated hour", "The clocks showed these times twice. A replay places those that the order of arrival settles."],
  ],
  [
    "unknown_time",
    [
      "Unknown time",
      "The device restarted before it had learned the time. The reason has the command that stores its points.",
    ],
  ],
  ["time_too_old", ["Time before 2000", "The device's clock is probably not set, or it sends its uptime."]],
  [
    "time_in_future",
    [
      "Time in the future",
      "These times were still to come when they arrived, and waiting does not change that. If the device's clock is wrong, " +
        "set it and dismiss them. If the gateway's timezone is wrong, correct it and replay. If its clock was behind, raise max_future and replay.",
    ],
  ],
  [
    "expired",
    ["Past retention", "These points are older than the gateway keeps. Lengthen its retention, then replay."],
  ],
  ["emptied", ["Emptied by a delete", "These messages held deleted readings, and could not be cut apart."]],
  ["no_metrics", ["No metrics", "These points hold nothing to store."]],
  [
    "too_large",
    [
      "Too large",
      "Of a message that was over max_message when it came, only the start is kept, and no replay can store it. " +
        "Raise that limit or send smaller messages, then dismiss these.",
    ],
  ],
  [
    "conflict",
    ["Conflict", "A replay overwrites no value and undoes no delete. Send these again to overwrite, or dismiss them."],
  ],
]);

/** @param {string} code @returns {{ title: string, advice: string }} */
export function describe(code) {
  const [title, advice] = CAUSES.get(code) ?? [
    code.replaceAll("_", " ").replace(/^./, (letter) => letter.toUpperCase()),
    "",
  ];
  return { title, advice };
}

/** @param {import("../api.js").Cause[]} causes @param {string | null} chosen @returns {HTMLElement[]} */
export function causeLinks(causes, chosen) {
  /** @param {string | null} code @param {number} count @returns {HTMLElement} */
  const link = (code, count) =>
    h(
      "a",
      { href: linkWith({ code }), "aria-current": code === chosen && "true" },
      h("span", {}, code ? describe(code).title : "All causes"),
      " ",
      h("span", { class: "count" }, count.toLocaleString("en")),
    );
  return [
    link(
      null,
      causes.reduce((sum, { count }) => sum + count, 0),
    ),
    ...causes.map(({ code, count }) => link(code, count)),
  ];
}

/** @param {Record<string, number>} ignored For each rule, its count. @returns {HTMLElement[]} */
export function ignoredByRule(ignored) {
  const rules = Object.entries(ignored).sort(([, one], [, other]) => other - one);
  if (!rules.length) return [];
  const explanation =
    "Since the gateway started, these rules made no points of these messages, and they were not kept. " +
    "If one holds readings, give its topic a rule of your own.";
  const rows = rules.map(([rule, count]) =>
    h("li", {}, h("span", {}, rule), " ", h("span", { class: "count" }, count.toLocaleString("en"))),
  );
  return [h("header", {}, h("h2", {}, "Ignored messages"), h("p", {}, explanation)), h("ul", {}, ...rows)];
}
