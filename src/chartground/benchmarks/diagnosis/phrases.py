"""A text as the phrases that can each name one diagnosis, and which of them it denies.

The rules for notes withhold a mention in doubt. An answer has no such way out: "not
appendicitis, cholecystitis" must be read as cholecystitis.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from chartground.benchmarks.diagnosis.naming import NameFinder

_SEPARATOR = re.compile(
    r"(?P<sentence>(?<!\b[a-z])(?<!\bvs)\.(?=[\s*]|\Z)|(?<=\s[a-z])\.(?=\s*(?-i:[A-Z])|\s*\Z)"
    r"|[!?;\n•])"
    r"|(?P<alternative>\b(?:or|nor)\b|(?<!\br)/)"
    r"|,|:|[—\u2013]|\s-\s|\b(?:and|but|vs|versus|however|although|though|because|given|since)\b\.?",
    re.IGNORECASE,
)
_DENIAL = re.compile(
    r"\b(?<!cannot )(?<!can't )(?<!not )(?:no|not(?! (?:only|be (?:ruled|excl)|rule))|never|neither"
    r"|without|unlikely|doubt|rul(?:e[sd]?|ing) out|r/o|exclud\w+|negative for|absence of|against"
    r"|rather than|instead of|unlike|mimic\w*|less likely|history of|non(?=.(?:inflam|infect)))\b"
    r"|n't\b(?! (?:be )?(?:rule|exclude))",
    re.IGNORECASE,
)
_DENIAL_ENDS = re.compile(r"\b(?<!consistent )(?<!compatible )with\b|\)|\bso\b", re.IGNORECASE)
# In "a woman with no fever has gout", the verb ends the denial.
_DENIED_SUBJECT = re.compile(
    r"\b(?:no|without|history of)\b(?: (?!that\b)[\w-]+){1,4} (?:has|suggests)\b", re.IGNORECASE
)
_DENIAL_AFTER = re.compile(
    r"[ *)'(:—\u2013-]{0,6}(?:(?:is|are|was|were|has|have|been|can|be|seems?|appears?|very) ){0,4}"
    r"(?:unlikely|less likely|ruled out|excluded|absent|(?:is|was|does)?n't"
    r"|not (?:the|likely|present|seen|supported|consistent|correct)"
    r"|(?:\? ?)?no(?=\s*(?:[.,;\n]|\Z)))",
    re.IGNORECASE,
)
_LIST_GOES_ON = re.compile(r"(?:[^,.;:\n]{1,40},){0,6}(?:[^,.;:\n]{0,40}) n?or\b", re.IGNORECASE)
_INTRODUCTION = re.compile(
    r"\W*(?:based on|according to|in summary|overall|therefore|thus|sure)\b", re.IGNORECASE
)
# How far a denial reaches, which bounds the work on a reply without punctuation.
_REACH = 200


class Phrase(NamedTuple):
    text: str
    # Whether it opens its sentence, follows a colon, or follows only denials and introductions.
    leads: bool
    # The diseases of the set that it affirms, in order.
    diseases: tuple[str, ...]
    is_denied: bool
    ends_sentence: bool


def phrases(text: str, finder: NameFinder | None) -> Iterator[Phrase]:
    start, leads, carried = 0, True, False
    # A name such as "head and neck cancer" or "migraine without aura" is taken whole.
    in_names = {at for n in (finder.names(text) if finder else ()) for at in range(n.start, n.end)}
    separators = (each for each in _SEPARATOR.finditer(text) if each.start() not in in_names)
    blanked = "".join("x" if at in in_names else each for at, each in enumerate(text))
    for separator in (*separators, None):
        end = separator.start() if separator else len(text)
        piece, cues = text[start:end], blanked[start:end]
        if any(map(str.isalpha, piece)):
            diseases = tuple(
                naming.disease
                for naming in (finder.diagnoses(piece) if finder else ())
                if not _is_denied(cues[max(naming.start - _REACH, 0) : naming.end], carried)
                and not _DENIAL_AFTER.match(text, start + naming.end)
            )
            denied = bool(_DENIAL_AFTER.match(text, end)) or _opens_with_denial(cues, carried)
            yield Phrase(
                piece, leads, diseases, denied, not separator or bool(separator["sentence"])
            )
            leads = denied or bool(_INTRODUCTION.match(piece))
            carried = _is_denied(cues, carried)
        if separator:
            start = separator.end()
            leads = leads or bool(separator["sentence"]) or separator[0] == ":"
            in_list = separator[0] == "," and _LIST_GOES_ON.match(text, start)
            heads_list = separator[0] == ":" and _DENIAL.fullmatch(piece.strip(" *"))
            carried = carried and bool(separator["alternative"] or in_list or heads_list)


def affirmed_diseases(text: str, finder: NameFinder) -> list[str]:
    return list(dict.fromkeys(name for each in phrases(text, finder) for name in each.diseases))


def _is_denied(before: str, carried: bool) -> bool:
    *earlier, last = _DENIAL_ENDS.split(_DENIED_SUBJECT.sub("", before))
    return bool(_DENIAL.search(last)) or (carried and not earlier)


def _opens_with_denial(piece: str, carried: bool) -> bool:
    """In "gastritis without bleeding" only the bleeding is denied."""
    head = re.split(r"(?i)(?<=\w) (?:without|with no|rather than|instead of)\b|\(", piece)[0]
    return carried or bool(_DENIAL.search(head) or _DENIAL_AFTER.match(piece, len(head)))
