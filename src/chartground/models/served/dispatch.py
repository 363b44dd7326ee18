"""Many requests in flight, in an order that lets a server's prefix cache hit."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

from chartground.models.interface import Reply, Request

_HELD_PER_THREAD = 64
_Entry = TypeVar("_Entry")


class _Schedule:
    """A chart's first request goes alone, and the rest follow once it has filled the cache."""

    def __init__(self, requests: Iterable[Request], most_held: int) -> None:
        self._unread = iter(requests)
        self._room = most_held
        self._held: dict[str, list[Request]] = {}
        self._ready: deque[Request] = deque()
        self._latest_group: str | None = None

    def take(self) -> Request | None:
        if self._ready:
            self._room += 1
            return self._ready.popleft()
        while self._room and (request := next(self._unread, None)):
            if request.group not in self._held:
                if request.group != self._latest_group:
                    self._held[request.group] = []
                    self._latest_group = request.group
                return request
            self._held[request.group].append(request)
            self._room -= 1
        return None

    def finish(self, request: Request) -> None:
        self._ready.extend(self._held.pop(request.group, ()))


def dispatch(
    requests: Iterable[Request], ask: Callable[[Request], Reply], concurrency: int
) -> Iterator[Reply]:
    """Yield replies as they come. The first exception that `ask` raises ends it at once."""
    schedule = _Schedule(requests, concurrency * _HELD_PER_THREAD)
    todo: SimpleQueue[Request | None] = SimpleQueue()
    done: SimpleQueue[tuple[Request, Reply | Exception]] = SimpleQueue()
    threads = unanswered = 0
    # With some queued ahead, a thread that is free need not wait for whoever takes the replies.
    most_unanswered = concurrency + concurrency // 2
    ended = threading.Event()

    def work() -> None:
        while (request := todo.get()) and not ended.is_set():
            try:
                done.put((request, ask(request)))
            except Exception as error:
                ended.set()
                done.put((request, error))

    try:
        while True:
            while unanswered < most_unanswered and (request := schedule.take()):
                todo.put(request)
                unanswered += 1
                if threads < min(unanswered, concurrency):
                    # Unlike a pool's threads, daemons don't hold up Ctrl-C until replies come.
                    threading.Thread(target=work, daemon=True).start()
                    threads += 1
            if not unanswered:
                return
            request, result = _next(done)
            if isinstance(result, Exception):
                arrived = [done.get()[1] for _ in range(done.qsize())]
                yield from (reply for reply in arrived if isinstance(reply, Reply))
                raise result
            unanswered -= 1
            schedule.finish(request)
            yield result
    finally:
        ended.set()
        for _ in range(threads):
            todo.put(None)


def _next(queue: SimpleQueue[_Entry]) -> _Entry:
    """An endless wait would miss Ctrl-C on Windows, or when another thread gets the signal."""
    while True:
        with suppress(Empty):
            return queue.get(timeout=0.2)
