import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { button, dropFile, errorAt, field, idInUrl, link, openPage, section, see, startService } from "./harness.js";
import { RUNS, SAMPLES } from "./measurements.js";

test("an upload ends as a calibrated plan, which a new fit makes stale", async (t) => {
  const service = await startService(t);
  const page = await openPage(t, service, "#/calibrations");
  await see(page, "No calibrations yet");
  await field(page, "Name").fill("not a name");
  await field(page, "Device").selectOption("h100-sxm-80gb");
  await button(page, "Create").click();
  assert.notEqual(await errorAt(page, "Name"), "");
  await field(page, "Name").fill("lab");
  await button(page, "Create").click();

  await dropFile(page, "Drop traces and logs", "holiday.txt", "no trace at all");
  await see(page, "Not added.");
  await page
    .getByLabel("Drop traces and logs")
    .setInputFiles({ name: "links.json", mimeType: "application/json", buffer: Buffer.from(JSON.stringify(SAMPLES)) });
  await see(page, `${SAMPLES.length} samples.`);
  assert.equal(await page.getByRole("progressbar", { name: "Upload of links.json" }).getAttribute("value"), "1");
  await button(page, "Fit now").click();
  await see(page, "version 1");
  const chart = page.getByRole("img", { name: "Time of all_gather inside a node" });
  await chart.waitFor();
  assert.equal(await chart.locator(".dot").count(), 11);
  await see(section(page, "What to measure next"), /alltoall|sendrecv|profil/);

  await link(page, "Plan with it").click();
  await field(page, "Number of devices").fill("16");
  await button(page, "Find the best layouts").click();
  await link(page, "lab@1").waitFor();
  const id = idInUrl(page);
  assert.equal((await service.api("GET", `plans/${id}`)).calibration.name, "lab");

  await link(page, "lab@1").click();
  await dropFile(page, "Drop measured runs", "runs.jsonl", RUNS.map((run) => JSON.stringify(run)).join("\n"));
  await page.getByRole("img", { name: "Predicted against measured step time" }).waitFor();
  await button(page, "Fit now").click();
  await see(page, "version 2");
  await page.goBack();
  await button(page, "Open the latest").click();
  await link(page, "lab@2").waitFor();
  assert.notEqual(idInUrl(page), id);
});

test("a log that does not name its group can be sent again with one", async (t) => {
  const service = await startService(t);
  await service.api("PUT", "calibrations/lab", { device: "h100-sxm-80gb" });
  const page = await openPage(t, service, "#/calibrations/lab");
  const rows = readFileSync("tests/fixtures/benchmark_log/nccl_2025.log", "utf8").replace(/^#.*\n/gm, "");
  await dropFile(page, "Drop traces and logs", "rows.log", rows);
  await field(page, "Collective").selectOption("all_reduce");
  await field(page, "Ranks").fill("16");
  await field(page, "Nodes").fill("2");
  await button(page, "Try again").click();
  await see(page, "16 ranks on 2 nodes: not fitted");
});
