// Charts and gauges. Both are drawn 100 by 100, and the style sheet stretches them.

import { svg } from "./dom.js";

const STRETCHED = { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" };

export function peak(history, keys) {
  return Math.max(0, ...keys.flatMap((key) => history.of(key)).map((point) => point.value));
}

// The series share one scale, from zero to their peak.
export function chart(history, ...keys) {
  const top = peak(history, keys) || 1;
  const { end, seconds } = history.window;
  const x = (point) => (100 - (100 * (end - point.time)) / seconds).toFixed(1);
  const y = (point) => (96 - (90 * point.value) / top).toFixed(1);
  const shapes = keys.map((key, place) => {
    const series = history.of(key);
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

export function gauge(used, limit) {
  const share = limit ? Math.min(used / limit, 1) : 0;
  const style = share >= 0.9 ? "bad" : share >= 0.7 ? "warn" : "first";
  const bar = svg("rect", { width: (100 * share).toFixed(1), height: 100 });
  return svg("svg", { class: `gauge ${style}`, ...STRETCHED }, bar);
}
