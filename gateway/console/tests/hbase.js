// What depends on the engine. `all.js` runs it only by name, with a new table's address in SALTLINE_TEST_ENGINE.

import { browserTest, eventually, signIn, texts } from "./browser.js";
import { startGateway } from "./gateway.js";
import { startProxy } from "./proxy.js";

browserTest(
  "two gateways on one table, behind a load balancer, are one console, also when one is lost",
  async (page, t) => {
    const args = ["--auth", "required", "--engine", process.env.SALTLINE_TEST_ENGINE];
    const gateways = [await startGateway(t, args), await startGateway(t, args)];
    const [one, other] = gateways;
    const proxy = await startProxy(t, [one.url, other.url]);
    const cells = texts(page, ".points .value");
    for (const [n, gateway] of gateways.entries()) {
      await gateway.call("POST", `devices/pump-${n}/points`, { n });
      await gateway.request("POST", "devices/d/points", `reject ${n}`);
    }

    await page.goto(`${proxy.url}/#/rejects?code=invalid_json`);
    await signIn(page, one.adminToken);
    await page.getByRole("button", { name: "Dismiss all 2" }).click();
    await page.getByRole("dialog").getByRole("button", { name: "Dismiss" }).click();
    await page.getByRole("heading", { name: "No rejects", exact: true }).waitFor();

    await page.getByRole("link", { name: "Fleet" }).click();
    await eventually(texts(page, ".values"), ["n 0", "n 1"]);
    await page.getByRole("link", { name: "pump-0" }).click();
    await page.getByRole("link", { name: "Table" }).click();
    await eventually(cells, ["0"]);
    // The stream is on one of them, and must bring the points of both.
    await one.call("POST", "devices/pump-0/points", { n: 1 });
    await eventually(cells, ["1", "0"]);
    await other.call("POST", "devices/pump-0/points", { n: 2 });
    await eventually(cells, ["2", "1", "0"]);

    const [lost, left] = proxy.serving(/live/) === one.url ? gateways : [other, one];
    await lost.stop();
    await left.call("POST", "devices/pump-0/points", { n: 3 });
    await eventually(cells, ["3", "2", "1", "0"]);
    await page.locator(".following", { hasText: "Live" }).waitFor();
    await eventually(texts(page, ".warnings"), [""]);
  },
);
