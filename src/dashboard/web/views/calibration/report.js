// The rest of a calibration: kernels and factors, what to measure next, and the uploads.
import { div, h } from "../../core/dom.js";
import { ABSENT, capitalized, figure, moment, optional, percent, whole, words } from "../../core/format.js";
import { card, table } from "../../ui/blocks.js";
import { copyButton, deleteButton } from "../../ui/buttons.js";
import { skippedText } from "./upload.js";

/** @typedef {{term: string, value: string, samples?: number, held_out_error?: number}} Term */

/** @type {(calibration: Calibration) => Child} */
export function kernelsCard({ gemm = [], attention = [], overlap = [], multipliers = {} }) {
  /** @type {Term[]} */
  const terms = [
    ...gemm.map((model) => ({
      ...model,
      term: `Matrix products, ${words(model.precision)}`,
      value: `up to ${percent(model.peak_efficiency)} of peak`,
    })),
    ...attention.map((model) => ({
      ...model,
      term: `Attention ${model.pass}, head size ${words(model.head_dim)}`,
      value: `up to ${percent(model.peak_efficiency)} of peak`,
    })),
    ...overlap.map((model) => ({
      ...model,
      term: `${model.dimension.toUpperCase()} overlap`,
      value: `${percent(model.hidden_share)} hidden`,
    })),
    ...Object.entries(multipliers)
      .filter(([, factor]) => factor !== 1)
      .map(([name, factor]) => ({ term: `Factor from runs: ${words(name)}`, value: `× ${figure(factor)}` })),
  ];
  return (
    terms.length > 0 &&
    card(
      { title: "Kernels, overlap and factors" },
      table(
        "Fitted terms",
        [
          { title: "Term", cell: (row) => row.term },
          { title: "Fit", numeric: true, cell: (row) => row.value },
          terms.some((row) => row.samples) && {
            title: "Samples",
            numeric: true,
            cell: (row) => optional(row.samples, whole),
          },
          terms.some((row) => row.held_out_error) && {
            title: "Held-out error",
            numeric: true,
            cell: (row) => optional(row.held_out_error, percent),
          },
        ],
        terms,
      ),
    )
  );
}

/** @type {(calibration: Calibration) => Child} */
export function nextStepsCard({ next_steps: steps = [] }) {
  const items = steps.map(({ reason, command }) => {
    const code = h("pre", {}, command);
    return h("li", {}, capitalized(reason), div("command", code, copyButton(code)));
  });
  return (
    items.length > 0 &&
    card({ title: "What to measure next", note: "The most useful first." }, h("ol", { class: "prose steps" }, items))
  );
}

/** @type {(traces: Trace[], remove: (trace: Trace) => Promise<unknown>) => Child} */
export const tracesCard = (traces, remove) =>
  traces.length > 0 &&
  card(
    { title: "Uploads" },
    table(
      "Uploaded traces and logs",
      [
        { title: "Uploaded", cell: (trace) => (trace.created_at ? moment(trace.created_at) : ABSENT) },
        { title: "Format", cell: (trace) => trace.format },
        { title: "Collective ops", numeric: true, cell: (trace) => whole(trace.comm_ops) },
        { title: "Samples", numeric: true, cell: (trace) => whole(trace.samples) },
        { title: "Skipped", cell: (trace) => div("wraps", skippedText(trace) || ABSENT) },
        {
          title: "Action",
          numeric: true,
          cell: (trace) =>
            deleteButton("this upload", "Its samples go with it. Earlier fits stay as they are.", () => remove(trace)),
        },
      ],
      traces,
    ),
  );
