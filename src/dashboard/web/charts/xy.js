// Points and lines on two axes.
import { svg } from "../core/dom.js";
import { responsive } from "./responsive.js";
import { makeScale } from "./scale.js";

/** @typedef {import("./scale.js").Scale} Scale */
/** @typedef {{x: number, y: number, tip?: string, label?: string, marked?: boolean, onPick?: () => void}} Point */
/** @typedef {{color: string, points: Point[], line?: "solid" | "dashed", radius?: number}} Series No dots without a radius. */
/**
 * @typedef {object} Plot
 * @property {string} title For those who cannot see it.
 * @property {import("./scale.js").Axis} x
 * @property {import("./scale.js").Axis} y
 * @property {Series[]} series With at least one point.
 * @property {{from: number, to: number, label: string}} [band] A range of x to shade.
 * @property {{y: number, label: string}} [limit] A level to rule.
 * @property {number} [heightPx]
 */

const MARGIN = { top: 26, right: 14, bottom: 40, left: 56 };
const LABEL_BOX = { width: 30, height: 13 };

/** @type {(plot: Plot, x: Scale, y: Scale, width: number, height: number) => Child} */
function axes(plot, x, y, width, height) {
  const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
  return [
    y.ticks.map((tick) => [
      svg("line", { class: "grid", x1: MARGIN.left, x2: right, y1: y.at(tick), y2: y.at(tick) }),
      svg("text", { x: MARGIN.left - 8, y: y.at(tick) + 4, "text-anchor": "end" }, plot.y.format(tick)),
    ]),
    x.ticks.map((tick) => [
      svg("line", { class: "grid", x1: x.at(tick), x2: x.at(tick), y1: MARGIN.top, y2: bottom }),
      svg("text", { x: x.at(tick), y: bottom + 16, "text-anchor": "middle" }, plot.x.format(tick)),
    ]),
    svg("path", { class: "axis", d: `M${MARGIN.left} ${MARGIN.top}V${bottom}H${right}` }),
    svg(
      "text",
      { class: "axis-label", x: (MARGIN.left + right) / 2, y: height - 4, "text-anchor": "middle" },
      plot.x.label,
    ),
    svg("text", { class: "axis-label", x: 0, y: 12 }, plot.y.label),
  ];
}

/** @type {(plot: Plot, x: Scale, y: Scale, width: number, height: number) => Child} */
const guides = ({ band, limit }, x, y, width, height) => [
  band && [
    svg("rect", {
      class: "band",
      x: x.at(band.from),
      width: x.at(band.to) - x.at(band.from),
      y: MARGIN.top,
      height: height - MARGIN.top - MARGIN.bottom,
    }),
    svg("text", { class: "guide-label", x: x.at(band.from) + 6, y: MARGIN.top + 14 }, band.label),
  ],
  limit && [
    svg("line", { class: "limit", x1: MARGIN.left, x2: width - MARGIN.right, y1: y.at(limit.y), y2: y.at(limit.y) }),
    svg("text", { class: "guide-label", x: MARGIN.left + 6, y: y.at(limit.y) - 6 }, limit.label),
  ],
];

/** @type {(series: Series, x: Scale, y: Scale) => Child} */
const marks = ({ color, points, line, radius }, x, y) =>
  svg(
    "g",
    { class: `c-${color}` },
    line &&
      svg("polyline", {
        class: `line ${line}`,
        points: points.map((point) => `${x.at(point.x)},${y.at(point.y)}`).join(" "),
      }),
    radius !== undefined &&
      points.map((point) => [
        point.marked && svg("circle", { class: "ring", cx: x.at(point.x), cy: y.at(point.y), r: radius + 4 }),
        svg("circle", {
          class: point.onPick ? "dot pick" : "dot",
          cx: x.at(point.x),
          cy: y.at(point.y),
          r: radius,
          "data-tip": point.tip,
          onclick: point.onPick,
        }),
      ]),
  );

/** Each goes to the first side of its point that is free, or is left out. @type {(points: Point[], x: Scale, y: Scale, width: number) => Child} */
function labels(points, x, y, width) {
  const taken = points.map((point) => [x.at(point.x), y.at(point.y)]);
  return points.map((point) => {
    const reach = 12 + 3.5 * (point.label?.length ?? 0);
    const spot = [
      [reach, 0],
      [-reach, 0],
      [0, -17],
      [0, 17],
    ]
      .map(([dx, dy]) => [x.at(point.x) + dx, y.at(point.y) + dy])
      .find(
        ([left, top]) =>
          left > MARGIN.left + 8 &&
          left < width - reach &&
          taken.every(([a, b]) => Math.abs(a - left) > LABEL_BOX.width / 2 || Math.abs(b - top) > LABEL_BOX.height),
      );
    if (spot) {
      taken.push(spot);
    }
    return (
      spot && svg("text", { class: "point-label", x: spot[0], y: spot[1] + 4, "text-anchor": "middle" }, point.label)
    );
  });
}

/** @type {(plot: Plot) => HTMLElement} */
export function xyChart(plot) {
  const height = plot.heightPx ?? 260;
  const points = plot.series.flatMap((series) => series.points);
  const xs = [...points.map((point) => point.x), ...(plot.band ? [plot.band.from, plot.band.to] : [])];
  const ys = [...points.map((point) => point.y), ...(plot.limit ? [plot.limit.y] : [])];
  return responsive(height, (width) => {
    const x = makeScale(plot.x, xs, [MARGIN.left, width - MARGIN.right], Math.max(4, Math.floor(width / 70)));
    const y = makeScale(plot.y, ys, [height - MARGIN.bottom, MARGIN.top], 6);
    return svg(
      "svg",
      { width, height, role: "img", "aria-label": plot.title },
      axes(plot, x, y, width, height),
      guides(plot, x, y, width, height),
      plot.series.map((series) => marks(series, x, y)),
      labels(
        points.filter((point) => point.label),
        x,
        y,
        width,
      ),
    );
  });
}
