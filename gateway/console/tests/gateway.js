// Real gateways, each with an empty store.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { promisify } from "node:util";

export const TIMEOUT = Number(process.env.SALTLINE_TEST_TIMEOUT_MS ?? 90_000);
export const PROGRAM = (process.env.SALTLINE_TEST_PROGRAM ??= path.resolve("../../target/debug/saltline"));

/** Gives a program's standard output. It has no variables but PATH and `env`. */
export async function run(program, args, { env, input, cwd } = {}) {
  const PATH = [path.dirname(PROGRAM), process.env.PATH].join(path.delimiter);
  const running = promisify(execFile)(program, args, { env: { PATH, ...env }, cwd, timeout: TIMEOUT });
  running.child.stdin.end(input);
  return (await running).stdout;
}

class Gateway {
  folder = mkdtempSync(path.join(tmpdir(), "saltline-"));
  /** Each listener's port, by its scheme. A restart keeps them. */
  ports = { http: 0, mqtt: 0 };
  log = "";
  #process = null;

  get url() {
    return `http://127.0.0.1:${this.ports.http}`;
  }

  get adminToken() {
    return readFileSync(path.join(this.folder, "data/admin-token"), "utf8").trim();
  }

  /** @param {string[]} args Further arguments of `serve`. By default those of the last start. */
  async start(args = this.args) {
    this.args = args;
    const listeners = ["http", "mqtt"].flatMap((scheme) => [`--${scheme}`, `127.0.0.1:${this.ports[scheme]}`]);
    const options = { env: {}, stdio: ["ignore", "ignore", "pipe"] };
    this.#process = spawn(PROGRAM, ["serve", "--data", path.join(this.folder, "data"), ...listeners, ...args], options);
    this.log = "";
    const ready = await new Promise((resolve, reject) => {
      const fail = () => reject(new Error(`the gateway did not start:\n${this.log}`));
      setTimeout(fail, TIMEOUT).unref();
      this.#process.on("error", reject).on("close", fail);
      this.#process.stderr.on("data", (text) => {
        const line = /ready on .*\n/.exec((this.log += text));
        if (line) resolve(line[0]);
      });
    });
    for (const [, scheme, port] of ready.matchAll(/(\w+):\/\/[\d.]+:(\d+)/g)) this.ports[scheme] = Number(port);
  }

  /** SIGKILL. */
  async stop() {
    if (this.#process?.kill("SIGKILL")) await once(this.#process, "exit");
  }

  pause = () => this.#process.kill("SIGSTOP");
  resume = () => this.#process.kill("SIGCONT");

  /** An admin's request under /api/v1, whatever becomes of it. */
  request(method, target, body) {
    const [headers, signal] = [{ authorization: `Bearer ${this.adminToken}` }, AbortSignal.timeout(TIMEOUT)];
    const text = typeof body === "string" ? body : JSON.stringify(body);
    return fetch(`${this.url}/api/v1/${target}`, { method, headers, body: text, signal });
  }

  /** One that must succeed. */
  async call(method, target, body) {
    const response = await this.request(method, target, body);
    const text = await response.text();
    assert.ok(response.ok, `${method} ${target}: ${text}`);
    return text ? JSON.parse(text) : null;
  }

  /** Ends once the gateway has acknowledged it. */
  publish(topic, input, sender = "sender") {
    const args = ["-h", "127.0.0.1", "-p", this.ports.mqtt, "-q", 1, "-i", sender, "-t", topic, "-s"];
    return run("mosquitto_pub", args.map(String), { input });
  }
}

/** It ends with the test `t`. */
export async function startGateway(t, args = []) {
  const gateway = new Gateway();
  t.after(async () => {
    await gateway.stop();
    rmSync(gateway.folder, { recursive: true });
  });
  await gateway.start(args);
  return gateway;
}
