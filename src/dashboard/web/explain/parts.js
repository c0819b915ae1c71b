// The parts of a step and of a device's memory, by the names that the page gives them.
import { sum } from "../core/format.js";

/** `phrase` is how a sentence calls it. @type {(Part & {phrase: string})[]} */
export const TIME_PARTS = [
  ["forward", "Forward", "the forward pass"],
  ["backward", "Backward", "the backward pass"],
  ["recompute", "Recompute", "recomputation"],
  ["tp", "TP traffic", "tensor-parallel traffic"],
  ["cp", "CP traffic", "context-parallel traffic"],
  ["ep", "EP traffic", "traffic to and from experts"],
  ["dp", "DP traffic", "data-parallel traffic"],
  ["pp", "PP traffic", "traffic between stages"],
  ["bubble", "Pipeline bubble", "the pipeline bubble"],
  ["optimizer", "Optimizer", "the optimizer"],
  ["offload", "Offload", "offloading"],
  ["host", "Host waits", "host waits"],
].map(([key, label, phrase]) => ({ key, label, phrase, color: key }));

/** All but the passes that any layout must run. */
export const OVERHEAD_PARTS = TIME_PARTS.filter(({ key }) => key !== "forward" && key !== "backward");

/** @type {(estimate: Estimate) => number} */
export const overheadOf = ({ step_time_s, time_s }) => step_time_s - time_s.forward - time_s.backward;

/** @type {Part[]} */
export const MEMORY_PARTS = [
  { key: "parameters", label: "Weights", color: "backward" },
  { key: "gradients", label: "Gradients", color: "forward" },
  { key: "optimizer", label: "Optimizer state", color: "dp" },
  { key: "activations", label: "Activations", color: "tp" },
  { key: "logits", label: "Logits", color: "ep" },
  { key: "buffers", label: "Buffers and workspace", color: "cp" },
  { key: "slack", label: "Allocator slack", color: "idle" },
  { key: "runtime", label: "Runtime and collectives", color: "host" },
];

/** By MEMORY_PARTS; sums to the rank's `peak_device_bytes`. @type {(rank: Rank) => Figures} */
export function memoryOf(rank) {
  const { parameters, gradients, optimizer, activations, logits, ...buffers } = rank.bytes;
  return {
    parameters,
    gradients,
    optimizer,
    activations,
    logits,
    buffers: sum(Object.values(buffers)),
    slack: rank.peak_reserved_bytes - rank.peak_allocated_bytes,
    runtime: rank.peak_device_bytes - rank.peak_reserved_bytes,
  };
}
