"""The bootstrap over patients, behind every interval and paired test."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_WEIGHTS_AT_ONCE = 2_000_000


def resampled_totals(
    rows: NDArray[np.float64], patients: Sequence[str], *, draws: int, seed: int = 0
) -> NDArray[np.float64]:
    """Column sums of `rows` (one an item) in each draw of patients with replacement.

    A patient's items share a chart, so they are drawn together. Put two runs' columns side by
    side to pair them.
    """
    names, patient_of_row = np.unique(np.asarray(patients), return_inverse=True)
    by_patient = np.zeros((len(names), rows.shape[1]))
    np.add.at(by_patient, patient_of_row, rows)
    random = np.random.default_rng(seed)
    step = max(1, _WEIGHTS_AT_ONCE // len(names))
    sizes = (min(step, draws - done) for done in range(0, draws, step))
    return np.concatenate([_times_drawn(random, size, len(names)) @ by_patient for size in sizes])


def _times_drawn(random: np.random.Generator, draws: int, patients: int) -> NDArray[np.float64]:
    """As `random.multinomial`, several times faster."""
    cells = random.integers(patients, size=(draws, patients))
    cells += patients * np.arange(draws)[:, None]
    return np.bincount(cells.ravel(), minlength=cells.size).reshape(cells.shape).astype(np.float64)
