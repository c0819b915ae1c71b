// Axes: a range that holds the data, round ticks, and the mapping to pixels.

/**
 * @typedef {object} Axis
 * @property {string} label With its unit, unless `format` gives that.
 * @property {(value: number) => string} format
 * @property {2 | 10} [logBase] Linear when absent.
 * @property {number[]} [include] Values to keep in range beside the data, such as 0.
 */
/** @typedef {{ticks: number[], at: (value: number) => number}} Scale */

const PADDING = 0.06;

/** Multiples of 1, 2 or 5 times a power of ten. @type {(low: number, high: number, most: number) => number[]} */
export function linearTicks(low, high, most) {
  const rough = (high - low) / most;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((multiple) => multiple * power >= rough) ?? 10);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

/** @type {(low: number, high: number, most: number, base: number) => number[]} */
function logTicks(low, high, most, base) {
  const [first, last] = [low, high].map((value) => Math.log(value) / Math.log(base));
  const stride = Math.ceil((last - first) / most);
  const start = Math.floor(first / stride) * stride;
  const powers = Array.from({ length: most + 2 }, (_, i) => base ** (start + i * stride));
  const multiples = base === 10 && (last - first) * 3 <= most + 1 ? [1, 2, 5] : [1];
  const ticks = powers
    .flatMap((power) => multiples.map((multiple) => multiple * power))
    .filter((tick) => tick >= low && tick <= high);
  return ticks.length >= 2 || base === 2 ? ticks : linearTicks(low, high, most);
}

/** @type {(axis: Axis, values: number[], pixels: [number, number], mostTicks: number) => Scale} */
export function makeScale({ logBase, include = [] }, values, [from, to], mostTicks) {
  const warp = logBase ? Math.log : Number;
  const warped = [...values, ...include].map(warp).filter(Number.isFinite);
  const least = warped.reduce((a, b) => Math.min(a, b));
  const greatest = warped.reduce((a, b) => Math.max(a, b));
  const room = (greatest - least) * PADDING || (logBase ? 1 : Math.abs(greatest) * PADDING || 1);
  const low = least === 0 && include.includes(0) ? 0 : least - room;
  const high = greatest + room;
  return {
    ticks: logBase ? logTicks(Math.exp(low), Math.exp(high), mostTicks, logBase) : linearTicks(low, high, mostTicks),
    at: (value) => from + ((warp(value) - low) / (high - low)) * (to - from),
  };
}
