"""Blind probes: how well can the key be guessed from a part of the item?"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

from chartground.benchmarks.bootstrap import resampled_totals

_DRAWS = 2000
# Weak regularisation, so that a probe can learn from a name that it has seen only a few times.
_INVERSE_PENALTY = 10.0


class Case(NamedTuple):
    patient: str
    features: Mapping[str, float]
    key: str


class ProbeScore(BaseModel, frozen=True):
    """Accuracy, with a 95% interval from a bootstrap over patients."""

    value: float
    low: float
    high: float
    # The share of the commonest key among the scored cases.
    chance: float


def probe(train: Sequence[Case], test: Sequence[Case]) -> ProbeScore:
    """Fit on train and score on test. With no train, half the patients guess the other half."""
    folds = [(train, test)] if train else _halves(test)
    scored = [case for _, cases in folds for case in cases]
    guesses = [guess for fitted, cases in folds for guess in _guess(fitted, cases)]
    right = np.array([guess == case.key for guess, case in zip(guesses, scored, strict=True)])
    rows = np.column_stack([right, np.ones(len(right))])
    totals = resampled_totals(rows, [case.patient for case in scored], draws=_DRAWS)
    low, high = np.quantile(totals[:, 0] / totals[:, 1], [0.025, 0.975])
    _, key_counts = np.unique([case.key for case in scored], return_counts=True)
    return ProbeScore(value=right.mean(), low=low, high=high, chance=key_counts.max() / len(right))


def _halves(cases: Sequence[Case]) -> list[tuple[Sequence[Case], Sequence[Case]]]:
    chosen = set(sorted({case.patient for case in cases})[::2])
    first = [case for case in cases if case.patient in chosen]
    second = [case for case in cases if case.patient not in chosen]
    return [(first, second), (second, first)]


def _guess(fitted: Sequence[Case], cases: Sequence[Case]) -> list[str]:
    keys = [case.key for case in fitted]
    if len(set(keys)) < 2 or not cases:
        return [keys[0] if keys else ""] * len(cases)
    # Cases that share one mapping and key become one weighted row: the same fit, in less time.
    shared = {id(case.features): case.features for case in fitted}
    row_of = {identity: row for row, identity in enumerate(shared)}
    weights = Counter((row_of[id(case.features)], case.key) for case in fitted)
    rows, row_keys = zip(*weights, strict=True)
    vectorizer = DictVectorizer()
    matrix = vectorizer.fit_transform(shared.values())[list(rows)]
    model = LogisticRegression(C=_INVERSE_PENALTY, max_iter=2000)
    model.fit(matrix, row_keys, sample_weight=list(weights.values()))
    return list(model.predict(vectorizer.transform(case.features for case in cases)))
