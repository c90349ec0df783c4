// The devices of a panel: their latest values, whether all is well with them, and which to show.

import { concerns } from "../alerts/incidents.js";
import * as api from "../api.js";
import { lengthOf } from "../device/range.js";
import { compareNames, counted, isNumeric } from "../format.js";
import { millis, now } from "../time.js";

/**
 * `old` is a number from longer ago than `silent`, of a device that still sends other values. A state just holds.
 * A device that never connected has no `lastSeen` and no `latest`.
 * @typedef {{ id: string, lastSeen?: string | null, latest?: api.Latest, alert: string | undefined,
 *   health: "fresh" | "old" | "silent" }} Member
 */
/** @typedef {{ all: Member[], hasMore: boolean }} Members */

export const DEFAULT_SILENT = "5m";
const READ_MAX = 5000;

/** @param {api.Panel} panel @param {api.Incident[]} firing @param {AbortSignal} signal @returns {Promise<Members>} */
export async function loadMembers(panel, firing, signal) {
  const { metric, tag = [], prefix = "", device = [], silent = DEFAULT_SILENT } = panel;
  const selection = { tag, prefix, device, limit: String(READ_MAX) };
  // Without a selection, nothing says that a device which never connected would have this metric.
  const quiet = tag.length || prefix || device.length ? await api.devices({ ...selection, silent }, signal) : null;
  const unseen = new Set(quiet?.devices.flatMap(({ id, last_seen }) => (last_seen ? [] : id)));
  // To name one of those is an error there.
  const named = device.filter((id) => !unseen.has(id));
  const { devices, next } =
    device.length && !named.length
      ? { devices: [], next: null }
      : await api.fleet({ ...selection, device: named, metric }, signal);
  const alerts = new Map(firing.filter((one) => concerns(one, metric)).map((one) => [one.device, one.alert]));
  const earliest = now() - lengthOf(silent);
  /** @type {Map<string, Member>} */
  const members = new Map();
  for (const id of unseen) members.set(id, { id, alert: alerts.get(id), health: "silent" });
  for (const { id, last_seen: lastSeen, metrics } of devices) {
    const latest = metrics[metric];
    if (!lastSeen || !latest) continue;
    const isOld = isNumeric(latest.value) && millis(latest.ts) < earliest;
    const health = millis(lastSeen) < earliest ? "silent" : isOld ? "old" : "fresh";
    members.set(id, { id, lastSeen, latest, alert: alerts.get(id), health });
  }
  return { all: [...members.values()], hasMore: Boolean(next ?? quiet?.next) };
}

/** Of too many, those that someone would look for. By name. @param {Member[]} all @param {number} most @returns {Member[]} */
export function pick(all, most) {
  const numbers = all.flatMap(({ latest }) => (isNumeric(latest?.value) ? Number(latest.value) : []));
  const median = numbers.sort((left, right) => left - right)[numbers.length >> 1];
  /** @param {Member} member */
  const distance = ({ latest }) => (isNumeric(latest?.value) ? Math.abs(Number(latest.value) - median) : 0);
  const ranked = all.toSorted((left, right) => distance(right) - distance(left));
  // The silent ones must not crowd out all that report.
  const wanted = new Set([
    ...ranked.filter(({ alert }) => alert),
    ...ranked.filter(({ health }) => health !== "fresh").slice(0, most / 4),
    ...ranked.filter(({ health }) => health === "fresh"),
    ...ranked,
  ]);
  return [...wanted].slice(0, most).sort((left, right) => compareNames(left.id, right.id));
}

/** Says what `pick` has left out, if anything. @param {Members} members @param {number} shown @returns {string} */
export function leftOutNote({ all, hasMore }, shown) {
  if (shown >= all.length && !hasMore) return "";
  const whole = `${hasMore ? "the first " : ""}${counted(all.length, "device")}`;
  return `${shown} of ${whole}: those with an alert, some silent ones, and the highest and lowest.`;
}
