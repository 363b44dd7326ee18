"""Arguments as people pass them from Python."""

from collections.abc import Iterable


def as_names(given: str | Iterable[str]) -> tuple[str, ...]:
    """A repeatable flag's values. One name alone is not a sequence of its letters."""
    return (given,) if isinstance(given, str) else tuple(sorted(set(given)))
