// One table for each of the snapshot's lists. A column is a title, a style, and a cell's maker.

import { chart, gauge } from "./charts.js";
import { html, span } from "./dom.js";
import { age, count, rate, size } from "./figures.js";

const name = (title, make) => ({ title, style: "name", make });
const text = (title, make) => ({ title, style: "text", make });
const figure = (title, make) => ({ title, style: "number", make });
const picture = (title, make) => ({ title, style: "picture", make });

const QUEUES = [
  name("Queue", (queue) => queue.name),
  figure("Items", (queue) => filled(queue.size, queue.capacity, count)),
  picture("Depth", (queue, history) => chart(history, `size:${queue.name}`)),
  figure("In/s", (queue, history) => span("first", rate(history.of(`in:${queue.name}`)))),
  figure("Out/s", (queue, history) => span("second", rate(history.of(`out:${queue.name}`)))),
  picture("Flow", (queue, history) => chart(history, `in:${queue.name}`, `out:${queue.name}`)),
  figure("Bytes", (queue) => filled(queue.bytes, nearByteLimit(queue), size)),
  figure("Leased", (queue) => count(queue.leased)),
  text("State", queueState),
];

const HOLDINGS = [
  name("Holder", (holding) => holding.who),
  text("Queue", (holding) => holding.queue),
  text("How", (holding) => holding.how),
  figure("Items", (holding) => count(holding.items)),
  figure("For", (holding) => age(holding.seconds)),
];

const MODELS = [
  name("Model", (model) => model.name),
  figure("Req/s", (model, history) => rate(history.of(`model:${model.name}`))),
  picture("Requests", (model, history) => chart(history, `model:${model.name}`)),
  figure("Running", (model) => count(model.running + model.generating)),
  figure("Waiting", (model) => count(model.waiting)),
  figure("Batch", (model) => (model.batches ? (model.rows / model.batches).toFixed(1) : "–")),
  figure("Run", (model) => (model.batches ? age(model.run_seconds / model.batches) : "–")),
  figure("Failed", (model) => count(model.failures)),
  text("State", (model) => state(model.state, model)),
];

const PIPES = [
  name("Pipe", (pipe) => pipe.name),
  text("Route", (pipe) => [pipe.source, pipe.through, pipe.sink].filter(Boolean).join(" → ")),
  figure("Out/s", (pipe, history) => rate(history.of(`pipe:${pipe.name}`))),
  picture("Flow", (pipe, history) => chart(history, `pipe:${pipe.name}`)),
  figure("In flight", (pipe) => count(pipe.in_flight)),
  figure("Failed", (pipe) => count(pipe.failed)),
  text("State", (pipe) => state(pipe.state, pipe)),
];

const STREAMS = [
  name("Owner", (stream) => stream.who),
  figure("Id", (stream) => String(stream.id)),
  figure("Nodes", (stream) => count(stream.unfinished)),
  figure("Done/s", (stream, history) => rate(history.of(`stream:${stream.client}/${stream.id}`))),
  figure("For", (stream) => (stream.seconds === null ? "–" : age(stream.seconds))),
  text("First node", (stream) => state(stream.head ?? "idle", stream)),
];

const CLIENTS = [
  name("Client", (client) => [client.who, client.gone && span("warn", " gone")]),
  figure("Memory", (client) => size(client.memory)),
  figure("Shared", (client) => size(client.shared_memory)),
  figure("Holds", (client) => count(client.leases)),
  figure("Waits", (client) => count(client.waits)),
  figure("Handles", (client) => count(client.handles)),
  figure("Unsent", (client) => size(client.unsent_bytes)),
  figure("Age", (client) => age(client.seconds)),
  text("Front", (client) => client.front),
];

const CELLS = [
  name("Cell", (cell) => cell.name),
  figure("Version", (cell) => count(cell.version)),
  figure("Bytes", (cell) => size(cell.bytes)),
];

const WORKERS = [
  name("Worker", ({ name, leads, here }) => [
    name,
    leads && span("faint", ", the leader"),
    here && span("faint", ", here"),
  ]),
  text("Address", (worker) => worker.address),
  text("Incarnation", (worker) => worker.incarnation),
  text("State", (worker) => span(worker.state === "alive" ? "" : "bad", worker.state)),
];

const UNCLAIMED = [
  name("Sender", (held) => held.sender),
  text("Key", (held) => held.key),
  figure("Step", (held) => String(held.step ?? "–")),
  figure("Tensors", (held) => count(held.tensors)),
  figure("Bytes", (held) => size(held.bytes)),
];

const TABLES = [
  ["Queues", "queues", QUEUES],
  ["Models", "models", MODELS],
  ["Pipes", "pipes", PIPES],
  ["Streams", "streams", STREAMS],
  ["Leases", "holdings", HOLDINGS],
  ["Workers", "workers", WORKERS],
  ["Sent here, and not received", "unclaimed", UNCLAIMED],
  ["Clients", "clients", CLIENTS],
  ["Cells", "cells", CELLS],
];

export function tables(report, history) {
  const used = TABLES.filter(([, list]) => report[list].length);
  return used.map(([title, list, columns]) =>
    html(
      "section",
      { class: "card", id: list },
      html("h2", {}, title, span("faint", count(report[list].length + (report.left_out[list] ?? 0)))),
      html("div", { class: "rows" }, table(columns, report[list], history)),
      leftOut(report.left_out[list]),
    ),
  );
}

export function limits(report) {
  const each = ({ setting, used, limit }) => {
    const show = /(memory|bytes)$/.test(setting) ? size : count;
    return html("div", {}, html("dt", {}, setting), html("dd", {}, filled(used, limit, show)));
  };
  const list = html("dl", {}, report.limits.map(each));
  return html("section", { class: "card", id: "limits" }, html("h2", {}, "Limits"), list);
}

export function leftOut(number) {
  const words = `and ${count(number)} more, which the daemon does not list`;
  return number > 0 && html("p", { class: "empty" }, words);
}

function table(columns, rows, history) {
  const heading = ({ title, style }) => html("th", { class: style, scope: "col" }, title);
  const cells = (row) =>
    columns.map(({ title, style, make }) =>
      html("td", { class: style, "data-title": title }, make(row, history)),
    );
  return html(
    "table",
    {},
    html("thead", {}, html("tr", {}, columns.map(heading))),
    html("tbody", {}, rows.map((row) => html("tr", {}, cells(row)))),
  );
}

function filled(used, limit, show) {
  if (limit === null) return show(used);
  return [show(used), span("faint", ` of ${show(limit)}`), gauge(used, limit)];
}

function state(word, { reason, error }) {
  if (error) return span("bad", `${word}: ${error}`);
  return [word, reason && span("faint", `: ${reason}`)];
}

// Most queues never come near theirs, and it would only be clutter.
function nearByteLimit({ bytes, max_bytes }) {
  return bytes >= max_bytes / 4 ? max_bytes : null;
}

function queueState(queue) {
  const counts = [
    [queue.waiting_enqueues, "to enqueue"],
    [queue.waiting_dequeues, "to dequeue"],
    [queue.delayed, "delayed"],
    [queue.lost, "lost"],
  ];
  const parts = counts.map(([number, label]) => number && `${count(number)} ${label}`);
  const words = [...parts, queue.closed && "closed", queue.durable && "durable"].filter(Boolean);
  return span(queue.waiting_enqueues ? "warn" : "", words.join(", ") || "open");
}
