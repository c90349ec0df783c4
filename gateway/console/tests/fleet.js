import assert from "node:assert/strict";
import { browserTest, eventually, hasFocus, shared, tag, texts, write } from "./browser.js";
import { run, startGateway } from "./gateway.js";

const ids = (page) => texts(page, "tbody th");
const count = (page) => texts(page, ".heading > .muted");

browserTest("an empty gateway shows a command, and running it brings the first device", async (page, t) => {
  await page.goto(`${(await startGateway(t)).url}/#/rejects`);
  await page.getByRole("heading", { name: "No rejects" }).waitFor();
  await page.getByRole("link", { name: "Fleet" }).click();
  const command = await page.locator("code", { hasText: "curl" }).textContent();
  await page.locator(".rate strong").waitFor();
  await run("sh", ["-c", command]);
  await page.locator(".rate strong", { hasText: /[1-9]/ }).waitFor();
  await eventually(texts(page, ".values"), ["temp 21.5"]);
});

browserTest("the fleet is searched, filtered by tag, paged and kept up to date", async (page) => {
  const valves = Array.from({ length: 60 }, (_, index) => `valve-${index + 10}`);
  await Promise.all(valves.map((id) => write(id, { open: true })));
  await tag("valve-11", { site: "north", "a:b": "c" });
  await tag("valve-65", { site: "north" });

  await page.goto("/");
  await page.getByRole("searchbox").fill("VALVE");
  await page.waitForURL(/search=VALVE/);
  await eventually(ids(page), valves.slice(0, 50));
  await page.getByRole("button", { name: "Next" }).click();
  await eventually(ids(page), valves.slice(50));
  await page.getByRole("link", { name: "site north" }).click();
  await eventually(ids(page), ["valve-11", "valve-65"]);
  await page.getByRole("link", { name: "a:b c" }).click();
  await eventually(ids(page), ["valve-11"]);

  await page.reload();
  await eventually(texts(page, ".values"), ["open true"]);
  await write("valve-11", { open: false });
  await eventually(texts(page, ".values"), ["open false"]);
  await page.getByLabel("Last seen").selectOption("24h");
  await page.getByRole("heading", { name: "No device matches" }).waitFor();
});

browserTest("the keyboard leads from the fleet to a device, and keeps its place through updates", async (page) => {
  const focused = () => page.evaluate(() => document.activeElement.textContent);
  for (const id of ["key-1", "key-2"]) await Promise.all([write(id, { n: 1 }), tag(id, { kind: "key" })]);
  await page.goto("/");
  await page.getByRole("searchbox").waitFor();
  await page.keyboard.press("/");
  await page.keyboard.press("Tab");
  await page.keyboard.type("kind:key\n");
  await eventually(ids(page), ["key-1", "key-2"]);
  for (const key of ["Tab", "Tab", "Tab", "ArrowDown"]) await page.keyboard.press(key);
  await eventually(focused, "key-2");

  await write("key-2", { n: 2 });
  await eventually(texts(page, ".values"), ["n 1", "n 2"]);
  await page.keyboard.press("Enter");
  await eventually(texts(page, "h1"), ["key-2"]);
  await eventually(hasFocus(page, "h1"), true);
});

browserTest("a page has a total, is kept through Back, and gives way when it empties", async (page, t) => {
  const gateway = await startGateway(t);
  const meters = Array.from({ length: 152 }, (_, index) => `meter-${index + 100}`);
  await fetch(`${gateway.url}/write`, { method: "POST", body: meters.map((id) => `m,device=${id} n=1`).join("\n") });
  await page.goto(gateway.url);
  for (const span of ["1 to 50", "51 to 100", "101 to 150"]) {
    await eventually(count(page), [`${span} of 152 devices`]);
    await page.getByRole("button", { name: "Next" }).click();
  }
  await page.getByRole("link", { name: "meter-251" }).click();
  await page.getByRole("heading", { name: "meter-251" }).waitFor();
  await page.evaluate(() => history.back());
  await eventually(count(page), ["151 to 152 of 152 devices"]);
  await eventually(texts(page, ".pager > span"), ["Page 4"]);

  for (const id of meters.slice(150)) await gateway.call("DELETE", `devices/${id}/points?from=0`);
  await eventually(count(page), ["101 to 150 of 150 devices"]);
  await eventually(ids(page), meters.slice(100, 150));
  await page.getByRole("searchbox").fill("meter");
  await eventually(count(page), ["1 to 50 of 150 devices"]);
});

