// One layout against the others.
import { divergingBars } from "../../charts/bars.js";
import { xyChart } from "../../charts/xy.js";
import { h } from "../../core/dom.js";
import { GIB, capitalized, figure, seconds, stepTime } from "../../core/format.js";
import { nameOf } from "../../core/subject.js";
import { layoutText } from "../../explain/layout.js";
import { fitText, marginText, timeChanges } from "../../explain/why.js";
import { card } from "../../ui/blocks.js";

/** @type {(estimate: Estimate, best: Estimate) => boolean} */
const isNear = ({ step_time_s: step, memory }, best) =>
  step < 1.5 * best.step_time_s && memory.headroom_bytes > -memory.capacity_bytes;

/** @type {(estimate: Estimate, other: Estimate) => HTMLElement} */
export function differenceBars(estimate, other) {
  const changes = timeChanges(estimate, other);
  return changes.length > 0
    ? divergingBars(changes, seconds)
    : h("p", { class: "muted" }, "No part of the step differs.");
}

/** @type {(subject: Subject, rival: Subject) => HTMLElement} */
export const differenceCard = (subject, rival) =>
  card(
    {
      title: `${capitalized(nameOf(subject))} against ${nameOf(rival)}`,
      note: `It takes ${marginText(subject.estimate, rival.estimate, nameOf(rival))}. Savings go left, and losses right.`,
    },
    differenceBars(subject.estimate, rival.estimate),
  );

/** @type {(subjects: Subject[], chosen: Subject, choose: (subject: Subject) => void) => HTMLElement} */
export function tradeOffCard(subjects, chosen, choose) {
  const { error_band: error, memory } = subjects[0].estimate;
  // A baseline far from the candidates would press them into one dot.
  const shown = subjects.filter(
    (subject) => subject === chosen || subject.key !== "baseline" || isNear(subject.estimate, subjects[0].estimate),
  );
  const series = shown.map((subject) => {
    const { estimate, label, candidate } = subject;
    const point = {
      x: estimate.memory.headroom_bytes / GIB,
      y: estimate.step_time_s,
      label,
      marked: subject === chosen,
      tip: `${label}: ${layoutText(estimate.strategy)}\n${stepTime(estimate.step_time_s)}, ${fitText(estimate)}`,
      onPick: () => choose(subject),
    };
    return {
      color: estimate.fits ? (candidate === undefined ? "host" : "accent") : "bubble",
      radius: 5,
      points: [point],
    };
  });
  return card(
    {
      title: "Time against memory headroom",
      note: "Lower is faster, and further right is safer. In the shaded band, the model's error could use up the headroom.",
    },
    xyChart({
      title: "Step time against memory headroom",
      x: { label: "Headroom (GiB)", format: figure },
      y: { label: "Step time (s)", format: (value) => figure(value, 4) },
      band: { from: 0, to: (error.memory * memory.peak_device_bytes) / GIB, label: "Tight" },
      series,
      heightPx: 240,
    }),
  );
}
