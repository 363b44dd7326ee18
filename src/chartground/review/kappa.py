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
    totals, count = rows.sum(axis=0), len(set(clusters))
    observed = _statistics(totals)
    resampled = _statistics(resampled_totals(rows, clusters, draws=_DRAWS))
    agreement, kappa = (
        estimate(value, draws, count) for value, draws in zip(observed, resampled, strict=True)
    )
    if agreement.low is None or agreement.value not in (0, 1):
        return agreement, kappa
    # Every draw is then the same, so Clopper and Pearson's bound for so many clusters stands in.
    bound = 0.025 ** (1 / count)
    if agreement.value == 0:
        return agreement.model_copy(update={"high": 1 - bound}), kappa
    if kappa.low is not None:
        chance = float(_by_chance(totals) / totals[3])
        kappa = kappa.model_copy(update={"low": max(-1.0, (bound - chance) / (1 - chance))})
    return agreement.model_copy(update={"low": bound}), kappa


def _tally(item: Rated, categories: Sequence[str]) -> list[int]:
    same = sum(a == b for a, b in zip(item.first, item.second, strict=True))
    margins = [rater.count(each) for rater in (item.first, item.second) for each in categories]
    return [same == len(item.first), 1, same, len(item.first), *margins]


def _statistics(totals: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    same_items, items, same, decisions = np.moveaxis(totals[..., :4], -1, 0)
    by_chance = _by_chance(totals)
    # Kappa is 0/0 where both raters always give the one same answer.
    with np.errstate(invalid="ignore"):
        return same_items / items, (same - by_chance) / (decisions - by_chance)


def _by_chance(totals: NDArray[np.float64]) -> NDArray[np.float64]:
    """How many decisions would be the same if the raters were independent."""
    first, second = np.split(totals[..., 4:], 2, axis=-1)
    return np.asarray((first * second).sum(axis=-1) / totals[..., 3])
