// The controls that select devices. Their names in the address are those of the API.

import { h, icon, refill } from "../dom.js";
import { amend, go, linkWith, tagFilter } from "../route.js";
import { SearchBox, filterChip } from "../widgets.js";
import { typedTag } from "./selection.js";

const SILENCES = [
  ["", "Seen at any time"],
  ["5m", "Silent for 5 minutes"],
  ["1h", "Silent for an hour"],
  ["24h", "Silent for a day"],
  ["7d", "Silent for a week"],
];

export class Filters {
  /** @type {string[]} */
  #tags = [];
  #search = new SearchBox("Search devices", (search) => amend({ search }));
  #suggestions = h("datalist", { id: "tag-suggestions" });
  /** @type {HTMLInputElement} */
  #tagInput = h("input", {
    list: this.#suggestions.id,
    placeholder: "Tag, as site:north",
    "aria-label": "Filter by tag",
    title: "A key, a colon or an equals sign, and a value",
    pattern: ".*\\S.*[:=].*\\S.*",
    required: true,
    spellcheck: "false",
    autocapitalize: "off",
    autocomplete: "off",
    input: (event) => isChoice(event) && this.#tagInput.form?.requestSubmit(),
  });
  /** @type {HTMLSelectElement} */
  #silence = h(
    "select",
    { "aria-label": "Last seen", change: () => go({ silent: this.#silence.value }) },
    ...SILENCES.map(([value, label]) => h("option", { value }, label)),
  );
  #chosen = h("div", { class: "chosen-tags" });

  element = h(
    "div",
    { class: "toolbar", role: "search" },
    this.#search.element,
    h(
      "form",
      { class: "field tag-field", submit: (event) => this.#addTag(event) },
      icon("tag"),
      this.#tagInput,
      this.#suggestions,
    ),
    this.#silence,
    this.#chosen,
  );

  /** @param {URLSearchParams} params */
  show(params) {
    this.#tags = params.getAll("tag");
    this.#search.show(params.get("search") ?? "");
    const silent = params.get("silent") ?? "";
    if (![...this.#silence.options].some(({ value }) => value === silent)) {
      this.#silence.append(h("option", { value: silent }, `Silent for ${silent}`));
    }
    this.#silence.value = silent;
    const chips = this.#tags.map((tag) =>
      filterChip(tag, linkWith({ tag: this.#tags.filter((other) => other !== tag) })),
    );
    refill(this.#chosen, ...chips);
  }

  /** Offers the tags of the devices in sight. @param {import("../api.js").Device[]} devices */
  suggest(devices) {
    const tags = new Set(
      devices.flatMap(({ tags }) => Object.entries(tags).map(([name, value]) => tagFilter(name, value))),
    );
    refill(this.#suggestions, ...[...tags].sort().map((value) => h("option", { value })));
  }

  /** A link that also filters by `tag`. @param {string} tag @returns {string} */
  linkTo(tag) {
    return linkWith({ tag: [...new Set([...this.#tags, tag])] });
  }

  /** @param {Event} event */
  #addTag(event) {
    event.preventDefault();
    const { value } = this.#tagInput;
    const isSuggested = [...this.#suggestions.options].some((option) => option.value === value);
    location.hash = this.linkTo(isSuggested ? value : (typedTag(value) ?? value));
    this.#tagInput.value = "";
  }
}

/** Whether a suggestion was picked, as against a letter typed. @param {Event} event @returns {boolean} */
function isChoice(event) {
  return !(event instanceof InputEvent) || event.inputType === "insertReplacementText";
}
