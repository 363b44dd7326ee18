"""A blind probe that ranks options, scored by the area under its ROC curve."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold

from chartground.benchmarks.bootstrap import resampled_totals
from chartground.benchmarks.probes import Case, ProbeScore

_FOLDS = 5
_DRAWS = 500
# Scores are binned, so that the curve is a function of counts, and the bootstrap can sum them.
_BINS = 100


def ranking_probe(cases: Sequence[Case], positive: str) -> ProbeScore | None:
    """Each patient is scored by a probe fitted on others. None if there are too few of them."""
    patients = [case.patient for case in cases]
    is_positive = np.array([case.key == positive for case in cases])
    if len(set(patients)) < _FOLDS:
        return None
    features = DictVectorizer().fit_transform(case.features for case in cases)
    names, patient_of = np.unique(patients, return_inverse=True)
    # For each patient and fold, how many negatives and positives fall in each bin.
    counts = np.zeros((len(names), _FOLDS, 2, _BINS))
    for fold, (fitted, held) in enumerate(GroupKFold(_FOLDS).split(features, groups=patient_of)):
        if len(set(is_positive[fitted])) < 2:
            return None
        model = LogisticRegression(max_iter=1000).fit(features[fitted], is_positive[fitted])
        scores = model.decision_function(features[held])
        bins = np.searchsorted(np.sort(scores), scores) * _BINS // len(scores)
        np.add.at(counts, (patient_of[held], fold, is_positive[held].astype(int), bins), 1)
    draws = resampled_totals(counts.reshape(len(names), -1), list(names), draws=_DRAWS)
    low, high = np.quantile(_auc(draws.reshape(-1, *counts.shape[1:])), [0.025, 0.975])
    return ProbeScore(value=float(_auc(counts.sum(axis=0))), low=low, high=high, chance=0.5)


def _auc(counts: NDArray[np.float64]) -> NDArray[np.float64]:
    """Only scores of one fold are compared, since each fold has a model of its own."""
    negatives, positives = counts[..., 0, :], counts[..., 1, :]
    beaten = np.cumsum(negatives, axis=-1) - negatives / 2
    pairs = (negatives.sum(axis=-1) * positives.sum(axis=-1)).sum(axis=-1)
    return np.asarray((positives * beaten).sum(axis=(-2, -1)) / np.maximum(pairs, 1))
