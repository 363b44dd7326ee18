import itertools
import signal
import threading

import pytest

from chartground.models.interface import Reply
from chartground.models.served.dispatch import dispatch
from tests.support.served import ask, request


def charts(sizes):
    return [request(f"{c}.{n}", f"chart {c}") for c, size in enumerate(sizes) for n in range(size)]


@pytest.mark.parametrize("concurrency", [1, 3, 16])
def test_each_chart_misses_the_prefix_cache_once_and_each_request_is_answered_once(concurrency):
    requests, cached, misses = charts([18, 1, 5, 300, 2, 18]), set(), []

    def serve(asked):
        if asked.group not in cached:
            misses.append(asked.group)
            threading.Event().wait(0.005)
            cached.add(asked.group)
        return Reply(asked.id, "ok")

    replies = list(dispatch(requests, serve, concurrency))
    assert sorted(reply.id for reply in replies) == sorted(asked.id for asked in requests)
    assert len(misses) == 6


def test_exactly_as_many_requests_are_in_flight_as_asked_for(server):
    together, in_flight, peaks = threading.Barrier(8, timeout=120), set(), []

    def wait_for_the_others(call):
        in_flight.add(call.prompt)
        peaks.append(len(in_flight))
        together.wait()
        in_flight.remove(call.prompt)
        return "Q1"

    server.script = wait_for_the_others
    assert {r.text for r in ask(server.spec, *map(str, range(24)), concurrency=8)} == {"Q1"}
    assert max(peaks) == 8


@pytest.mark.parametrize("chart_size", [1, 10**9])
def test_requests_are_read_only_as_needed(chart_size):
    numbers = itertools.count()
    endless = (request(str(n), f"chart {n // chart_size}") for n in numbers)
    replies = dispatch(endless, lambda asked: Reply(asked.id, "ok"), 2)
    assert len(list(itertools.islice(replies, 10))) == 10
    replies.close()
    assert next(numbers) < 150


def test_a_signal_that_lands_on_a_worker_still_ends_the_wait():
    release, answered = threading.Event(), threading.Event()

    def serve(asked):
        release.wait(0.05)
        signal.pthread_kill(threading.get_ident(), signal.SIGUSR1)
        release.wait(60)
        answered.set()
        return Reply(asked.id, "ok")

    def stop(*_):
        raise InterruptedError

    before = signal.signal(signal.SIGUSR1, stop)
    try:
        with pytest.raises(InterruptedError):
            list(dispatch(charts([1]), serve, 1))
        assert not answered.is_set()
    finally:
        release.set()
        signal.signal(signal.SIGUSR1, before)
