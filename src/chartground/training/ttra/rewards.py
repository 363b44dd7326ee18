"""What each reply of a group earns. An answer is None where the reply could not be read."""

from collections import Counter
from collections.abc import Callable, Sequence

# Stage 1 is there to teach the format, so a readable answer earns most of what a right one does.
_READABLE, _RIGHT = 1.0, 1.25

Answers = Sequence[str | None]


def example_rewards(answers: Answers, is_right: Callable[[str], bool]) -> list[float]:
    return [0 if each is None else _RIGHT if is_right(each) else _READABLE for each in answers]


def count_votes(answers: Answers) -> dict[str, int]:
    return dict(Counter(answer for answer in answers if answer is not None).most_common())


def majority_rewards(answers: Answers) -> list[float]:
    """1 for the commonest answer, else 0. Answers that tie are rewarded alike."""
    votes = count_votes(answers)
    most = max(votes.values(), default=0)
    return [float(answer is not None and votes[answer] == most) for answer in answers]
