// The devices of a panel: their latest values, whether all is well with them, and which to show.

import { concerns } from "../alerts/incidents.js";
import * as api from "../api.js";
import { lengthOf } from "../device/range.js";
import { counted, isNumeric } from "../format.js";
import { millis, now } from "../time.js";

/**
 * `old` is a value from longer ago than `silent`, of a device that still sends others.
 * @typedef {{ id: string, lastSeen: string, latest: api.Latest, alert: string | undefined,
 *   health: "fresh" | "old" | "silent" }} Member
 */
/** @typedef {{ all: Member[], hasMore: boolean }} Members */

export const DEFAULT_SILENT = "5m";
const READ_MAX = 1000;
const BY_NAME = new Intl.Collator("en", { numeric: true });

/** @param {api.Panel} panel @param {api.Incident[]} firing @param {AbortSignal} signal @returns {Promise<Members>} */
export async function loadMembers({ metric, tag = [], prefix = "", device = [], silent }, firing, signal) {
  const { devices, next } = await api.fleet({ metric, tag, prefix, device, limit: String(READ_MAX) }, signal);
  const alerts = new Map(firing.filter((one) => concerns(one, metric)).map((one) => [one.device, one.alert]));
  const earliest = now() - lengthOf(silent ?? DEFAULT_SILENT);
  /** @param {api.Device} device @returns {Member} */
  const member = ({ id, last_seen, metrics: { [metric]: latest } }) => ({
    id,
    lastSeen: last_seen,
    latest,
    alert: alerts.get(id),
    health: millis(last_seen) < earliest ? "silent" : millis(latest.ts) < earliest ? "old" : "fresh",
  });
  return { all: devices.map(member), hasMore: next !== null };
}

/** Of too many, those that someone would look for. By name. @param {Member[]} all @param {number} most @returns {Member[]} */
export function pick(all, most) {
  const numbers = all.flatMap(({ latest: { value } }) => (isNumeric(value) ? Number(value) : []));
  const median = numbers.sort((left, right) => left - right)[numbers.length >> 1];
  /** @param {Member} member */
  const trouble = ({ alert, health }) => (alert ? 2 : Number(health === "silent"));
  /** @param {Member} member */
  const distance = ({ latest: { value } }) => (isNumeric(value) ? Math.abs(Number(value) - median) : 0);
  return all
    .toSorted((left, right) => trouble(right) - trouble(left) || distance(right) - distance(left))
    .slice(0, most)
    .sort((left, right) => BY_NAME.compare(left.id, right.id));
}

/** Says what `pick` has left out, if anything. @param {Members} members @param {number} shown @returns {string} */
export function leftOutNote({ all, hasMore }, shown) {
  if (shown >= all.length && !hasMore) return "";
  const whole = `${hasMore ? "the first " : ""}${counted(all.length, "device")}`;
  return `${shown} of ${whole}: those with an alert, the silent ones, then the highest and lowest.`;
}
