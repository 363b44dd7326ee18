"""Agreement and Cohen's kappa between two raters, with intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chartground.benchmarks.bootstrap import resampled_totals
from chartground.evaluation.results import Estimate
from chartground.evaluation.statistics import estimate

_DRAWS = 10_000
UNDEFINED = Estimate(value=None, low=None, high=None)


class Rated(NamedTuple):
    """Two raters' decisions on one item: one each, or a yes or no for each of its options."""

    cluster: str
    first: Sequence[str]
    second: Sequence[str]


def agreement_and_kappa(items: Sequence[Rated]) -> tuple[Estimate, Estimate]:
    """Agreement is on whole items, and kappa over all decisions. Clusters are drawn whole."""
    if not items:
        return UNDEFINED, UNDEFINED
    categories = sorted({each for item in items for each in (*item.first, *item.second)})
    rows = np.array([_tally(item, categories) for item in items], dtype=np.float64)
    clusters = [item.cluster for item in items]
    observed = _statistics(rows.sum(axis=0))
    resampled = _statistics(resampled_totals(rows, clusters, draws=_DRAWS))
    agreement, kappa = (
        estimate(value, draws, len(set(clusters)))
        for value, draws in zip(observed, resampled, strict=True)
    )
    return agreement, kappa


def _tally(item: Rated, categories: Sequence[str]) -> list[int]:
    same = sum(a == b for a, b in zip(item.first, item.second, strict=True))
    margins = [rater.count(each) for rater in (item.first, item.second) for each in categories]
    return [same == len(item.first), 1, same, len(item.first), *margins]


def _statistics(totals: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    same_items, items, same, decisions = np.moveaxis(totals[..., :4], -1, 0)
    first, second = np.split(totals[..., 4:], 2, axis=-1)
    by_chance = (first * second).sum(axis=-1) / decisions
    # Kappa is 0/0 where both raters always give the one same answer.
    with np.errstate(invalid="ignore"):
        return same_items / items, (same - by_chance) / (decisions - by_chance)
