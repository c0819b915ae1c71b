// Changing one setting of a complete strategy must not trip over the keys that followed from the old one.
import assert from "node:assert/strict";
import { test } from "node:test";
import { withChanges } from "../../src/dashboard/web/views/what-if/changes.js";
import { startService } from "./harness.js";

const STRATEGIES = [
  { tp: 2, zero: 3, dp_shard: 8, recompute: "selective" },
  { tp: 2, pp: 2, ep: 2, etp: 2, recompute: "full", recompute_layers: [3, 1], selective_layers: 1 },
  { pp: 4, vpp: 2, ep: 4, offload: { activation_layers: 1 } },
  { pp: 2, schedule: "zb-v", cp: 4, cp_algo: "hybrid", ulysses_degree: 2 },
  { pp: 2, schedule: "seqpipe", seq_splits: 4, recompute: "full" },
];

const VALUES = {
  devices: [64, 256],
  tp: [1, 4],
  pp: [1, 2, 8],
  cp: [1, 2],
  ep: [1, 8],
  micro_batch: [2],
  zero: [0, 1, 3],
  recompute: ["none", "selective", "full"],
};
const PIPELINE_VALUES = {
  vpp: [1, 2, 4],
  schedule: ["gpipe", "1f1b", "interleaved", "zb-1p", "zb-v", "dualpipe-v", "seqpipe"],
};

test("any one change is priced as asked", async (t) => {
  const { api } = await startService(t);
  const job = {
    model: "mixtral-8x7b",
    cluster: { device: "h100-sxm-80gb", devices: 128 },
    training: { framework: "generic", seq_len: 4096, global_batch: 2048 },
  };
  const faults = [];
  for (const given of STRATEGIES) {
    const { strategy } = await api("POST", "estimates", { ...job, strategy: given });
    for (const [key, values] of Object.entries({ ...VALUES, ...(strategy.pp > 1 && PIPELINE_VALUES) })) {
      for (const value of values) {
        const spec = withChanges({ ...job, model: { base: job.model }, strategy }, { [key]: value });
        await api("POST", "estimates", spec)
          .then((after) => assert.equal(after.strategy[key] ?? spec.cluster.devices, value))
          .catch((error) => faults.push(`${JSON.stringify(given)} with ${key} ${value}: ${error.message}`));
      }
    }
  }
  assert.deepEqual(faults, []);
});
