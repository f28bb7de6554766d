// Charts and gauges. Both are drawn 100 by 100, and the style sheet stretches them.

import { svg } from "./dom.js";

const STRETCHED = { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" };
const POINTS = 40;

export function peak(history, keys) {
  const higher = (top, point) => Math.max(top, point.value);
  return Math.max(...keys.map((key) => history.of(key).reduce(higher, 0)));
}

// The series share one scale, from zero to their peak.
export function chart(history, ...keys) {
  const { end, seconds } = history.window;
  const lines = keys.map((key) => thinned(history.of(key), Math.floor(seconds / POINTS)));
  const top = peak(history, keys) || 1;
  const x = (point) => (100 - (100 * (end - point.time)) / seconds).toFixed(1);
  const y = (point) => (96 - (90 * point.value) / top).toFixed(1);
  const shapes = lines.map((series, place) => {
    if (!series.length) return null;
    const line = series.map((point) => `${x(point)},${y(point)}`).join(" ");
    return svg(
      "g",
      { class: place ? "second" : "first" },
      svg("polygon", { points: `${x(series[0])},96 ${line} ${x(series.at(-1))},96` }),
      svg("polyline", { points: line }),
    );
  });
  const axis = svg("line", { x1: 0, x2: 100, y1: 96, y2: 96 });
  return svg("svg", { class: "chart", ...STRETCHED }, axis, shapes);
}

// The highest point of each step, and the newest. Hundreds of full charts would bog the page down.
function thinned(series, step) {
  if (step < 2) return series;
  const highest = new Map();
  for (const point of series) {
    const slot = Math.floor(point.time / step);
    if (point.value > (highest.get(slot)?.value ?? -1)) highest.set(slot, point);
  }
  return [...highest.values(), ...series.slice(-1)];
}

export function gauge(used, limit) {
  const share = limit ? Math.min(used / limit, 1) : 0;
  const style = share >= 0.9 ? "bad" : share >= 0.7 ? "warn" : "first";
  const bar = svg("rect", { width: (100 * share).toFixed(1), height: 100 });
  return svg("svg", { class: `gauge ${style}`, ...STRETCHED }, bar);
}
