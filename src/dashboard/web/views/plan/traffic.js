// What each parallel dimension sends, and how much of it compute hides.
import { ABSENT, bytes, counted, figure, percent, seconds, words } from "../../core/format.js";
import { DEGREES } from "../../explain/layout.js";
import { badge, card, table } from "../../ui/blocks.js";

/** @type {(estimate: Estimate) => Child} */
export function trafficCard({ traffic, sources }) {
  const rows = DEGREES.filter(({ key }) => key in traffic).map(({ key, name }) => ({
    ...traffic[key],
    name,
    source: sources[key],
  }));
  return (
    rows.length > 0 &&
    card(
      {
        title: "Communication",
        note: "In one step, on a device of the busiest pipeline rank. Only the exposed time adds to the step.",
      },
      table(
        "Traffic of each dimension",
        [
          { title: "Dimension", cell: (row) => row.name },
          { title: "Group", cell: (row) => `${counted(row.ranks, "rank")} on ${counted(row.nodes, "node")}` },
          { title: "Sent", numeric: true, cell: (row) => bytes(row.volume_bytes) },
          { title: "Rate", numeric: true, cell: (row) => `${figure(row.gb_per_s)} GB/s` },
          { title: "On the wire", numeric: true, cell: (row) => seconds(row.total_s) },
          {
            title: "Hidden",
            numeric: true,
            cell: (row) => (row.total_s > 0 ? percent(Math.max(0, 1 - row.exposed_s / row.total_s), 0) : ABSENT),
          },
          { title: "Exposed", numeric: true, cell: (row) => seconds(row.exposed_s) },
          { title: "Link model", cell: (row) => badge(row.source === "fitted" ? "good" : "plain", words(row.source)) },
        ],
        rows,
      ),
    )
  );
}
