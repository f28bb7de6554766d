// The four tiles at the top.

import { chart, peak } from "./charts.js";
import { html, span } from "./dom.js";
import { age, count, counted, rate, size } from "./figures.js";

export function summary({ totals, memory, shared_memory }, history) {
  const flow = [
    span("first", rate(history.of("in"))),
    html("small", {}, "in"),
    span("second", rate(history.of("out"))),
    html("small", {}, "out"),
  ];
  const queued = [span("", count(totals.items)), html("small", {}, `in ${counted(totals.queues, "queue")}`)];
  return html(
    "div",
    { class: "tiles", id: "summary" },
    tile("Items a second", flow, history, ["in", "out"], count),
    tile("Queued items", queued, history, ["items"], count),
    tile("Memory", use(memory), history, ["memory"], size),
    tile("Shared memory", use(shared_memory), history, ["shared"], size),
  );
}

function use({ used, limit }) {
  if (!limit) return "off";
  return [span(used >= 0.9 * limit ? "bad" : "", size(used)), html("small", {}, `of ${size(limit)}`)];
}

function tile(title, figure, history, keys, show) {
  const scale = [`last ${age(history.window.seconds)}`, `peak ${show(peak(history, keys))}`];
  return html(
    "section",
    { class: "card tile" },
    html("h2", {}, title),
    html("p", { class: "figure" }, figure),
    chart(history, ...keys),
    html("p", { class: "scale" }, scale.map((text) => span("", text))),
  );
}
