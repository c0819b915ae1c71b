// Memory of each pipeline rank against the device's capacity. A rank opens to its layers.
import { legend, partsInUse, stackedBar } from "../../charts/bars.js";
import { div, h, span } from "../../core/dom.js";
import { bytes, figure, gib, seconds, sum } from "../../core/format.js";
import { fetchLayers } from "../../core/subject.js";
import { rangeText } from "../../explain/layout.js";
import { MEMORY_PARTS, memoryOf } from "../../explain/parts.js";
import { headroomText } from "../../explain/why.js";
import { card, table } from "../../ui/blocks.js";
import { loader } from "../../ui/states.js";

/** @typedef {Layer & {stage: number, count: number, inFlight: number}} LayerRun Neighbouring layers that cost the same. */

/** @type {Record<string, string>} */
const KEEP_TEXT = { stored: "stored", selective: "partly recomputed", full: "recomputed", offloaded: "offloaded" };

/** @type {(chunk: Chunk) => LayerRun[]} */
function runsOf({ stage, layers, microbatches_in_flight: inFlight }) {
  /** @type {(layer: Layer) => string} */
  const signature = (layer) => JSON.stringify({ ...layer, layer: null });
  /** @type {LayerRun[]} */
  const runs = [];
  layers.forEach((layer, i) => {
    if (i > 0 && signature(layer) === signature(layers[i - 1])) {
      runs[runs.length - 1].count++;
    } else {
      runs.push({ ...layer, stage, inFlight, count: 1 });
    }
  });
  return runs;
}

/** @type {(run: LayerRun) => string} */
const layersText = ({ layer, count }) =>
  layer === null ? "–" : count > 1 ? `${layer}–${layer + count - 1}` : String(layer);

/** @type {(rank: Rank) => Child} */
const layersTable = ({ rank, chunks = [] }) => [
  h("small", {}, "Each figure is of one layer on one device. Activations and times are of one micro-batch."),
  table(
    `Layers of rank ${rank}`,
    [
      { title: "Stage", cell: (run) => run.stage },
      { title: "Layers", cell: layersText },
      { title: "Kind", cell: (run) => run.kind },
      { title: "Weights", numeric: true, cell: (run) => bytes(run.parameter_bytes) },
      { title: "Gradients", numeric: true, cell: (run) => bytes(run.gradient_bytes) },
      { title: "Optimizer", numeric: true, cell: (run) => bytes(run.optimizer_bytes) },
      { title: "Activations", numeric: true, cell: (run) => bytes(sum(Object.values(run.activation_bytes))) },
      { title: "They are", cell: (run) => KEEP_TEXT[run.keep] ?? run.keep },
      {
        title: "In flight",
        numeric: true,
        tip: "Micro-batches that the stage holds at the rank's peak",
        cell: (run) => figure(run.inFlight),
      },
      { title: "Forward", numeric: true, cell: (run) => seconds(run.forward_s) },
      { title: "Backward", numeric: true, cell: (run) => seconds(run.backward_s) },
    ],
    chunks.flatMap(runsOf),
  ),
];

/** @type {(used: Figures) => HTMLElement} */
const partSizes = (used) =>
  legend(
    partsInUse(MEMORY_PARTS, [used]).map(({ key, label, color }) => ({ label: `${label} ${bytes(used[key])}`, color })),
  );

/** @type {(subject: Subject, signal: AbortSignal) => HTMLElement} */
export function memoryCard(subject, signal) {
  const { memory, strategy } = subject.estimate;
  const allocatorLimit = subject.plan.spec.cluster.allocator_limit_gib;
  const full = Math.max(...memory.pp_ranks.flatMap((rank) => [rank.peak_device_bytes, rank.capacity_bytes]));
  /** @type {Estimate | undefined} */
  let detailed;
  const rows = memory.pp_ranks.map((rank) => {
    const layers = loader(async () =>
      layersTable((detailed ??= await fetchLayers(subject, signal)).memory.pp_ranks[rank.rank]),
    );
    const over = rank.headroom_bytes < 0;
    return h(
      "details",
      { ontoggle: (event) => event.target.open && layers.load() },
      h(
        "summary",
        { class: "bar-row" },
        span(
          "",
          h("strong", {}, strategy.pp > 1 ? `Rank ${rank.rank}` : "Every device"),
          strategy.pp > 1 && h("small", {}, ` ${figure(rank.microbatches_in_flight, 2)} in flight`),
        ),
        stackedBar(MEMORY_PARTS, memoryOf(rank), { full, format: bytes, limit: rank.capacity_bytes }),
        span(
          "numeric",
          h("small", { class: over && "worse" }, headroomText(rank), " "),
          h("strong", {}, gib(rank.peak_device_bytes)),
        ),
      ),
      div("stack", partSizes(memoryOf(rank)), layers.element),
    );
  });
  return card(
    {
      title: "Memory per stage",
      note: `One device of each pipeline rank, at its peak. The dashed line is its capacity of ${gib(memory.capacity_bytes)}, of which ${gib(memory.margin_bytes)} is kept as a margin. Open a row for its layers.`,
    },
    div("bar-rows memory", rows),
    legend(partsInUse(MEMORY_PARTS, memory.pp_ranks.map(memoryOf))),
    allocatorLimit !== undefined &&
      h(
        "small",
        {},
        `What is free also counts the allocator's limit of ${rangeText(allocatorLimit)} GiB, which covers all but the runtime and collectives.`,
      ),
  );
}
