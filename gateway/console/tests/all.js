// The browser tests, in one process so that they share one Chromium. gateway/tests/e2e/console.rs starts the gateways.

import "./fleet.js";
import "./device.js";
import "./commands.js";
import "./charts.js";
import "./text.js";
import "./rejects.js";
import "./login.js";
