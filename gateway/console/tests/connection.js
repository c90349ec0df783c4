import { browserTest, eventually, texts } from "./browser.js";
import { startGateway } from "./gateway.js";
import { startProxy } from "./proxy.js";

const warning = (page) => page.locator(".warnings").getByText("Not connected");
const filledDots = (page) => () =>
  page.$$eval(
    ".dot",
    (dots) => dots.filter((dot) => getComputedStyle(dot).backgroundColor !== "rgba(0, 0, 0, 0)").length,
  );

browserTest("a paused gateway leaves no green dot and no rate, and the fleet follows it again", async (page, t) => {
  const gateway = await startGateway(t);
  await gateway.call("POST", "devices/pump/points", { n: 1 });
  await page.goto(gateway.url);
  await eventually(filledDots(page), 1);

  gateway.pause();
  await warning(page).waitFor();
  await eventually(filledDots(page), 0);
  await page.locator(".rate").waitFor({ state: "hidden" });

  gateway.resume();
  await gateway.call("POST", "devices/pump/points", { n: 2 });
  await eventually(texts(page, ".values"), ["n 2"]);
  await warning(page).waitFor({ state: "detached" });
  await eventually(filledDots(page), 1);
  await page.locator(".rate strong").waitFor();
});

browserTest("a proxy that holds back only the stream is noticed, and no point is missed", async (page, t) => {
  const gateway = await startGateway(t, ["--auth", "open"]);
  const proxy = await startProxy(t, [gateway.url]);
  const live = page.locator(".following", { hasText: "Live" });
  await gateway.call("POST", "devices/pump/points", { n: 1 });
  await page.goto(`${proxy.url}/#/devices/pump?view=table`);
  await live.waitFor();

  proxy.stall(/live/);
  await gateway.call("POST", "devices/pump/points", { n: 2 });
  await page.getByText("Live points do not get through").waitFor();
  await live.waitFor({ state: "hidden" });

  proxy.release();
  await live.waitFor();
  await eventually(texts(page, ".points .value"), ["2", "1"]);
  await warning(page).waitFor({ state: "detached" });
});

browserTest("silence is said within 15 s by the page's clock", async (page, t) => {
  const gateway = await startGateway(t, ["--auth", "open"]);
  const proxy = await startProxy(t, [gateway.url]);
  await page.clock.install();
  await page.clock.pauseAt(Date.now() + 3_600_000);
  await page.goto(`${proxy.url}/`);
  await page.locator(".welcome").waitFor();
  proxy.stall(/api/);
  await page.clock.runFor(15_000);
  await warning(page).waitFor();
});

browserTest(
  "a proxy without its gateway is no connection, and a screen that failed loads by itself",
  async (page, t) => {
    const gateway = await startGateway(t, ["--auth", "open"]);
    await gateway.publish("nowhere", "1");
    await page.goto(`${(await startProxy(t, [gateway.url])).url}/`);
    await page.locator(".welcome").waitFor();

    await gateway.stop();
    await page.locator(".warnings").getByText("a proxy answered 502").waitFor();
    await page.locator(".top").getByRole("link", { name: "Rejects" }).click();
    await page.locator("main").getByText("The gateway cannot be reached").waitFor();
    await page.locator(".loading").waitFor({ state: "hidden" });
    await gateway.start();
    await eventually(texts(page, ".reject .topic"), ["nowhere"]);
  },
);
