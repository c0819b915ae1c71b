// The calibrations, and making a new one.
import { ApiError, call, listAll } from "../core/api.js";
import { h } from "../core/dom.js";
import { ABSENT, moment, whole } from "../core/format.js";
import { navigate } from "../core/router.js";
import { badge, card, pageHeader, table } from "../ui/blocks.js";
import { field, fieldGrid, form, textInput } from "../ui/fields.js";
import { emptyState } from "../ui/states.js";
import { deviceField, typedField } from "./job-fields.js";

/** @type {(calibration: CalibrationState) => HTMLElement} */
function fitBadge({ version, needs_fit: needsFit }) {
  if (needsFit) {
    return badge("warn", "Needs a fit");
  }
  return version > 0 ? badge("good", `Version ${version}`) : badge("plain", "Not fitted");
}

/** @type {import("../ui/blocks.js").Column<CalibrationSummary>[]} */
const COLUMNS = [
  { title: "Name", cell: ({ name }) => h("a", { href: `#/calibrations/${encodeURIComponent(name)}` }, name) },
  { title: "Cluster", cell: (each) => `${each.device}, ${each.devices_per_node} per node` },
  { title: "Fit", cell: fitBadge },
  { title: "Uploads", numeric: true, cell: ({ stored }) => whole(stored.traces) },
  { title: "Samples", numeric: true, cell: ({ stored }) => whole(stored.samples) },
  { title: "Runs", numeric: true, cell: ({ stored }) => whole(stored.runs) },
  { title: "Fitted", numeric: true, cell: (each) => (each.fitted_at ? moment(each.fitted_at) : ABSENT) },
];

/** @type {(devices: DevicePreset[], existing: CalibrationSummary[]) => HTMLElement} */
function creationForm(devices, existing) {
  const name = field("/name", "Name", textInput("my-cluster"));
  const device = deviceField(devices, "/device");
  const perNode = typedField("/devices_per_node", "Devices per node", { placeholder: "The device's usual" });
  const fields = [name, device, perNode];
  async function submit() {
    const text = name.control.value.trim();
    const fault = (!/\w/.test(text) && "is required") || (existing.some((each) => each.name === text) && "is taken");
    if (fault) {
      throw new ApiError(422, fault, [{ pointer: name.pointer, detail: fault }]);
    }
    const path = `calibrations/${encodeURIComponent(text)}`;
    await call("PUT", path, { body: { device: device.read(), devices_per_node: perNode.read() } }).catch((error) => {
      // The name is in the path, so its errors come without a pointer.
      const aboutName = error instanceof ApiError && [400, 404, 409, 422].includes(error.status);
      throw aboutName
        ? new ApiError(
            error.status,
            error.message,
            error.errors.map((note) => ({ ...note, pointer: note.pointer || name.pointer })),
          )
        : error;
    });
    navigate(`#/${path}`);
  }
  return form({ label: "Create", fields: () => fields, submit }, fieldGrid(fields));
}

/** @type {View} */
export async function calibrationsView({ signal }) {
  const [calibrations, devices] = await Promise.all([
    listAll("calibrations", { signal }),
    listAll("devices", { signal }),
  ]);
  return [
    pageHeader(
      "Calibration",
      "Fit the cost model to your own cluster, from benchmark logs, profiler traces and measured runs.",
    ),
    card(
      { title: "Your clusters" },
      calibrations.length > 0
        ? table("Calibrations", COLUMNS, calibrations, { cards: true })
        : emptyState(
            "h3",
            "No calibrations yet",
            "Plans use built-in figures for each device. Create a calibration below, then upload an nccl-tests log or a profiler trace.",
          ),
    ),
    card({ title: "New calibration" }, creationForm(devices, calibrations)),
  ];
}
