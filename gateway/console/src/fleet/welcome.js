// What an empty gateway shows: how to send a first point.

import { apiUrl } from "../api.js";
import { isLoopback, urlFlags, word } from "../command-line.js";
import { fill, h } from "../dom.js";
import { copyButton, emptyState } from "../widgets.js";

/** @typedef {import("../api.js").Status} Status */

const POINT = `'{"temp":21.5}'`;
const ON_ITS_MACHINE = "on the gateway's machine";

/** @param {Status} status @returns {HTMLElement} */
export function welcome(status) {
  if (status.token_kind === "read")
    return emptyState("No devices yet", h("p", {}, "None that this token may read has sent a point."));
  const list = h("div", { class: "command-list" }, ...commands(status, ""));
  /** @type {HTMLInputElement} */
  const authority = h("input", {
    placeholder: "ca.pem",
    spellcheck: "false",
    autocapitalize: "off",
    input: () => fill(list, ...commands(status, authority.value.trim())),
  });
  return h(
    "div",
    { class: "welcome" },
    h("h2", {}, "Send your first point"),
    h("p", {}, "This gateway is running, and has no points yet. Run one of these, and the device appears here."),
    (location.protocol === "https:" || Boolean(mqttListener(status)?.isTls)) &&
      h(
        "label",
        { class: "authority" },
        "If an authority of your own signed the gateway's certificate, its file",
        h("span", { class: "field" }, authority),
      ),
    list,
    h(
      "p",
      {},
      "Sent one already? What could not be stored is under ",
      h("a", { href: "#/rejects" }, "Rejects"),
      ", with its cause.",
    ),
  );
}

/** @param {Status} status @param {string} authority A file, or empty for the system's authorities. @returns {import("../dom.js").Child[]} */
function commands(status, authority) {
  const withToken = (/** @type {string} */ flags) => (status.token_kind ? ` ${flags}` : "");
  const trust = (/** @type {string} */ flag) =>
    authority && location.protocol === "https:" ? ` ${flag} ${word(authority)}` : "";
  const points = word(apiUrl("devices/my-sensor/points"));
  const ownUrl = new URL(`http://${status.http.replace(/^0\.0\.0\.0/, "127.0.0.1").replace("[::]", "[::1]")}`);
  const mqtt = mqttListener(status);
  const mqttTrust = !mqtt?.isTls ? "" : authority ? ` --cafile ${word(authority)}` : " --tls-use-os-certs";
  return [
    status.token_kind &&
      command(
        `First, a token. Run this ${ON_ITS_MACHINE}, as a user who may read its admin-token file`,
        `TOKEN=$(saltline token create --device my-sensor ${urlFlags(ownUrl)})`,
      ),
    command("HTTP", `curl ${points}${trust("--cacert")}${withToken('-H "Authorization: Bearer $TOKEN"')} -d ${POINT}`),
    mqtt &&
      command(
        mqtt.isInReach ? "MQTT" : `MQTT, ${ON_ITS_MACHINE}`,
        `mosquitto_pub -h ${word(mqtt.host)} -p ${mqtt.port}${mqttTrust}${withToken('-u device -P "$TOKEN"')}` +
          ` -q 1 -t devices/my-sensor/telemetry -m ${POINT}`,
      ),
    command(
      "Command line",
      `saltline write my-sensor temp=21.5 ${urlFlags()}${trust("--ca")}${withToken('--token "$TOKEN"')}`,
    ),
  ];
}

/**
 * Preferably one that this computer can reach, and then one that is encrypted if this page is.
 * @param {Status} status @returns {{ host: string, port: string, isTls: boolean, isInReach: boolean } | null}
 */
function mqttListener({ mqtt, mqtts }) {
  const listeners = (location.protocol === "https:" ? [mqtts, mqtt] : [mqtt, mqtts]).flatMap((address) => {
    if (!address) return [];
    const { hostname, port } = new URL(`mqtt://${address}`);
    const isInReach = !isLoopback(hostname) || isLoopback(location.hostname);
    const host = (isInReach ? location.hostname : hostname).replaceAll(/[[\]]/g, "");
    return { host, port, isTls: address === mqtts, isInReach };
  });
  return listeners.find(({ isInReach }) => isInReach) ?? listeners[0] ?? null;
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
