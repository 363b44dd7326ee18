"""Short lists of choices for a benchmark that has too many diagnoses to list them all."""

from collections.abc import Set
from functools import lru_cache
from random import Random

from chartground.benchmarks.diagnosis.diseases import Disease
from chartground.benchmarks.diagnosis.free_text import is_same_diagnosis, normal_form, other_names
from chartground.benchmarks.diagnosis.naming import NameFinder
from chartground.files.hashing import seeded_rank

CHOICES = 4


@lru_cache(maxsize=1024)
def finder_of(diagnoses: tuple[str, ...]) -> NameFinder:
    """Finds these diagnoses, and calls each by its normal form."""
    return NameFinder({normal_form(d): Disease(synonyms=tuple(other_names(d))) for d in diagnoses})


def is_named(diagnosis: str, text: str) -> bool:
    return diagnosis.casefold() in text.casefold() or bool(finder_of((diagnosis,)).giveaways(text))


def draw_choices(cases: Set[tuple[str, str]], seed: int) -> dict[tuple[str, str], tuple[str, ...]]:
    """For each text and its key: that key among the keys of other cases, in a seeded order.

    A diagnosis is a distractor as often as it is a key, so its frequency tells nothing. The case
    names none of its distractors, as it does not name its key.
    """
    pool = sorted(key for _, key in cases)
    drawn = {}
    for case, key in cases:
        random, chosen = Random(seeded_rank(seed, "choices", case)), [key]
        for other in random.sample(pool, len(pool)):
            if not any(_overlap(other, each) for each in chosen) and not is_named(other, case):
                chosen.append(other)
                if len(chosen) == CHOICES:
                    break
        drawn[case, key] = tuple(random.sample(chosen, len(chosen)))
    return drawn


def _overlap(first: str, second: str) -> bool:
    return any(
        is_named(one, other) or is_same_diagnosis(normal_form(other), one)
        for one, other in ((first, second), (second, first))
    )
