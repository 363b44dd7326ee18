"""`events from-editions`: the cells of the staging tables whose stage changed."""

from collections.abc import Sequence
from pathlib import Path

from chartground.benchmarks.staging.editions import events_from_editions
from chartground.benchmarks.updates.event_file import (
    WrittenEvents,
    check_event_destination,
    write_events,
)


def write_edition_events(
    tables: str | Path, out: Path, *, cancer_types: Sequence[str] = (), overwrite: bool = False
) -> WrittenEvents:
    check_event_destination(out, overwrite=overwrite)
    found = events_from_editions(tables, cancer_types=cancer_types)
    return write_events(out, found.events, found.dropped)
