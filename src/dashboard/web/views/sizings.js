// Asking how many devices a job needs, and the earlier answers.
import { div, h, swap } from "../core/dom.js";
import { optional, whole } from "../core/format.js";
import { watch } from "../core/poll.js";
import { trainingText } from "../explain/layout.js";
import { card, pageHeader, table, twoLines } from "../ui/blocks.js";
import { emptyState, outageNotice } from "../ui/states.js";
import { typedField } from "./job-fields.js";
import { jobForm } from "./job-form.js";
import { createdCell, pollInterval, statusCell } from "./searches.js";

const RECENT_COUNT = 50;

/** @type {import("../ui/blocks.js").Column<Summary>[]} */
const COLUMNS = [
  {
    title: "Model",
    cell: (sizing) =>
      twoLines(
        h("a", { class: "wraps", href: `#/sizings/${sizing.id}`, "data-key": sizing.id }, sizing.model),
        trainingText(sizing.training),
      ),
  },
  { title: "Device", cell: ({ cluster }) => cluster?.device },
  { title: "Status", cell: (sizing) => statusCell("sizings", sizing, Boolean(sizing.min_devices)) },
  { title: "Fewest devices", numeric: true, cell: (sizing) => optional(sizing.min_devices, whole) },
  { title: "Created", numeric: true, cell: createdCell },
];

/** @type {View} */
export async function sizingsView(visit) {
  const recent = div("");
  const outage = outageNotice();
  const [form] = await Promise.all([
    jobForm(visit, {
      kind: "sizings",
      label: "Compare sizes",
      size: typedField("/sizing/max_devices", "Most devices"),
      own: [
        typedField("/sizing/deadline_days", "Deadline (days)", {
          placeholder: "Optional",
          help: "Picks the cheapest size that meets it",
        }),
        typedField("/sizing/price_per_device_hour", "Price per device-hour", {
          placeholder: "Optional",
          help: "In any currency",
        }),
      ],
      defaults: {
        model: "llama-3.1-8b",
        cluster: { device: "h100-sxm-80gb" },
        training: { seq_len: 8192, global_batch: 512, total_tokens: "1T" },
        sizing: { max_devices: 512 },
      },
    }),
    watch(
      "sizings",
      { query: { limit: RECENT_COUNT }, signal: visit.signal },
      {
        onError: outage.onError,
        onChange({ items }) {
          swap(
            recent,
            items.length > 0
              ? table("Sizings", COLUMNS, items, { cards: true })
              : emptyState("h3", "No sizings yet", "They will be listed here."),
          );
          return pollInterval(items);
        },
      },
    ),
  ]);
  return [
    pageHeader("Sizing", "How many devices does a job need? See its throughput, days and cost at every size."),
    div("card", form),
    card({ title: "Recent sizings" }, outage.element, recent),
  ];
}
