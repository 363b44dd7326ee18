"""The arithmetic that the metrics and slices of every kind share."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def rate(part: NDArray[np.float64], whole: NDArray[np.float64]) -> NDArray[np.float64]:
    """NaN where there is no denominator."""
    return np.where(whole > 0, part / np.where(whole > 0, whole, 1), np.nan)


def length_band(length: int, limits: Sequence[int], unit: str) -> str:
    """The slice that a length falls in, such as "150 to 299 words"."""
    lower = max((limit for limit in limits if limit <= length), default=0)
    upper = min((limit for limit in limits if limit > length), default=None)
    return f"{lower} to {upper - 1} {unit}" if upper else f"{lower} {unit} or more"
