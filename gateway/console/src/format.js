// Numbers and values as text.

const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** Sorts `cell.9` before `cell.10`. */
export const compareNames = new Intl.Collator("en", { numeric: true }).compare;

/** Exactly as stored. @param {import("./api.js").Value} value @returns {string} */
export function valueText(value) {
  return value === "" ? '""' : String(value);
}

/** @param {unknown} value @returns {value is number | bigint} */
export function isNumeric(value) {
  return typeof value === "number" || typeof value === "bigint";
}

/** The class that styles a value of this type. @param {import("./api.js").Value} value @returns {string} */
export function valueClass(value) {
  return isNumeric(value) ? "number" : typeof value;
}

/** For a computed figure, such as a mean. @param {number} number @returns {string} */
export function rounded(number) {
  return String(Math.abs(number) >= 1e5 ? Math.round(number) : Number(number.toPrecision(5)));
}

/** `12.3K`. @param {number} number @returns {string} */
export function compact(number) {
  return SHORT.format(number);
}

/** `1,200 devices`. @param {number} count @param {string} noun @returns {string} */
export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