browserTest("a device that never connected is listed as such among the silent", async (page) => {
  await tag("spare-1", { shelf: "top" });
  await page.goto("/#/?search=shelf=top&silent=24h");
  await eventually(texts(page, ".seen"), ["Never seen"]);
  await page.getByRole("link", { name: "spare-1" }).click();
  await page.getByRole("heading", { name: "This device has no points" }).waitFor();
  await write("spare-1", { n: 1 });
  await eventually(texts(page, ".readout strong"), ["1"]);
  await page.getByText("Last seen").waitFor();
});

browserTest("a search may have stray spaces, or be a tag in either spelling", async (page) => {
  for (const id of ["gate-1", "gate-2", "a4:cf:12"]) await write(id, { n: 1 });
  await tag("gate-1", { yard: "east" });
  await tag("gate-2", { yard: "west", url: "http://gate/?a=b" });
  await page.goto("/");
  const searches = {
    " gate- ": ["gate-1", "gate-2"],
    "yard=east": ["gate-1"],
    "cf:12": ["a4:cf:12"],
    "url=http://gate/?a=b": ["gate-2"],
    "yard=south": [],
    "yard: west ": ["gate-2"],
  };
  for (const [text, found] of Object.entries(searches)) {
    await page.getByRole("searchbox").fill(text);
    await eventually(ids(page), found);
    assert.equal(await page.getByRole("searchbox").inputValue(), text);
  }
  await eventually(count(page), ["1 device with the tag yard:west"]);

  await page.getByRole("searchbox").fill("");
  await page.getByLabel("Filter by tag").fill(" yard = east ");
  await page.keyboard.press("Enter");
  await eventually(ids(page), ["gate-1"]);
});

browserTest(
  "every screen fits a phone, however long its names",
  async (page) => {
    const id = "w".repeat(200);
    await write(id, { [id]: 1.5, note: id });
    await tag(id, { [id]: id });
    await shared.publish(id, id);
    const name = id.slice(0, 64);
    const panels = ["tiles", "chart"].map((kind) => ({ kind, metric: id, device: [id] }));
    await shared.call("PUT", `boards/${name}`, { panels });
    await shared.call("PUT", `alerts/${name}`, { when: `${id}>1`, device: [id] });
    const screens = {
      [`/?search=ww&tag=${id}:${id}`]: ".values",
      [`/devices/${id}`]: ".chart",
      [`/devices/${id}?view=table`]: ".points",
      "/rejects": ".reject",
      "/alerts": ".incidents",
      [`/boards/${name}`]: ".compare-legend a",
      "/boards": ".board-list",
    };
    for (const [address, content] of Object.entries(screens)) {
      await page.goto(`/#${address}`);
      await page.locator(content).first().waitFor();
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), address);
    }
  },
  { viewport: { width: 320, height: 700 } },
);

browserTest(
  "the theme is the system's until it is switched",
  async (page) => {
    await page.goto("/");
    const background = () => page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor);
    await eventually(background, "rgb(14, 19, 22)");
    await page.getByLabel("Switch between light and dark").click();
    await eventually(background, "rgb(245, 247, 248)");
    await page.reload();
    await eventually(background, "rgb(245, 247, 248)");
    for (const colorScheme of ["light", "dark"]) await page.emulateMedia({ colorScheme });
    await eventually(background, "rgb(245, 247, 248)");
  },
  { colorScheme: "dark", chromiumFor: "a dark system" },
);

browserTest("an open loss is shown on every screen until it is accepted", async (page) => {
  await page.route("**/api/v1/status*", async (route) => {
    await route.fulfill({ json: { ...(await (await route.fetch()).json()), losses: 1 } });
  });
  const warning = page.getByRole("alert").filter({ hasText: "Damage has cost this store points" });
  for (const screen of ["/#/", "/#/rejects"]) {
    await page.goto(screen);
    await warning.waitFor();
  }
  await page.unrouteAll({ behavior: "wait" });
  await warning.waitFor({ state: "detached" });
});
