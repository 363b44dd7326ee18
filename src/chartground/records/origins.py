"""What `--records` names, and how it is credited."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from chartground.files.errors import InputError
from chartground.files.progress import log
from chartground.files.provenance import Source
from chartground.files.scratch import scratch_folder
from chartground.records import mimic_demo
from chartground.records.release import Release, find_release

_OWN_RECORDS = Source(role="records", name="The user's own records", licence="Not stated")
_RESTRICTED = {"sensitivity": "restricted"}


@contextmanager
def open_origin(
    records: str | Path, notes: Path | None, seed: int
) -> Iterator[tuple[Release, Source]]:
    if records == "mimic-demo":
        release = find_release(mimic_demo.fetch_demo(), notes)
        yield release, _with_own_notes(mimic_demo.SOURCE, notes)
    elif isinstance(records, str) and records.partition(":")[0] == "sample":
        from chartground.records import sample

        patients = _sample_size(records) or sample.DEFAULT_PATIENTS
        with scratch_folder() as scratch:
            log.info("Generating the synthetic sample hospital, with %d patients.", patients)
            sample.write_sample_hospital(scratch / "sample", patients=patients, seed=seed)
            yield find_release(scratch / "sample", notes), _with_own_notes(sample.SOURCE, notes)
    else:
        release = find_release(Path(records).expanduser(), notes)
        yield release, _credit(release)


def _sample_size(records: str) -> int | None:
    if records == "sample":
        return None
    if match := re.fullmatch(r"sample:([1-9][0-9]{0,8})", records):
        return int(match[1])
    raise InputError(f"--records {records} needs a number of patients, as in sample:500.")


def _with_own_notes(source: Source, notes: Path | None) -> Source:
    return source.model_copy(update=_RESTRICTED) if notes else source


def _credit(release: Release) -> Source:
    """A folder may have been added to, so it is restricted even where its origin is known."""
    from chartground.records import sample

    if sample.is_sample_hospital(release.folder):
        return sample.SOURCE.model_copy(update=_RESTRICTED)
    if mimic_demo.is_demo(release):
        return mimic_demo.SOURCE.model_copy(update=_RESTRICTED)
    return _OWN_RECORDS
