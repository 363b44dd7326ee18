"""Comparing and finding answers, which are free text."""

import re


def normalised(text: str) -> str:
    """Signs are kept, since "< 5 mm" is not "> 5 mm"."""
    return " ".join(text.casefold().split()).strip(" .*\"'")


def phrase_pattern(phrase: str) -> str:
    """As whole words, so that "Stage II" is not found in "Stage IIB"."""
    words = normalised(phrase).split() or [phrase]
    return r"(?<!\w)" + r"\s+".join(map(re.escape, words)) + r"(?!\w)"


def names(text: str, phrase: str) -> bool:
    return bool(re.search(phrase_pattern(phrase), text.casefold()))


def distinct(texts: list[str]) -> list[str]:
    """The first spelling of each answer."""
    first: dict[str, str] = {}
    for text in texts:
        first.setdefault(normalised(text), text)
    return list(first.values())


def one_line(text: str) -> str:
    return " ".join(text.split())


def tidy_lines(text: str) -> str:
    return "\n".join(filter(None, map(one_line, text.splitlines())))


def sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!")) else f"{text}."
