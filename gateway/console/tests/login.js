import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { browserTest, eventually, signIn, texts } from "./browser.js";
import { run, startGateway } from "./gateway.js";
import { cutOff } from "./plots.js";

const rejectsLinks = (page) => () => page.locator(".top nav a", { hasText: "Rejects" }).count();

browserTest("a token opens the console as far as its rights go, until it is revoked or signed out", async (page, t) => {
  const gateway = await startGateway(t, ["--auth", "required"]);
  const create = (kind, scope) => gateway.call("POST", "tokens", { kind, scope });
  await gateway.call("POST", "devices/north-1/points", { temp: 1 });
  await gateway.call("POST", "devices/south-1/points", { temp: 2 });
  const [writer, reader] = [await create("device", "north-1"), await create("read", "north-")];
  const addresses = [];
  page.on("request", (request) => addresses.push(request.url()));

  await page.goto(gateway.url);
  await signIn(page, "wrong");
  await page.getByText("This token is unknown").waitFor();
  await signIn(page, writer.token);
  await page.getByText("This token only writes").waitFor();
  await signIn(page, ` ${reader.token} `);
  await eventually(texts(page, ".values"), ["temp 1"]);
  await eventually(rejectsLinks(page), 0);
  await page.goto(`${gateway.url}/#/rejects`);
  await eventually(texts(page, "main h2"), ["This page needs an admin token"]);
  await page.getByRole("link", { name: "Show the fleet" }).click();

  await gateway.call("DELETE", `tokens/${reader.id}`);
  await signIn(page, gateway.adminToken);
  await eventually(texts(page, ".values"), ["temp 1", "temp 2"]);
  await eventually(rejectsLinks(page), 1);
  const other = await page.context().newPage();
  await other.goto(gateway.url);
  await signIn(other, gateway.adminToken);
  await other.getByRole("button", { name: "Sign out" }).click();
  for (const tab of [other, page]) {
    await tab.getByRole("heading", { name: "Sign in" }).waitFor();
    await eventually(() => tab.evaluate("sessionStorage.length"), 0);
  }
  assert.ok(!addresses.join().includes("slt_"));
});

browserTest(
  "the top bar fits down to the narrowest phone, and Back after a sign-out shows the login",
  async (page, t) => {
    const gateway = await startGateway(t, ["--auth", "required"]);
    await gateway.request("POST", "devices/d/points", "a secret");
    await gateway.call("PUT", "alerts/any", { when: "n>0" });
    await gateway.call("POST", "devices/d/points", { n: 1 });
    await page.goto(`${gateway.url}/#/rejects`);
    await signIn(page, gateway.adminToken);
    await page.locator(".reject").waitFor();
    await page.locator(".rate strong").waitFor();
    await page.locator("[data-firing]").waitFor();
    for (const width of [861, 721, 681, 320]) {
      await page.setViewportSize({ width, height: 600 });
      assert.deepEqual(await cutOff(page, ".top :is(a, button, .rate)"), [], `at ${width} px`);
    }

    // Another document, so that the first goes into the browser's cache.
    await page.goto(`${gateway.url}/?again`);
    await page.getByRole("button", { name: "Sign out" }).click();
    await page.getByRole("heading", { name: "Sign in" }).waitFor();
    await page.evaluate(() => history.back());
    const shown = () => page.evaluate(() => [location.hash, document.querySelector("h1")?.textContent]);
    await eventually(shown, ["#/rejects", "Sign in"]);
  },
);

browserTest(
  "the commands of a first start with tokens and TLS work as printed",
  async (page, t) => {
    const cwd = mkdtempSync(path.join(tmpdir(), "saltline-"));
    t.after(() => rmSync(cwd, { recursive: true }));
    const sh = (script, env) => run("sh", ["-ec", script], { cwd, env });
    const certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    await sh(`${certify} -subj /CN=authority -keyout ca.key -out "Jo's ca.pem"
      ${certify} -subj /CN=gateway -keyout key.pem -out cert.pem -CA "Jo's ca.pem" -CAkey ca.key \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE`);
    const tls = ["--tls-cert", `${cwd}/cert.pem`, "--tls-key", `${cwd}/key.pem`];
    const listeners = ["--https", "127.0.0.1:0", "--mqtts", "127.0.0.1:0"];
    const gateway = await startGateway(t, ["--auth", "required", ...listeners, ...tls]);
    const trusted = { SSL_CERT_FILE: `${cwd}/Jo's ca.pem`, CURL_CA_BUNDLE: `${cwd}/Jo's ca.pem` };

    await page.goto(`https://127.0.0.1:${gateway.ports.https}/`);
    await page.getByText("admin-token").waitFor();
    assert.match(await sh(await page.locator(".login pre").textContent(), trusted), /^slt_/);
    await signIn(page, gateway.adminToken);

    const printed = texts(page, ".command code");
    await page.locator(".welcome").waitFor();
    const forSystem = await printed();
    await page.getByLabel("an authority of your own").fill("Jo's ca.pem");
    const forOwn = await printed();
    assert.ok(forOwn[2].includes(` -p ${gateway.ports.mqtts} `), forOwn[2]);
    await sh(forOwn.join("\n"));
    await sh(forSystem.join("\n"), trusted);
    assert.equal((await gateway.call("GET", "devices/my-sensor/count")).points, 6);
    await eventually(texts(page, ".values"), ["temp 21.5"]);
  },
  { ignoreHTTPSErrors: true },
);
