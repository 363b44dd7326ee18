"""Intervals and tests from the draws of a bootstrap."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from chartground.evaluation.results import Estimate

Values = NDArray[np.float64]


def estimate(value: Values, resampled: Values, clusters: int) -> Estimate:
    """The percentile interval, over the draws in which the metric has a denominator."""
    defined = resampled[~np.isnan(resampled)]
    if np.isnan(value):
        return Estimate(value=None, low=None, high=None)
    if clusters < 2 or not defined.size:
        return Estimate(value=float(value), low=None, high=None)
    low, high = np.quantile(defined, [0.025, 0.975])
    return Estimate(value=float(value), low=float(low), high=float(high))


def two_sided_p(differences: Values) -> float:
    """Twice the share of draws on the rarer side of zero, with one added so that it is never 0."""
    defined = differences[~np.isnan(differences)].round(12)
    rarer = min(np.count_nonzero(defined <= 0), np.count_nonzero(defined >= 0))
    return min(1.0, 2 * (int(rarer) + 1) / (defined.size + 1))


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's step-down correction. A test that could not be made is not part of the family."""
    tested = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    corrected: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, index) in enumerate(tested):
        highest = max(highest, min(1.0, p * (len(tested) - rank)))
        corrected[index] = highest
    return corrected
