import { div } from "../core/dom.js";
import { pageHeader } from "../ui/blocks.js";
import { typedField } from "./job-fields.js";
import { jobForm } from "./job-form.js";

/** @type {View} */
export const newPlanView = async (visit) => [
  pageHeader("New plan", "Say what you train and on what. meshplan finds the fastest layouts that fit and launch."),
  div(
    "card",
    await jobForm(visit, {
      kind: "plans",
      label: "Find the best layouts",
      size: typedField("/cluster/devices", "Number of devices"),
      own: [typedField("/search/top", "Candidates", { placeholder: "5", help: "How many layouts to compare" })],
      defaults: {
        model: "llama-3.1-8b",
        cluster: { device: "h100-sxm-80gb", devices: 64 },
        training: { seq_len: 8192, global_batch: 512 },
      },
    }),
  ),
];
