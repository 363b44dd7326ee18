"""Whether the records show an intervention and a condition going together."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import gammaln

from chartground.benchmarks.statements.findings import LinkedStay

# Lenient on purpose: wrongly seeing a link costs an item, and missing one costs a label.
SIGNIFICANCE = 0.1


class Together(NamedTuple):
    observed: int
    expected: float
    # Fisher's exact test, one-sided.
    p: float


class Association:
    def __init__(self, stays: Sequence[LinkedStay]) -> None:
        # Admissions with no orders or no diagnoses would make every pair look associated.
        stays = [stay for stay in stays if stay.conditions and stay.interventions]
        self.interventions = _numbered([stay.interventions for stay in stays])
        self.conditions = _numbered([stay.conditions for stay in stays])
        given = _incidence([stay.interventions for stay in stays], self.interventions)
        had = _incidence([stay.conditions for stay in stays], self.conditions)
        self._stays = len(stays)
        self._given, self._had = given.sum(axis=0), had.sum(axis=0)
        self._both = (given.T @ had).toarray()
        self._log_factorial = gammaln(np.arange(len(stays) + 1) + 1)

    def together(self, intervention: str, condition: str) -> Together:
        row, column = self.interventions[intervention], self.conditions[condition]
        both, given, had = (
            int(self._both[row, column]),
            int(self._given[row]),
            int(self._had[column]),
        )
        return Together(both, given * had / self._stays, self._upper_tail(both, given, had))

    def _upper_tail(self, both: int, given: int, had: int) -> float:
        """SciPy's hypergeom.sf, without its overhead of a tenth of a millisecond a call."""
        counts = np.arange(both, min(given, had) + 1)
        ways = self._log_choose(had, counts) + self._log_choose(self._stays - had, given - counts)
        return min(1.0, float(np.exp(ways - self._log_choose(self._stays, given)).sum()))

    def _log_choose(self, whole: int, part: np.ndarray | int) -> np.ndarray:
        table = self._log_factorial
        return np.asarray(table[whole] - table[part] - table[whole - part])


def _numbered(groups: Sequence[Collection[str]]) -> dict[str, int]:
    return {name: number for number, name in enumerate(sorted(set[str]().union(*groups)))}


def _incidence(groups: Sequence[Collection[str]], numbers: dict[str, int]) -> csr_array:
    rows = [row for row, group in enumerate(groups) for _ in group]
    columns = [numbers[name] for group in groups for name in group]
    ones = np.ones(len(rows), dtype=np.int64)
    return csr_array((ones, (rows, columns)), shape=(len(groups), len(numbers)))
