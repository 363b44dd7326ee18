"""A benchmark's own baselines, behind the interface of a model."""

from collections.abc import Iterable, Iterator, Mapping

from chartground.benchmarks.folder import Benchmark
from chartground.models.interface import Mode, Reply, Request

PREFIX = "baseline:"


class BaselineModel:
    """Unlike a model it sees the item, which it finds by walking the split beside the requests."""

    modes: tuple[Mode, ...] = ("likelihood", "generate")

    def __init__(self, spec: str, benchmark: Benchmark, split: str) -> None:
        self.identity: Mapping[str, str] = {"name": spec}
        self._respond = benchmark.kind.baseline(spec.removeprefix(PREFIX), benchmark)
        self._benchmark = benchmark
        self._split = split

    def answer(self, requests: Iterable[Request], mode: Mode) -> Iterator[Reply]:
        items = self._benchmark.iter_items(self._split)
        for request in requests:
            item = next(item for item in items if item.id == request.id)
            chart = self._benchmark.contexts[item.context_id]
            yield Reply(request.id, "ok", self._respond(item, chart))
