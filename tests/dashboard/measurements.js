// Made-up measurements of a cluster with a slow network.
import { JOB } from "./harness.js";

const GROUPS = [
  { ranks: 8, nodes: 1, latencyS: 25e-6, bytesPerS: 200e9 },
  { ranks: 16, nodes: 2, latencyS: 90e-6, bytesPerS: 12e9 },
];

export const SAMPLES = ["all_reduce", "all_gather", "reduce_scatter"].flatMap((collective) =>
  GROUPS.flatMap(({ ranks, nodes, latencyS, bytesPerS }) =>
    Array.from({ length: 11 }, (_, i) => {
      const bytes = 1024 * 4 ** i;
      const passes = collective === "all_reduce" ? 2 : 1;
      return {
        collective,
        ranks,
        nodes,
        bytes,
        time_s: passes * (latencyS + bytes / bytesPerS) * (1 + 0.03 * Math.sin(i)),
      };
    }),
  ),
);

export const RUNS = [2, 4, 8].map((tp, i) => ({
  id: `tp-${tp}`,
  spec: { ...JOB, strategy: { tp } },
  measured: { step_time_s: [2.6, 2.4, 3.1][i] },
}));
