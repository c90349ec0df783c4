// From what was typed to the devices that are meant.

import * as api from "../api.js";

/** `site:north` or `site = north`, as `tag=` spells it. @param {string} text @returns {string | null} */
export function typedTag(text) {
  const [, name, value] = /^(.+?)\s*(?<!\\)[:=]\s*(.+)$/.exec(text.trim()) ?? [];
  return name ? `${name}:${value}` : null;
}

/**
 * A search that spells a tag which some device has is that tag. Any other is part of an id, which may have a colon too.
 * @param {URLSearchParams} params @param {AbortSignal} signal
 * @returns {Promise<{ query: api.Query, searchedTag: string | null }>}
 */
export async function selectionOf(params, signal) {
  const search = params.get("search")?.trim() ?? "";
  const [tag, tags, silent] = [typedTag(search), params.getAll("tag"), params.get("silent")];
  return tag && (await isInUse({ tag, silent }, signal))
    ? { query: { tag: [...tags, tag], silent }, searchedTag: tag }
    : { query: { tag: tags, silent, search }, searchedTag: null };
}

/** Only `silent` selects a device that never connected. @param {api.Query} query @param {AbortSignal} signal @returns {Promise<boolean>} */
async function isInUse(query, signal) {
  const { devices } = await api.fleet({ ...query, limit: "1" }, signal);
  return devices.length > 0;
}
