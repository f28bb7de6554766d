"""The queue as a state machine: an event goes in, and what to do comes out."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic

from execsvc.errors import (
    AbortedError,
    Error,
    FailedPreconditionError,
    NotFoundError,
    QueueClosedError,
)
from execsvc.queues.dealing import Dealer
from execsvc.queues.entries import EntryT, tag, take_first, weight
from execsvc.queues.events import (
    Accepted,
    Action,
    Alarm,
    Consumer,
    Ended,
    Exhausted,
    Producer,
    Refused,
)
from execsvc.queues.intake import Admission, Intake
from execsvc.queues.ledger import Backlog, Ledger
from execsvc.queues.settings import QueueSettings
from execsvc.queues.stock import Stock
from execsvc.queues.stores import Store
from execsvc.wire.limits import MAX_COUNT

_COUNTERS = ("enqueued", "dequeued", "dropped", "expired", "duplicates", "dead_lettered", "damaged")


class QueueCore(Generic[EntryT]):
    def __init__(
        self,
        settings: QueueSettings,
        clock: Callable[[], float] = time.time,
        ledger: Ledger[EntryT] | None = None,
        backlog: Backlog[EntryT] | None = None,
    ) -> None:
        """With a `backlog`, call `recover` next."""
        backlog = backlog or Backlog()
        self.settings = settings
        self.state = backlog.state
        self.deleted = False
        self.interruption: Error | None = None
        """What a call gets that would have to wait, once the daemon is stopping."""
        self.paused = False
        """While set, nothing moves. `resume` ends that."""
        self.counts = dict.fromkeys(_COUNTERS, 0)
        self._clock = clock
        self._ledger = ledger
        self._intake: Intake[EntryT] = Intake(
            settings, clock, backlog.next_sequence, backlog.recent_ids
        )
        self._stock = Stock(settings, ledger, backlog)
        self._dealer: Dealer[EntryT] = Dealer(self._intake.shuffle)
        self._alarm = math.inf
        self._is_plain = ledger is None and not settings.is_ranked and settings.max_age is None

    def recover(self, troubled: Sequence[EntryT], held: int = 0) -> list[Action]:
        """Pick up after a restart, which has ended every session, and all leases but `held`."""
        actions: list[Action] = []
        if self._intake.shuffle is not None and self._stock.ready.count:
            self._intake.shuffle.note_taken(self._stock.ready.first())
        self._dealer.leased += len(troubled) + held
        self._return_failed(troubled, actions)
        if self.state.writers_open:
            self.state.writers_open = 0
            actions += self._abort("the daemon restarted under one of its writers")
        return self._settle(actions)

    # Producers

    def offer(self, producer: Producer, entries: Sequence[EntryT]) -> list[Action]:
        """Line up entries that `settings.check_item` has passed."""
        if len(entries) == 1 and (moves := self.put_at_once(entries[0])) is not None:
            producer.accepted += 1
            producer.accepted_bytes += entries[0].nbytes
            return [Accepted(producer), *moves]
        if self.deleted or (self.state.closed and producer.minds_closing):
            return [Refused(producer, self.refusal())]
        if not entries:
            return [Accepted(producer)]
        actions: list[Action] = []
        offered = deque(entries)
        producer.waiting += len(offered)
        if not producer.waits_for_room or (self._intake.line and not producer.tickets):
            # A duplicate needs no room, so it does not wait behind those who do.
            room = 0 if producer.waits_for_room else MAX_COUNT
            if admission := self._intake.admit(producer, offered, room, room):
                self._take_in(admission, actions)
        if offered:
            self._intake.line_up(producer, offered)
        self._settle(actions)
        if self.interruption is not None and producer.tickets:
            actions += self._refuse([producer], self.interruption)
        return actions

    def put_at_once(self, entry: EntryT) -> list[Action] | None:
        """Take an entry that needs no line, commit or stamp. With None, `offer` it."""
        stock, intake, settings = self._stock, self._intake, self.settings
        ready = stock.ready
        if (
            not self._is_plain
            or self.state.closed
            or self.paused
            or entry.tags
            or intake.line
            or stock.delayed
            or ready.count >= settings.capacity
            or ready.nbytes + entry.nbytes > settings.max_bytes
        ):
            return None
        entry.sequence = intake.next_sequence
        intake.next_sequence += 1
        ready.add((entry,), entry.nbytes)
        self.counts["enqueued"] += 1
        actions: list[Action] = []
        if self._dealer.line:
            self._dealer.deal(ready, actions)
        return actions

    def withdraw_offers(self, producer: Producer) -> list[Action]:
        """What is staged stays, and the producer still hears of it."""
        if not producer.tickets:
            return []
        self._intake.withdraw(producer)
        return self._settle([])

    def confirm_staged(self) -> list[Action]:
        """The oldest staged admission is committed."""
        return self._settle([self._accept(self._stock.unstage())])

    def refuse_staged(self, count: int, error: Error) -> list[Action]:
        """The oldest `count` admissions failed. Their producers' later offers go with them."""
        admissions = [self._stock.unstage() for _ in range(count)]
        for admission in admissions:
            self._intake.ids.release(admission.ids)
        producers = dict.fromkeys(admission.producer for admission in admissions)
        return self._settle(self._refuse(producers, error))

    def open_writer(self) -> None:
        state, writers = self.state, self.settings.writers
        if writers is None:
            return
        if state.writers_open + state.writers_finished >= writers:
            raise FailedPreconditionError(
                f"queue {self.settings.name!r} has writers={writers}, and as many sessions have "
                "been opened; create it with the number of sessions that will write to it"
            )
        state.writers_open += 1
        self._save_state()

    def end_writer(self, finished: bool) -> list[Action]:
        state = self.state
        if self.settings.writers is None:
            return []
        state.writers_open -= 1
        if not finished:
            return self._abort("one of its writers failed or died")
        state.writers_finished += 1
        state.closed |= state.writers_finished == self.settings.writers
        self._save_state()
        return self._settle([])

    # Consumers

    def request(self, consumer: Consumer[EntryT], count: int = 1) -> list[Action]:
        """Ask for `count` more items, or for the consumer's batch."""
        if self.deleted or self.interruption is not None:
            consumer.wanted = 0
            return [Ended(consumer, (self.interruption or self.refusal()).copy())]
        consumer.wanted += count
        if consumer.hungry:
            self._dealer.line[consumer] = None
        return self._settle([])

    def take_at_once(self, consumer: Consumer[EntryT]) -> list[Action] | None:
        """Lease it one item, if that needs no line. With None, make a `request`."""
        stock = self._stock
        if not (self._is_plain and stock.ready.count) or stock.delayed:
            return None
        if self._dealer.line or self.paused or self.interruption:
            return None
        entries = stock.ready.take(1)
        self._dealer.lease(consumer, entries, entries[0].nbytes)
        return self._settle([]) if self._intake.line else []

    def ack(self, consumer: Consumer[EntryT], count: int) -> list[Action]:
        """End the consumer's oldest `count` leases for good."""
        if count == 1:
            entries = [consumer.leases.popleft()]
            consumer.leased_bytes -= entries[0].nbytes
        else:
            entries = take_first(consumer.leases, count)
            consumer.leased_bytes -= weight(entries)
        self._dealer.leased -= count
        self.counts["dequeued"] += count
        if self._ledger is not None:
            self._stock.forget(entries)
        if consumer.hungry:
            return self.request(consumer, 0)
        # Leases take no room, so their end matters only to those who wait for the queue's end.
        return self._settle([]) if self.state.closed or not self._is_plain else []

    def unack(self, consumer: Consumer[EntryT], entries: Sequence[EntryT]) -> None:
        """Make leases again of entries whose ack was sent, but which never reached the caller."""
        consumer.leases.extendleft(reversed(entries))
        consumer.leased_bytes += weight(entries)
        self._dealer.leased += len(entries)
        self.counts["dequeued"] -= len(entries)
        self._stock.remember(entries)

    def withdraw(self, consumers: Iterable[Consumer[EntryT]]) -> list[Action]:
        """End these consumers' waits, and put all that they hold back at the head."""
        self._put_back([entry for each in consumers for entry in self._dealer.dismiss(each)])
        return self._settle([])

    def expire(self, consumer: Consumer[EntryT]) -> list[Action]:
        """A batch's `within` has passed: give it what it has."""
        actions = self._settle([])
        if consumer.gathered:
            actions.append(self._dealer.deliver_batch(consumer))
        else:
            consumer.gathering = False
        return self._settle(actions)

    # Leases that end one by one, in any order

    def detach(self, consumer: Consumer[EntryT]) -> list[EntryT]:
        """Take a consumer's leases. Each must end in `finish`, `fail` or `release`."""
        entries = self._dealer.dismiss(consumer)
        self._dealer.leased += len(entries)
        return entries

    def detach_ready(self, count: int, enough_bytes: int) -> list[EntryT]:
        """Like `detach`, for items that are there now."""
        entries = self._stock.ready.take(count, enough_bytes)
        self._dealer.leased += len(entries)
        return entries

    def note_attempt(self, entries: Sequence[EntryT], under_way: bool = True) -> None:
        """Have a crash count as a failed attempt, or no longer. Otherwise only `fail` counts."""
        if self._ledger is not None:
            self._ledger.note_attempts(entries, under_way)

    def finish(
        self, entries: Sequence[EntryT], counter: str = "dequeued", removed: bool = False
    ) -> list[Action]:
        """They are gone for good. With `removed`, storage already knows."""
        self._dealer.leased -= len(entries)
        self.counts[counter] += len(entries)
        self._stock.forget(entries, in_storage_too=not removed)
        return self._settle([])

    def fail(self, entries: Sequence[EntryT], error: str | None, delay: float = 0) -> list[Action]:
        """Their attempt has failed."""
        for entry in entries:
            tags = tag(entry)
            tags.attempts += 1
            due = min(self._clock() + delay, self._stock.stale_at(entry))
            tags.error, tags.due = error, due if delay else None
        self.note_attempt(entries, under_way=False)
        actions: list[Action] = []
        self._return_failed(entries, actions)
        return self._settle(actions)

    def release(self, entries: Sequence[EntryT]) -> list[Action]:
        """Put them back, as if they had never left."""
        self._dealer.leased -= len(entries)
        self._put_back(entries)
        return self._settle([])

    # The queue as a whole

    def wake(self) -> list[Action]:
        """The alarm has rung."""
        self._alarm = math.inf
        return self._settle([])

    def catch_up(self) -> list[Action]:
        """Act on the time that has passed, and on room that `detach_ready` has made."""
        return self._settle([])

    def resume(self) -> list[Action]:
        self.paused = False
        return self._settle([])

    def close(self, cancel_pending_enqueues: bool, error: str | None) -> list[Action]:
        self.state.closed = True
        if self.state.error is None:
            self.state.error = error
        self._save_state()
        waiting = self._intake.producers() if cancel_pending_enqueues else []
        return self._settle(self._refuse(waiting, self.refusal()))

    @property
    def store(self) -> Store[EntryT]:
        """`delete` only lets go of it, so that whoever keeps it can free the items bit by bit."""
        return self._stock.ready

    def delete(self) -> list[Action]:
        self.state.closed = self.deleted = True
        self._ledger = None
        self._stock.clear()
        actions = self._refuse(self._intake.producers(), self.refusal())
        while self._dealer.line:
            actions.append(self._dealer.end_first(self.refusal()))
        return actions

    def interrupt(self, error: Error) -> list[Action]:
        """End every wait, now and from now on. Leases can still end, and what fits still enters."""
        self.interruption = error
        actions = self._refuse(self._intake.producers(), error)
        gathered = self._dealer.gathered
        while self._dealer.line:
            actions.append(self._dealer.end_first(error.copy()))
        self._put_back(gathered)
        return actions

    def remembered_ids(self) -> int:
        return len(self._intake.ids)

    def note(self, subject: str, name: str, value: object) -> None:
        """Keep a value in the queue's state. None removes it."""
        notes = self.state.notes.setdefault(subject, {})
        if notes.get(name) != value:
            notes[name] = value
            if value is None:
                del notes[name]
            self._save_state()

    def peek(self, count: int) -> list[EntryT]:
        return self._stock.peek(count)

    def is_drained(self) -> bool:
        stock, dealer = self._stock, self._dealer
        return not (stock.size or stock.staged or dealer.leased or dealer.gathered)

    def refusal(self) -> Error:
        if self.deleted:
            return NotFoundError(f"queue {self.settings.name!r} was deleted")
        reason = "" if self.state.error is None else f": {self.state.error}"
        lasting = " (even after a restart, until it is deleted)" if self.settings.durable else ""
        return QueueClosedError(f"queue {self.settings.name!r} is closed{lasting}{reason}")

    def stats(self) -> dict[str, Any]:
        settings = self.settings.as_dict()
        del settings["name"], settings["spec"]
        return {
            "size": self._stock.size,
            "bytes": self._stock.ready.nbytes + self._stock.delayed_bytes,
            "leased": self._dealer.leased,
            "delayed": len(self._stock.delayed),
            **self.counts,
            "waiting_enqueues": len(self._intake.producers()),
            "waiting_dequeues": len(self._dealer.line),
            "closed": self.state.closed,
            "error": self.state.error,
            "writers_finished": self.state.writers_finished,
            **settings,
        }

    def _settle(self, actions: list[Action]) -> list[Action]:
        """Move items until nobody can move."""
        if self.paused:
            return actions
        stock, offers, consumers = self._stock, self._intake.line, self._dealer.line
        timed = bool(stock.delayed) or self.settings.max_age is not None
        all_fresh = not timed or self._pass_time()
        while True:
            while offers and (admission := self._intake.admit_first(*stock.room())):
                self._take_in(admission, actions)
            if not (consumers and all_fresh):
                break
            if stock.ready.count:
                self._dealer.deal(stock.ready, actions)
            elif not (self.state.closed and self._end_first_consumer(actions)):
                break
        # Last, so that nothing is dropped that a waiting reader would have taken.
        if self.settings.on_full == "drop_oldest":
            self._drop(stock.take_surplus(), "dropped")
        if timed and (at := stock.next_alarm(self._clock())) < self._alarm:
            self._alarm = at
            actions.append(Alarm(at))
        return actions

    def _pass_time(self) -> bool:
        """Returns False if there are stale items left for the next alarm."""
        stock, now = self._stock, self._clock()
        self._put_back(stock.take_due(now))
        if self.settings.max_age is None:
            return True
        gathered = self._dealer.gathered
        # In arrival order the first speaks for the rest, which spares a scan at every event.
        in_doubt = self.settings.is_ranked or (gathered and stock.is_stale(gathered[0], now))
        if stale := [
            entry for entry in (gathered if in_doubt else ()) if stock.is_stale(entry, now)
        ]:
            gathered[:] = [entry for entry in gathered if not stock.is_stale(entry, now)]
        self._drop(stale + stock.take_stale(now), "expired")
        return not stock.has_stale(now)

    def _drop(self, entries: Sequence[EntryT], counter: str) -> None:
        self.counts[counter] += len(entries)
        self._stock.forget(entries)

    def _take_in(self, admission: Admission[EntryT], actions: list[Action]) -> None:
        if self._ledger is None:
            actions.append(self._accept(admission))
        else:
            self._stock.stage(admission)
            self._ledger.stage(admission)

    def _accept(self, admission: Admission[EntryT]) -> Accepted:
        producer, entries = admission.producer, admission.entries
        if entries and not self.deleted:
            self._stock.ready.add(entries, admission.nbytes)
        if admission.ids or admission.duplicates:
            self._intake.ids.confirm(admission.ids)
            self.counts["duplicates"] += admission.duplicates
        self.counts["enqueued"] += len(entries)
        count = len(entries) + admission.duplicates
        producer.waiting -= count
        producer.accepted += count
        producer.accepted_bytes += admission.nbytes + admission.duplicate_bytes
        return Accepted(producer)

    def _refuse(self, producers: Iterable[Producer], error: Error) -> list[Action]:
        for producer in producers:
            self._intake.withdraw(producer)
        return [Refused(producer, error.copy()) for producer in producers]

    def _return_failed(self, entries: Sequence[EntryT], actions: list[Action]) -> None:
        limit = self.settings.max_attempts or MAX_COUNT
        if self.deleted:
            self._dealer.leased -= len(entries)
            return
        if exhausted := [entry for entry in entries if tag(entry).attempts >= limit]:
            actions.append(Exhausted(exhausted))
        again = [entry for entry in entries if tag(entry).attempts < limit]
        self._dealer.leased -= len(again)
        self._stock.delay([entry for entry in again if tag(entry).due is not None])
        self._put_back([entry for entry in again if tag(entry).due is None])

    def _put_back(self, entries: Sequence[EntryT]) -> None:
        """Whatever the limits say."""
        if entries and not self.deleted:
            # A half-gathered batch starts again, since these items come before its own.
            gathered = self._dealer.gathered
            self._stock.ready.put_back([*entries, *gathered])
            gathered.clear()

    def _end_first_consumer(self, actions: list[Action]) -> bool:
        """The queue is closed, and has nothing ready. Returns whether that is the end."""
        dealer, stock = self._dealer, self._stock
        tail, rule = dealer.gathered, dealer.first.batch
        short_will_do = bool(tail) and rule is not None and not rule.exact
        # A worker does not hold its last jobs back for others' leases, which may run for hours.
        hurried = short_will_do and rule is not None and rule.for_leases
        if stock.staged or ((dealer.leased or stock.delayed) and not hurried):
            return False
        if short_will_do:
            actions.append(dealer.deliver_batch(dealer.first))
        else:
            actions.append(dealer.end_first(self._ending(len(tail))))
            self._put_back(tail)
        return True

    def _abort(self, reason: str) -> list[Action]:
        return self.close(False, None if self.state.closed else reason)

    def _save_state(self) -> None:
        if self._ledger is not None:
            self._ledger.save_state(self.state)

    def _ending(self, left: int) -> Error:
        name = self.settings.name
        if self.state.error is not None:
            return AbortedError(f"queue {name!r} was closed with an error: {self.state.error}")
        state = f"its last {left} items do not fill the batch" if left else "empty"
        return QueueClosedError(f"queue {name!r} is closed, and {state}")
