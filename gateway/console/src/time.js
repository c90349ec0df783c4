// Times are RFC 3339 text from the gateway. They become milliseconds only to be placed on a chart.

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;
export const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

let clockOffset = 0;

/** The gateway's time, since ranges and ages must not depend on this computer's clock. @returns {number} */
export function now() {
  return Date.now() + clockOffset;
}

/** @param {number} gatewayTime To the second, and a little late, so only a clear difference counts. */
export function setClock(gatewayTime) {
  const offset = gatewayTime - Date.now();
  clockOffset = Math.abs(offset) > 5 * SECOND ? offset : 0;
}

/** The digits after the point. @param {string} ts @returns {string} */
export function fraction(ts) {
  return ts.slice(20, -1);
}

/** @param {string} ts @returns {number} */
export function millis(ts) {
  return Date.parse(`${ts.slice(0, 19)}Z`) + Number(`0.${fraction(ts)}`) * SECOND;
}

/** Text that sorts as the times do, to the nanosecond. @param {string} ts @returns {string} */
export function sortKey(ts) {
  return ts.slice(0, 19) + fraction(ts).padEnd(9, "0");
}

/** @param {number} time @returns {string} */
export function rfc3339(time) {
  return new Date(time).toISOString().replace(".000Z", "Z");
}

/** `2025-03-14 09:26:53`, in the browser's zone. @param {number} time @returns {string} */
export function localTime(time) {
  const shifted = new Date(time - new Date(time).getTimezoneOffset() * MINUTE);
  return shifted.toISOString().slice(0, 19).replace("T", " ");
}

/** @param {string} local A time as `localTime` writes it. @returns {number[]} Two where the clocks repeat it, and none where they skip it. */
export function timesOf(local) {
  const wall = Date.parse(`${local.replace(" ", "T")}Z`);
  const offsets = new Set([wall - DAY, wall + DAY].map((time) => new Date(time).getTimezoneOffset()));
  return [...offsets]
    .filter((offset) => new Date(wall + offset * MINUTE).getTimezoneOffset() === offset)
    .map((offset) => wall + offset * MINUTE);
}

/** ` +02:00` for a time that the browser's zone has twice, and else nothing. @param {number} time @returns {string} */
export function offsetIfRepeated(time) {
  if (timesOf(localTime(time)).length < 2) return "";
  const minutes = new Date(time).getTimezoneOffset();
  return ` ${minutes > 0 ? "-" : "+"}${rfc3339(Math.abs(minutes) * MINUTE).slice(11, 16)}`;
}

/** The local time with every digit. @param {string} ts @param {number} decimals At least so many. @returns {string} */
export function exactTime(ts, decimals = 0) {
  const [time, digits] = [Date.parse(`${ts.slice(0, 19)}Z`), fraction(ts).padEnd(decimals, "0")];
  return localTime(time) + (digits && `.${digits}`) + offsetIfRepeated(time);
}

/** Like `exactTime`, to the second. @param {string} ts @returns {string} */
export function roughTime(ts) {
  return exactTime(`${ts.slice(0, 19)}Z`);
}

/** `2025-03-14 09:00 – 21:00`, as finely as its length asks for. @param {{ from: number, to: number }} span @returns {string} */
export function spanText({ from, to }) {
  /** @param {number} unit @param {number} longest @returns {boolean} */
  const splits = (unit, longest) => to - from < longest && [from, to].some((time) => time % unit);
  const length = splits(SECOND, 10 * SECOND) ? 23 : splits(MINUTE, DAY) ? 19 : 16;
  const [start, end] = [from, to].map(
    (time) => (localTime(time) + new Date(time).toISOString().slice(19)).slice(0, length) + offsetIfRepeated(time),
  );
  return `${start} – ${start.slice(0, 10) === end.slice(0, 10) ? end.slice(11) : end}`;
}

/** Rounded down to one unit. @param {number} length @returns {string} */
export function duration(length) {
  if (length >= 2 * DAY) return `${Math.floor(length / DAY)} days`;
  if (length >= HOUR) return `${Math.floor(length / HOUR)} h`;
  if (length >= MINUTE) return `${Math.floor(length / MINUTE)} min`;
  return length >= SECOND ? `${Math.floor(length / SECOND)} s` : `${Math.floor(length)} ms`;
}

/** @param {string} ts @returns {string} */
export function ago(ts) {
  const age = now() - millis(ts);
  if (Math.abs(age) < 5 * SECOND) return "just now";
  return age > 0 ? `${duration(age)} ago` : `${duration(-age)} ahead`;
}
