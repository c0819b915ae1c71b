// Why one layout is faster than another, in sentences.
import { GIB, bytes, gib, listed, percent, seconds } from "../core/format.js";
import { OVERHEAD_PARTS, TIME_PARTS, overheadOf } from "./parts.js";

/** Differences below this share of a step explain nothing. */
const NOTABLE_SHARE = 0.0005;

/** How each part differs from `other`'s, the greatest saving first. @type {(estimate: Estimate, other: Estimate, parts?: typeof TIME_PARTS) => ((typeof TIME_PARTS)[number] & {change: number})[]} */
export const timeChanges = (estimate, other, parts = TIME_PARTS) =>
  parts
    .map((part) => ({ ...part, change: estimate.time_s[part.key] - other.time_s[part.key] }))
    .filter(({ change }) => Math.abs(change) > NOTABLE_SHARE * estimate.step_time_s)
    .sort((a, b) => a.change - b.change);

/** Such as "2.4% less time per step than #2". @type {(estimate: Estimate, other: Estimate, otherName: string) => string} */
export function marginText(estimate, other, otherName) {
  const change = estimate.step_time_s / other.step_time_s - 1;
  return Math.abs(change) < NOTABLE_SHARE
    ? `the same time per step as ${otherName}`
    : `${percent(Math.abs(change))} ${change < 0 ? "less" : "more"} time per step than ${otherName}`;
}

/** The largest differences each way, those that decide first. @type {(estimate: Estimate, other: Estimate) => string} */
export function tradeText(estimate, other) {
  const passes = estimate.step_time_s - overheadOf(estimate) - (other.step_time_s - overheadOf(other));
  const changes = [...timeChanges(estimate, other, OVERHEAD_PARTS), { phrase: "compute kernels", change: passes }]
    .filter(({ change }) => Math.abs(change) > NOTABLE_SHARE * estimate.step_time_s)
    .sort((a, b) => Math.abs(b.change) - Math.abs(a.change));
  /** @type {(verb: string, sign: number) => string} */
  const clause = (verb, sign) => {
    const items = changes.filter(({ change }) => change * sign > 0).slice(0, 2);
    return items.length > 0
      ? `${verb} ${listed(items.map(({ change, phrase }) => `${seconds(Math.abs(change))} on ${phrase}`))}`
      : "";
  };
  const clauses = [clause("saves", -1), clause("loses", 1)].filter(Boolean);
  return clauses.length > 0
    ? `It ${(estimate.step_time_s <= other.step_time_s ? clauses : clauses.reverse()).join(", but ")}.`
    : "";
}

/** @type {(estimate: Estimate) => string} */
export function overheadText(estimate) {
  const { time_s: times, step_time_s: step } = estimate;
  const largest = OVERHEAD_PARTS.reduce((a, b) => (times[b.key] > times[a.key] ? b : a));
  return `${percent(1 - overheadOf(estimate) / step, 0)} of its step is the forward and backward passes. The largest overhead is ${largest.phrase}, at ${percent(times[largest.key] / step)}.`;
}

/** @type {(peak: Peak) => string} */
export function headroomText({ headroom_bytes: headroom }) {
  const size = Math.abs(headroom);
  return `${size < GIB / 10 ? bytes(size) : gib(size)} ${headroom < 0 ? "over" : "free"}`;
}

/** @type {(estimate: Estimate) => string} */
export const fitText = ({ fits, memory }) =>
  fits || memory.headroom_bytes < 0 ? headroomText(memory) : "short of host memory";
