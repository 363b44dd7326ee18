"""Property tests are quick and seeded. CHARTGROUND_FUZZ=50 draws 50 times as many, at random."""

import os

from hypothesis import HealthCheck, settings


def fuzz(examples):
    times = int(os.environ.get("CHARTGROUND_FUZZ", "1"))
    return settings(
        max_examples=examples * times,
        derandomize=times == 1,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
