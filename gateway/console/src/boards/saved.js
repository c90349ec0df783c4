// A board as the store has it, which someone else may change at any time.

import * as api from "../api.js";
import { TimeRange } from "../device/range.js";
import { DAY } from "../time.js";

/** @param {string} name @returns {string} */
export const boardLink = (name) => `#/boards/${encodeURIComponent(name)}`;

/** That of the address, or else the board's own. @param {api.Board} board @param {URLSearchParams} params @returns {TimeRange} */
export function rangeOf({ last }, params) {
  const hasOwn = ["last", "from", "to"].some((name) => params.has(name));
  return new TimeRange(hasOwn || !last ? params : new URLSearchParams({ last }));
}

/** As a board's `last`. @param {TimeRange} range @returns {string | undefined} */
export function lastOf({ fixed, last, span }) {
  if (fixed) return undefined;
  return /^\d+[smhd]$/.test(last) ? last : `${Math.round((span.to - span.from) / DAY)}d`;
}

/**
 * Reads it again first, so that a colleague's change is kept.
 * @param {string} name @param {(board: api.Board) => void} change
 * @param {api.Board} [fresh] What to start from if there is no such board.
 */
export async function changeBoard(name, change, fresh) {
  const board = await api.board(name, null).catch((error) => {
    if (error.status === 404 && fresh) return fresh;
    throw error;
  });
  change(board);
  await api.saveBoard(board);
}

/**
 * Gives a task that reads the board, and tells `onChange` when it differs. Null is one that is gone, or not allowed.
 * @param {string} name @param {AbortSignal} signal @param {(board: api.Board | null) => void} onChange
 * @returns {() => Promise<void>}
 */
export function boardReader(name, signal, onChange) {
  let known = "";
  /** @param {api.Board | null} board */
  const note = (board) => {
    const before = known;
    known = JSON.stringify(board);
    if (known !== before && !signal.aborted) onChange(board);
  };
  return () =>
    api.board(name, signal).then(note, (error) => {
      if ([401, 403, 404].includes(error.status)) note(null);
      throw error;
    });
}
