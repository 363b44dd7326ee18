"""`events from-editions`: the cells of the staging tables whose stage changed."""

from collections.abc import Sequence
from pathlib import Path

from chartground.benchmarks.staging.differences import compare_editions, events_from_editions
from chartground.benchmarks.updates.event_file import (
    WrittenEvents,
    check_event_destination,
    write_events,
)


def write_edition_events(
    tables: str | Path, out: Path, *, cancer_types: Sequence[str] = (), overwrite: bool = False
) -> WrittenEvents:
    check_event_destination(out, overwrite=overwrite)
    left_out = compare_editions(tables, cancer_types).left_out
    return write_events(out, list(events_from_editions(tables, cancer_types)), left_out)
