"""The flags that switch on a variant of the prompt."""

from pathlib import Path

from chartground.benchmarks.folder import Benchmark, load_benchmark


def load_with_variants(benchmark: str | Path | Benchmark, **flags: bool) -> Benchmark:
    """A kind that has no such variant refuses it."""
    opened = load_benchmark(benchmark)
    variants = [name.replace("_", "-") for name, is_on in flags.items() if is_on]
    return opened.asked_with(variants) if variants else opened
