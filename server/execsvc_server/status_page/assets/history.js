// Depths and rates over time, worked out from one snapshot after another.

const SHORTEST_WINDOW = 20;
const LONGEST_WINDOW = 300;

export class History {
  #last = null;
  #began = 0;
  #series = new Map();

  add(snapshot) {
    const time = snapshot.uptime;
    const values = [...levels(snapshot)];
    if (this.#last?.incarnation === snapshot.incarnation) {
      values.push(...rates(this.#last, snapshot));
    } else {
      this.#series.clear();
      this.#began = time;
    }
    const recent = (key) => this.of(key).filter((point) => time - point.time <= LONGEST_WINDOW);
    // Only what is still there, so that passing names do not pile up.
    this.#series = new Map(values.map(([key, value]) => [key, [...recent(key), { time, value }]]));
    this.#last = snapshot;
  }

  of(key) {
    return this.#series.get(key) ?? [];
  }

  // The stretch of the daemon's uptime that every chart covers.
  get window() {
    const end = this.#last.uptime;
    return { end, seconds: Math.min(Math.max(end - this.#began, SHORTEST_WINDOW), LONGEST_WINDOW) };
  }
}

function* levels(snapshot) {
  yield ["items", snapshot.totals.items];
  yield ["memory", snapshot.memory.used];
  yield ["shared", snapshot.shared_memory.used];
  for (const queue of snapshot.queues) yield [`size:${queue.name}`, queue.size];
}

function* totals(snapshot) {
  yield ["in", snapshot.totals.enqueued];
  yield ["out", snapshot.totals.dequeued];
  for (const queue of snapshot.queues) {
    yield [`in:${queue.name}`, queue.enqueued];
    yield [`out:${queue.name}`, queue.dequeued];
  }
  for (const each of snapshot.streams) yield [`stream:${each.client}/${each.id}`, each.finished];
  for (const model of snapshot.models) yield [`model:${model.name}`, model.requests];
  for (const pipe of snapshot.pipes) yield [`pipe:${pipe.name}`, pipe.forwarded];
}

function* rates(earlier, later) {
  const seconds = later.uptime - earlier.uptime;
  const before = new Map(totals(earlier));
  for (const [key, total] of totals(later)) {
    // A total falls when its queue is deleted, or its model reloaded.
    if (before.has(key) && seconds > 0) yield [key, Math.max(total - before.get(key), 0) / seconds];
  }
}
