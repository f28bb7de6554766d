// Asks the daemon for a snapshot every second, and shows it or why there is none.

import { update, visible } from "./dom.js";
import { age } from "./figures.js";
import { findings } from "./findings.js";
import { History } from "./history.js";
import { summary } from "./summary.js";
import { limits, tables } from "./tables.js";

const INTERVAL_MS = 1000;
const SILENCE_MS = 3000;
const PATIENCE_MS = 15000;
const RESTART_NEWS_MS = 60000;
const WRONG = "that is not this daemon's secret";

const part = (id) => document.getElementById(id);
const history = new History();
let headers = {};
let report = null;
let heardAt = 0;
let restartedAt = -Infinity;
let paused = false;

async function poll() {
  const silence = setInterval(showTrouble, SILENCE_MS, "The daemon is not answering.");
  const { status, body } = await ask();
  clearInterval(silence);
  // Polling stops, or the daemon would refuse the same secret every second.
  if (status === 401 || status === 403) return askForSecret(status === 401 ? WRONG : body.error);
  setTimeout(poll, INTERVAL_MS);
  if (status === 200) hear(body);
  else showTrouble(status ? `The daemon answers with an error: ${body.error}.` : "No daemon answers.");
}

async function ask() {
  try {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    const response = await fetch("status.json", { headers, signal, redirect: "error" });
    return { status: response.status, body: await response.json() };
  } catch {
    return {};
  }
}

function hear(answer) {
  heardAt = performance.now();
  if (report && report.incarnation !== answer.incarnation) restartedAt = heardAt;
  report = answer;
  history.add(report);
  show();
}

function show() {
  part("pause").hidden = false;
  if (paused) return showState("paused", "");
  const restarted = performance.now() - restartedAt < RESTART_NEWS_MS;
  const news = restarted ? "The daemon restarted, so the charts began again." : "";
  showState(report.stopping ? "stopping" : "live", news);
  const facts = [report.version, report.cluster.name, `pid ${report.pid}`, `up ${age(report.uptime)}`];
  part("facts").textContent = facts.filter(Boolean).join(" · ");
  const top = [summary(report, history), findings(report)];
  update(part("main"), [...top, ...tables(report, history), limits(report)]);
}

function showTrouble(trouble) {
  const stale = report ? ` These figures are ${age((performance.now() - heardAt) / 1000)} old.` : "";
  showState("offline", `${trouble}${stale} The page keeps trying.`);
}

function showState(state, notice) {
  document.body.dataset.state = state;
  document.title = state === "live" ? "execsvc" : `execsvc (${state})`;
  part("state").className = `badge ${state}`;
  update(part("state"), [new Text(state)]);
  part("notice").textContent = visible(notice);
  part("notice").hidden = !notice;
}

function askForSecret(refusal) {
  showState("locked", "");
  update(part("main"), []);
  part("refusal").textContent = headers.Authorization ? visible(`Refused: ${refusal}`) : "";
  part("pause").hidden = true;
  part("login").hidden = false;
  part("secret").focus();
}

part("login").addEventListener("submit", (event) => {
  event.preventDefault();
  // A header carries one byte for each character, so the secret goes as its UTF-8 bytes.
  const bytes = new TextEncoder().encode(part("secret").value);
  headers = { Authorization: `Bearer ${String.fromCharCode(...bytes)}` };
  part("secret").value = "";
  part("login").hidden = true;
  poll();
});

part("pause").addEventListener("click", () => {
  paused = !paused;
  part("pause").textContent = paused ? "Resume" : "Pause";
  if (document.body.dataset.state !== "offline") show();
});

poll();
