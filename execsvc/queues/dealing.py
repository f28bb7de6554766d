"""The line of waiting consumers, and how items are dealt to them."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Generic

from execsvc.errors import Error
from execsvc.queues.entries import UNTAGGED, EntryT, weight
from execsvc.queues.events import Action, Consumer, Delivered, Ended, Gathering
from execsvc.queues.intake import Shuffle
from execsvc.queues.stores import Store

_LEAST_ROUNDS_AT_ONCE = 4


class Dealer(Generic[EntryT]):
    def __init__(self, shuffle: Shuffle | None) -> None:
        self.line: OrderedDict[Consumer[EntryT], None] = OrderedDict()
        self.leased = 0
        self._shuffle = shuffle

    @property
    def first(self) -> Consumer[EntryT]:
        return next(iter(self.line))

    @property
    def gathered(self) -> list[EntryT]:
        """Only the first waiter gathers a batch."""
        return self.first.gathered if self.line else []

    def deal(self, store: Store[EntryT], actions: list[Action]) -> None:
        """Deal stored items to the waiting consumers in turn, one each."""
        line = self.line
        dealt: dict[Consumer[EntryT], list[EntryT]] = {}
        if 1 < len(line) <= store.count // _LEAST_ROUNDS_AT_ONCE:
            self._deal_whole_rounds(store, dealt)
        while store.count and line:
            consumer = next(iter(line))
            if consumer.batch is not None:
                self._gather(store, consumer, actions)
                continue
            share, stored = consumer.wanted if len(line) == 1 else 1, store.nbytes
            entries = store.take(share, consumer.window_bytes - consumer.leased_bytes)
            self._end_turn(consumer, entries, stored - store.nbytes)
            dealt.setdefault(consumer, []).extend(entries)
        for consumer, entries in dealt.items():
            actions.append(Delivered(consumer, entries))

    def deliver_batch(self, consumer: Consumer[EntryT]) -> Delivered:
        entries, consumer.gathered = consumer.gathered, []
        self.lease(consumer, entries, weight(entries))
        consumer.wanted = 0
        del self.line[consumer]
        return Delivered(consumer, entries)

    def lease(self, consumer: Consumer[EntryT], entries: Sequence[EntryT], nbytes: int) -> None:
        consumer.leases += entries
        consumer.leased_bytes += nbytes
        self.leased += len(entries)
        if self._shuffle is not None:
            self._shuffle.note_taken(entries[-1])

    def dismiss(self, consumer: Consumer[EntryT]) -> list[EntryT]:
        """End a consumer's wait, and return all that it holds."""
        self.line.pop(consumer, None)
        self.leased -= len(consumer.leases)
        held = [*consumer.leases, *consumer.gathered]
        consumer.leases.clear()
        consumer.gathered = []
        consumer.wanted = consumer.leased_bytes = 0
        return held

    def end_first(self, error: Error) -> Ended:
        consumer, _ = self.line.popitem(last=False)
        consumer.wanted = 0
        consumer.gathered = []
        return Ended(consumer, error)

    def _deal_whole_rounds(
        self, store: Store[EntryT], dealt: dict[Consumer[EntryT], list[EntryT]]
    ) -> None:
        """The same as one each, for as many rounds as surely leave nobody out."""
        while len(self.line) > 1:
            consumers = list(self.line)
            rounds = min(store.count // len(consumers), *[each.wanted for each in consumers])
            if rounds < _LEAST_ROUNDS_AT_ONCE or any(
                each.batch or each.leased_bytes + store.nbytes >= each.window_bytes
                for each in consumers
            ):
                return
            taken = store.take(rounds * len(consumers))
            for place, consumer in enumerate(consumers):
                entries = taken[place :: len(consumers)]
                self._end_turn(consumer, entries, weight(entries))
                dealt.setdefault(consumer, []).extend(entries)

    def _end_turn(self, consumer: Consumer[EntryT], entries: list[EntryT], nbytes: int) -> None:
        self.lease(consumer, entries, nbytes)
        consumer.wanted -= len(entries)
        if consumer.hungry:
            self.line.move_to_end(consumer)
        else:
            del self.line[consumer]

    def _gather(
        self, store: Store[EntryT], consumer: Consumer[EntryT], actions: list[Action]
    ) -> None:
        rule = consumer.batch
        assert rule is not None
        missing, cut_short = rule.count - len(consumer.gathered), False
        if rule.for_leases and (store.first().tags or UNTAGGED).attempts:
            taken, cut_short = [] if consumer.gathered else store.take(1), True
        else:
            taken = store.take(missing)
            if rule.for_leases:
                _put_back_from_first_repeat(store, taken)
        consumer.gathered += taken
        if self._shuffle is not None and taken:
            self._shuffle.note_taken(taken[-1])
        if cut_short or len(consumer.gathered) == rule.count:
            actions.append(self.deliver_batch(consumer))
        elif rule.within is not None and not consumer.gathering:
            consumer.gathering = True
            actions.append(Gathering(consumer))


def _put_back_from_first_repeat(store: Store[EntryT], taken: list[EntryT]) -> None:
    for index, entry in enumerate(taken):
        if entry.tags is not None and entry.tags.attempts:
            store.put_back(taken[index:])
            del taken[index:]
            return
