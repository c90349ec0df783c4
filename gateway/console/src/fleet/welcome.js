// What an empty gateway shows: how to send a first point.

import { apiUrl } from "../api.js";
import { h } from "../dom.js";
import { copyButton, emptyState } from "../widgets.js";

const POINT = `'{"temp":21.5}'`;

/** @param {import("../api.js").Status} status @returns {HTMLElement} */
export function welcome({ mqtt, token_kind }) {
  if (token_kind === "read")
    return emptyState("No devices yet", h("p", {}, "None that this token may read has sent a point."));
  const [header, login, flag] = token_kind
    ? [' -H "Authorization: Bearer $TOKEN"', ' -u device -P "$TOKEN"', ' --token "$TOKEN"']
    : ["", "", ""];
  const port = mqtt?.split(":").at(-1);
  const host = location.hostname.replaceAll(/[[\]]/g, "");
  return h(
    "div",
    { class: "welcome" },
    h("h2", {}, "Send your first point"),
    h("p", {}, "This gateway is running, and has no devices yet. Run one of these, and the device appears here."),
    token_kind && command("First, a token", "TOKEN=$(saltline token create --device my-sensor)"),
    command("HTTP", `curl ${apiUrl("devices/my-sensor/points")}${header} -d ${POINT}`),
    port
      ? command("MQTT", `mosquitto_pub -h ${host} -p ${port}${login} -t devices/my-sensor/telemetry -m ${POINT}`)
      : null,
    command("Command line", `saltline write my-sensor temp=21.5 --url ${apiUrl("../..")}${flag}`),
    h(
      "p",
      {},
      "Sent one already? What could not be stored is under ",
      h("a", { href: "#/rejects" }, "Rejects"),
      ", with its cause.",
    ),
  );
}

/** @param {string} label @param {string} text @returns {HTMLElement} */
function command(label, text) {
  return h(
    "div",
    { class: "command" },
    h("span", {}, label),
    h("code", {}, text),
    copyButton("copy", "Copy", () => text),
  );
}
