// One sizing: throughput, days and cost against devices.
import { legend } from "../charts/bars.js";
import { xyChart } from "../charts/xy.js";
import { div, h, span } from "../core/dom.js";
import { compact, counted, days, figure, optional, percent, stepTime, throughput, whole } from "../core/format.js";
import { navigate } from "../core/router.js";
import { layoutChips } from "../explain/layout.js";
import { badge, card, stat, stats, table } from "../ui/blocks.js";
import { notesBanner } from "../ui/states.js";
import { searchPage } from "./searches.js";

const POOL_COLORS = ["accent", "tp", "cp", "dp", "ep", "optimizer", "bubble", "pp"];

/** @typedef {{title: string, key: "tokens_per_s" | "days_to_train" | "cost" | "cost_per_billion_tokens" | "scaling_efficiency", axis: import("../charts/scale.js").Axis, format: (value: number) => string}} Measure */

/** @type {Measure[]} */
const MEASURES = [
  {
    title: "Throughput",
    key: "tokens_per_s",
    axis: { label: "Tokens/s", format: compact, logBase: 10 },
    format: throughput,
  },
  { title: "Time to train", key: "days_to_train", axis: { label: "Days", format: compact, logBase: 10 }, format: days },
  {
    title: "Cost",
    key: "cost",
    axis: { label: "In your price's currency", format: compact, include: [0] },
    format: whole,
  },
  {
    title: "Cost per billion tokens",
    key: "cost_per_billion_tokens",
    axis: { label: "In your price's currency", format: compact, include: [0] },
    format: figure,
  },
  {
    title: "Scaling efficiency",
    key: "scaling_efficiency",
    axis: { label: "Of the best throughput per device", format: (share) => percent(share, 0), include: [0, 1] },
    format: percent,
  },
];

/** @type {(sizing: Sizing, option: SizingOption) => boolean} */
const isRecommended = ({ recommended }, option) =>
  recommended?.plan_id === option.plan_id && recommended.pool === option.pool;

/** @type {(sizing: Sizing, options: SizingOption[], pools: {label: string, color: string}[], measure: Measure) => HTMLElement} */
function measureCard(sizing, options, pools, { title, key, axis, format }) {
  const deadline = key === "days_to_train" && sizing.spec.sizing?.deadline_days;
  const series = pools.map(({ label, color }) => ({
    color,
    line: /** @type {const} */ ("solid"),
    radius: 4,
    points: options
      .filter(({ pool }) => pool === label)
      .map((option) => ({
        x: option.devices,
        y: option[key] ?? 0,
        marked: isRecommended(sizing, option),
        tip: `${whole(option.devices)} × ${label}\n${optional(option[key], format)}`,
        onPick: () => navigate(`#/plans/${option.plan_id}`),
      })),
  }));
  const limit = deadline ? { y: deadline, label: `Deadline: ${days(deadline)}` } : undefined;
  return card(
    { title },
    xyChart({
      title: `${title} against devices`,
      x: { label: "Devices", format: figure, logBase: 2 },
      y: axis,
      series,
      limit,
    }),
    pools.length > 1 && legend(pools),
  );
}

/** @type {(sizing: Sizing) => HTMLElement} */
function verdictCard({ recommended: best, min_devices: fewest, spec, advice, warnings }) {
  const { deadline_days: deadline, min_efficiency: efficiency, max_devices: most } = spec.sizing ?? {};
  const notes = [notesBanner("info", advice), notesBanner("warn", warnings)];
  if (!best) {
    return fewest
      ? card({ title: "No size meets the deadline", note: `The job fits from ${counted(fewest, "device")}.` }, notes)
      : card({ title: most ? `Nothing fits on up to ${counted(most, "device")}` : "Nothing fits" }, notes);
  }
  return card(
    {
      title: `Recommended: ${whole(best.devices)} × ${best.pool}`,
      note: `${deadline ? `The cheapest size that trains within ${days(deadline)}` : `The fastest size with a scaling efficiency of at least ${percent(efficiency, 0)}`}.`,
      tools: h("a", { class: "button primary", href: `#/plans/${best.plan_id}` }, "Open its plan"),
    },
    stats(
      stat("Throughput", compact(best.tokens_per_s), "tokens/s"),
      best.days_to_train !== undefined &&
        stat("Time to train", days(best.days_to_train), `for ${compact(spec.training?.total_tokens ?? 0)} tokens`),
      best.cost !== undefined && stat("Cost", compact(best.cost), "in your price's currency"),
      stat("Scaling efficiency", percent(best.scaling_efficiency), `at ${percent(best.mfu)} MFU`),
      stat("Fewest devices", optional(fewest, whole), "on which the job fits"),
    ),
    notes,
  );
}

/** @type {(sizing: Sizing, options: SizingOption[], manyPools: boolean) => HTMLElement} */
const optionsTable = (sizing, options, manyPools) =>
  table(
    "Sizes",
    [
      {
        title: "Devices",
        cell: (option) =>
          h("a", { href: `#/plans/${option.plan_id}` }, whole(option.devices), manyPools && ` × ${option.pool}`),
      },
      { title: "Best layout", cell: (option) => layoutChips(option.strategy) },
      { title: "Step time", numeric: true, cell: (option) => stepTime(option.step_time_s) },
      { title: "Tokens/s", numeric: true, cell: (option) => whole(option.tokens_per_s) },
      { title: "MFU", numeric: true, cell: (option) => percent(option.mfu) },
      { title: "Scaling", numeric: true, cell: (option) => percent(option.scaling_efficiency) },
      "days_to_train" in options[0] && {
        title: "Time to train",
        numeric: true,
        cell: (option) => optional(option.days_to_train, days),
      },
      "cost" in options[0] && { title: "Cost", numeric: true, cell: (option) => optional(option.cost, whole) },
      {
        title: "Notes",
        cell: (option) =>
          span(
            "actions",
            isRecommended(sizing, option) && badge("good", "Recommended"),
            option.meets_deadline === false && badge("plain", "Too slow"),
            option.tight && badge("warn", "Tight memory"),
          ),
      },
    ],
    options,
    { rowAttributes: (option) => ({ "aria-current": isRecommended(sizing, option) && "true" }) },
  );

/** @type {(sizing: Sizing) => Child} */
function showSizing(sizing) {
  const { options = [] } = sizing;
  if (options.length === 0) {
    return verdictCard(sizing);
  }
  const pools = [...new Set(options.map(({ pool }) => pool))].map((label, i) => ({
    label,
    color: POOL_COLORS[i % POOL_COLORS.length],
  }));
  const measures = MEASURES.filter(
    ({ key }) => key in options[0] && !(key === "cost_per_billion_tokens" && "cost" in options[0]),
  );
  return [
    verdictCard(sizing),
    div(
      "columns wide",
      measures.map((measure) => measureCard(sizing, options, pools, measure)),
    ),
    card(
      { title: "Every size", note: "Each links to its whole plan." },
      optionsTable(sizing, options, pools.length > 1),
    ),
  ];
}

/** @type {View} */
export const sizingView = (visit) =>
  searchPage(
    "sizings",
    visit,
    h("a", { class: "button", href: `#/sizings?from=sizings/${visit.id}` }, "Edit the job"),
    showSizing,
  );
