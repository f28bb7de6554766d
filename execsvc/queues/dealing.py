"""The line of waiting consumers, and how items are dealt to them."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Generic

from execsvc.errors import Error
from execsvc.queues.entries import UNTAGGED, EntryT, weight
from execsvc.queues.events import Action, Consumer, Delivered, Ended, Gathering
from execsvc.queues.intake import Shuffle
from execsvc.queues.stores import Store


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
        while store.count and line:
            consumer = next(iter(line))
            if consumer.batch is not None:
                self._gather(store, consumer, actions)
                continue
            share = consumer.wanted if len(line) == 1 else 1
            entries = store.take(share, consumer.window_bytes - consumer.leased_bytes)
            self.lease(consumer, entries)
            consumer.wanted -= len(entries)
            dealt.setdefault(consumer, []).extend(entries)
            if consumer.hungry:
                line.move_to_end(consumer)
            else:
                del line[consumer]
        for consumer, entries in dealt.items():
            actions.append(Delivered(consumer, entries))

    def deliver_batch(self, consumer: Consumer[EntryT]) -> Delivered:
        entries, consumer.gathered = consumer.gathered, []
        self.lease(consumer, entries)
        consumer.wanted = 0
        del self.line[consumer]
        return Delivered(consumer, entries)

    def lease(self, consumer: Consumer[EntryT], entries: Sequence[EntryT]) -> None:
        consumer.leases += entries
        consumer.leased_bytes += weight(entries)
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
