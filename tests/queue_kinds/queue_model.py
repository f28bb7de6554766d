"""What every kind of queue should do, written with plain lists and no thought for speed.

One consumer waits at a time. tests/queues/test_core_model.py covers their taking turns.
"""

import copy
import itertools
from collections import Counter
from dataclasses import dataclass, field


@dataclass(eq=False)
class Job:
    number: int
    nbytes: int
    id: object
    priority: object
    arrival: int = -1
    since: float = 0
    attempts: int = 0
    error: str | None = None
    due: float = 0


@dataclass
class Run:
    """Jobs that one producer offered together, or those of them that were admitted together."""

    producer: object
    jobs: list
    duplicates: int = 0


@dataclass
class Waiter:
    kind: str  # "reader", "batch", "exact" or "leases"
    count: int
    gathered: list = field(default_factory=list)


def weight(jobs):
    return sum(job.nbytes for job in jobs)


class QueueModel:
    def __init__(self, settings, clock, shuffled_rank):
        self.settings, self.clock, self.shuffled_rank = settings, clock, shuffled_rank
        self.line, self.staged = [], []
        self.ready, self.delayed, self.out, self.exhausted = [], [], [], []
        self.ids = []
        self.closed = self.failed = False
        self.writers_open = self.writers_finished = 0
        self.waiter = None
        self.counts, self.accepted = Counter(), Counter()
        self.delivered, self.ending = [], None
        self._arrivals = itertools.count()

    def in_order(self):
        def place(job):
            shuffled = self.settings.order == "shuffle"
            return (self.shuffled_rank(job) if shuffled else job.priority or 0, job.arrival)

        return sorted(self.ready, key=place)

    @property
    def gathered(self):
        return self.waiter.gathered if self.waiter else []

    @property
    def staged_jobs(self):
        return [job for run in self.staged for job in run.jobs]

    def offer(self, producer, jobs):
        run = Run(producer, list(jobs))
        if not producer.waits_for_room:
            self._admit(run, lambda jobs: True)
        elif self.line and all(each.producer is not producer for each in self.line):
            self._admit(run, lambda jobs: False)  # Duplicates need no room, and so no turn.
        if run.jobs:
            self.line.append(run)

    def withdraw_offers(self, producers):
        self.line = [run for run in self.line if run.producer not in producers]

    def confirm(self):
        run = self.staged.pop(0)
        self.ready += run.jobs
        self.ids = self._recent(self.ids + self._ids_of(run))
        self.counts.update(enqueued=len(run.jobs), duplicates=run.duplicates)
        self.accepted[run.producer] += len(run.jobs) + run.duplicates

    def finish(self, jobs, counter):
        self.out = [job for job in self.out if job not in jobs]
        self.counts[counter] += len(jobs)

    def put_back(self, jobs):
        self.out = [job for job in self.out if job not in jobs]
        if jobs:
            self.ready += jobs + self.gathered
            self.gathered.clear()

    def fail(self, jobs):
        for job in jobs:
            if self.settings.max_attempts and job.attempts >= self.settings.max_attempts:
                self.exhausted.append(job)  # Still out, until its dead letter is stored.
            elif job.due > self.clock():
                self.out.remove(job)
                self.delayed.append(job)
            else:
                self.put_back([job])

    def end_writer(self, finished):
        self.writers_open -= 1
        self.writers_finished += finished
        self.failed |= not finished and not self.closed
        self.closed |= not finished or self.writers_finished == self.settings.writers

    def snapshot(self):
        """All that must survive a crash, if every change so far is committed."""
        jobs = self.ready + self.delayed + self.out + self.gathered + self.staged_jobs
        ids = self._recent(self.ids + [each for run in self.staged for each in self._ids_of(run)])
        state = (self.closed, self.failed, self.writers_open, self.writers_finished)
        return [copy.copy(job) for job in jobs], ids, state

    def restarted(self, snapshot):
        model = QueueModel(self.settings, self.clock, self.shuffled_rank)
        jobs, model.ids, (model.closed, model.failed, cut_off, model.writers_finished) = snapshot
        model._arrivals = self._arrivals
        model.out = [copy.copy(job) for job in jobs]
        model.fail(model.out[:])
        model.failed |= cut_off > 0 and not model.closed
        model.closed |= cut_off > 0
        return model

    def is_stale(self, job):
        return self.settings.max_age and self.clock() - job.since >= self.settings.max_age

    def settle(self):
        self._pass_time()
        while self._admit_waiting() or self._serve():
            pass
        while self.settings.on_full == "drop_oldest" and self._exceeds(self.ready + self.delayed):
            if self.delayed:
                self.delayed.remove(min(self.delayed, key=lambda job: (job.due, job.arrival)))
            else:
                self.ready.remove(min(self.ready, key=lambda job: job.arrival))
            self.counts["dropped"] += 1

    def _pass_time(self):
        due = [job for job in self.delayed if job.due <= self.clock()]
        self.delayed = [job for job in self.delayed if job not in due]
        self.put_back(due)
        for jobs in (self.ready, self.gathered):
            self.counts["expired"] += sum(1 for job in jobs if self.is_stale(job))
            jobs[:] = [job for job in jobs if not self.is_stale(job)]

    def _exceeds(self, jobs):
        return len(jobs) > self.settings.capacity or weight(jobs) > self.settings.max_bytes

    def _has_room_for(self, jobs):
        inside = self.ready + self.delayed + self.staged_jobs
        return self.settings.on_full == "drop_oldest" or not self._exceeds(inside + jobs)

    def _admit_waiting(self):
        if not self.line or not self._admit(self.line[0], self._has_room_for):
            return False
        self.line = [run for run in self.line if run.jobs]
        return True

    def _admit(self, offer, fits):
        run = Run(offer.producer, [])
        while offer.jobs:
            job = offer.jobs[0]
            known = self.ids + [
                each for other in [*self.staged, run] for each in self._ids_of(other)
            ]
            if run.producer.dedupes and job.id in self._recent(known):
                run.duplicates += 1
            elif fits([*run.jobs, job]):
                job.arrival, job.since = next(self._arrivals), self.clock()
                run.jobs.append(job)
            else:
                break
            offer.jobs.pop(0)
        if not (run.jobs or run.duplicates):
            return False
        self.staged.append(run)
        if not self.settings.durable:
            self.confirm()
        return True

    def _ids_of(self, run):
        dedupes = run.producer.dedupes and self.settings.dedupe_window
        return [job.id for job in run.jobs if dedupes and job.id is not None]

    def _recent(self, ids):
        return ids[max(0, len(ids) - self.settings.dedupe_window) :]

    def _serve(self):
        if self.waiter is None:
            return False
        if not self.ready:
            return self.closed and self._end()
        while self.waiter and self.ready:
            self._hand_over(self.waiter, self.in_order()[0])
        return True

    def _hand_over(self, waiter, job):
        alone = waiter.kind == "leases" and job.attempts
        if not (alone and waiter.gathered):
            self.ready.remove(job)
            waiter.gathered.append(job)
        if waiter.kind == "reader":
            self._deliver()
            self.waiter = Waiter("reader", waiter.count - 1) if waiter.count > 1 else None
        elif alone or len(waiter.gathered) == waiter.count:
            self._deliver()

    def _deliver(self):
        self.delivered += self.gathered
        self.out += self.gathered
        self.waiter = None

    def _end(self):
        kind, tail = self.waiter.kind, self.gathered
        if self.staged or ((self.out or self.delayed) and not (tail and kind == "leases")):
            return False
        if tail and kind != "exact":
            self._deliver()
        else:
            self.ready += tail
            self.waiter, self.ending = None, "ABORTED" if self.failed else "closed"
        return True
