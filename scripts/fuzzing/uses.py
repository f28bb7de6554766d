"""What users do with a client, each written once for both faces."""

import contextlib
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

import numpy as np

from execsvc.errors import AbortedError
from scripts.fuzzing.replies import NAMED

_LARGE = NAMED | {"y": np.zeros(5000)}


async def done(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result


@contextlib.asynccontextmanager
async def entered(manager: Any) -> AsyncIterator[Any]:
    async with contextlib.AsyncExitStack() as stack:
        if hasattr(manager, "__aenter__"):
            yield await stack.enter_async_context(manager)
        else:
            yield stack.enter_context(manager)


async def asking(svc: Any) -> None:
    for ask in (svc.ping, svc.stats, svc.inspect, svc.queues, svc.models, svc.pipes):
        await done(ask())
    repr((svc, svc.pid, svc.incarnation))
    await done((await done(svc.pipe("p"))).stats())
    await done(svc.cancel_token(60).child().cancel())


async def queueing(svc: Any) -> None:
    queue = await done(svc.queue("q"))
    repr((queue, queue.spec, hash(queue)))
    await done(queue.enqueue(_LARGE, id="a", priority=1))
    await done(queue.dequeue())
    await done(queue.dequeue_batch(2, pad=0))
    for ask in (queue.size, queue.is_closed, queue.redrive):
        await done(ask())
    with contextlib.suppress(AbortedError):
        await done(queue.join())


async def leasing(svc: Any) -> None:
    queue = await done(svc.queue("q"))
    repr([(each, each.item, each.priority) for each in await done(queue.peek(2))])
    async with entered(queue.lease()) as lease:
        repr((lease, lease.item, lease.error))
        await done(lease.extend(5))
    async with entered(queue.lease_batch(2)) as leases:
        await done(leases[0].nack("why"))


async def writing(svc: Any) -> None:
    queue = await done(svc.queue("q"))
    async with entered(queue.writer()) as writer:
        for item in (NAMED, _LARGE, _LARGE):
            await done(writer.put(item))
            await done(svc.ping())


async def reading(svc: Any) -> None:
    queue = await done(svc.queue("q"))
    async with entered(queue.reader()) as reader:
        for _ in range(2):
            await done(reader.get())


async def computing(svc: Any) -> None:
    queue, stream = await done(svc.queue("q")), svc.stream()
    total = stream.tensor(NAMED["x"]) + 1
    await done(total.result())
    taken = stream.dequeue(queue)["y"]
    await done(taken.wait()) if hasattr(taken, "wait") else len(taken)
    repr((taken, total.ready()))
    await done(stream.sync())
    failing = svc.stream()
    failing.tensor(1)
    with contextlib.suppress(AbortedError):
        await done(failing.sync())


async def inferring(svc: Any) -> None:
    model = await done(svc.model("m"))
    repr((model, model.config, model.inputs))
    await done(model.infer(NAMED))
    await done((await done(model.submit(NAMED))).result())
    await done(model.stats())
    parts = model.generate(NAMED)
    _ = [part async for part in parts] if hasattr(parts, "__aiter__") else list(parts)


async def sharing(svc: Any) -> None:
    cell = await done(svc.latest("c"))
    await done(cell.set(NAMED))
    await done(cell.get())


class _Echo:
    def __call__(self, inputs: Any) -> Any:
        return NAMED

    def generate(self, inputs: Any, context: Any) -> Iterator[Any]:
        yield from (NAMED, NAMED, NAMED)


async def serving(svc: Any) -> None:
    with contextlib.suppress(AbortedError):
        await done(svc.serve("m", _Echo()))


USES: dict[str, Callable[[Any], Awaitable[None]]] = {
    use.__name__: use
    for use in (asking, queueing, leasing, writing, reading, computing, inferring, sharing, serving)
}
