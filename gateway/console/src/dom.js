// Building elements. A string only ever becomes a text node or an attribute's value.

/** @typedef {Node | string | null | false} Child */
/** @typedef {Record<string, string | number | boolean | null | ((event: Event) => unknown)>} Attributes */

/**
 * A function among the attributes listens for the event of its name.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== null && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  fill(element, ...children);
  return element;
}

/** @param {Element} element @param {Child[]} children */
export function fill(element, ...children) {
  element.replaceChildren(...children.filter((child) => child !== null && child !== false));
}

/**
 * Like `fill`, for content that is redrawn on a timer: what has not changed keeps its focus and selection.
 * Kept elements keep their listeners, so a listener must depend only on what its element shows.
 * @param {Element} element @param {Child[]} children
 */
export function refill(element, ...children) {
  patch(element, h("div", {}, ...children));
}

/** @param {Element} element @param {Element} wanted */
function patch(element, wanted) {
  const old = [...element.childNodes];
  const fresh = [...wanted.childNodes];
  fresh.forEach((node, index) => {
    const present = old.at(index);
    if (!present) element.append(node);
    else if (present.isEqualNode(node)) return;
    else if (
      present instanceof Element &&
      node instanceof Element &&
      present.cloneNode().isEqualNode(node.cloneNode())
    ) {
      patch(present, node);
    } else present.replaceWith(node);
  });
  old.slice(fresh.length).forEach((node) => node.remove());
}

const ICONS = {
  search: "M7 12A5 5 0 1 0 7 2a5 5 0 0 0 0 10zM11 11l3 3",
  tag: "M2.5 2.5h5l6 6-5 5-6-6zM5.5 5.5h.01",
  left: "M10 3.5 5.5 8l4.5 4.5",
  right: "M6 3.5 10.5 8 6 12.5",
  plus: "M3.5 8h9M8 3.5v9",
  minus: "M3.5 8h9",
  close: "m4.5 4.5 7 7m0-7-7 7",
  download: "M8 2.5v8M4.5 7 8 10.5 11.5 7M3 13.5h10",
  link: "m6.5 9.5 3-3M7.5 4.5l1-1a2.8 2.8 0 0 1 4 4l-1 1m-3 3-1 1a2.8 2.8 0 0 1-4-4l1-1",
  copy: "M5.5 5.5h8v8h-8zM2.5 10.5v-8h8",
  replay: "M2.5 2.5V6H6M2.9 6A5.5 5.5 0 1 1 2.7 9.5",
  theme: "M8 14A6 6 0 1 0 8 2a6 6 0 0 0 0 12zM8 2v12M8 5.5l2.5-2.5M8 9l4.5-4.5M8 12.5l5.8-5.8",
};

/** @param {keyof typeof ICONS} name @returns {SVGElement} */
export function icon(name) {
  return drawing("icon", "0 0 16 16", ICONS[name]);
}

/** One decorative path. @param {string} className @param {string} box @param {string} outline @returns {SVGElement} */
export function drawing(className, box, outline) {
  const namespace = "http://www.w3.org/2000/svg";
  const svg = document.createElementNS(namespace, "svg");
  svg.setAttribute("class", className);
  svg.setAttribute("viewBox", box);
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(namespace, "path")).setAttribute("d", outline);
  return svg;
}
