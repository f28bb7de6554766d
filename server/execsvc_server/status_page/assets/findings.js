// "Why is it stuck?": who waits on what, and who holds its items. The daemon sets the order.

import { html, span } from "./dom.js";
import { age, count, counted } from "./figures.js";
import { leftOut } from "./tables.js";

export function findings(report) {
  const list = report.findings.length
    ? html("ol", { class: "rows" }, report.findings.map(finding))
    : html("p", { class: "empty" }, "Nothing waits.");
  return html(
    "section",
    { class: "card", id: "findings" },
    html("h2", {}, "Why is it stuck?", span("faint", counted(report.totals.waits, "wait"))),
    list,
    leftOut(report.left_out.waits),
  );
}

function finding({ level, kind, name, reason, waits, holders, more_holders }) {
  const more = more_holders && html("li", {}, span("faint", `and ${count(more_holders)} more`));
  return html(
    "li",
    { class: `finding ${level}` },
    span(`badge ${level}`, level),
    html(
      "div",
      {},
      html("p", {}, html("strong", {}, `${kind} `, html("bdi", {}, name)), span("reason", reason)),
      html("ul", {}, waits.map(waiter), holders.map(holder), more),
    ),
  );
}

function waiter(wait) {
  const calls = wait.count > 1 && span("faint", ` (${count(wait.count)} calls)`);
  return party("waits", wait, [wait.what, calls]);
}

function holder(holding) {
  const onward = holding.waits_for && span("faint", `, and itself waits: ${holding.waits_for}`);
  return party("holds", holding, [counted(holding.items, `${holding.how} item`), onward]);
}

function party(verb, { who, seconds }, what) {
  return html(
    "li",
    { class: verb },
    html("bdi", { class: "who" }, who),
    span("time", `${verb} ${age(seconds)}`),
    span("what", what),
  );
}
