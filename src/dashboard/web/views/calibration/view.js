// One calibration: uploading, fitting, and what the fit says.
import { call, listAll } from "../../core/api.js";
import { div, h, swap } from "../../core/dom.js";
import { counted, moment } from "../../core/format.js";
import { navigate } from "../../core/router.js";
import { deviceName } from "../../explain/layout.js";
import { pageHeader } from "../../ui/blocks.js";
import { actionButton, deleteButton, downloadButton } from "../../ui/buttons.js";
import { banner, notesBanner } from "../../ui/states.js";
import { linksCard } from "./links.js";
import { kernelsCard, nextStepsCard, tracesCard } from "./report.js";
import { runsCard } from "./runs.js";
import { uploadCard } from "./upload.js";

const MOST_SAMPLES = 5000;

/** @type {(calibration: Calibration, path: string) => HTMLElement} */
function header({ name, cluster, version, fitted_at: fittedAt, stored, read_only: readOnly }, path) {
  const facts = [
    `${deviceName(cluster.device)}, ${cluster.devices_per_node} per node`,
    version > 0 ? `version ${version}${fittedAt ? `, fitted ${moment(fittedAt)}` : ""}` : "not fitted",
    readOnly ? "read-only" : `${counted(stored.samples, "sample")} · ${counted(stored.runs, "run")}`,
  ];
  const actions = [
    version > 0 &&
      h("a", { class: "button primary", href: `#/new?calibration=${encodeURIComponent(name)}` }, "Plan with it"),
    version > 0 &&
      downloadButton("Export", `${name}.json`, async () =>
        JSON.stringify(await call("GET", `${path}/export`), null, 2),
      ),
    !readOnly &&
      deleteButton(name, "Its uploads, runs and fits go with it. This cannot be undone.", () =>
        call("DELETE", path).then(() => navigate("#/calibrations")),
      ),
  ];
  return pageHeader(name, facts.join(" · "), actions, ["Calibration", "#/calibrations"]);
}

/** @type {View} */
export async function calibrationView({ id, signal }) {
  const path = `calibrations/${id}`;
  const [top, report] = [div("stack"), div("stack")];
  const fitButton = actionButton("Fit now", () => call("POST", `${path}/fit`).then(refresh), { class: "primary" });

  async function refresh() {
    /** @type {Calibration} */
    const calibration = await call("GET", path, { signal });
    const { stored, version } = calibration;
    const [samples, traces, comparison] = await Promise.all([
      stored.samples > 0 ? listAll(`${path}/samples`, { query: { kind: "collective" }, signal }, MOST_SAMPLES) : [],
      stored.traces > 0 ? listAll(`${path}/traces`, { signal }) : [],
      stored.runs > 0 ? call("GET", `${path}/comparison`, { signal }) : null,
    ]);
    swap(top, header(calibration, path));
    swap(
      report,
      calibration.needs_fit &&
        banner(
          "info",
          version > 0 ? "The measurements have changed since this fit." : "Fit these measurements to plan with them.",
          fitButton,
        ),
      notesBanner("warn", calibration.warnings),
      linksCard(calibration, samples, samples.length >= MOST_SAMPLES),
      runsCard(calibration, comparison),
      kernelsCard(calibration),
      nextStepsCard(calibration),
      tracesCard(traces, (trace) => call("DELETE", `${path}/traces/${trace.id}`).then(refresh)),
    );
    return calibration;
  }

  const { read_only: readOnly } = await refresh();
  return [top, !readOnly && uploadCard(path, refresh), report];
}
