"""Blind probes: how well can the key be guessed from a part of the item?"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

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
    return probe_parts(train, test, {"key": str})["key"]


def probe_parts(
    train: Sequence[Case], test: Sequence[Case], parts: Mapping[str, Callable[[str], str]]
) -> dict[str, ProbeScore]:
    """A `probe` for each part of the key, such as the truth that a quadrant implies."""
    folds = [(train, test)] if train else _halves(test)
    scored = [case for _, cases in folds for case in cases]
    # The fits are so small that more threads make them several times slower.
    with threadpool_limits(limits=1):
        guessed = [_guess(fitted, cases, parts.values()) for fitted, cases in folds]
    return {
        name: _score(scored, [guess for fold in guesses for guess in fold], part)
        for (name, part), *guesses in zip(parts.items(), *guessed, strict=True)
    }


def _score(cases: Sequence[Case], guesses: Sequence[str], part: Callable[[str], str]) -> ProbeScore:
    keys = [part(case.key) for case in cases]
    right = np.array([guess == key for guess, key in zip(guesses, keys, strict=True)])
    rows = np.column_stack([right, np.ones(len(right))])
    totals = resampled_totals(rows, [case.patient for case in cases], draws=_DRAWS)
    low, high = np.quantile(totals[:, 0] / totals[:, 1], [0.025, 0.975])
    chance = max(Counter(keys).values()) / len(keys)
    return ProbeScore(value=right.mean(), low=low, high=high, chance=chance)


def _halves(cases: Sequence[Case]) -> list[tuple[Sequence[Case], Sequence[Case]]]:
    chosen = set(sorted({case.patient for case in cases})[::2])
    first = [case for case in cases if case.patient in chosen]
    second = [case for case in cases if case.patient not in chosen]
    return [(first, second), (second, first)]


def _guess(
    fitted: Sequence[Case], cases: Sequence[Case], parts: Iterable[Callable[[str], str]]
) -> list[list[str]]:
    if not (cases and any(case.features for case in fitted)):
        commonest = [Counter(part(case.key) for case in fitted).most_common(1) for part in parts]
        return [[found[0][0] if found else ""] * len(cases) for found in commonest]
    # Cases that share one mapping and key become one weighted row: the same fit, in less time.
    shared = {id(case.features): case.features for case in fitted}
    row_of = {identity: row for row, identity in enumerate(shared)}
    counts = Counter((row_of[id(case.features)], case.key) for case in fitted)
    vectorizer = DictVectorizer()
    known = vectorizer.fit_transform(shared.values())
    unknown = vectorizer.transform(case.features for case in cases)
    guesses = []
    for part in parts:
        weights: Counter[tuple[int, str]] = Counter()
        for (row, key), count in counts.items():
            weights[row, part(key)] += count
        rows, keys = zip(*weights, strict=True)
        if len(set(keys)) < 2:
            guesses.append([keys[0]] * len(cases))
            continue
        model = LogisticRegression(C=_INVERSE_PENALTY, solver="newton-cg")
        model.fit(known[list(rows)], keys, sample_weight=list(weights.values()))
        guesses.append(model.predict(unknown).tolist())
    return guesses
