// The address is the whole state of a screen, so any view can be shared: #/devices/boiler-1?last=6h

/** @typedef {Record<string, string | string[] | null>} Changes A null or empty value removes its parameter. */
/** @typedef {{ title: string, element: HTMLElement, show: (params: URLSearchParams) => void }} Screen */

/** @returns {{ path: string, params: URLSearchParams }} */
export function currentRoute() {
  const [path, ...query] = location.hash.slice(1).split("?");
  return { path: path || "/", params: new URLSearchParams(query.join("?")) };
}

/** @param {Changes} changes @param {URLSearchParams} params @returns {string} Empty, or starting with `?`. */
export function queryString(changes, params = new URLSearchParams()) {
  for (const [name, values] of Object.entries(changes)) {
    params.delete(name);
    for (const value of [values].flat()) if (value) params.append(name, value);
  }
  return params.size ? `?${params}`.replaceAll("%3A", ":") : "";
}

/** A link to this screen with other parameters. @param {Changes} changes @returns {string} */
export function linkWith(changes) {
  const { path, params } = currentRoute();
  return `#${path}${queryString(changes, params)}`;
}

/** @param {string} id @returns {string} */
export function deviceLink(id) {
  return `#/devices/${encodeURIComponent(id)}`;
}

/** @param {Changes} changes */
export function go(changes) {
  location.hash = linkWith(changes);
}

/** Like `go`, without a step in the history: for typing. @param {Changes} changes */
export function amend(changes) {
  location.replace(linkWith(changes));
}

/** A tag as `tag=` spells it. @param {string} name @param {string} value @returns {string} */
export function tagFilter(name, value) {
  return `${name.replaceAll(":", "\\:")}:${value}`;
}
