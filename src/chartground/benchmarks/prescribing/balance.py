"""Choose wrong options that look like the right ones.

Wrong options are drawn from an urn that holds the keys of all the questions, so that an order, and
a drug that the stay has seen before, is about as often right whichever it is. Questions are filled
in the order of the calendar, so no later result of a patient can sway the choice.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum

from chartground.benchmarks.prescribing.drugs import Drugs
from chartground.benchmarks.prescribing.moment import Option
from chartground.benchmarks.prescribing.times import PrescribingTime

OPTIONS = 7
FEWEST_WRONG = 3
# The weight of what has used up its share, so that it's still drawn where nothing else fits.
_SPENT = 0.001

Ingredients = frozenset[str]


class Earlier(IntEnum):
    """How closely an option repeats an earlier order of the stay."""

    NO = 0
    INGREDIENT = 1
    NAME = 2
    ORDER = 3


@dataclass(frozen=True, slots=True)
class EarlierOrders:
    ingredients: frozenset[str]
    names: frozenset[str]
    orders: frozenset[tuple[str, str, str]]

    @classmethod
    def at(cls, when: PrescribingTime, drugs: Drugs) -> "EarlierOrders":
        orders = frozenset(
            (order.drug, order.dose, order.route)
            for order in when.admission.orders
            if order.is_treatment and order.known_at < when.time
        )
        names = frozenset(name for name, _, _ in orders)
        return cls(frozenset[str]().union(*map(drugs.ingredients, names)), names, orders)

    def level(self, option: Option, drugs: Drugs) -> Earlier:
        if option.drug in self.names:
            is_same = (option.drug, option.dose, option.route) in self.orders
            return Earlier.ORDER if is_same else Earlier.NAME
        return Earlier(not self.ingredients.isdisjoint(drugs.ingredients(option.drug)))


def wrong_options_for(answers: int) -> int:
    """The same number of options for nearly all, so that it says little of how many are right."""
    return max(OPTIONS - answers, FEWEST_WRONG)


class Urn:
    """Each right option puts in its share of wrong ones, and each wrong option takes one out."""

    def __init__(self, times: Sequence[PrescribingTime], drugs: Drugs) -> None:
        self._drugs = drugs
        right = sum(len(each.orders) for each in times)
        self._share = sum(wrong_options_for(len(each.orders)) for each in times) / max(right, 1)
        self._options: dict[Option, float] = defaultdict(float)
        self._ingredients: dict[tuple[Ingredients, bool], float] = defaultdict(float)
        self._levels: dict[Earlier, float] = defaultdict(float)
        self._written_with: dict[Option, list[PrescribingTime]] = defaultdict(list)
        for each in times:
            earlier = EarlierOrders.at(each, drugs)
            for option in each.orders:
                self._add(option, earlier.level(option, drugs), self._share)
                self._written_with[option].append(each)

    def owe(self, levels: Iterable[Earlier]) -> None:
        """Take note of one question's right options."""
        for level, count in Counter(levels).items():
            self._levels[level] += self._share * count

    def take(self, option: Option, level: Earlier) -> None:
        self._add(option, level, -1)
        self._levels[level] -= 1

    def owed(self, level: Earlier) -> float:
        return self._levels[level]

    def wants_repeat(self) -> bool:
        repeats = sum(self._levels[level] for level in Earlier if level)
        return repeats > self._levels[Earlier.NO]

    def stock(self, ingredients: Ingredients, *, repeated: bool) -> float:
        return max(self._ingredients[ingredients, repeated], _SPENT)

    def draw(self, options: Sequence[Option], draw: random.Random) -> Option:
        weights = [max(self._options[option], _SPENT) for option in options]
        return draw.choices(options, weights)[0]

    def companions(self, option: Option, draw: random.Random) -> list[Option]:
        """What was written with it at one of its times: right options come in such sets too."""
        times = self._written_with.get(option)
        orders = draw.choice(times).orders if times else ()
        return [each for each in orders if each != option and self._options[each] > 0]

    def _add(self, option: Option, level: Earlier, amount: float) -> None:
        self._options[option] += amount
        self._ingredients[self._drugs.ingredients(option.drug), bool(level)] += amount
