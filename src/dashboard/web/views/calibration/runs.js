// Predicted against measured runs.
import { legend } from "../../charts/bars.js";
import { xyChart } from "../../charts/xy.js";
import { div } from "../../core/dom.js";
import { ABSENT, figure, optional, percent, signed, stepTime, whole } from "../../core/format.js";
import { layoutText } from "../../explain/layout.js";
import { card, stat, stats, table, twoLines } from "../../ui/blocks.js";
import { emptyState } from "../../ui/states.js";

const MOST_ROWS = 200;

/** @type {(runs: ComparedRun[], model: "predicted" | "built_in") => import("../../charts/xy.js").Point[]} */
const pointsOf = (runs, model) =>
  runs.flatMap((run) => {
    const [x, y] = [run.measured.step_time_s, run[model]?.step_time_s];
    return x && y ? [{ x, y, tip: `${run.id}\n${stepTime(x)} measured, ${stepTime(y)} predicted` }] : [];
  });

/** @type {(comparison: Comparison) => Child} */
function scatter({ runs, built_in_summary: builtIn }) {
  const [predicted, before] = [pointsOf(runs, "predicted"), pointsOf(runs, "built_in")];
  const times = [...predicted, ...before].flatMap(({ x, y }) => [x, y]).sort((a, b) => a - b);
  const diagonal = [times[0], times[times.length - 1]].map((time) => ({ x: time, y: time }));
  return (
    predicted.length > 0 &&
    div(
      "stack",
      xyChart({
        title: "Predicted against measured step time",
        x: { label: "Measured step time (s)", format: figure, logBase: 10 },
        y: { label: "Predicted step time (s)", format: figure, logBase: 10 },
        series: [
          { color: "host", line: "dashed", points: diagonal },
          { color: "tp", radius: 3, points: before },
          { color: "accent", radius: 4, points: predicted },
        ],
        heightPx: 310,
      }),
      legend(
        builtIn
          ? [
              { label: "Calibrated", color: "accent" },
              { label: "Built-in model", color: "tp" },
            ]
          : [{ label: "Built-in model", color: "accent" }],
      ),
    )
  );
}

/** @type {(runs: ComparedRun[]) => HTMLElement} */
const worstRuns = (runs) =>
  table(
    "Runs, the worst predicted first",
    [
      { title: "Run, worst first", cell: (run) => div("wraps", twoLines(run.id, layoutText(run.layout))) },
      { title: "Measured", numeric: true, cell: (run) => optional(run.measured.step_time_s, stepTime) },
      { title: "Predicted", numeric: true, cell: (run) => optional(run.predicted?.step_time_s, stepTime) },
      {
        title: "Error",
        numeric: true,
        cell: (run) => (run.time_error === undefined ? ABSENT : signed(run.time_error, percent)),
      },
    ],
    runs.toSorted((a, b) => Math.abs(b.time_error ?? 0) - Math.abs(a.time_error ?? 0)).slice(0, MOST_ROWS),
  );

/** @type {(calibration: Calibration, comparison: Comparison | null) => HTMLElement} */
export function runsCard({ errors }, comparison) {
  const title = "Predicted against measured runs";
  if (!comparison) {
    return card(
      { title },
      emptyState(
        "h3",
        "No measured runs yet",
        "Add runs of real training to see how far the predictions are off, and to correct them.",
      ),
    );
  }
  const { summary, built_in_summary: builtIn } = comparison;
  /** @type {(label: string, key: "time_error" | "memory_error") => Child} */
  const error = (label, key) =>
    summary[key] &&
    stat(
      label,
      percent(summary[key].mean),
      builtIn?.[key] ? `${percent(builtIn[key].mean)} with the built-in model` : "with the built-in model",
    );
  return card(
    {
      title,
      note: "On the dashed line, a prediction is exact.",
    },
    stats(
      stat("Runs", whole(summary.runs)),
      error("Mean time error", "time_error"),
      errors?.time.held_out_error !== undefined &&
        stat("Held-out time error", percent(errors.time.held_out_error), "each run under a fit made without it"),
      error("Mean memory error", "memory_error"),
    ),
    div("columns", scatter(comparison), div("capped stack", worstRuns(comparison.runs))),
  );
}
