"""Measures of one layer's states: a row for each probe vignette."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from chartground.reports.study_results import Layers
from chartground.studies.formats.sampling import FOLDS

States = NDArray[np.floating]


def measure_layers(states: States, untuned: States, topics: Sequence[str]) -> Layers:
    """Both arrays are by layer, vignette and dimension."""
    pairs = list(zip(states.astype(np.float64), untuned.astype(np.float64), strict=True))
    return Layers(
        l2_movement=[l2_movement(new, base) for new, base in pairs],
        linear_cka=[linear_cka(new, base) for new, base in pairs],
        probe_accuracy=[probe_accuracy(new, topics) for new, _ in pairs],
        compactness=[compactness(new, topics) for new, _ in pairs],
    )


def l2_movement(new: States, base: States) -> float:
    return float(np.mean(np.linalg.norm(new - base, axis=1) / np.linalg.norm(base, axis=1)))


def linear_cka(new: States, base: States) -> float | None:
    """The cosine of the two centred Gram matrices, which are small where states are wide."""
    one, other = (centred @ centred.T for centred in map(_centred, (new, base)))
    scale = np.linalg.norm(one) * np.linalg.norm(other)
    return float((one * other).sum() / scale) if scale else None


def can_probe(topics: Sequence[str]) -> bool:
    counts = Counter(topics).values()
    return len(counts) > 1 and min(counts) >= FOLDS


def probe_accuracy(states: States, topics: Sequence[str]) -> float | None:
    if not can_probe(topics):
        return None
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    guesses = cross_val_predict(probe, states, topics, cv=StratifiedKFold(FOLDS))
    return float(np.mean(guesses == np.asarray(topics)))


def compactness(states: States, topics: Sequence[str]) -> float | None:
    """The mean distance to the topic's centre, over the mean distance to the centre of all."""
    labels = np.asarray(topics)
    overall = np.linalg.norm(_centred(states), axis=1).mean()
    if not (can_probe(topics) and overall):
        return None
    within = np.concatenate([_centred(states[labels == each]) for each in np.unique(labels)])
    return float(np.linalg.norm(within, axis=1).mean() / overall)


def _centred(states: States) -> States:
    centred: States = states - states.mean(axis=0)
    return centred
