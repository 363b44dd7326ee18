"""The sample hospital: seeded synthetic patients, written in MIMIC-IV's layout."""

from chartground.records.sample.hospital import (
    DEFAULT_PATIENTS,
    SOURCE,
    SampleStay,
    is_sample_hospital,
    sample_stays,
    write_sample_hospital,
)

__all__ = [
    "DEFAULT_PATIENTS",
    "SOURCE",
    "SampleStay",
    "is_sample_hospital",
    "sample_stays",
    "write_sample_hospital",
]
