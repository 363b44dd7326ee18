"""Reading a reply. The answer comes first, since the rationale after it names the old one too."""

import re

from chartground.benchmarks.answers import without_reasoning
from chartground.benchmarks.kind import Reading
from chartground.benchmarks.letters import LETTERS, join_letters, read_letters
from chartground.benchmarks.updates.item import UpdateItem
from chartground.benchmarks.updates.text import normalised

BETWEEN_VIGNETTES = "; "
_ANSWER_LINE = re.compile(r"^[ *#>]*(?:final )?answers?[ *]*:[ *]*(\S.*)$", re.I | re.M)
# "1. A woman" begins a sentence, and picks no letter.
_MATCH = re.compile(r"(?<![\w.])(\d)[ .:=)*>\u2013-]{1,6}\(?(?!A [a-z0-9])([A-Z])\b")


def answer_line(text: str) -> str | None:
    """What follows the last "Answer:"."""
    found = _ANSWER_LINE.findall(text)
    return found[-1].strip() if found else None


def read_reply(item: UpdateItem, output: str) -> Reading:
    if (text := without_reasoning(output)) is None:
        return Reading("truncated")
    line = answer_line(text)
    if item.format == "msq":
        return read_letters(line or text, item.options, several=True)
    if item.format == "emq":
        answer = _matches(line or "", item) or _matches(text, item)
    else:
        answer = normalised(line or text.strip().partition("\n")[0])
    return Reading("answered", answer) if answer else Reading("unparsed")


def right_answers(item: UpdateItem) -> list[str]:
    """One for each vignette, as `read_reply` spells it."""
    if item.format == "msq":
        return [join_letters(item.answer)]
    return list(item.answer) if item.format == "emq" else [normalised(item.answer[0])]


def by_vignette(item: UpdateItem, answer: str) -> list[str]:
    return answer.split(BETWEEN_VIGNETTES) if item.format == "emq" else [answer]


def chosen_texts(item: UpdateItem, answer: str) -> set[str]:
    """What the answer for one vignette says, in words."""
    if not item.options:
        return {answer}
    texts = dict(zip(LETTERS, item.options, strict=False))
    return {normalised(texts.get(letter, "")) for letter in answer.split(", ")}


def _matches(text: str, item: UpdateItem) -> str | None:
    """A case that the reply leaves out is wrong, and does not spoil the others."""
    letters: dict[int, str] = {}
    for number, letter in _MATCH.findall(text):
        if letter in LETTERS[: len(item.options)]:
            letters.setdefault(int(number), letter)
    found = [letters.get(number, "?") for number in range(1, len(item.vignettes) + 1)]
    return BETWEEN_VIGNETTES.join(found) if set(found) != {"?"} else None
