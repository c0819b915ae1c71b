// Polling, cancelling, tokens, outages and users' text.
import assert from "node:assert/strict";
import { test } from "node:test";
import { JOB, button, field, link, openPage, see, startService } from "./harness.js";

test("the list polls by ETag, filters, and outlasts an outage", async (t) => {
  const service = await startService(t);
  await service.plan({ ...JOB, labels: ["team=vision"] });
  const page = await openPage(t, service, "");
  await link(page, "llama-3.1-8b").focus();
  await page.waitForResponse((reply) => reply.url().includes("/v1/plans") && reply.status() === 304);

  await page.context().setOffline(true);
  await see(page, "The service cannot be reached");
  await service.plan({ ...JOB, model: "qwen3-4b" });
  await page.context().setOffline(false);
  await link(page, "qwen3-4b").waitFor();
  assert.equal(await page.locator(":focus").innerText(), "llama-3.1-8b");
  await page.getByText("cannot be reached").waitFor({ state: "detached" });

  await field(page, "Label").fill("team=vision");
  await link(page, "qwen3-4b").waitFor({ state: "detached" });
  await field(page, "Status").selectOption("failed");
  await page.reload();
  await see(page, "No plan matches");
});

test("a waiting plan can be cancelled, and then deleted", async (t) => {
  const service = await startService(t, { flags: ["--workers", "1"] });
  const page = await openPage(t, service, "");
  await see(page, "No plans yet");
  // Heavy work, to keep the one worker from the plan.
  for (let i = 1; i <= 100; i++) {
    const training = { framework: "generic", seq_len: 4096, global_batch: 7680 * i };
    await service.api("POST", "sizings?wait=0", {
      model: "deepseek-v3",
      cluster: { device: "h100-sxm-80gb" },
      training,
      sizing: { max_devices: 8192 },
    });
  }
  const { id } = await service.api("POST", "plans?wait=0", JOB);
  await button(page, "Cancel").click();
  await page.getByRole("cell", { name: "Cancelled" }).waitFor();
  assert.equal((await service.api("GET", `plans/${id}`)).status, "cancelled");

  await link(page, "llama-3.1-8b").click();
  await button(page, "Search again").click();
  await page.getByRole("progressbar", { name: "Search progress" }).waitFor();
  await button(page, "Cancel").click();
  await button(page, "Delete").click();
  await button(page.getByRole("dialog"), "Delete").click();
  await see(page, "No plans yet");
});

test("it asks for a token, and for a better one when the scope is too small", async (t) => {
  const service = await startService(t, { tokens: "read reader-0123456789abcdef\nplan planner-0123456789abcdef\n" });
  const page = await openPage(t, service, "#/new");
  const give = async (token) => {
    await field(page, "Token").fill(token);
    await page.keyboard.press("Enter");
  };
  await button(page.getByRole("dialog"), "Cancel").click();
  await see(page, "A token is needed");
  await button(page, "Try again").click();
  await give("wrong");
  await page.getByRole("dialog").getByRole("alert").waitFor();
  await give("reader-0123456789abcdef");
  await button(page, "Find the best layouts").click();
  await see(page.getByRole("dialog").getByRole("alert"), /plan/);
  await give("planner-0123456789abcdef");
  await page.getByRole("group", { name: "Exported text" }).waitFor();
  await button(page, "Forget token").click();
  await field(page, "Token").waitFor();
});

test("users' text stays text", async (t) => {
  const service = await startService(t);
  const markup = "<b id=injected>bold</b>";
  const plan = await service.plan({ ...JOB, model: { base: JOB.model, layers: 4, name: markup }, labels: [markup] });
  const page = await openPage(t, service, `#/plans/${plan.id}`);
  await see(page.getByRole("main"), markup);
  assert.equal(await page.locator("#injected").count(), 0);
  await link(page, "Plans").click();
  await see(page.getByRole("table"), markup);
  assert.equal(await page.locator("#injected").count(), 0);
});

test("wrong addresses say so", async (t) => {
  const page = await openPage(t, await startService(t), "#/nowhere");
  await see(page, "There is no such page");
  await page.evaluate(() => (location.hash = `#/plans/${"0".repeat(32)}`));
  await page.getByRole("heading", { name: "Not found" }).waitFor();
});
