// Samples and fitted lines, on log-log axes, for each collective and link domain.
import { legend } from "../../charts/bars.js";
import { xyChart } from "../../charts/xy.js";
import { div, h, span } from "../../core/dom.js";
import { bytes, counted, figure, percent, seconds, whole } from "../../core/format.js";
import { card } from "../../ui/blocks.js";
import { emptyState } from "../../ui/states.js";

const GROUP_COLORS = ["accent", "tp", "cp", "dp", "ep", "optimizer", "bubble", "pp"];
const LINE_POINTS = 80;

/** @type {Record<string, string>} */
const DOMAIN_TEXT = { intra_node: "inside a node", inter_node: "between nodes", mixed: "inside and between nodes" };

/** @type {(group: Group) => string} */
const groupText = ({ ranks, nodes }) => `${counted(ranks, "rank")} on ${counted(nodes, "node")}`;

/** @type {(group: Group) => string} */
const chartKey = ({ collective, link_domain: domain }) => `${collective} ${domain}`;

/** @type {(link: LinkModel) => {x: number, y: number}[]} */
const fittedLine = ({ min_bytes: least, max_bytes: most, segments }) =>
  Array.from({ length: LINE_POINTS + 1 }, (_, i) => {
    const x = least * (most / least) ** (i / LINE_POINTS);
    const segment = segments.findLast(({ from_bytes: from = 0 }) => from <= x) ?? segments[0];
    return { x, y: segment.latency_s + (segment.gb_per_s ? x / (segment.gb_per_s * 1e9) : 0) };
  }).filter(({ y }) => y > 0);

/** @type {(link: LinkModel) => string} */
const fitText = (link) =>
  [
    link.bus_gb_per_s && `${figure(link.bus_gb_per_s)}\u00a0GB/s bus`,
    `${seconds(link.latency_s)} latency`,
    link.held_out_error !== undefined && `${percent(link.held_out_error)}\u00a0error`,
    link.single_size && "one size only",
  ]
    .filter(Boolean)
    .join(", ");

/** @type {(samples: Sample[], links: LinkModel[]) => HTMLElement} */
function linkFigure(samples, links) {
  const all = [...samples, ...links].sort((a, b) => a.ranks - b.ranks || a.nodes - b.nodes);
  const groups = [...new Set(all.map(groupText))].map((name, i) => ({
    name,
    color: GROUP_COLORS[i % GROUP_COLORS.length],
    link: links.find((link) => groupText(link) === name),
  }));
  /** @type {import("../../charts/xy.js").Series[]} */
  const series = groups.flatMap(({ name, color, link }) => [
    { color, line: "solid", points: link ? fittedLine(link) : [] },
    {
      color,
      radius: 3.25,
      points: samples
        .filter((sample) => groupText(sample) === name)
        .map((sample) => ({
          x: sample.bytes,
          y: sample.time_s,
          tip: `${bytes(sample.bytes)} in ${seconds(sample.time_s)}\n${name}`,
        })),
    },
  ]);
  const { collective, link_domain: domain } = all[0];
  return h(
    "figure",
    {},
    h("figcaption", {}, h("strong", {}, collective), " ", span("muted", DOMAIN_TEXT[domain])),
    xyChart({
      title: `Time of ${collective} ${DOMAIN_TEXT[domain]} against size`,
      x: { label: "Size", format: bytes, logBase: 2 },
      y: { label: "Time", format: seconds, logBase: 10 },
      series,
      heightPx: 230,
    }),
    legend(
      groups.map(({ name, color, link }) => ({ color, label: `${name}: ${link ? fitText(link) : "not fitted"}` })),
    ),
  );
}

/** @type {(calibration: Calibration, samples: Sample[], cutShort: boolean) => HTMLElement} */
export function linksCard({ links = [] }, samples, cutShort) {
  const measured = links.filter(({ origin }) => origin === "measured");
  const drawable = samples.filter((sample) => sample.bytes > 0 && sample.time_s > 0);
  const keys = [...new Set([...drawable, ...measured].map(chartKey))].sort();
  if (keys.length === 0) {
    return card(
      { title: "Collectives" },
      emptyState(
        "h3",
        "No collective is measured yet",
        "Upload an nccl-tests log, or a trace that records sizes and groups.",
      ),
    );
  }
  return card(
    {
      title: "Collectives",
      note: `Dots are ${cutShort ? `the first ${whole(samples.length)} ` : ""}samples, and lines the fit. Both axes are logarithmic. An error is the median over sizes left out of the fit.`,
    },
    div(
      "figures",
      keys.map((key) =>
        linkFigure(
          drawable.filter((sample) => chartKey(sample) === key),
          measured.filter((link) => chartKey(link) === key),
        ),
      ),
    ),
  );
}
