import assert from "node:assert/strict";
import { browserTest, eventually, signIn, texts } from "./browser.js";
import { startGateway } from "./gateway.js";
import { startProxy } from "./proxy.js";

const PANELS = ["tiles", "chart"].map((kind) => ({ kind, metric: "temp", prefix: "f-" }));

async function gatewayWithBoard(t) {
  const gateway = await startGateway(t, ["--auth", "required"]);
  await gateway.call("POST", "devices/f-1/points", { temp: -20 });
  await gateway.call("PUT", "boards/cold", { panels: PANELS });
  return gateway;
}

const state = (page) => texts(page, ".summary, .tile strong");
const greenDots = (page) => page.locator(".panel:not(.outdated) .dot.fresh, .summary .dot.fresh").count();

browserTest("a wall's bookmark lasts through a restart, and says when its token is revoked", async (page, t) => {
  const gateway = await gatewayWithBoard(t);
  await page.goto(`${gateway.url}/#/boards/cold`);
  await signIn(page, gateway.adminToken);
  await page.getByRole("button", { name: "Wall screen" }).click();
  await page.getByRole("button", { name: "Make the link" }).click();
  const link = await page.getByLabel("Link", { exact: true }).inputValue();
  await page.goto(`${gateway.url}/#/wall/cold?token=${gateway.adminToken}`);
  await page.getByText("Use a read token").waitFor();

  // A new tab is not signed in.
  const wall = await page.context().newPage();
  await page.close();
  const addresses = [];
  wall.on("request", (request) => request.isNavigationRequest() || addresses.push(request.url()));
  await wall.goto(link);
  await eventually(state(wall), ["Live", "-20"]);
  await gateway.stop();
  await eventually(state(wall), ["Out of date", "-20"]);
  await eventually(() => greenDots(wall), 0);
  await wall.getByText("Not connected").waitFor();

  await gateway.start();
  await gateway.call("POST", "devices/f-1/points", { temp: -19 });
  await gateway.call("PUT", "boards/cold", { panels: PANELS.map((panel) => ({ ...panel, unit: "°C" })) });
  await eventually(state(wall), ["Live", "-19 °C"]);

  const token = (await gateway.call("GET", "tokens")).tokens.find(({ name }) => name === "wall: cold");
  assert.equal(token.kind, "read");
  await gateway.call("DELETE", `tokens/${token.id}`);
  await wall.getByText("was revoked").waitFor();
  assert.deepEqual(await state(wall)(), [""]);
  await wall.reload();
  await wall.getByText("was revoked").waitFor();
  assert.ok(!addresses.join().includes("slt_"));
});

browserTest("a wall is out of date while only its values are held up, and notices a silent device", async (page, t) => {
  const gateway = await gatewayWithBoard(t);
  const proxy = await startProxy(t, [gateway.url]);
  const { token } = await gateway.call("POST", "tokens", { kind: "read" });
  await page.goto(`${proxy.url}/#/wall/cold?token=${token}`);
  await eventually(state(page), ["Live", "-20"]);
  proxy.stall(/latest/);
  await eventually(proxy.isHolding, true);
  // In place of a wait.
  await page.evaluate("{ const now = performance.now.bind(performance); performance.now = () => now() + 15_000; }");
  await eventually(state(page), ["Out of date", "-20"]);
  await eventually(() => greenDots(page), 0);
  proxy.release();
  await eventually(state(page), ["Live", "-20"]);

  await gateway.call("PUT", "boards/cold", { panels: [{ ...PANELS[0], silent: "1s" }] });
  await eventually(state(page), ["1 device silent", "-20"]);
});

browserTest(
  "a wall piles up no elements or listeners over updates, boards and restarts",
  async (page, t) => {
    const gateway = await gatewayWithBoard(t);
    const { token } = await gateway.call("POST", "tokens", { kind: "read" });
    await page.goto(`${gateway.url}/#/wall/cold?token=${token}`);
    const devtools = await page.context().newCDPSession(page);

    // The event makes it ask at once. Unlike a locator, this leaves no handle that would keep an element.
    const textOf = (selector) => () =>
      page.evaluate((selector) => {
        document.dispatchEvent(new Event("visibilitychange"));
        return document.querySelector(selector)?.textContent;
      }, selector);

    async function liveThrough(rounds) {
      await gateway.stop();
      await eventually(textOf(".summary"), "Out of date");
      await gateway.start();
      for (let temp = 0; temp < rounds; temp++) {
        await gateway.call("POST", "devices/f-1/points", { temp });
        await gateway.call("PUT", "boards/cold", { panels: PANELS.map((panel) => ({ ...panel, unit: `u${temp}` })) });
        await eventually(textOf(".compare-legend b"), `${temp} u${temp}`);
      }
    }
    async function count() {
      await devtools.send("HeapProfiler.collectGarbage");
      return devtools.send("Memory.getDOMCounters");
    }
    await eventually(textOf(".summary"), "Live");
    await liveThrough(5);
    const before = await count();
    await liveThrough(25);
    // The browser may keep one old board, of some 50 nodes and 10 listeners. Requests that are under way have listeners too.
    await eventually(async () => {
      const { nodes, jsEventListeners } = await count();
      assert.ok(nodes < before.nodes + 75, `${before.nodes} nodes became ${nodes}`);
      assert.ok(
        jsEventListeners < before.jsEventListeners + 15,
        `${before.jsEventListeners} listeners became ${jsEventListeners}`,
      );
    }, undefined);
  },
  { chromiumFor: "counting them" },
);
