// Runs the test files that are named, or else these. gateway/tests/e2e/console.rs calls it.

import { runFiles } from "./browser.js";

const FILES = [
  "connection.js",
  "fleet.js",
  "device.js",
  "commands.js",
  "messages.js",
  "charts.js",
  "held.js",
  "phone.js",
  "text.js",
  "rejects.js",
  "login.js",
  "boards.js",
  "wall.js",
  "alerts.js",
];

await runFiles(process.argv.length > 2 ? process.argv.slice(2) : FILES);
