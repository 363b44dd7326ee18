"""A model whose replies a test decides."""

from chartground.benchmarks.folder import load_benchmark
from chartground.benchmarks.items import SPLITS
from chartground.evaluation.runner import evaluate
from chartground.files.hashing import seeded_rank
from chartground.models.interface import Reply


class ScriptedModel:
    """`respond` takes an item, and gives its output or a whole `Reply`."""

    modes = ("likelihood", "generate")

    def __init__(self, benchmark, respond, **identity):
        benchmark = load_benchmark(benchmark)
        self.items = {item.id: item for split in SPLITS for item in benchmark.items(split)}
        self.respond = respond
        self.identity = {"name": "scripted", **identity}
        self.asked = []

    def answer(self, requests, mode):
        for request in requests:
            self.asked.append(request.id)
            reply = self.respond(self.items[request.id])
            if not isinstance(reply, Reply):
                reply = Reply(request.id, "ok", reply, input_tokens=10, output_tokens=1)
            yield reply


def right(item):
    return item.label.value


def credulous(item):
    return "Q1"


def erratic(item):
    """Right about half of the time, and always the same for one item."""
    return [right(item), right(item), "Q1", "Q4", "hmm"][seeded_rank(0, item.id) % 5]


def scripted_run(benchmark, respond, out, **options):
    evaluate(benchmark, ScriptedModel(benchmark, respond), out, **options)
    return out
